"""The arguments as columns, each with a single axis of rows."""

from collections.abc import Callable, Mapping
from functools import partial
from math import prod

import numpy as np

from .._typing import Array, Namespace
from ..backends import Backend
from ..graph.program import MASK
from ..graph.terms import Shape
from .lazy import LARGE, LazyRows, MappedRows, rows_of, whole
from .schema import CELLS, Schema


def flattened(
    backend: Backend, schema: Schema, arrays: Mapping[str, Array], *, in_blocks: bool = False
) -> Mapping[str, Array]:
    """If only programs will read them, ``in_blocks``, large host arrays are not copied."""
    if schema.row_axes is None:
        return arrays
    xp, in_blocks = backend.xp, in_blocks and backend.reads_blocks
    rows = tuple(arrays[schema.row_source].shape[: schema.row_axes])
    columns = {}
    for name, _, width in schema.columns:
        x = arrays.get(MASK if name == CELLS else name)
        if name == CELLS and x is not None and prod(x.shape) != prod(rows + width):
            x = whole(_column(xp, x, rows, (), False))[:, None]
            columns[name] = xp.broadcast_to(x, (prod(rows), *width))
        elif x is not None:
            columns[name] = _column(xp, x, rows, width, in_blocks)
    if schema.ignored is not None:
        name = CELLS if schema.column(CELLS) else MASK
        given = [columns[x] for x in ("y_true", name) if x in columns]
        columns[name] = _mapped(partial(_unless_ignored, xp, schema), given, in_blocks)
    if CELLS in columns:
        columns[MASK] = _mapped(partial(_any_cell, xp), [columns[CELLS]], in_blocks)
    return columns


def _column(xp: Namespace, x: Array, rows: Shape, width: Shape, in_blocks: bool) -> Array:
    wanted = (prod(rows), *width)
    if tuple(x.shape) == wanted:
        return x
    if isinstance(x, MappedRows) and x.elementwise:
        return _mapped(x.function, [_column(xp, x.arrays[0], rows, width, in_blocks)], in_blocks)
    x = whole(x)
    if prod(x.shape) != prod(wanted):
        leading = tuple(x.shape[: len(rows)])
        x = xp.broadcast_to(xp.reshape(x, leading + (1,) * (len(rows) - len(leading))), rows)
    if in_blocks and type(x) is np.ndarray and x.size > LARGE:
        return rows_of(x, len(rows), wanted)
    return xp.reshape(x, wanted)


def _mapped(function: Callable[..., Array], arrays: list[Array], in_blocks: bool) -> Array:
    on_host = all(isinstance(x, np.ndarray | LazyRows) for x in arrays)
    if in_blocks and on_host and prod(arrays[0].shape) > LARGE:
        return MappedRows(function, *arrays)
    return function(*map(whole, arrays))


def _any_cell(xp: Namespace, cells: Array) -> Array:
    return xp.any(xp.astype(cells, xp.bool, copy=False), axis=-1)


def _unless_ignored(xp: Namespace, schema: Schema, y: Array, mask: Array | None = None) -> Array:
    """A mask keeps its dtype and its values, so that those are still checked."""
    dtype, ignored = (
        next(x.dtype for x in schema.columns if x.name == "y_true"),
        schema.ignored or 0,
    )
    if dtype == "bool":
        y, dtype = xp.astype(y, xp.int8), "int8"
    if y.ndim == 2 and not schema.column(CELLS):  # One-hot rows.
        y, dtype = xp.argmax(y, axis=-1), f"int{schema.bits}"
    if "int" in dtype and not np.iinfo(dtype).min <= ignored <= np.iinfo(dtype).max:
        keep = y == y  # Some libraries would wrap -100 around to a label of 156.
    else:
        keep = y != (ignored if "int" in dtype else float(ignored))
    if mask is None:
        return keep
    return xp.where(keep if keep.ndim == mask.ndim else keep[:, None], mask, xp.zeros_like(mask))

"""Which axes of the arguments are rows. Plans depend on a schema, never on the number of rows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..backends.program import MASK
from ..backends.terms import Shape
from .lazy import LARGE, SparseRows, rows_of

SCORES = ("y_score", "y_proba", "logits")
PREDICTIONS = ("y_pred", *SCORES)
CELLS = "cells"
"""The column that a mask becomes when it has an entry for each output of each row."""

Mode = Literal["eager", "traced", "stream"]


class Column(NamedTuple):
    name: str
    dtype: str
    shape: Shape


class Schema(NamedTuple):
    columns: tuple[Column, ...]
    row_axes: int | None
    """How many leading axes of ``y_true`` index rows. None if the columns are flat already."""
    mode: Mode
    bits: int
    num_classes: int | None
    num_groups: int | None
    names: tuple[Any, ...] | None = None
    """If the labels were text: the sorted labels, whose positions the columns hold."""
    classes: tuple[Sequence[int], ...] | None = None
    """The labels that ``y_true``, and ``y_pred`` if given, were found to hold."""
    resampled: bool = False
    """Whether formulas will also see resamples of the rows, which may lack a class."""


@lru_cache(maxsize=1024)
def schema_of(
    arguments: tuple[tuple[str, Any, Shape], ...],
    mode: Mode,
    bits: int,
    num_classes: int | None,
    num_groups: int | None,
) -> Schema:
    """The schema for arguments of these names, dtypes and shapes. ``y_true`` comes first."""
    shapes = {name: shape for name, _, shape in arguments}
    truth = shapes["y_true"]
    if not truth:
        raise ValueError("y_true must be an array with an entry for each row, not a single value")
    labels = _squeezed(truth)
    per_class = [
        name
        for name in SCORES
        if name in shapes and shapes[name][:-1] in (truth, labels) and shapes[name][-1] > 1
    ]
    all_rows = len(labels) == 1 or labels != truth or num_classes is not None or bool(per_class)
    rows = labels if all_rows else labels[:-1]
    if 0 in labels[len(rows) :]:
        raise ValueError(f"y_true has shape {truth}, which leaves no outputs to score")
    columns = []
    for name, dtype, shape in arguments:
        if name in per_class:
            trailing = shape[-1:]
        elif name == "y_true" or name in PREDICTIONS:
            if shape not in (labels, truth, (*labels, 1)):
                raise _mismatch(name, shape, truth)
            trailing = labels[len(rows) :]
        elif _covers(shape, rows):
            trailing = ()
        elif name == MASK and shape == labels:
            name, trailing = CELLS, labels[-1:]
        else:
            raise ValueError(
                f"{name} has shape {shape}, but y_true has shape {truth}, so its rows have shape "
                f"{rows}. Give {name} one entry for each row"
            )
        columns.append(Column(name, getattr(dtype, "name", dtype), tuple(trailing)))
    flat = all(
        shape == (prod(rows), *column.shape) and column.name != CELLS
        for (_, _, shape), column in zip(arguments, columns, strict=True)
    )
    return Schema(tuple(columns), None if flat else len(rows), mode, bits, num_classes, num_groups)


def _squeezed(shape: Shape) -> Shape:
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape


def _covers(shape: Shape, rows: Shape) -> bool:
    while shape != _squeezed(shape):
        shape = shape[:-1]
    return shape == rows[: len(shape)]


def _mismatch(name: str, shape: Shape, truth: Shape) -> ValueError:
    cure = "Both need the same number of rows, in the same order; nothing is broadcast"
    if name == "y_pred" and shape[:-1] == _squeezed(truth):
        cure = "If it has a score for each class, take the argmax, or pass y_proba= or logits="
    return ValueError(f"{name} has shape {shape}, but y_true has shape {truth}. {cure}")


def flattened(
    xp: Namespace, schema: Schema, arrays: Mapping[str, Array], *, in_blocks: bool = False
) -> Mapping[str, Array]:
    """The arguments as columns with a single axis of rows.

    If they will only be read ``in_blocks``, large host arrays are not copied.
    """
    if schema.row_axes is None:
        return arrays
    rows = tuple(arrays["y_true"].shape[: schema.row_axes])
    columns = {}
    for name, _, trailing in schema.columns:
        x, wanted = arrays[MASK if name == CELLS else name], (prod(rows), *trailing)
        if isinstance(x, SparseRows) and (x.shape != wanted or name == CELLS):
            x = np.asarray(x)
        if prod(x.shape) != prod(wanted):
            leading = tuple(x.shape[: len(rows)])
            x = xp.broadcast_to(xp.reshape(x, leading + (1,) * (len(rows) - len(leading))), rows)
        if x.shape == wanted:
            columns[name] = x
        elif in_blocks and type(x) is np.ndarray and x.size > LARGE and name != CELLS:
            columns[name] = rows_of(x, len(rows), wanted)
        else:
            columns[name] = xp.reshape(x, wanted)
    if CELLS in columns:
        columns[MASK] = xp.any(xp.astype(columns[CELLS], xp.bool), axis=-1)
    return columns

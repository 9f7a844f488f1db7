"""The keys of groups, of any type, as ids."""

from collections.abc import Mapping
from functools import partial, reduce
from math import prod

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, backend_of, library_of
from ..graph.program import MASK
from .conversion import Coded, to_numpy
from .frames import check_indexes
from .key_columns import key_columns
from .key_table import KeyTable
from .lazy import LARGE, LazyRows, mapped, whole
from .limits import MOST_GROUPS, check_groups
from .text import recoded, without_masked

_FEW_ROWS = 4096


def group_ids(
    groups: ArrayLike, mask: ArrayLike | None, beside: Mapping[str, ArrayLike] | None = None
) -> tuple[Array, Array]:
    """Ids, and the sorted keys of the kept rows, which they stand for. A missing key gives NaN.

    The keys of several columns are a structured array. ``beside`` has the call's data arguments,
    the truth first: their shape says what a list of arrays means, and their indexes are checked.
    """
    data = {name: x for name, x in (beside or {}).items() if x is not None and x is not groups}
    columns = key_columns(groups, next(iter(data.values()), mask))
    named = {"groups": groups} if columns is None else _as_arguments(columns)
    check_indexes(data | named)
    arrays = {name: read_keys(_on_host(name, x), name) for name, x in named.items()}
    shape = _common_shape(arrays)
    hidden = reduce(np.logical_or, map(np.ma.getmask, named.values()))
    keep = _kept(mask, shape)
    if hidden.any():
        keep = ~hidden if keep is None else ~hidden & (keep != 0)
    coded = [_of_column(name, x, keep) for name, x in arrays.items()]
    ids, keys = coded[0] if columns is None else _combined(list(columns), coded, keep)
    return np.ma.array(whole(ids), mask=hidden) if hidden.any() else ids, keys


def read_keys(groups: ArrayLike, argument: str = "groups") -> Array:
    """Dates and durations are not labels, but they are keys."""
    dtype = getattr(groups, "dtype", getattr(groups, "type", ""))  # Arrow calls it the type.
    if str(dtype).lower().startswith(("date", "timestamp", "timedelta", "duration")):
        groups = np.asarray(groups)
        if groups.dtype.kind in "Mm":
            return groups
    return to_numpy(argument, groups)


def _as_arguments(columns: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    return {f"groups[{name!r}]": x for name, x in columns.items()}


def _on_host(argument: str, x: ArrayLike) -> ArrayLike:
    if library_of(x) is None:
        return x
    backend = backend_of({argument: x})
    if backend.traced:
        raise ValueError(
            f"{argument} is traced, so its keys cannot be read. Combine the columns into one id "
            "for each row, and declare num_groups="
        )
    return backend.to_host(x)


def _common_shape(arrays: Mapping[str, Array]) -> tuple[int, ...]:
    shapes = {name: (x.codes if isinstance(x, Coded) else x).shape for name, x in arrays.items()}
    (first, shape), *others = shapes.items()
    for name, other in others:
        if other != shape:
            raise ValueError(
                f"{first} has shape {shape}, but {name} has shape {other}; give every column one "
                "key for each row"
            )
    return shape


def _kept(mask: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    """The mask, if it can be read now and has an entry for each key."""
    backend = backend_of({MASK: mask})
    if mask is None or backend.traced or backend.lazy:
        return None
    keep = to_numpy(MASK, _on_host(MASK, mask))
    fits = isinstance(keep, np.ndarray) and keep.size == prod(shape)
    return keep.reshape(shape) if fits else None


def _of_column(argument: str, x: Array, keep: Array | None) -> tuple[Array, Array]:
    ids, keys = _of_text(argument, x, keep) if isinstance(x, Coded) else _of_numbers(x, keep)
    if not len(keys):
        raise ValueError(f"there are no rows to score: {argument} has no key in any kept row")
    check_groups(len(keys))
    return ids, keys


def _combined(
    names: list[str], coded: list[tuple[Array, Array]], keep: Array | None
) -> tuple[Array, Array]:
    """Numbers the combinations afresh after each column, so that no product overflows."""
    coded = [(whole(ids), keys) for ids, keys in coded]
    complete = reduce(np.logical_and, (ids == ids for ids, _ in coded))
    keep = complete if keep is None else complete & (keep != 0)
    ids: Array = np.zeros(keep.shape, np.int64)
    fields: list[Array] = []
    for column, keys in coded:
        paired = ids * np.int64(len(keys)) + np.where(keep, column, 0).astype(np.int64)
        ids, pairs = _of_column("groups", paired, keep)
        earlier, latest = np.divmod(pairs, len(keys))
        ids, fields = whole(ids), [*(x[earlier] for x in fields), keys[latest]]
    table = np.empty(len(fields[0]), [(n, x.dtype) for n, x in zip(names, fields, strict=True)])
    for name, x in zip(table.dtype.names or (), fields, strict=True):
        table[name] = x
    return ids if complete.all() else np.where(complete, ids, np.nan), table


def _of_text(argument: str, x: Coded, keep: Array | None) -> tuple[Array, Array]:
    x = without_masked(x, keep)
    try:
        order = sorted(range(len(x.names)), key=x.names.__getitem__)
    except TypeError as error:
        raise ValueError(
            f"{argument} mixes keys of different types; convert them to one"
        ) from error
    return recoded(x, np.argsort(order)), np.array(x.names)[order]


def _of_numbers(x: Array, keep: Array | None) -> tuple[Array, Array]:
    flat = x if isinstance(x, LazyRows) and x.ndim == 1 else whole(x).reshape(-1)
    found = NUMPY.distinct(flat, None if keep is None else keep.reshape(-1), MOST_GROUPS)
    keys = found[found == found].astype(x.dtype)
    if x.dtype.kind in "iu" and len(keys) and 0 <= keys[0] <= keys[-1] < max(len(flat), LARGE):
        table = np.zeros(int(keys[-1]) + 1, np.min_scalar_type(len(keys)))
        table[keys] = np.arange(len(keys))
        return mapped(lambda block: table.take(block.astype(np.intp), mode="clip"), x), keys
    if x.dtype.kind in "iu" and len(keys) and len(flat) > _FEW_ROWS:
        return mapped(KeyTable(keys).positions, x), keys
    return mapped(partial(_positions, keys, len(keys) < len(found)), x), keys


def _positions(keys: Array, some_missing: bool, x: Array) -> Array:
    ids = keys.searchsorted(x)
    return np.where(x == x, ids, np.nan) if some_missing else ids

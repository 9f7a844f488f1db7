"""Text labels, and integers beyond 64 bits, become small ids on the host."""

from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import library_of
from ..graph.program import MASK
from .conversion import Coded, to_numpy
from .lazy import whole

_LABELS = ("y_true", "y_pred")


def share_names(
    arrays: dict[str, Array], labels: Sequence[str] = _LABELS
) -> tuple[Any, ...] | None:
    """Recodes the arguments that are ``labels``, in place, as positions in one sorted tuple.

    Gives that tuple, or None if the labels are plain numbers. A missing label becomes NaN.
    """
    coded = [name for name, x in arrays.items() if isinstance(x, Coded)]
    if not coded:
        return None
    for name in coded:
        if name not in labels:
            example = next(x for x in arrays[name].names if not isinstance(x, float))
            raise ValueError(f"{name} must hold numbers, but it holds {example!r}")
    columns = {name: _coded(name, arrays[name]) for name in labels if name in arrays}
    columns = _of_one_type(columns, arrays.get(MASK))
    names = tuple(sorted(_union(x.names for x in columns.values())))
    if names and all(map(_fits_a_float, names)):  # Only the padding was text.
        arrays.update((name, recoded(x, x.names)) for name, x in columns.items())
        return None
    position = {label: code for code, label in enumerate(names)}
    arrays.update((name, _positions(x, position)) for name, x in columns.items())
    return names


def number_each_side(arrays: dict[str, Array]) -> None:
    """Recodes text labels, in place, by their order within their own argument."""
    for name in _LABELS:
        if isinstance(arrays.get(name), Coded):
            alone = {key: arrays[key] for key in (name, MASK) if key in arrays}
            share_names(alone, (name,))
            arrays[name] = alone[name]


def share_names_lazily(backend: Any, arrays: dict[str, Array]) -> tuple[Any, ...] | None:
    """``share_names`` for columns in chunks, which takes a pass over them to find the names."""
    labels = {name: arrays[name] for name in _LABELS if name in arrays}
    if all(not isinstance(x, Coded) and x.dtype.kind not in "OUST" for x in labels.values()):
        return share_names(arrays)  # It refuses text in any other argument.
    found = dict(labels)
    for name, x in labels.items():
        if not isinstance(x, Coded):
            seen = list(backend.reduce_chunks(_names_in, _union, {name: x}))
            found[name] = Coded(np.arange(len(seen)), seen)
    if (names := share_names(found)) is None:
        return None
    position = {label: code for code, label in enumerate(names)}
    for name, x in labels.items():
        recode = partial(_positions_in_chunk, name, position)
        arrays[name] = found[name] if isinstance(x, Coded) else backend.map_chunks(recode, x)
    return names


def _names_in(chunk: dict[str, Array]) -> set[Any]:
    return _union(_coded(name, to_numpy(name, x)).names for name, x in chunk.items())


def _union(sets: Iterable[Iterable[Any]]) -> set[Any]:
    return set().union(*sets)


def _positions_in_chunk(name: str, position: dict[Any, int], chunk: Array) -> Array:
    return _positions(_coded(name, to_numpy(name, chunk)), position).astype(np.float64)


def _positions(x: Coded, position: dict[Any, int]) -> Array:
    return recoded(x, [position[label] for label in x.names])


def _coded(name: str, x: Array) -> Coded:
    if isinstance(x, Coded):
        return x
    if library_of(x) is not None:
        raise ValueError(f"{name} holds numbers but the other labels are text; use one type")
    x = whole(x)
    if x.dtype.kind in "iu" and x.size and x.min() >= 0 and x.max() < x.size:
        seen = np.bincount(x.ravel().astype(np.intp, copy=False)) > 0
        return Coded((seen.cumsum() - 1).take(x), seen.nonzero()[0].tolist())
    values, codes = np.unique(x, return_inverse=True)
    present = np.count_nonzero(values == values)  # NaN sorts last.
    return Coded(np.where(codes < present, codes, -1), values[:present].tolist())


def recoded(x: Coded, table: Any) -> Array:
    """The table's entry for each code, and NaN for a missing label."""
    complete = x.codes.min(initial=0) >= 0
    return np.append(table, 0 if complete else np.nan).take(x.codes)


def _fits_a_float(label: Any) -> bool:
    return isinstance(label, int | float) and -(2**53) < label < 2**53


def _of_one_type(columns: dict[str, Coded], mask: Array | None) -> dict[str, Coded]:
    if len(_examples(columns)) > 1:
        columns = {name: without_masked(x, mask) for name, x in columns.items()}
    if len(examples := _examples(columns)) > 1:
        found = " and ".join(f"{name} holds {label!r}" for name, label in examples.values())
        raise ValueError(f"the labels mix text and numbers: {found}. Convert them to one type")
    return columns


def _examples(columns: dict[str, Coded]) -> dict[type, tuple[str, Any]]:
    """For each type of label, an argument that holds one, and that label."""
    return {
        Number if isinstance(label, Number) else type(label): (name, label)
        for name, x in columns.items()
        for label in x.names
    }


def without_masked(x: Coded, mask: Array | None) -> Coded:
    """Drops the names that no row has, or only masked rows: padding may be of another type."""
    codes = x.codes
    if isinstance(mask, np.ndarray) and mask.size == codes.size:
        codes = np.where(mask.reshape(codes.shape), codes, -1)
    elif isinstance(mask, np.ndarray) and mask.shape == codes.shape[: mask.ndim]:
        codes = np.where(mask.T, codes.T, -1).T
    used = np.bincount(codes.ravel() + 1, minlength=len(x.names) + 1)[1:] > 0
    names = [label for label, is_used in zip(x.names, used, strict=True) if is_used]
    return Coded(np.append(used.cumsum() - 1, -1).take(codes), names)

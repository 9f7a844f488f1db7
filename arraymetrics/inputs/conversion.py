"""Lists, dataframes, sparse matrices and text as NumPy arrays. Missing values become NaN."""

import struct
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY
from .lazy import LARGE, LazyRows, SparseRows, mapped, whole

_SAMPLE = 4096


class Coded(NamedTuple):
    """Labels that no numeric dtype holds, as positions in ``names``. -1 marks a missing one."""

    codes: Array
    names: Sequence[Any]


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether backends can take a NumPy array of this dtype as it is."""
    return (dtype.kind in "biuf" and dtype.isnative and dtype.itemsize <= 8) or (
        dtype.name == "bfloat16"
    )


def to_numpy(argument: str, x: ArrayLike) -> Array:
    """A NumPy array of numbers, a ``Coded`` or a ``LazyRows``."""
    if isinstance(x, LazyRows):
        return x
    package = type(x).__module__.partition(".")[0]
    if package in ("pandas", "polars") and hasattr(type(x), "columns"):
        return _from_frame(argument, x, package)
    if package == "pandas":
        return _from_pandas(argument, x)
    if package == "polars":
        return _from_polars(argument, x)
    if hasattr(x, "tocsr"):
        small = x.shape[0] * x.shape[-1] <= LARGE or x.shape[1:] in ((), (1,))
        return x.toarray() if small else SparseRows(x)
    if isinstance(x, list | tuple):
        return _from_sequence(argument, x)
    return _from_array(argument, np.asarray(x))


def _holds_sequences(x: Any) -> bool:
    return isinstance(next(iter(x), None), list | tuple | np.ndarray)


def _from_frame(argument: str, frame: Any, package: str) -> Array:
    columns = frame.iter_columns() if package == "polars" else (x for _, x in frame.items())
    if frame.shape[1] == 1:
        return to_numpy(argument, next(columns))
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1:
        (dtype,) = dtypes
        if package == "polars" and dtype.is_integer():
            return _from_integers(argument, frame.to_numpy())
        if package == "polars" or isinstance(dtype, np.dtype):
            return _from_array(argument, frame.to_numpy())
    arrays = [whole(to_numpy(argument, column)) for column in columns]
    if any(isinstance(x, Coded) for x in arrays):
        return _from_array(argument, frame.to_numpy())
    stacked = np.stack(arrays)
    integers = [x.dtype.kind in "iu" for x in arrays]
    if stacked.dtype.kind == "f" and _may_be_rounded(stacked[integers]):
        raise ValueError(
            f"{argument} has columns of several dtypes, and integers too large for the floats that "
            "they share to hold exactly. Give all its columns one dtype"
        )
    return stacked.T


def _from_pandas(argument: str, series: Any) -> Array:
    kind = series.dtype.kind
    if kind in "OU" and not _holds_sequences(series):
        codes, names = series.factorize()
        return _decoded(argument, codes, names.tolist())
    return (_from_integers if kind in "iu" else _from_array)(argument, series.to_numpy())


def _from_polars(argument: str, series: Any) -> Array:
    polars, dtype = sys.modules["polars"], series.dtype
    if not isinstance(dtype, (polars.String, polars.Categorical, polars.Enum)):
        return (_from_integers if dtype.is_integer() else _from_array)(argument, series.to_numpy())
    if not isinstance(dtype, polars.Enum):
        series = series.cast(polars.Enum(series.unique().drop_nulls().cast(polars.String)))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    return Coded(codes, series.dtype.categories.to_list())


def _from_integers(argument: str, x: Array) -> Array:
    """Integers that have become floats if any was missing."""
    if x.dtype.kind == "f" and _may_be_rounded(x):
        raise ValueError(
            f"{argument} has missing values beside integers too large for floats to hold exactly. "
            "Fill in the missing ones, and leave them out with mask="
        )
    return _from_array(argument, x)


def _from_sequence(argument: str, items: Sequence[Any]) -> Array:
    if items and isinstance(items[0], str):
        return _from_objects(argument, items, (len(items),))
    if items and type(items[0]) in (float, int):
        with suppress(struct.error, TypeError, OverflowError):
            return _packed(items)
    try:
        x = np.asarray(items)
    except ValueError as error:
        raise ValueError(f"{argument} has rows of different lengths; pad and mask them") from error
    # NumPy spells numbers beside text as text, and rounds integers that share no integer dtype.
    if x.dtype.kind in "US" or (x.dtype == np.float64 and _may_be_rounded(x)):
        x = np.array(items, object)
    return _from_array(argument, x)


def _packed(items: Sequence[Any]) -> Array:
    """Twice as quick as NumPy for Python's own numbers. Raises a ``TypeError`` for any others."""
    code = "d" if type(items[0]) is float else "q"
    if code == "d" and type(sum(items)) is not float:  # Packing would drop an imaginary part.
        raise TypeError
    x = np.frombuffer(struct.Struct(f"{len(items)}{code}").pack(*items), code)
    if code == "d" and _may_be_rounded(x):
        raise TypeError
    return x


def _may_be_rounded(x: Array) -> bool:
    """Whether floats are large enough to stand for integers that they do not equal."""
    return bool(np.fmax.reduce(np.abs(x), None, initial=0) >= 2**53)


def _from_array(argument: str, x: Array) -> Array:
    if is_plain(x.dtype):
        return x
    if x.dtype.kind in "biuf":
        native = x.dtype.newbyteorder("=") if x.itemsize <= 8 else np.float64
        return mapped(lambda block: block.astype(native), x)
    if x.dtype.kind not in "OUST" or x.ndim == 0:
        found = type(x.item()).__name__ if x.dtype.kind == "O" else f"dtype {x.dtype}"
        raise TypeError(f"{argument} must be an array of real numbers or labels, not {found}")
    if x.dtype.kind in "US" and x.size > _SAMPLE and x.itemsize:
        return _from_fixed_width(argument, x)
    if x.ndim == 1 and _holds_sequences(x):
        return _from_sequence(argument, x.tolist())
    return _from_objects(argument, x.ravel().tolist(), x.shape)


def _from_fixed_width(argument: str, x: Array) -> Array:
    """Looks each string up, by a hash, among those of a sample. Only the rest become objects."""
    strings = np.ascontiguousarray(x).ravel()
    unit = np.uint32 if x.dtype.kind == "U" else np.uint8
    letters: Array = strings.view(unit).reshape(len(strings), -1)
    multipliers = np.random.default_rng(0).integers(0, 2**32, letters.shape[1], np.uint32)
    step = len(strings) // _SAMPLE | 1
    hashes, first = np.unique(np.einsum("ij,j->i", letters[::step], multipliers), return_index=True)
    known, codes = letters[::step][first], np.empty(len(strings), np.intp)

    def encode(rows: slice) -> None:
        guesses = hashes.searchsorted(np.einsum("ij,j->i", letters[rows], multipliers))
        wrong = known.take(guesses, 0, mode="clip") != letters[rows]
        codes[rows] = np.where(wrong.any(1), -1, guesses) if wrong.any() else guesses

    NUMPY.map(encode, NUMPY.blocks(len(strings)))
    names, unknown = strings[::step][first].tolist(), np.flatnonzero(codes < 0)
    if len(unknown):
        others = _from_objects(argument, strings[unknown].tolist(), unknown.shape)
        codes[unknown], names = others.codes + len(names), [*names, *others.names]
    return Coded(codes.reshape(x.shape), names)


def _from_objects(argument: str, items: Sequence[Any], shape: tuple[int, ...]) -> Array:
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, items), np.intp, len(items))
    return _decoded(argument, codes.reshape(shape), list(seen))


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _decoded(argument: str, codes: Array, values: list[Any]) -> Array:
    """Distinct values and their codes, as numbers if a dtype holds them."""
    if any(isinstance(x, np.datetime64 | np.timedelta64) for x in values):
        raise TypeError(f"{argument} must hold real numbers or labels, not dates or durations")
    values = [x.item() if isinstance(x, np.generic) else x for x in values]
    missing = [_is_missing(x) for x in values]
    names = [x for x, gone in zip(values, missing, strict=True) if not gone]
    if any(missing):
        present = np.logical_not([*missing, True])  # The last is for a code of -1.
        codes = np.where(present, present.cumsum() - 1, -1)[codes]
    if not all(isinstance(x, Number) for x in names):
        return Coded(codes, names)
    if any(isinstance(x, complex) for x in names):
        raise TypeError(f"{argument} must hold real numbers, not complex ones")
    if all(isinstance(x, Integral) for x in names):
        if not all(-(2**63) <= x < 2**63 for x in names):
            return Coded(codes, names)
        if codes.min(initial=0) >= 0:
            return np.array(names, bool if set(map(type, names)) == {bool} else np.int64)[codes]
        return _from_integers(argument, np.array([*names, np.nan], np.float64))[codes]
    if rounded := [x for x in names if isinstance(x, int) and abs(x) < 2**1023 and float(x) != x]:
        raise ValueError(
            f"{argument} mixes floats with integers that a float cannot hold exactly, such as "
            f"{rounded[0]}. Make them all integers, or all floats"
        )
    return np.array([*names, np.nan], np.float64)[codes]

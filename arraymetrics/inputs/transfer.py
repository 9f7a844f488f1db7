"""Moves host data to a device, unless 32 bits there would change what it says."""

import numpy as np

from .._typing import Array
from ..backends import Backend, library_of
from .schema import PREDICTIONS, QUERIES, SCORES

_SCORED = ("y_true", *PREDICTIONS)
_COARSEST = 2.0**-12  # Of the values' range. Data whose mean is 4,000 times its range reaches this.
_MOST_TIES = 1e-6  # Of all pairs of rows. An area under a curve moves by about as much.


def is_description(x: Array) -> bool:
    """Whether this has only a shape and a dtype, which is all that ``init`` reads."""
    return not hasattr(x, "__getitem__")


def moved(name: str, x: Array, backend: Backend) -> Array:
    """An argument on the device."""
    if is_description(x):
        return x
    return backend.asarray(x if library_of(x) else fitted(name, x, backend))


def fitted(name: str, x: Array, backend: Backend) -> Array:
    """Host data in a dtype that the device has."""
    x = np.asarray(x)
    if x.dtype.name in ("float16", "bfloat16"):
        return x.astype(np.float32)
    return _narrowed(name, x) if backend.bits == 32 and x.dtype.itemsize == 8 else x


def needs_float64(name: str, x: Array) -> bool:
    """Whether this is a truth or prediction on the host that float32 would round."""
    is_wide = name in _SCORED and isinstance(x, np.ndarray) and x.dtype == np.float64
    return is_wide and not np.array_equal(x, _cast(x), equal_nan=True)


@np.errstate(all="ignore")
def _cast(x: Array) -> Array:
    return x.astype(np.float32 if x.dtype.kind == "f" else np.int32)


def _narrowed(name: str, x: Array) -> Array:
    narrow = _cast(x)
    if name == QUERIES and not np.array_equal(x, narrow, equal_nan=True):
        raise ValueError(
            "queries holds text, dates or large ids, which the 32 bits of the other arguments' "
            "device cannot keep apart. Number the queries from 0, or enable 64 bits"
        )
    if x.dtype.kind != "f" and not np.array_equal(x, narrow):
        raise ValueError(
            f"{name} holds integers that the 32 bits of the other arguments' device would "
            "truncate. Pass values as floats and labels as small ids, or enable 64 bits"
        )
    if x.dtype.kind == "f" and name in _SCORED:
        finite = np.isfinite(narrow)  # The others are masked, or will be reported.
        wide, rounded = x[finite], narrow[finite]
        if _is_blurred(wide, rounded) or (name in SCORES and _gains_ties(wide, rounded)):
            raise ValueError(
                f"{name} holds float64 values that the 32 bits of the other arguments' device "
                "cannot tell apart. Enable 64 bits, or pass all the arguments as NumPy arrays; to "
                "accept the rounding, cast it to float32 yourself"
            )
    return narrow


def _is_blurred(wide: Array, narrow: Array) -> bool:
    extent = np.ptp(wide) if wide.size else 0
    return bool(extent and np.abs(wide - narrow).max() > _COARSEST * extent)


def _gains_ties(wide: Array, narrow: Array) -> bool:
    def tied_pairs(x: Array) -> float:
        counts = np.unique(x, return_counts=True)[1].astype(np.float64)
        return float(counts @ (counts - 1))

    # A few values collide by chance in any large sample.
    return tied_pairs(narrow) - tied_pairs(wide) > max(_MOST_TIES * wide.size**2, wide.size // 100)

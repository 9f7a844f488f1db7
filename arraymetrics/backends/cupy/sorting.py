"""Sorts by segment and value with one radix sort, which CuPy has only for a flat array of keys."""

import cupy

from ..._typing import Array
from ..portable import Backend, Sorted
from .launch import fixed

SPARE_BITS = 32
"""Of a key, beside its float32."""


def sort_float32(
    backend: Backend,
    values: Array,
    carried: tuple[Array, ...],
    segments: Array | None,
    count: int,
    descending: bool,
) -> Sorted:
    """Flags, or else row numbers, travel in the keys if they fit. Values come back as float64."""
    length = values.shape[0]
    room = SPARE_BITS - (0 if segments is None else (count - 1).bit_length())
    flags = carried if len(carried) <= room and all(x.dtype == bool for x in carried) else ()
    gathered = len(flags) < len(carried)
    numbered = gathered and (length - 1).bit_length() <= room
    payload = (length - 1).bit_length() if numbered else len(flags)
    blanks = {
        "descending": descending,
        "segmented": segments is not None,
        "numbered": numbered,
        "flags": len(flags),
    }

    keys = cupy.ndarray(length, "uint64")
    inputs = [] if segments is None else [segments.astype("int64", copy=False)]
    arrays = [keys, values, *inputs, *flags]
    fixed("pack_keys", len(arrays), **blanks).over(length, payload, *arrays)
    if gathered and not numbered:
        order = keys.argsort()
        keys = backend.lookup(keys, order)
    else:
        keys.sort()

    values = cupy.ndarray(length, "float64")
    segments = None if segments is None else cupy.ndarray(length, "int64")
    flags = tuple(cupy.ndarray(length, "bool") for _ in flags)
    arrays = [keys, values, *([] if segments is None else [segments]), *flags]
    if numbered:
        arrays.append(order := cupy.ndarray(length, "int64"))
    fixed("unpack_keys", len(arrays), **blanks).over(length, payload, *arrays)
    moved = tuple(backend.lookup(x, order) for x in carried) if gathered else flags
    return Sorted(values, moved, segments)

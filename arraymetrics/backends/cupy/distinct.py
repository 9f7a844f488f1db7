"""Finds the distinct values of several arrays with a hash table each, and one wait for all."""

from collections.abc import Sequence

import cupy
import numpy as np

from ..._typing import Array
from .expressions import STORAGE, read
from .launch import fixed

# A table must never fill up. Half of it takes more keys than a device has threads at work.
_MOST_BITS = 21
_FETCHED = 4096  # Values. A longer list takes a second wait.
_SCRAMBLE = 0xA5C396E187D2B4F0


def of_each(arrays: Sequence[Array], keep: Array | None) -> list[Array | None]:
    """For flat arrays of one length: on the host, sorted; None where there are too many."""
    bits = min(arrays[0].shape[0].bit_length() + 1, _MOST_BITS)
    room = 2 ** (bits - 1)
    slots = cupy.zeros((len(arrays), 2 * room), np.uint64)
    found = cupy.zeros((1 + room, len(arrays)), np.uint64)
    masks = [] if keep is None else [keep]
    is_kept = "true" if keep is None else read(str(keep.dtype), "args.arrays[KEEP].at(i)") + " != 0"
    for number, x in enumerate(arrays):
        kind = "double" if "float" in str(x.dtype) else "u64"
        value = f"({kind}){read(str(x.dtype), 'args.arrays[VALUES].at(i)')}"
        blanks = {"value": value, "is_kept": is_kept, "scramble": f"{_SCRAMBLE}ULL"}
        kernel = fixed("distinct", 3 + len(masks), **blanks)
        kernel.over(x.shape[0], bits, slots[number], found[:, number], x, *masks)
    listed = found[: 1 + _FETCHED].get()
    counts = listed[0].tolist()
    if (longest := max(count * (count <= room) for count in counts)) > _FETCHED:
        listed = found[: 1 + longest].get()
    return [
        _values(keys[1 : 1 + count], str(x.dtype)) if count <= room else None
        for x, keys, count in zip(arrays, listed.T, counts, strict=True)
    ]


def _values(keys: Array, dtype: str) -> Array:
    bits = keys ^ np.uint64(_SCRAMBLE)
    is_integer = dtype in STORAGE and dtype != "float64"
    return np.sort(bits.astype(dtype) if is_integer else bits.view(np.float64))

"""Sorts by segment and value with one radix sort, which CuPy has only for a flat array of keys."""

from functools import partial
from typing import NamedTuple

import cupy

from ..._typing import Array
from ..base import Backend
from ..primitives import Sorted
from .expressions import STORAGE
from .launch import fixed

SPARE_BITS = 32
"""Of a key, beside its float32."""

_EACH = 16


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
    keys = partial(_Keys, length, descending, segments is not None)
    if len(carried) <= room and all(x.dtype == bool for x in carried):
        return keys(flags=len(carried)).sorted(values, carried, segments)
    if (length - 1).bit_length() <= room:
        values, (order,), segments = keys(numbered=True).sorted(values, (), segments)
    else:
        packed = keys().packed(values, (), segments)
        order = packed.argsort()
        values, _, segments = keys().unpacked(backend.lookup(packed, order))
    return Sorted(values, tuple(backend.lookup(x, order) for x in carried), segments)


def sorted_apart(values: Array, flags: Array, keep: Array | None) -> tuple[Array, Array, Array]:
    """Keys that carry nothing are half as wide, and so sort in a quarter of the memory traffic."""
    length, dtype = values.shape[0], f"uint{8 * values.itemsize}"
    keys, counts = cupy.ndarray(length, dtype), cupy.zeros(2, "float64")
    arrays = [keys, counts, values, flags, *([] if keep is None else [keep])]
    blanks = {"key": STORAGE[dtype], "masked": keep is not None, "each": _EACH}
    fixed("split_keys", len(arrays), **blanks).over(length, 0, *arrays, each=_EACH)
    flagged, others = map(int, counts.get())
    sides = keys[:flagged], keys[length - others :]
    for side in sides:
        side.sort()
    return *sides, counts


class _Keys(NamedTuple):
    """What the 64 bits of each key hold, as ``keys.cuh`` lays them out."""

    length: int
    descending: bool
    segmented: bool
    numbered: bool = False
    flags: int = 0

    def sorted(self, values: Array, flags: tuple[Array, ...], segments: Array | None) -> Sorted:
        keys = self.packed(values, flags, segments)
        keys.sort()
        return self.unpacked(keys)

    def packed(self, values: Array, flags: tuple[Array, ...], segments: Array | None) -> Array:
        keys = cupy.ndarray(self.length, "uint64")
        segments = None if segments is None else segments.astype("int64", copy=False)
        self._launch("pack_keys", keys, Sorted(values, flags, segments))
        return keys

    def unpacked(self, keys: Array) -> Sorted:
        """What is carried is the flags, or each key's row number."""
        new = partial(cupy.ndarray, self.length)
        carried = tuple(map(new, ["int64"] if self.numbered else ["bool"] * self.flags))
        parts = Sorted(new("float64"), carried, new("int64") if self.segmented else None)
        self._launch("unpack_keys", keys, parts)
        return parts

    def _launch(self, kernel: str, keys: Array, parts: Sorted) -> None:
        segments = [parts.segments] if self.segmented else []
        arrays = [keys, parts.values, *segments, *parts.carried]
        blanks = self._asdict()
        length = blanks.pop("length")  # A new length must compile nothing.
        payload_bits = (length - 1).bit_length() if self.numbered else self.flags
        fixed(kernel, len(arrays), **blanks).over(length, payload_bits, *arrays)

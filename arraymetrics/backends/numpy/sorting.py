"""Sorting by packing everything into one integer per row.

NumPy's ``sort`` is vectorised and many times faster than its ``argsort``. So the segment, the
value's place in the order, and a flag or the row number go into the bits of one key.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._typing import Array
from ..primitives import Sorted
from .threads import parallel_map, slices, thread_count

_BLOCK = 2**16
_FEW = 2048  # Up to here argsort is as quick.


def sortable(values: Array) -> Array:
    """Short dtypes as float32, which holds them exactly and has a vectorised sort."""
    return values.astype(np.float32) if values.itemsize < 4 else values


def sort(
    values: Array, carried: tuple[Array, ...], segments: Array | None, count: int, descending: bool
) -> Sorted:
    values = sortable(values)
    if len(values) <= _FEW:
        if segments is None:
            order = values.argsort()
        else:
            order = np.lexsort((values, -segments if descending else segments))
        return _gathered(order[::-1] if descending else order, values, carried, segments)
    if segments is None and (direction := _direction(values)):
        step = -direction if descending else direction
        values, *moved = (np.ascontiguousarray(x[::step]) for x in (values, *carried))
        return Sorted(values, tuple(moved), None)
    keys = _Keys(values, segments, count, descending)
    if len(carried) == 1 and carried[0].dtype == np.bool_ and keys.bits < 64:
        return keys.sorted_with_flag(carried[0])
    return _gathered(keys.order(), values, carried, segments)


def _gathered(
    order: Array, values: Array, carried: tuple[Array, ...], segments: Array | None
) -> Sorted:
    moved = tuple(_take(x, order) for x in carried)
    return Sorted(_take(values, order), moved, None if segments is None else _take(segments, order))


def _take(x: Array, order: Array) -> Array:
    if len(order) <= _BLOCK:
        return x.take(order)
    x = np.ascontiguousarray(x)
    return _filled(len(order), x.dtype, lambda rows: x.take(order[rows], mode="clip"))


def _filled(length: int, dtype: Any, block: Callable[[slice], Array]) -> Array:
    result = np.empty(length, dtype)
    parallel_map(lambda rows: result.__setitem__(rows, block(rows)), slices(length, _BLOCK))
    return result


def _sort_in_place(keys: Array) -> None:
    parts = [keys]

    def halves(part: Array) -> list[Array]:
        part.partition(len(part) // 2)
        return [part[: len(part) // 2], part[len(part) // 2 :]]

    while len(parts[0]) > 2 * _BLOCK and len(parts) < thread_count():
        parts = [half for pair in parallel_map(halves, parts) for half in pair]
    parallel_map(np.ndarray.sort, parts)


def _direction(x: Array) -> int:
    """1 if a long array never falls, -1 if it never rises, and otherwise 0."""
    direction = 1 if x[0] <= x[-1] else -1
    follows = np.less_equal if direction > 0 else np.greater_equal

    def holds(part: Array) -> bool:
        return bool(follows(part[:-1], part[1:]).all())

    if not holds(x[:: len(x) // 64]):
        return 0
    blocks = [x[rows.start : rows.stop + 1] for rows in slices(len(x), 4 * _BLOCK)]
    return direction * all(parallel_map(holds, blocks))


class _Keys:
    """Unsigned integers, with as few bits as possible, that are ordered as the rows should be."""

    def __init__(self, values: Array, segments: Array | None, count: int, descending: bool):
        self._values, self._segments, self._descending = values, segments, descending
        self._signed, self._unsigned = (np.dtype(f"{kind}{values.itemsize}") for kind in "iu")
        self._negatives = True
        ends = parallel_map(self._ends, slices(len(values), 4 * _BLOCK))
        low, high = min(low for low, _ in ends), max(high for _, high in ends)
        self._negatives = low < 0
        self._origin = np.array(high if descending else low).astype(self._unsigned)
        self._value_bits = (high - low).bit_length()
        self._segment_bits = 0 if segments is None else (count - 1).bit_length()
        self.bits = self._value_bits + self._segment_bits

    def _ends(self, rows: slice) -> list[int]:
        block = self._values[rows]
        return self._integers(np.array([block.min(), block.max()])).tolist()

    def _integers(self, values: Array) -> Array:
        if values.dtype.kind != "f":
            return values
        return self._mirrored((values + 0.0).view(self._signed))  # Adding 0 turns -0.0 into 0.0.

    def _mirrored(self, bits: Array) -> Array:
        """Reverses the negative floats, whose bits grow as their values fall."""
        if not self._negatives:
            return bits
        return bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(self._signed).max)

    def _places(self, values: Array) -> Array:
        bits = self._integers(values).view(self._unsigned)
        return self._origin - bits if self._descending else bits - self._origin

    def _sorted(self, payload: Callable[[slice], Array], payload_bits: int, dropped: int) -> Array:
        dtype = np.uint32 if self.bits + payload_bits <= 32 else np.uint64

        def pack(rows: slice) -> Array:
            keys = self._places(self._values[rows]).astype(dtype, copy=False)
            if dropped:
                keys >>= dropped
            if self._segments is not None:
                keys |= self._segments[rows].astype(dtype) << (self._value_bits - dropped)
            keys <<= payload_bits
            keys |= payload(rows).astype(dtype, copy=False)
            return keys

        keys = _filled(len(self._values), dtype, pack)
        _sort_in_place(keys)
        return keys

    def sorted_with_flag(self, flag: Array) -> Sorted:
        keys = self._sorted(flag.__getitem__, 1, 0)
        values = keys if keys.itemsize == self._values.itemsize else np.empty_like(self._values)
        values, flag = values.view(self._values.dtype), np.empty(len(keys), bool)
        segments = None if self._segments is None else np.empty(len(keys), np.intp)

        def unpack(rows: slice) -> None:
            np.bitwise_and(keys[rows].astype(np.uint8), 1, out=flag[rows].view(np.uint8))
            places = keys[rows] >> 1
            if segments is not None:
                segments[rows] = places >> self._value_bits
                places &= (1 << self._value_bits) - 1
            places = places.astype(self._unsigned, copy=False)
            bits = self._origin - places if self._descending else places + self._origin
            if values.dtype.kind == "f":
                bits = self._mirrored(bits.view(self._signed))
            values[rows] = bits.view(values.dtype)

        parallel_map(unpack, slices(len(keys), _BLOCK))
        return Sorted(values, (flag,), segments)

    def order(self) -> Array:
        """The row numbers in sorted order."""
        length = len(self._values)
        row_bits = (length - 1).bit_length()
        dropped = max(self.bits + row_bits - 64, 0)
        keys = self._sorted(
            lambda rows: np.arange(rows.start, rows.stop, dtype=np.uint64), row_bits, dropped
        )
        order = _filled(length, np.intp, lambda rows: keys[rows] & ((1 << row_bits) - 1))
        if dropped:
            self._settle(keys, order, row_bits, dropped)
        return order

    def _settle(self, keys: Array, order: Array, row_bits: int, dropped: int) -> None:
        """Reorder the rows that differ only in the low bits, for which the key had no room."""

        def low_bits(positions: Array) -> Array:
            return self._places(self._values[order[positions]]) & ((1 << dropped) - 1)

        def muddled(rows: slice) -> Array:
            shortened = keys[rows.start : rows.stop + 1] >> row_bits
            alike = np.flatnonzero(shortened[1:] == shortened[:-1])
            wrong = low_bits(alike + rows.start) > low_bits(alike + rows.start + 1)
            return shortened[alike[wrong]]

        runs = np.concatenate(parallel_map(muddled, slices(len(keys) - 1, _BLOCK)))
        if not len(runs):
            return
        runs = runs[np.append(True, runs[1:] != runs[:-1])] << row_bits
        starts = keys.searchsorted(runs)
        lengths = keys.searchsorted(runs | ((1 << row_bits) - 1), "right") - starts
        run = np.repeat(np.arange(len(runs)), lengths)
        positions = np.arange(len(run)) + (starts - (lengths.cumsum() - lengths))[run]
        settled = sort(low_bits(positions), (order[positions],), run, len(runs), False)
        order[positions] = settled.carried[0]

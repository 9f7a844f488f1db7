"""The loops before and after the sort of a ranking."""

from typing import Any

from numpy import int64, uint64

from .functions import inlined


@inlined
def split(bits: Any, flags: Any, keys: Any) -> Any:
    """Turns the bits of floats into keys that rise as they fall, and counts the flagged ones.

    Those fill ``keys`` from its start, and the others from its end.
    """
    sign = uint64(1) << uint64(8 * bits.itemsize - 1)
    front, back = 0, len(keys) - 1
    for row in range(len(keys)):
        x, flag = uint64(bits[row]), flags[row]
        is_negative = uint64(x > sign)  # Both zeros get the same key.
        key = (x | sign) ^ (is_negative - uint64(1))
        keys[uint64(front)] = keys[uint64(back)] = key  # One of the two is written again later.
        front, back = front + flag, back - 1 + flag
    return front


@inlined
def merge(table: Any, keys: Any, starts: Any, inclusive: Any, counts: Any) -> None:
    """Counts the entries of the table below each key.

    ``starts`` has the count for the first key of each quarter.
    A step of a merge waits for the one before, so the quarters take turns.
    """
    arrays, quarter = (table, keys, counts, uint64(inclusive)), len(keys) // 4
    ends = (quarter, 2 * quarter, 3 * quarter, len(keys))
    a, b = (starts[0], int64(0)), (starts[1], ends[0])  # Each is at an entry and at a key.
    c, d = (starts[2], ends[1]), (starts[3], ends[2])
    while True:
        keys_left = min(ends[0] - a[1], ends[1] - b[1], ends[2] - c[1], ends[3] - d[1])
        steps: Any = min(keys_left, len(table) - max(a[0], b[0], c[0], d[0]))
        if steps < 8:
            break
        for _ in range(steps):
            a, b, c, d = _step(arrays, a), _step(arrays, b), _step(arrays, c), _step(arrays, d)
    for entry, first, end in ((*a, ends[0]), (*b, ends[1]), (*c, ends[2]), (*d, ends[3])):
        for key in range(first, end):
            while entry < len(table) and _is_below(table[entry], keys[key], uint64(inclusive)):
                entry += 1
            counts[key] = entry


@inlined
def _step(arrays: Any, at: Any) -> Any:
    (table, keys, counts, inclusive), (entry, key) = arrays, at
    counts[uint64(key)] = entry
    is_below = int64(_is_below(table[uint64(entry)], keys[uint64(key)], inclusive))
    return entry + is_below, key + 1 - is_below


@inlined
def _is_below(entry: Any, key: Any, inclusive: Any) -> Any:
    return uint64(entry) < uint64(key) + inclusive  # Only a NaN has the highest key.

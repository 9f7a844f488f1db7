"""The loops before and after the sort of a ranking."""

from typing import Any

from numpy import uint64

from .functions import count_below, inlined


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
def search(table: Any, keys: Any, edges: Any, step: Any, inclusive: Any, counts: Any) -> None:
    """For rising keys, of which each ``step`` fall between two ``edges`` of the table."""
    for number in range(len(edges) - 1):
        start, some = edges[number], counts[number * step : (number + 1) * step]
        part = table[start : edges[number + 1]]
        count_below(part, keys[number * step :], some, len(some), inclusive)
        for i in range(len(some)):
            some[i] += start

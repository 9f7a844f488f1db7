"""Finds the positions of integer keys that lie far apart, with a hash table.

A binary search among many keys misses the cache at most of its steps.
"""

import numpy as np

from .._typing import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class KeyTable:
    """Each slot names one of the keys that hash to it. The few others are searched for."""

    def __init__(self, keys: Array) -> None:
        bits = min(len(keys).bit_length() + 3, 22)
        self._keys, self._shift = keys, np.uint64(64 - bits)
        self._positions = np.zeros(2**bits, np.min_scalar_type(len(keys)))
        self._positions[self._slots(keys)] = np.arange(len(keys))

    def _slots(self, x: Array) -> Array:
        hashes = np.multiply(x, _GOLDEN, dtype=np.uint64, casting="unsafe")
        hashes ^= hashes >> np.uint64(29)  # Or keys in even steps could crowd a few slots.
        hashes *= _GOLDEN
        return np.right_shift(hashes, self._shift, out=hashes).view(np.int64)

    def positions(self, x: Array) -> Array:
        """For a value that is no key, any."""
        flat = x.reshape(-1)
        found = self._positions.take(self._slots(flat), mode="wrap")
        (others,) = (self._keys.take(found, mode="wrap") != flat).nonzero()
        found[others] = self._keys.searchsorted(flat[others])
        return found.reshape(x.shape)

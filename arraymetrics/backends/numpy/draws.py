"""How often each row comes up when rows are drawn with replacement.

Independent Poisson counts, given their sum, are distributed exactly as that many uniform draws.
Two of them cost 16 random bits and one look-up, a fraction of drawing and counting indices. So
most of a resample is made that way, at a rate just below 1, and the rest is drawn one by one.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..._typing import Array

_TABLE = 2**16
_MOST = 32  # A count as large has a probability below 1e-35.
_UNDECIDED = 0xFFFF


def random_counts(rng: np.random.Generator, resamples: int, rows: int) -> Array:
    rate = max(1 - 2 / rows**0.5, 0.0)  # The sum then exceeds the rows about once in 40.
    counts = _poisson(rng, rate, resamples * rows).reshape(resamples, rows)
    missing = rows - counts.sum(1, np.min_scalar_type(_MOST * rows)).astype(np.intp)
    places = np.arange(0, counts.size, rows).repeat(np.maximum(missing, 0))
    places += rng.integers(0, rows, len(places))
    np.add.at(counts.reshape(-1), places, np.uint8(1))
    if overfull := np.count_nonzero(missing < 0):
        counts[missing < 0] = random_counts(rng, int(overfull), rows)
    return counts


def _poisson(rng: np.random.Generator, rate: float, size: int) -> Array:
    law = _law_of_pairs(rate)
    bits = rng.bit_generator.random_raw(size // 8 + 1).view(np.uint16)
    pairs = law.table.take(bits, mode="wrap")
    (undecided,) = (pairs == _UNDECIDED).nonzero()
    chances = rng.random(len(undecided)) * law.leftover[-1]
    pairs[undecided] = law.pairs[law.leftover.searchsorted(chances)]
    return pairs.view(np.uint8)[:size]


class _Law(NamedTuple):
    pairs: Array
    """Every pair of counts, as the two bytes of an integer."""
    table: Array
    """Each pair in as many entries as its probability fills. The other entries are undecided."""
    leftover: Array
    """The running total of the probability that filled no entry."""


@lru_cache(maxsize=8)
def _law_of_pairs(rate: float) -> _Law:
    counts = np.arange(_MOST, dtype=np.uint16)
    chances = np.exp(-rate) * np.cumprod([1, *(rate / np.arange(1, _MOST))])
    pairs = np.add.outer(counts << 8, counts).ravel()
    entries = _TABLE * np.outer(chances, chances).ravel()
    decided = pairs.repeat(entries.astype(np.intp))
    table = np.pad(decided, (0, _TABLE - len(decided)), constant_values=_UNDECIDED)
    return _Law(pairs, table, np.cumsum(entries % 1))

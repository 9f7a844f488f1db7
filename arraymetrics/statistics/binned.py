"""A ranking of fixed size: weights of positives and negatives in bins that need no score range.

Bins are spaced logarithmically in the distance from 0 and from 1, on both sides of each. That suits
probabilities, rare or confident ones included, and logits alike. A score's bin is found with exact
operations only, so it is the same on every backend, and a higher score never has a lower bin.
Saved states depend on this spacing.
"""

from functools import lru_cache, partial

import numpy as np

from .._typing import Array
from ..graph import symbolic as xp
from ..graph.terms import REAL, Term
from .areas import Height, Steps, StoredSteps, mean_heights, total_heights
from .rows import Rows
from .values import Formula, StatisticValues, nonzero

_FRACTION_BITS = 8  # Cells in each octave, before they are gathered into bins.
_LOWEST, _HIGHEST = -48, 16  # Powers of two, beyond which distances share a cell.
_CELLS = (_HIGHEST - _LOWEST) << _FRACTION_BITS

# For each side, the relative number of bins in an octave, at some powers of two of the distance.
_BEYOND = ((-48, 0.5), (-12, 2), (-5, 12), (-2, 45), (0, 70), (3, 60), (6, 16), (16, 4))
_ABOVE_ZERO = ((-48, 2), (-26, 8), (-17, 35), (-13, 90), (-10, 135), (-7, 110), (-4, 70), (-1, 130))
_BELOW_ONE = ((-48, 1), (-27, 2), (-22, 15), (-14, 50), (-8, 65), (-4, 60), (-1, 130))
_SIDES = ((_BEYOND, False), (_ABOVE_ZERO, True), (_BELOW_ONE, False), (_BEYOND, True))
"""From negative scores up, each with whether the distance rises with the score."""


@lru_cache(maxsize=8)
def _bin_of_cell(bins: int) -> Array:
    """For the cells of the four sides in turn, from negative scores to those above 1."""
    powers = _LOWEST + np.arange(_CELLS) / 2**_FRACTION_BITS
    sides = []
    for knots, rising in _SIDES:
        density = np.interp(powers, [at for at, _ in knots], [share for _, share in knots], right=0)
        sides.append(np.rint(16 * density).astype(np.int64)[:: 1 if rising else -1])
    shares = np.concatenate(sides)
    table = np.minimum((shares.cumsum() - shares) * bins // shares.sum(), bins - 1).reshape(4, -1)
    table[::2] = table[::2, ::-1].copy()
    return table.ravel()


def _bin(rows: Rows, score: Term, bins: int) -> Term:
    score = score.astype(REAL)
    side = (score >= 0.0) * 1 + (score > 0.5) + (score > 1.0)
    distance = xp.abs(score - (score > 0.5))
    cell = (xp.float_bits(distance) >> 23 - _FRACTION_BITS) - (127 + _LOWEST << _FRACTION_BITS)
    cell = xp.minimum(xp.maximum(cell, 0), _CELLS - 1)
    return xp.lookup(rows.graph.constant(_bin_of_cell(bins)), side * _CELLS + cell)


class BinnedRanking:
    """Reads like a ``Ranking`` in which all scores of one bin are tied."""

    def __init__(
        self, rows: Rows, name: str, score: Term, positive: Term, bins: int, *, pooled: bool
    ) -> None:
        index = _bin(rows, score, bins) * 2 + positive
        if score.shape:
            index = index + rows.graph.constant(np.arange(score.shape[0]) * 2 * bins)
        self._statistic = rows.histogram(f"{name} in {bins} bins", index, (*score.shape, bins, 2))
        self._pooled = pooled and bool(score.shape)

    def _steps(self, stats: StatisticValues) -> tuple[Steps, Array, Array]:
        """A step for each bin, then the weight of all the positives and of all the negatives."""
        if self not in stats.memo:
            xp, table = stats.xp, self._statistic(stats)
            table = xp.sum(table, -3) if self._pooled else table
            gain, negative = table[..., ::-1, 1], table[..., ::-1, 0]
            fp = xp.cumulative_sum(negative, axis=-1, include_initial=True)
            tp = xp.cumulative_sum(gain, axis=-1)
            steps = StoredSteps(gain, tp, fp[..., 1:], fp[..., :-1], nonzero(xp, fp[..., -1:]))
            stats.memo[self] = steps, xp.sum(gain, -1), xp.sum(negative, -1)
        return stats.memo[self]

    def positives(self, stats: StatisticValues) -> Array:
        return self._steps(stats)[1]

    def negatives(self, stats: StatisticValues) -> Array:
        return self._steps(stats)[2]

    def mean(self, height: Height) -> Formula:
        def formula(stats: StatisticValues) -> Array:
            xp, steps = stats.xp, self._steps(stats)[0]
            return mean_heights(xp, total_heights(xp, steps, [height], partial(xp.sum, axis=-1)))[0]

        return formula

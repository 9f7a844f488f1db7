"""A ranking of fixed size: weights of positives and negatives in bins that need no score range.

Bins are spaced logarithmically in the distance from 0 and from 1, on both sides of each. That suits
probabilities, rare or confident ones included, and logits alike. A score's bin is found with exact
operations only, so it is the same on every backend, and a higher score never has a lower bin.
Saved states depend on this spacing.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from .._typing import Array
from ..graph import symbolic as xp
from ..graph.terms import REAL, Term
from .ranking import Height, Steps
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

    def _steps(self, totals: StatisticValues) -> tuple[Array, Steps, Array, Array]:
        """From the highest bin down, the positives and the running totals; then both totals."""
        if self not in totals.memo:
            xp, table = totals.xp, self._statistic(totals)
            table = xp.sum(table, -3) if self._pooled else table
            gain, negative = table[..., ::-1, 1], table[..., ::-1, 0]
            fp = xp.cumulative_sum(negative, axis=-1, include_initial=True)
            tp = xp.cumulative_sum(gain, axis=-1)
            steps = Steps(tp, fp[..., 1:], fp[..., :-1], nonzero(xp, fp[..., -1:]))
            totals.memo[self] = gain, steps, xp.sum(gain, -1), xp.sum(negative, -1)
        return totals.memo[self]

    def positives(self, totals: StatisticValues) -> Array:
        return self._steps(totals)[2]

    def negatives(self, totals: StatisticValues) -> Array:
        return self._steps(totals)[3]

    def mean(self, height: Height, *options: Any) -> Formula:
        def formula(totals: StatisticValues) -> Array:
            xp, (gain, steps, positives, _) = totals.xp, self._steps(totals)
            return totals.divide(xp.sum(gain * height(xp, steps, *options), -1), positives, 0.0)

        return formula

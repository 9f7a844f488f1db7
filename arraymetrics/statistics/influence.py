"""A ranking, to first order in the weights of its rows (DeLong et al., 1988, for any height).

Ranks do not merge, but each row's influence on a mean height does. So a long ranking is resampled
from the totals of a few thousand units of rows. All of this runs on the host.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..backends import NUMPY
from .all_rows import Units
from .areas import Height, StoredSteps
from .reweighted import Order, ReweightedSteps, Side
from .values import nonzero

_STEP = 1e-6  # Of the weight that a field is compared with, for derivatives by differences.


class _Effect(NamedTuple):
    """Of one class on one mean height, times that class's weight."""

    of_units: Array
    """An axis of segments, and then one of units."""
    as_given: Array
    """Its total in each segment of the data."""


class Influence(NamedTuple):
    positives: Array
    """Each unit's weight in each segment, like ``negatives``."""
    negatives: Array
    means: list[tuple[Array, _Effect, _Effect]]
    """For each height: its mean, and the effects of the positives and of the negatives."""

    def resampled(self, weights: Array) -> list[Array]:
        """For each row of the units' weights, what ``reweighted.ranked`` gives."""
        classes = [NUMPY.weighted_totals(weights, x) for x in (self.positives, self.negatives)]

        def moved(mean: Array, *effects: _Effect) -> Array:
            # Divided by the resample's own weight, it stays right for a class that has few rows.
            for (of_units, as_given), weight in zip(effects, classes, strict=True):
                mean = mean + (NUMPY.weighted_totals(weights, of_units) - as_given) / nonzero(
                    np, weight
                )
            return mean.clip(0, 1)

        return [*classes, *(moved(*x) for x in self.means)]


class _Entries:
    """Those of one class, in the order of the ranking."""

    def __init__(self, side: Side, units: Units) -> None:
        self._side, self._units, self._segments = side, units, len(side.edges) - 1
        self._bins = units.of_row.take(side.rows)
        if self._segments > 1:
            self._bins += self.each(np.arange(self._segments) * units.number)

    def each(self, of_segments: Array) -> Array:
        return of_segments if self._segments == 1 else of_segments.repeat(np.diff(self._side.edges))

    def by_segment(self, x: Array) -> Array:
        return np.array([part.sum() for part in np.split(x, self._side.edges[1:-1])], float)

    def by_unit(self, x: Array | None = None) -> Array:
        weights = self._side.weights
        weights = weights if x is None else x if weights is None else x * weights
        size = self._segments * self._units.number
        return np.bincount(self._bins, weights, size).reshape(self._segments, -1) * 1.0

    def effect(self, x: Array) -> _Effect:
        of_units = self.by_unit(x)
        return _Effect(of_units, of_units[:, : self._units.of_data].sum(1))

    def counted_by(self, positives: "_Entries", slopes: Array, reached: Array) -> Array:
        """For each entry, the total slope of the positives that have reached it."""
        changes = -np.bincount(reached, slopes, len(self._bins) + 1)
        np.add.at(changes, self._side.edges[:-1], positives.by_segment(slopes))
        return np.cumsum(changes[:-1])


def influence(heights: list[Height], order: Order, units: Units) -> Influence:
    counted = ReweightedSteps(NUMPY, order, (units.of_row < units.of_data)[None])
    steps = StoredSteps._make(getattr(counted, name)[0] for name in StoredSteps._fields)
    positives, negatives = _Entries(order.positives, units), _Entries(order.negatives, units)
    weight = nonzero(np, positives.by_segment(steps.gain))
    small = _STEP * nonzero(np, steps.tp + steps.fp)

    def of_height(height: Height) -> tuple[Array, _Effect, _Effect]:
        at = height.function(np, steps, *height.options)

        def slopes(step: Array, *fields: str) -> Array:
            """Of each positive's part of the total, as these fields grow together."""
            moved = steps._replace(**{name: getattr(steps, name) + step for name in fields})
            return (height.function(np, moved, *height.options) - at) * (steps.gain / step)

        mean = positives.by_segment(steps.gain * at) / weight
        own = at - positives.each(mean)
        own += positives.counted_by(positives, slopes(small, "tp"), order.positives_reached)
        reached, above = order.negatives_reached, order.negatives_above
        if above is None:
            other = negatives.counted_by(positives, slopes(small, "fp", "fp_above"), reached)
        else:
            other = negatives.counted_by(positives, slopes(small, "fp"), reached)
            other += negatives.counted_by(positives, slopes(small, "fp_above"), above)
        other += negatives.each(positives.by_segment(slopes(_STEP * steps.negatives, "negatives")))
        other *= negatives.each(counted.all_negatives[0] / weight)
        return mean, positives.effect(own), negatives.effect(other)

    return Influence(positives.by_unit(), negatives.by_unit(), list(map(of_height, heights)))

"""A ranking, to first order in the weights of its rows (DeLong et al., 1988, for any height).

Ranks do not merge, but each row's influence on a mean height does. So a long ranking is resampled
from the totals of a few thousand units of rows. All of this runs on the host.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..backends import NUMPY
from .areas import Height
from .reweighted import Order, ReweightedSteps, Side
from .values import nonzero

_STEP = 1e-6  # Of the weight above a score, for derivatives by differences.


class Influence(NamedTuple):
    """Each array has an axis of segments, and then one of units."""

    positives: Array
    negatives: Array
    means: list[tuple[Array, Array, Array]]
    """For each height: its mean, and the influence of each unit's positives and negatives."""

    def resampled(self, weights: Array) -> list[Array]:
        """For each row of the units' weights, what ``reweighted.ranked`` gives."""

        def total(x: Array) -> Array:
            return NUMPY.weighted_totals(weights, x)

        sides = [total(self.positives), total(self.negatives)]
        positives, negatives = (nonzero(np, x) for x in sides)
        # As ratios, they stay right for a class that has few rows.
        means = (x + total(p) / positives + total(n) / negatives for x, p, n in self.means)
        return [*sides, *(x.clip(0, 1) for x in means)]


def influence(
    heights: list[Height], order: Order, units: Array, count: int, base: Array
) -> Influence:
    """About the rows' weights in ``base``, for rows that lie in ``count`` units."""
    steps, segments = ReweightedSteps(NUMPY, order, base[None]), len(order.positives.edges) - 1
    sides = order.positives, order.negatives
    owners = [np.arange(segments).repeat(np.diff(x.edges)) for x in sides]
    fields = {x: getattr(steps, x)[0] for x in ("gain", "tp", "fp", "fp_above", "negatives")}
    gain, (owner, _) = fields["gain"], owners
    positives = nonzero(np, np.bincount(owner, gain, segments))
    bins = [
        x * count + units[side.rows] if segments > 1 else units[side.rows]
        for x, side in zip(owners, sides, strict=True)
    ]

    def by_unit(which: int, x: Array | None = None) -> Array:
        weights = sides[which].weights
        weights = weights if x is None else x if weights is None else x * weights
        return np.bincount(bins[which], weights, segments * count).reshape(segments, count) * 1.0

    def slope(height: Height, at: Array, *names: str) -> Array:
        """Of each positive's part of the total, as these fields grow together."""
        step = _STEP * (
            fields["negatives"]
            if names == ("negatives",)
            else nonzero(np, fields["tp"] + fields["fp"])
        )
        moved = SimpleNamespace(**fields | {name: fields[name] + step for name in names})
        return gain * (height.function(np, moved, *height.options) - at) / step

    def passed_on(side: Side, slopes: Array, reached: Array) -> Array:
        """For each entry of a side, the total slope of the positives that count it."""
        size = len(side.rows) + 1
        starts = np.bincount(side.edges[:-1], np.bincount(owner, slopes, segments), size)
        return np.cumsum(starts - np.bincount(reached, slopes, size))[:-1]

    means = []
    for height in heights:
        at = height.function(np, SimpleNamespace(**fields), *height.options)
        mean = np.bincount(owner, gain * at, segments) / positives
        own = (
            at
            - mean[owner]
            + passed_on(order.positives, slope(height, at, "tp"), order.positives_reached)
        )
        tied = order.negatives_above is not None
        other = passed_on(
            order.negatives,
            slope(height, at, *["fp", "fp_above"][: 2 - tied]),
            order.negatives_reached,
        )
        if tied:
            other += passed_on(
                order.negatives, slope(height, at, "fp_above"), order.negatives_above
            )
        other += np.bincount(owner, slope(height, at, "negatives"), segments)[owners[1]]
        other = _centred(
            other * (steps.all_negatives[0] / positives)[owners[1]],
            order.negatives,
            owners[1],
            base,
        )
        means.append(
            (mean, by_unit(0, _centred(own, order.positives, owner, base)), by_unit(1, other))
        )
    return Influence(by_unit(0), by_unit(1), means)


def _centred(x: Array, side: Side, owners: Array, base: Array) -> Array:
    """With a mean of 0 in each segment."""
    segments, weights = len(side.edges) - 1, side.weighed(NUMPY, base[None])[0]
    totals = np.bincount(owners, weights * x, segments)
    return x - (totals / nonzero(np, np.bincount(owners, weights, segments)))[owners]

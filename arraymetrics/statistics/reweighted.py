"""The ranking of many resamples at once, from scores that were sorted only once.

``counts`` has a row for each resample, which says how much each row of the data counts in it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .._cache import lazy_property
from .._typing import Array
from ..backends import Backend
from .all_rows import Segmented
from .areas import Height, mean_heights, total_heights
from .runs import Runs
from .statistic import totals_in_bins
from .values import nonzero


class Side(NamedTuple):
    """The positives or the negatives, segment by segment, from the highest score down."""

    rows: Array
    weights: Array | None
    edges: Array
    """Where each segment starts, and the last one ends."""

    def weighed(self, backend: Backend, counts: Array) -> Array:
        xp, taken = backend.xp, backend.xp.take(counts, self.rows, axis=1)
        if self.weights is None:
            return (
                taken
                if taken.dtype == backend.real
                else xp.astype(taken, backend.index, copy=False)
            )
        return xp.astype(taken, backend.real) * self.weights


class Order(NamedTuple):
    """How the scores stand to one another, which is the same in every resample."""

    positives: Side
    negatives: Side
    segments: Array | None
    """Of each positive, like the three that follow."""
    positives_reached: Array
    """How many positives score at least as high, or lie in an earlier segment."""
    negatives_reached: Array
    negatives_above: Array | None
    """None if no negative ties with a positive."""

    def on_host(self, backend: Backend) -> Order:
        def moved(x: Any) -> Any:
            return (
                Side._make(map(moved, x))
                if isinstance(x, Side)
                else x
                if x is None
                else backend.to_host(x)
            )

        return Order._make(map(moved, self))


def order_of(backend: Backend, piece: Segmented, rows: int) -> Order:
    arrays = piece.arrays, piece.weight, piece.segments
    entries, edges, tied = backend.call(_positives_first, (piece.number, rows), *arrays)
    count = int(edges[0][-1])
    positives, negatives = entries.part(slice(count)), entries.part(slice(count, None))
    return Order(
        positives=Side(positives.rows, positives.weights, edges[0]),
        negatives=Side(negatives.rows, negatives.weights, edges[1]),
        segments=positives.segments,
        positives_reached=positives.tp,
        negatives_reached=positives.fp,
        negatives_above=positives.fp_above if tied else None,
    )


class _Entries(NamedTuple):
    """For each score: where it comes from, and how many entries of each side reach it."""

    rows: Array
    weights: Array | None
    segments: Array | None
    tp: Array
    fp: Array
    fp_above: Array

    def part(self, span: slice) -> _Entries:
        return _Entries._make(None if x is None else x[span] for x in self)


def _positives_first(
    sizes: tuple[int, int],
    backend: Backend,
    arrays: tuple[Array, ...],
    weight: Array | None,
    segments: Array | None,
) -> tuple[_Entries, tuple[Array, Array], Array]:
    """The entries, each side's edges, and whether the sides tie anywhere; all of fixed shapes."""
    xp, (number, rows), (score, flags) = backend.xp, sizes, arrays
    everywhere = backend.arange(score.shape[0])
    ordered = backend.sort(score, (everywhere,), segments, number, descending=True)
    score, (origin,), segments = ordered
    flags, runs = xp.take(flags, origin), Runs(backend, score, segments, number)
    positives_before = backend.prefix_sums(flags)

    def counts_before(places: Array) -> tuple[Array, Array]:
        positives = xp.take(positives_before, places)
        return positives, places - positives

    edges = backend.asarray([0, score.shape[0]], backend.index)
    if segments is not None:
        edges = xp.searchsorted(segments, backend.arange(number + 1))
    positives, negatives = counts_before(everywhere)
    moved = backend.unsort(everywhere, xp.where(flags, positives, positives_before[-1] + negatives))
    origin, run = xp.take(origin, moved), xp.take(runs.numbers(), moved)
    tp, fp = counts_before(xp.take(runs.edges, run + 1))
    _, above = counts_before(xp.take(runs.edges, run))
    tied = xp.any((above != fp) & (everywhere < positives_before[-1]))
    weight = None if weight is None else xp.astype(xp.take(weight, origin), backend.real)
    segments = None if segments is None else xp.take(segments, moved)
    return _Entries(origin % rows, weight, segments, tp, fp, above), counts_before(edges), tied


class ReweightedSteps:
    """A step at each positive. Each field is computed only if a height reads it."""

    def __init__(self, backend: Backend, order: Order, counts: Array) -> None:
        self._backend, self._order = backend, order
        self._true = order.positives.weighed(backend, counts)
        self.gain = backend.xp.astype(self._true, backend.real, copy=False)
        self._false = self._running(order.negatives.weighed(backend, counts))
        ends = backend.xp.take(self._false, order.negatives.edges, axis=1)
        self.all_negatives = backend.xp.astype(ends[:, 1:] - ends[:, :-1], backend.real)

    def _running(self, x: Array) -> Array:
        return self._backend.xp.cumulative_sum(x, axis=1, include_initial=True)

    def _at(self, running: Array, side: Side, places: Array) -> Array:
        xp, segments = self._backend.xp, self._order.segments
        reached = xp.take(running, places, axis=1)
        if segments is not None:
            reached = reached - xp.take(running, xp.take(side.edges, segments), axis=1)
        return xp.astype(reached, self._backend.real, copy=False)

    @lazy_property
    def tp(self) -> Array:
        order = self._order
        return self._at(self._running(self._true), order.positives, order.positives_reached)

    @lazy_property
    def fp(self) -> Array:
        return self._at(self._false, self._order.negatives, self._order.negatives_reached)

    @lazy_property
    def fp_above(self) -> Array:
        places = self._order.negatives_above
        return self.fp if places is None else self._at(self._false, self._order.negatives, places)

    @lazy_property
    def negatives(self) -> Array:
        segments, totals = self._order.segments, nonzero(self._backend.xp, self.all_negatives)
        return totals if segments is None else self._backend.xp.take(totals, segments, axis=1)


def ranked(backend: Backend, heights: list[Height], order: Order, counts: Array) -> list[Array]:
    """For each resample and segment: the positives, the negatives, and each mean height."""
    xp, steps = backend.xp, ReweightedSteps(backend, order, counts)

    def total(x: Array) -> Array:
        if order.segments is None or not x.shape[1]:
            return backend.total(x, -1)[:, None] + xp.zeros_like(steps.all_negatives)
        return totals_in_bins(backend, x, order.segments, steps.all_negatives.shape[1])

    totals = total_heights(xp, steps, heights, total)
    return [totals[0], steps.all_negatives, *mean_heights(xp, totals)]

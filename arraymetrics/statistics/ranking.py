"""How the positives rank among the negatives, from one sort that all rank metrics share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from .._cache import lazy_property
from .._typing import Array
from ..backends import NUMPY, Backend
from ..backends.primitives import Sorted
from ..graph import symbolic
from ..graph.terms import BOOL, Term
from .all_rows import AllRows, OrderStatistic, Segmented, Units
from .areas import Height, StoredSteps, mean_heights, total_heights
from .at_positives import AtPositives
from .influence import Influence, influence
from .queries import Numbered, Queries, queries_of
from .reweighted import Order, order_of, ranked
from .rows import Rows
from .runs import Runs, of_own_segment, segment_totals
from .values import Formula, StatisticValues, nonzero


class _Ordered(NamedTuple):
    scores: Array
    positive: Array
    negative: Array | None
    """Weights or booleans, like ``positive``. None if whatever is not positive counts once."""
    segments: Array | None
    number: int
    """Of segments."""

    def weights(self, span: slice) -> tuple[Array, Array]:
        positive = self.positive[span]
        return positive, ~positive if self.negative is None else self.negative[span]

    def whole_segments(self, span: slice) -> _Ordered:
        """A span that cuts no segment, with the empty ones that follow it, numbered from 0."""
        ids: Array = self.segments
        first = int(ids[span.start]) if span.start else 0
        stop = int(ids[span.stop]) if span.stop < ids.shape[0] else self.number
        negative = None if self.negative is None else self.negative[span]
        segments = ids[span] - first
        return _Ordered(self.scores[span], self.positive[span], negative, segments, stop - first)


class _Sort:
    """One sort of some scores, which carries every notion of positive that was asked for."""

    def __init__(self, score: Term, weight: Term | None, pooled: bool) -> None:
        self.score, self.weight, self.pooled = score, weight, pooled
        self.flags: dict[Term, int] = {}

    def __call__(
        self, all_rows: AllRows, positive: Term, queries: Numbered | None = None
    ) -> list[_Ordered]:
        """Within each group and column, or within each of the ``queries``."""
        backend, flag = all_rows.backend, self.flags[positive]

        def sort(piece: Segmented) -> tuple[Sorted, int]:
            (score, *flags), weight, segments, count = piece
            moved = tuple(flags) if weight is None else (*flags, weight)
            if queries is not None:
                ordered = backend.sort(score, moved, queries.ids, queries.number, descending=True)
                return ordered, queries.number
            if segments is None and len(moved) == 1 and (fewer := backend.tallied(score, *moved)):
                score, moved = fewer[0], fewer[1:]  # The counts follow the flag, as weights would.
            if segments is not None and all_rows.group is None:  # They are whole columns.
                return backend.sort_rows(score, moved, count), count
            return backend.sort(score, moved, segments, count, descending=True), count

        def weighed(piece: tuple[Sorted, int]) -> _Ordered:
            (scores, carried, segments), count = piece
            is_positive, weight = carried[flag], carried[-1]
            if len(carried) == len(self.flags):
                return _Ordered(scores, is_positive, None, segments, count)
            if weight.dtype == backend.xp.bool:
                positives, negatives = is_positive & weight, ~is_positive & weight
                return _Ordered(scores, positives, negatives, segments, count)
            positives = weight * backend.xp.astype(is_positive, weight.dtype)
            return _Ordered(scores, positives, weight - positives, segments, count)

        terms = (self.score, *self.flags)
        pieces = all_rows.once(
            self, lambda: backend.map(sort, all_rows.pieces(terms, self.weight, pooled=self.pooled))
        )
        return backend.map(weighed, pieces)


class Ranking(OrderStatistic):
    """Scores, and whether each is of a positive."""

    def __init__(self, rows: Rows, sort: _Sort, positive: Term, shape: tuple[int, ...]) -> None:
        sort.flags[positive] = len(sort.flags)
        self._rows, self._sort, self._positive, self._shape = rows, sort, positive, shape
        self._heights: dict[Height, int] = {}
        self.width = sum(sort.score.shape) or 1
        self._positions = rows.reserve(), rows.reserve()

    def positives(self, stats: StatisticValues) -> Array:
        return stats.values[self._positions[0]]

    def negatives(self, stats: StatisticValues) -> Array:
        return stats.values[self._positions[1]]

    def mean(self, height: Height) -> Formula:
        """The weighted mean of a height over the positives; 0 if there are none."""
        if height not in self._heights:
            self._heights[height] = self._rows.reserve()
        position = self._heights[height]
        return lambda stats: stats.values[position]

    def measure(self, all_rows: AllRows, values: list[Array]) -> None:
        if self._heights:
            for position, parts in self._by_position(self._means(all_rows)):
                values[position] = all_rows.per_segment(list(parts), self._shape)

    def _means(self, all_rows: AllRows) -> list[list[Array]]:
        backend, sort, heights = all_rows.backend, self._sort, list(self._heights)
        is_unweighted = sort.weight is None or sort.weight.dtype == BOOL
        is_plain = is_unweighted and all_rows.is_unsegmented(self._shape)
        if is_plain and backend.sorts_apart(all_rows.length * self.width):
            pieces = all_rows.pieces((sort.score, self._positive), sort.weight, pooled=sort.pooled)
            return [self._at_positives.means(backend, piece) for piece in pieces]
        return backend.map(lambda x: _means(backend, x, heights), sort(all_rows, self._positive))

    @lazy_property
    def _at_positives(self) -> AtPositives:
        return AtPositives(list(self._heights))

    def prepare(self, all_rows: AllRows) -> list[Order]:
        sort = self._sort
        pieces = all_rows.pieces((sort.score, self._positive), sort.weight, pooled=sort.pooled)
        return [order_of(all_rows.backend, piece, all_rows.shape[0]) for piece in pieces]

    def pool(self, backend: Backend, prepared: list[Order], units: Units) -> list[Influence]:
        heights = list(self._heights)
        return NUMPY.map(lambda x: influence(heights, x.on_host(backend), units), prepared)

    def resample(self, backend: Backend, counts: Array, prepared: Any, values: list[Array]) -> None:
        xp, shape, heights = backend.xp, (counts.shape[0], *self._shape), list(self._heights)
        results = [
            ranked(backend, heights, x, counts) if isinstance(x, Order) else x.resampled(counts)
            for x in prepared
        ]
        for position, parts in self._by_position(results):
            values[position] = xp.reshape(xp.concat(parts, axis=1), shape)

    def _by_position(self, results: list[list[Array]]) -> Iterator[tuple[int, tuple[Array, ...]]]:
        """Where formulas find each value, and its part from each piece of the scores."""
        positions = (*self._positions, *self._heights.values())
        return zip(positions, zip(*results, strict=True), strict=True)

    def curve(self, all_rows: AllRows, *, below: bool = False) -> tuple[Array, Array, Array]:
        """True positives, false positives and the threshold at each score, highest first.

        Or the weight ``below`` each: false negatives and true negatives.
        """
        backend, xp = all_rows.backend, all_rows.backend.xp
        (ordered,) = self._sort(all_rows, self._positive)
        scores, positive, negative, _, _ = ordered
        if negative is not None:  # A row of no weight sets no threshold.
            real = xp.astype(positive, xp.bool) | xp.astype(negative, xp.bool)
            if not xp.all(real) and xp.any(real):
                ordered = _Ordered(scores[real], positive[real], negative[real], None, 1)
        if below:
            scores, positive, negative = (x if x is None else xp.flip(x) for x in ordered[:3])
            ordered = _Ordered(scores, positive, negative, None, 1)
        runs = Runs(backend, ordered.scores)
        (fn, tp), (tn, fp) = _running(backend, ordered, slice(None), runs)
        real = slice(backend.count_positions(runs.edges) - 1)
        thresholds = runs.firsts(ordered.scores)[real]
        if below:
            return xp.flip(fn[real]), xp.flip(tn[real]), xp.flip(thresholds)
        return tp[real], fp[real], thresholds


def ranking(
    rows: Rows, score: Term, positive: Term, weight: Term | None = None, *, pooled: bool = False
) -> Ranking:
    """Under the rows' own weights, unless others are given. ``pooled`` ranks all columns as one."""
    weight = rows.weight_of(score.shape) if weight is None else weight
    sort = rows.once((_Sort, id(score), id(weight), pooled), lambda: _Sort(score, weight, pooled))
    shape = () if pooled else score.shape
    return rows.once((sort, id(positive)), lambda: rows.keep(Ranking(rows, sort, positive, shape)))


def means_by_query(rows: Rows, score: Term, positive: Term, height: Height) -> list[Term]:
    """Terms for each row's query: its positives, its negatives, and its mean height."""
    sort = rows.once((Queries, id(score), id(positive)), lambda: _Sort(score, rows.weight, False))
    sort.flags[positive] = 0
    return [queries_of(rows).each(_of_queries, sort, positive, height, x) for x in range(3)]


def _of_queries(
    all_rows: AllRows, queries: Numbered, sort: _Sort, positive: Term, height: Height, which: int
) -> Array:
    def means() -> list[Array]:
        return _means(all_rows.backend, sort(all_rows, positive, queries)[0], [height])

    return all_rows.once((sort, height), means)[which]


def mean_within_row(rows: Rows, score: Term, positive: Term, height: Height) -> Term:
    """A term: the mean height of a row's positives, when they are ranked within that row."""
    negative = None if rows.cells is None else ~positive & rows.cells
    return symbolic.rowwise(_mean_within_row, score, positive, negative, height)


def _mean_within_row(
    backend: Backend, score: Array, positive: Array, negative: Array | None, height: Height
) -> Array:
    carried = (positive,) if negative is None else (positive, negative)
    scores, flags, segments = sorted_within_rows(backend, score, carried)
    negative = None if negative is None else flags[1]
    ordered = _Ordered(scores, flags[0], negative, segments, score.shape[0])
    return _means(backend, ordered, [height])[-1]


def sorted_within_rows(backend: Backend, score: Array, carried: tuple[Array, ...]) -> Sorted:
    """Flat arrays, in which each row is a segment, with its highest score first."""
    flat, *moved = (backend.xp.reshape(x, (-1,)) for x in (score, *carried))
    return backend.sort_rows(flat, tuple(moved), score.shape[0])


def _means(backend: Backend, ordered: _Ordered, heights: Sequence[Height]) -> list[Array]:
    """For each segment: the weight of positives, that of negatives, and each mean height."""
    xp, segments, count = backend.xp, ordered.segments, ordered.number
    if segments is not None and len(whole := backend.spans(segments)) > 1:
        parts = backend.map(lambda x: _means(backend, ordered.whole_segments(x), heights), whole)
        return [xp.concat(x) for x in zip(*parts, strict=True)]
    spans = backend.spans(ordered.scores) if segments is None else [slice(None)]
    totals_of = partial(segment_totals, backend, count=count, are_sorted=True)

    def class_totals(span: slice) -> list[Array]:
        return [totals_of(x, segments) for x in ordered.weights(span)]

    in_spans = backend.map(class_totals, spans)
    tp_after, fp_after = map(list, map(accumulate, zip(*in_spans, strict=True)))
    negatives = nonzero(xp, fp_after[-1])

    def sums(number: int) -> list[Array]:
        runs = Runs(backend, ordered.scores[spans[number]], segments, count)
        (tp_above, tp), (fp_above, fp) = _running(backend, ordered, spans[number], runs)
        gain = tp - tp_above
        if number:
            tp = tp + tp_after[number - 1]
            fp, fp_above = fp + fp_after[number - 1], fp_above + fp_after[number - 1]
        steps = StoredSteps(gain, tp, fp, fp_above, of_own_segment(backend, negatives, runs.owners))
        return total_heights(xp, steps, heights, partial(totals_of, segments=runs.owners))

    totals = map(sum, zip(*backend.map(sums, range(len(spans))), strict=True))
    return [tp_after[-1], fp_after[-1], *mean_heights(xp, totals)]


def _running(
    backend: Backend, ordered: _Ordered, span: slice, runs: Runs
) -> list[tuple[Array, Array]]:
    """For the positives and for the negatives: their weight above each score, and through it."""
    tp = runs.running(ordered.positive[span])
    counts_are_exact = backend.bits == 64 or ordered.scores.shape[0] < 2**24
    if ordered.negative is None and ordered.segments is None and counts_are_exact:
        above, through = runs.running(None)
        return [tp, (above - tp[0], through - tp[1])]
    return [tp, runs.running(ordered.weights(span)[1])]

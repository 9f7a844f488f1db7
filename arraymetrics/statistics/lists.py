"""Ranked lists of documents, with a value for each query: padded, a row each, or flat.

A masked document does not exist. One with a score of minus infinity exists, but is not retrieved.
"""

from math import inf

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..backends.primitives import Sorted
from ..graph import symbolic
from ..graph.terms import REAL, Term
from ..inputs.task import is_sorted
from . import predictions
from .all_rows import AllRows
from .labels import position_among
from .positions import (
    Cut,
    Measure,
    SortedLists,
    total_of_tie,
    totals,
    totals_without_ties,
)
from .queries import Numbered, queries_of
from .rows import Rows
from .runs import segment_totals
from .statistic import Statistic


class PaddedLists:
    """Each row is a query. All the metrics of a set share one selection of its highest scores."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._score = rows, _scores(rows)
        if not self._score.shape:
            raise ValueError(
                "y_true and y_score must both be (queries, documents). For flat arrays, pass each "
                "row's query as queries="
            )
        (self._width,) = self._score.shape
        self._kept = None if self._score.dtype in (REAL, "float32") else rows.cells
        self.relevance = _relevance(rows, self._width)
        self.is_retrieved = _is_retrieved(rows, self._score)
        rows.widen()  # The selected columns are held as floats, and so are counts.

    def count(self, flags: Term) -> Term:
        return symbolic.sum(flags, axis=-1)

    def total(self, measure: Measure, gains: Term, k: int | None) -> Term:
        """For each query, the sum of a measure over its first ``k`` positions."""
        # One more than the deepest metric needs shows whether a tie goes on past the cut.
        depth = min(self._rows.schema.task.depth + 1 if k else inf, self._width)
        top = symbolic.rowwise(_top, self._score, depth, shape=(int(depth),))
        length = min(k or inf, self._width)
        return symbolic.rowwise(_of_top, top, self._score, gains, self._kept, measure, length)

    def total_of_first(self, measure: Measure, relevant: Term, k: int | None) -> Term:
        """As ``total``, for a measure of the first relevant document, which takes no sort."""
        if k:
            return self.total(measure, relevant, k)
        return symbolic.rowwise(_of_first, self._score, relevant, self._kept, measure)

    def ideal(self, gains: Term, discount: Measure, k: int | None) -> Term:
        """The discounted gain of the best order."""
        return symbolic.rowwise(_ideal, gains, discount, min(k or inf, self._width))

    def sum(self, name: str, x: Term | None) -> Statistic:
        """The weighted total, over the queries, of a value for each or of 1."""
        return self._rows.total_weight if x is None else self._rows.sum(name, x)


class FlatLists:
    """Each row is a document. Every row of a query holds that query's value."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._queries, self._score = rows, queries_of(rows), _scores(rows)
        if self._score.shape:
            raise ValueError("with queries=, y_score needs one score for each entry of y_true")
        self._queries.require_one_weight_each()
        self.relevance = rows.real("y_true")
        self.is_retrieved = _is_retrieved(rows, self._score)

    def count(self, flags: Term) -> Term:
        return self._queries.each(_count, flags)

    def total(self, measure: Measure, gains: Term, k: int | None) -> Term:
        return self._queries.each(_of_sorted, self._score, gains, measure, k)

    def total_of_first(self, measure: Measure, relevant: Term, k: int | None) -> Term:
        return self._queries.each(_of_sorted, self._score, relevant, measure, k, True)

    def ideal(self, gains: Term, discount: Measure, k: int | None) -> Term:
        return self._queries.each(_of_sorted, gains, gains, discount, k)

    def sum(self, name: str, x: Term | None) -> Statistic:
        first = self._queries.is_first
        return self._rows.sum("queries" if x is None else name, first if x is None else x * first)


def ranked_lists(rows: Rows, *, by_query: bool) -> PaddedLists | FlatLists:
    return FlatLists(rows) if by_query else PaddedLists(rows)


def _scores(rows: Rows) -> Term:
    """In a dtype that keeps them distinct, with the lowest of all in masked cells."""
    given = predictions.scores(rows)
    if given.dtype == "float32":
        return given
    score = predictions.comparable_scores(rows)
    return rows.in_cells(score, -inf if score.dtype == REAL else -(2 ** (rows.schema.bits - 1)))


def _is_retrieved(rows: Rows, score: Term) -> Term:
    return rows.in_cells(score.astype(REAL) > -inf, False)


def _relevance(rows: Rows, width: int) -> Term:
    """A truth with one entry in each row names the column of that row's one relevant document."""
    if rows.shape:
        return rows.in_cells(rows.real("y_true"), 0.0)
    named = rows.schema.metadata.score_classes or rows.schema.task.options.labels
    if named is None and rows.schema.names is not None:
        raise ValueError("y_true must hold each document's relevance, or a column's number")
    if named is not None and (len(named) != width or not is_sorted(named)):
        raise ValueError(f"labels= must name the {width} columns of the scores, in sorted order")
    documents = range(width) if named is None else rows.classes.codes(named)
    column = position_among(rows, rows.label("y_true"), documents, "y_true")
    return (rows.graph.constant(np.arange(width)) == column[..., None]).astype(REAL)


def _lowest(backend: Backend, scores: Array) -> Array:
    return backend.scalar(
        -inf if _are_floats(backend, scores) else -(2 ** (backend.bits - 1)), scores.dtype
    )


def _are_floats(backend: Backend, x: Array) -> bool:
    return x.dtype != backend.index


def _of_retrieved(backend: Backend, gains: Array, scores: Array) -> Array:
    if not _are_floats(backend, scores):
        return gains
    return (
        gains & (scores > -inf)
        if gains.dtype == backend.xp.bool
        else backend.xp.where(scores > -inf, gains, 0.0)
    )


def _in_each_row(backend: Backend, x: Array) -> Array:
    return backend.xp.astype(backend.total(backend.as_countable(x), axis=-1), backend.real)


# Padded: functions of a block of queries


def _top(backend: Backend, scores: Array, depth: int) -> Array:
    return backend.xp.astype(backend.top(scores, depth), backend.real)


def _of_top(
    backend: Backend, top: Array, scores: Array, gains: Array, kept: Array, measure: Measure, k: int
) -> Array:
    xp, (number, width) = backend.xp, scores.shape
    columns = xp.astype(top[:, : min(k + 1, width)], backend.index)
    highest = xp.take_along_axis(scores, columns, axis=-1)
    highest = xp.where(highest == 0, xp.zeros_like(highest), highest)  # As a sort leaves -0.0.

    def selected(x: Array) -> Array:
        return xp.reshape(xp.take_along_axis(x, columns[:, :k], axis=-1), (-1,))

    ordered = xp.reshape(highest[:, :k], (-1,))
    is_tied = _of_retrieved(backend, highest[:, 1:] == highest[:, :-1], highest[:, 1:])
    if backend.never(is_tied):
        found = _of_retrieved(backend, selected(gains), ordered)
        return totals_without_ties(backend, measure, xp.reshape(found, (number, k)))
    found = _of_retrieved(backend, selected(gains), ordered)
    retrieved = None if kept is None else selected(kept)
    lists = SortedLists(ordered, found, retrieved, backend.arange(number * k) // k, number)
    if k == width or backend.never(is_tied[:, k - 1]):
        return totals(backend, measure, lists, k, Cut(k))
    is_tied = scores == highest[:, k - 1 : k]
    is_tied = is_tied if kept is None else is_tied & kept
    gain = _in_each_row(
        backend, is_tied & gains if gains.dtype == xp.bool else xp.where(is_tied, gains, 0.0)
    )
    cut = Cut(k, _in_each_row(backend, is_tied), _of_retrieved(backend, gain, highest[:, k - 1]))
    return totals(backend, measure, lists, k, cut)


def _of_first(
    backend: Backend, scores: Array, relevant: Array, kept: Array, measure: Measure
) -> Array:
    xp = backend.xp
    best = xp.max(xp.where(relevant, scores, _lowest(backend, scores)), axis=-1)
    is_tied = scores == best[:, None]
    is_tied = is_tied if kept is None else is_tied & kept
    counts = (
        _in_each_row(backend, x) for x in (scores > best[:, None], is_tied, is_tied & relevant)
    )
    above, tied, found = counts
    found = _of_retrieved(backend, found, best)
    return total_of_tie(
        backend, measure, above, xp.where(found > 0, tied, 0.0), found, scores.shape[1]
    )


def _ideal(backend: Backend, gains: Array, discount: Measure, k: int) -> Array:
    return totals_without_ties(backend, discount, backend.top_values(gains, k))


# Flat: functions of all the rows


def _count(all_rows: AllRows, queries: Numbered, flags: Term) -> Array:
    backend, (x,) = all_rows.backend, all_rows.values(flags)
    x = x if queries.kept is None else x & queries.kept
    return segment_totals(backend, x, queries.ids, queries.number)


def _of_sorted(
    all_rows: AllRows,
    queries: Numbered,
    score: Term,
    gains: Term,
    measure: Measure,
    k: int | None,
    only_first: bool = False,
) -> Array:
    backend, xp, (ids, number, kept, _) = all_rows.backend, all_rows.backend.xp, queries

    def sort() -> Sorted:
        (x,) = all_rows.values(score)
        x = x if kept is None else xp.where(kept, x, _lowest(backend, x))
        rows = backend.rows_to_keep(x > 0) if score is gains else None  # Only gains need order.
        if rows is None:
            return backend.sort(x, (backend.arange(x.shape[0]),), ids, number, descending=True)
        return backend.sort(x[rows], (rows,), ids[rows], number, descending=True)

    ordered = all_rows.once((_of_sorted, id(score)), sort)
    (found,) = all_rows.once((_of_sorted, "gains", id(gains)), lambda: all_rows.values(gains))
    scores, (origins,), segments = ordered
    edges = xp.searchsorted(segments, backend.arange(number + 1))
    last = edges[1:] - 1  # In each query, the last place that can add anything.
    if k:
        last = xp.minimum(last, edges[:-1] + (k - 1))
    elif (
        only_first
        and (hits := backend.rows_to_keep(_at(backend, found, kept, origins))) is not None
    ):
        last = xp.minimum(last, backend.lookup(hits, xp.searchsorted(hits, edges[:-1])))
    places = backend.rows_to_keep(scores >= backend.lookup(backend.lookup(scores, last), segments))
    if places is not None:
        scores, origins, segments = (backend.lookup(x, places) for x in (scores, origins, segments))
    found = _of_retrieved(backend, _at(backend, found, kept, origins), scores)
    retrieved = None if kept is None else backend.lookup(kept, origins)
    lists = SortedLists(scores, found, retrieved, segments, number)
    return totals(backend, measure, lists, k or scores.shape[0])


def _at(backend: Backend, gains: Array, kept: Array | None, rows: Array) -> Array:
    xp, gains = backend.xp, backend.lookup(gains, rows)
    return (
        gains if kept is None else xp.where(backend.lookup(kept, rows), gains, xp.zeros_like(gains))
    )

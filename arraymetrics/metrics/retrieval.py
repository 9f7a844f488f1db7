"""Metrics of ranked documents, as in trec_eval. Tied scores give the mean over all their orders.

Input is padded, as (queries, documents) with a mask of cells, or flat with ``queries``. A stream
keeps flat rows, so that a query may span batches.
"""

from math import inf, log, log2
from typing import Any, Literal, TypeAlias

from .._typing import Array, ArrayLike, Result
from ..backends import Backend
from ..core.decorator import metric
from ..graph import symbolic, terms
from ..graph.terms import Term
from ..inputs import checks
from ..inputs.errors import Cause
from ..inputs.task import Known, Needs
from ..statistics.lists import FlatLists, PaddedLists, ranked_lists
from ..statistics.positions import Positions, first_relevant
from ..statistics.values import Formula, StatisticValues, nonzero
from ..tracing.expressions import Expression

NoRelevant: TypeAlias = Literal["zero", "skip"]
Gain: TypeAlias = Literal["linear", "exponential"]
Lists: TypeAlias = PaddedLists | FlatLists


def _needs(k: Any, **_: Any) -> Needs:
    if k is not None:
        checks.integer("k", k, 1)
    return Needs("scores", Known.NOTHING, table=True, any_width=True, depth=k or 0)


_ranked = metric(
    best="highest",
    smooth=False,
    needs=_needs,
    optional=("queries",),
    keeps_rows=lambda queries, **_: bool(queries),
    row_ndim=lambda queries, **_: 0 if queries else None,
)

# What each position adds to its query's score, in the mean over the orders of its tie


def _gain(backend: Backend, at: Positions, k: int) -> Array:
    return at.gain / at.tied


def _discounted_gain(backend: Backend, at: Positions, k: int) -> Array:
    return at.gain / at.tied / backend.xp.log2(at.rank + 1)


def _reciprocal_rank(backend: Backend, at: Positions, k: int) -> Array:
    return first_relevant(backend, at, k) / at.rank


def _precision_if_relevant(backend: Backend, at: Positions, k: int) -> Array:
    earlier_in_tie = at.offset * (at.gain - 1) / nonzero(backend.xp, at.tied - 1)
    return at.gain / at.tied * (at.gain_above + earlier_in_tie + 1) / at.rank


def _relevant_documents(y_true: Expression, queries: Any) -> tuple[Lists, Term]:
    lists = ranked_lists(y_true.rows, by_query=queries is not None)
    y_true.rows.require_within(lists.relevance, 0, inf, "y_true", Cause.NEGATIVE)
    return lists, lists.relevance > 0


def _found(lists: Lists, relevant: Term, k: int | None) -> Term:
    return lists.total(_gain, relevant, k) if k else lists.count(relevant & lists.is_retrieved)


def _ratio(a: Term, b: Term) -> Term:
    """Zero where both are."""
    return a / (b + (b == 0))


def _gains(y_true: Expression, lists: Lists, gain: Gain) -> Term:
    checks.one_of("gain", gain, ("linear", "exponential"))
    if gain == "linear":
        return lists.relevance
    x = lists.relevance  # Whole grades give exact powers, but near 0 the difference would cancel.
    gains = symbolic.where(x < 1, symbolic.expm1(x * log(2)), terms.elementwise("pow", 2.0, x) - 1)
    y_true.rows.require_within(gains, -1, y_true.rows.largest * 2.0**-30, "y_true", Cause.HUGE_GAIN)
    return gains


def _mean(
    lists: Lists, name: str, values: Term, no_relevant: NoRelevant, factor: float = 1.0
) -> Formula:
    """Over the queries, of values that are 0 where no document is relevant."""
    checks.one_of("no_relevant", no_relevant, ("zero", "skip"))
    counted = lists.count(lists.relevance != 0) > 0 if no_relevant == "skip" else None
    total, weight = lists.sum(name, values), lists.sum("queries with a relevant document", counted)

    def formula(stats: StatisticValues) -> Array:
        stats.warn(weight(stats) == 0, "No query has a relevant document, so the mean is NaN.")
        return factor * total(stats) / weight(stats)

    return formula


def _to_rank(name: str, k: int | None, gain: Gain = "linear") -> str:
    return f"{name} to rank {k}" + ", exponential" * (gain != "linear")


@_ranked
def mean_reciprocal_rank(
    y_true: ArrayLike,
    y_score: ArrayLike,
    k: int | None = None,
    queries: ArrayLike | None = None,
    no_relevant: NoRelevant = "zero",
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean over queries of ``1 / rank`` of the first relevant document, or 0 past ``k``.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> mean_reciprocal_rank([[0, 1, 0], [1, 0, 0]], [[0.9, 0.5, 0.2], [3, 2, 1]])
    0.75
    """
    lists, relevant = _relevant_documents(y_true, queries)
    reciprocal = lists.total_of_first(_reciprocal_rank, relevant, k)
    return _mean(lists, _to_rank("reciprocal rank", k), reciprocal, no_relevant)


@_ranked
def mean_average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    k: int | None = None,
    queries: ArrayLike | None = None,
    no_relevant: NoRelevant = "zero",
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean over queries of the mean precision at the rank of each relevant document.

    One that is not among the first ``k`` has a precision of 0, so all of them are in the divisor.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> mean_average_precision([1, 0, 0, 1], [0.9, 0.5, 0.8, 0.1], queries=["a", "a", "b", "b"])
    0.75
    """
    lists, relevant = _relevant_documents(y_true, queries)
    average = _ratio(lists.total(_precision_if_relevant, relevant, k), lists.count(relevant))
    return _mean(lists, _to_rank("average precision", k), average, no_relevant)


@_ranked
def precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    k: int | None = None,
    queries: ArrayLike | None = None,
    no_relevant: NoRelevant = "zero",
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean share of the first ``k`` ranks that hold a relevant document.

    A shorter list still divides by ``k``. Without ``k``, the share is of the retrieved documents.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> precision_at_k([[1, 0, 1, 0]], [[0.9, 0.5, 0.2, 0.1]], k=2)
    0.5
    """
    lists, relevant = _relevant_documents(y_true, queries)
    found = _found(lists, relevant, k)
    precision = found / k if k else _ratio(found, lists.count(lists.is_retrieved))
    return _mean(lists, _to_rank("precision", k), precision, no_relevant)


@_ranked
def recall_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    k: int | None = None,
    queries: ArrayLike | None = None,
    no_relevant: NoRelevant = "zero",
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean share of a query's relevant documents that are among its first ``k``.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> recall_at_k([[1, 0, 1, 0]], [[0.9, 0.5, 0.2, 0.1]], k=2)
    0.5
    """
    lists, relevant = _relevant_documents(y_true, queries)
    recall = _ratio(_found(lists, relevant, k), lists.count(relevant))
    return _mean(lists, _to_rank("recall", k), recall, no_relevant)


@_ranked
def hit_rate(
    y_true: ArrayLike,
    y_score: ArrayLike,
    k: int | None = None,
    queries: ArrayLike | None = None,
    no_relevant: NoRelevant = "zero",
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The share of queries that have a relevant document among their first ``k``.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> hit_rate([1, 2], [[0.9, 0.5, 0.2], [3, 2, 1]], k=2)
    0.5
    """
    lists, relevant = _relevant_documents(y_true, queries)
    hit = lists.total(first_relevant, relevant, k) if k else _found(lists, relevant, k) > 0
    return _mean(lists, _to_rank("hits", k), hit, no_relevant)


@_ranked
def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    queries: ArrayLike | None = None,
    gain: Gain = "linear",
    no_relevant: NoRelevant = "zero",
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean over queries of ``sum(gain / log(1 + rank))``, over the first ``k`` documents.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        log_base: The base of the discount's logarithm.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        ignore_ties: Accepted for scikit-learn's sake; it changes nothing.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        gain: ``"linear"`` for the relevance itself, or ``"exponential"`` for ``2**relevance - 1``.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.2]])
    4.0
    """
    checks.number("log_base", log_base, "positive, and not 1", lambda x: 0 < x < inf and x != 1)
    lists = ranked_lists(y_true.rows, by_query=queries is not None)
    total = lists.total(_discounted_gain, _gains(y_true, lists, gain), k)
    return _mean(lists, _to_rank("discounted gain", k, gain), total, no_relevant, log2(log_base))


@_ranked
def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
    queries: ArrayLike | None = None,
    gain: Gain = "linear",
    no_relevant: NoRelevant = "zero",
    mask: ArrayLike | None = None,
    ignore_index: int | None = None,
) -> Result:
    """The mean over queries of the discounted gain over that of the ideal order.

    Args:
        y_true: Each document's relevance, positive if it has any; or each query's relevant column.
        y_score: Each document's score; the highest ranks first, and minus infinity not at all.
        k: How many of the highest scores count; by default all.
        sample_weight: A weight for each query; in flat input, repeated in each of its rows.
        ignore_ties: Accepted for scikit-learn's sake; it changes nothing.
        queries: For flat input, the query of each document. Otherwise each row is a query.
        gain: ``"linear"`` for the relevance itself, or ``"exponential"`` for ``2**relevance - 1``.
        no_relevant: ``"zero"`` or ``"skip"``, for a query that has no relevant document.
        mask: False for the queries, or the documents, to leave out.
        ignore_index: A relevance that marks the documents to leave out, such as -1.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(ndcg_score([[3, 0, 2]], [[0.9, 0.5, 0.2]]), 4)
    0.9386
    """
    lists, _ = _relevant_documents(y_true, queries)
    gains = _gains(y_true, lists, gain)
    share = _ratio(lists.total(_discounted_gain, gains, k), lists.ideal(gains, _discounted_gain, k))
    return _mean(lists, _to_rank("normalised gain", k, gain), share, no_relevant)

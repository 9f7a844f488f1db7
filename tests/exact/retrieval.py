"""Metrics of ranked documents. Each scores a list in one order; ties give the mean over all."""

from fractions import Fraction
from functools import cache
from itertools import chain, permutations, product
from math import inf, nan

from .arithmetic import log, mean, quotient, split_by


def _orders(relevance, scores):
    """The relevance of the retrieved documents, best first, in every order that ties allow.

    Orders that differ only in documents of equal relevance are listed once. Each stands for equally
    many, so the mean is unchanged.
    """
    ties = [tie for tie, (score, *_) in split_by(scores, relevance, scores) if score > -inf]
    return (list(chain(*x)) for x in product(*(set(permutations(tie)) for tie in ties[::-1])))


def _lists(y, s, w, queries):
    """Each query's relevance, scores and weight."""
    if queries:
        return [(a, b, weights[0]) for a, b, weights in split_by(queries, y, s, w)]
    if not isinstance(y[0], list):
        y = [[column == a for column in range(len(s[0]))] for a in y]
    return list(zip(y, s, w, strict=True))


def _over_queries(of_order):
    """``of_order`` gets the relevance of the first ``k`` documents, that of all, and ``k``."""

    def metric(y, s, w, k=None, queries=None, no_relevant="zero", **options):
        lists = [x for x in _lists(y, s, w, queries) if no_relevant == "zero" or any(x[0])]
        values = (
            mean(of_order(order[:k], every, k, **options) for order in _orders(every, scores))
            for every, scores, _ in lists
        )
        return mean(values, [weight for _, _, weight in lists]) if lists else nan

    return metric


def _relevant_ranks(relevance):
    return [rank for rank, x in enumerate(relevance, 1) if x > 0]


@_over_queries
def mean_reciprocal_rank(first, every, k):
    return max((Fraction(1, rank) for rank in _relevant_ranks(first)), default=0)


@_over_queries
def mean_average_precision(first, every, k):
    precisions = (Fraction(found, rank) for found, rank in enumerate(_relevant_ranks(first), 1))
    return quotient(sum(precisions), len(_relevant_ranks(every)), 0)


@_over_queries
def precision_at_k(first, every, k):
    return quotient(len(_relevant_ranks(first)), k or len(first), 0)


@_over_queries
def recall_at_k(first, every, k):
    return quotient(len(_relevant_ranks(first)), len(_relevant_ranks(every)), 0)


@_over_queries
def hit_rate(first, every, k):
    return any(first)


@cache
def _discount(rank, log_base):
    """Rounded to a power of two, so that the denominators of long sums stay short."""
    return Fraction(round(log(log_base) / log(1 + rank) * 2**160), 2**160)


def _dcg(first, every, k, gain="linear", log_base=2):
    gains = first if gain == "linear" else [2**x - 1 for x in first]
    return sum(x * _discount(rank, log_base) for rank, x in enumerate(gains, 1) if x)


dcg_score = _over_queries(_dcg)


@_over_queries
def ndcg_score(first, every, k, gain="linear"):
    ideal = sorted(every, reverse=True)[:k]
    return quotient(_dcg(first, every, k, gain), _dcg(ideal, every, k, gain), 0)

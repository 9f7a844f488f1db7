"""The mutual information that two labellings of given sizes have by chance (Vinh et al., 2010)."""

import numpy as np

from .._typing import Array
from ..backends import NUMPY

_ENTRIES_AT_ONCE = 2**16


@np.errstate(all="ignore")
def expected_information(true: Array, predicted: Array) -> Array:
    """Over all the ways to deal the rows into classes and clusters of these whole sizes.

    Beside it stands the mean logarithm of the size of a row's cell, which differs by a constant.

    The size of a cell is hypergeometric. Pairs of equal sizes are computed once, and only where
    their probability is not negligible, so the cost does not grow with the rows.
    """
    sides = (np.unique(x[x > 0].astype(np.float64), return_counts=True) for x in (true, predicted))
    (a, times_a), (b, times_b) = sides
    total = a @ times_a
    if times_a.sum() < 2 or times_b.sum() < 2 or not np.isfinite(total + b.sum()):
        return np.zeros(2)
    a, b, times = np.repeat(a, len(b)), np.tile(b, len(a)), np.outer(times_a, times_b).ravel()
    mean = a * b / total
    # By Bernstein's inequality, a probability below 1e-17 lies beyond this.
    reach = 14 + np.sqrt(196 + 80 * mean * (1 - np.maximum(a, b) / total))
    low = np.maximum(np.floor(mean - reach), np.maximum(a + b - total, 0))
    lengths = (np.minimum(np.ceil(mean + reach), np.minimum(a, b)) - low).clip(0) + 1
    order, spans, start = np.argsort(-lengths), [], 0
    while start < len(order):
        spans.append(order[start : start + 1 + int(_ENTRIES_AT_ONCE / lengths[order[start]])])
        start += len(spans[-1])

    def of_pairs(at: Array) -> Array:
        sizes = low[at, None] + np.arange(lengths[at[0]])
        return _information(a[at, None], b[at, None], total, sizes) @ times[at]

    return sum(NUMPY.map(of_pairs, spans)) / total


def _information(a: Array, b: Array, total: float, n: Array) -> Array:
    """For each pair of sizes, the mean of ``n * log(n / its mean)`` and that of ``n * log(n)``."""
    before = n[:, :-1]
    chances = np.ones(n.shape)  # Relative to that of the first, each from the one before it.
    ratios = (a - before).clip(0) * (b - before) / (n[:, 1:] * (total - a - b + n[:, 1:]))
    logs = np.cumsum(np.log(ratios.clip(0)), axis=1)
    top = logs.max(1, keepdims=True, initial=0)
    chances[:, :1], chances[:, 1:] = np.exp(-top), np.exp(logs - top)
    # Less n - mean, which averages to 0, every term is positive and none cancels another.
    mean = a * b / total
    sizes = np.maximum(n, 1)
    terms = n * np.log(sizes / mean) - (n - mean), n * np.log(sizes)
    return np.array([np.einsum("ij,ij->i", chances, x) for x in terms]) / chances.sum(1)

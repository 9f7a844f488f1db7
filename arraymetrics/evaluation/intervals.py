"""What resampling gives, and the arithmetic from a metric's resampled values to that."""

import warnings
from collections.abc import Sequence
from math import exp, fsum, lgamma, log, pi, tan
from typing import NamedTuple

import numpy as np

from .._typing import Array, Result


class Interval(NamedTuple):
    """A metric's value on all the rows, and the ends of its confidence interval."""

    estimate: Result
    low: Result
    high: Result
    standard_error: Result
    n_undefined: Result
    """The resamples on which the metric was undefined, and that the interval leaves out."""


class Comparison(NamedTuple):
    """The first model's value minus the second's, its interval, and a two-sided p-value."""

    difference: Result
    low: Result
    high: Result
    p_value: Result
    value_a: Result
    value_b: Result
    n_undefined: Result
    """The resamples on which the metric was undefined for either model, which are left out."""


class GroupedInterval(NamedTuple):
    """An ``Interval`` with a leading axis of groups."""

    estimate: Result
    low: Result
    high: Result
    standard_error: Result
    n_undefined: Result
    groups: Result
    """Their keys."""
    rows: Result
    """How many rows each has."""


class GroupedComparison(NamedTuple):
    """A ``Comparison`` with a leading axis of groups."""

    difference: Result
    low: Result
    high: Result
    p_value: Result
    value_a: Result
    value_b: Result
    n_undefined: Result
    groups: Result
    """Their keys."""
    rows: Result
    """How many rows each has."""


def tails(confidence: float) -> list[float]:
    """The levels of the percentiles that bound an interval."""
    return [(1 - confidence) / 2, (1 + confidence) / 2]


def percentiles(values: Array, levels: Sequence[float]) -> Array:
    """Along the first axis, without the NaNs; NaN where fewer than two values are left."""
    if not np.isnan(values).any():
        return np.quantile(values, levels, axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = np.nanquantile(values, levels, axis=0)
    return np.where((values == values).sum(0) < 2, np.nan, found)


def mean_of_defined(values: Array) -> Array:
    return np.nansum(values, axis=0) / (values == values).sum(0)


def deviation(values: Array) -> Array:
    squares = np.nansum((values - mean_of_defined(values)) ** 2, axis=0)
    return np.sqrt(squares / ((values == values).sum(0) - 1.0).clip(0))


def widened_ends(
    estimate: Array, values: Array, confidence: float, units: float, shrink: float
) -> Array:
    """Percentiles that are as much wider than the normal ones as Student's t is (Hesterberg, 2015).

    The values are of resamples of so many units, whose variance is ``shrink`` times too small.
    Beyond the rarest percentile that they can show, the interval is stretched.
    """
    from statistics import NormalDist  # Slow to import.

    normal, level = NormalDist(), tails(confidence)[1]
    wanted = _student(normal.inv_cdf(level), level, units - 1) / shrink**0.5
    shown = min(wanted, max(normal.inv_cdf(1 - 1 / (len(values) + 1)), normal.inv_cdf(level)))
    ends = percentiles(values, [normal.cdf(-shown), normal.cdf(shown)])
    return ends if shown == wanted else estimate + (ends - estimate) * wanted / shown


def _student(z: float, level: float, freedom: float) -> float:
    """The quantile of Student's t at the level where the normal one is ``z``."""
    if freedom < 2:
        return tan(pi * (level - 0.5))
    if freedom < 3:
        return (2 * level - 1) / (2 * level * (1 - level)) ** 0.5
    series = (  # Abramowitz and Stegun, 26.7.5.
        (z**2 + 1) / 4,
        (5 * z**4 + 16 * z**2 + 3) / 96,
        (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384,
        (79 * z**8 + 776 * z**6 + 1482 * z**4 - 1920 * z**2 - 945) / 92160,
    )
    return z * (1 + sum(term / freedom**power for power, term in enumerate(series, 1)))


def sign_test(ahead: int, behind: int) -> float:
    """The exact two-sided p-value of so many wins and losses, which is McNemar's for accuracy."""
    n, rarer = ahead + behind, min(ahead, behind)
    counts = range(max(rarer - int(6 * n**0.5) - 1, 0), rarer + 1)  # Any fewer add nothing.
    logs = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) - n * log(2) for k in counts)
    return min(2 * fsum(map(exp, logs)), 1.0)

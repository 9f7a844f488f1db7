"""Metrics of forecasts: points, ensembles and intervals."""

from fractions import Fraction
from itertools import permutations, product

from .arithmetic import mean, total
from .regression import per_output, residuals


@per_output
def weighted_absolute_percentage_error(y, p, w):
    return total(map(abs, residuals(y, p, w)), w) / total(map(abs, y), w)


def mean_absolute_scaled_error(y, p, w, y_train=None, seasonality=1, scale=None):
    if scale is None:
        steps = zip(y_train, y_train[seasonality:], strict=False)
        scale = [mean(abs(Fraction(a) - Fraction(b)) for a, b in steps)] * len(y)
    return mean((abs(a - b) / c for a, b, c in zip(y, p, scale, strict=True)), w)


def crps_score(y, ensemble, w, fair=False):
    def score(truth, members):
        pairs = permutations(members, 2) if fair else product(members, repeat=2)
        return mean(abs(x - truth) for x in members) - mean(abs(a - b) for a, b in pairs) / 2

    return mean(map(score, y, ensemble), w)


def interval_coverage(y, lower, w, upper):
    return mean((low <= x <= high for x, low, high in zip(y, lower, upper, strict=True)), w)


def interval_score(y, lower, w, upper, alpha=0.1):
    def score(x, low, high):
        missed = low - x if x < low else x - high if x > high else 0
        return high - low + 2 / Fraction(alpha) * missed

    return mean(map(score, y, lower, upper), w)

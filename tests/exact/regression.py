"""Metrics of predicted values."""

from fractions import Fraction
from math import inf, nan

from .arithmetic import (
    EPSILON,
    columns,
    covariance,
    log,
    mean,
    quantile,
    quotient,
    to_the,
    total,
)


def per_output(function):
    def metric(y, p, w, multioutput="uniform_average", **options):
        scores = [function(a, b, w, **options) for a, b in zip(columns(y), columns(p), strict=True)]
        if multioutput == "variance_weighted":
            spreads = [covariance(a, a, w) for a in columns(y)]
            return mean(scores, spreads if any(spreads) else None)
        weights = None if isinstance(multioutput, str) else multioutput
        return scores if multioutput == "raw_values" else mean(scores, weights)

    return metric


def _mean_loss(loss, root=False):
    def one(y, p, w, **options):
        value = mean((loss(a, b, **options) for a, b in zip(y, p, strict=True)), w)
        return to_the(value, 0.5) if root else value

    return per_output(one)


def _pinball(y, p, alpha=0.5):
    return Fraction(alpha) * (y - p) if y >= p else (1 - Fraction(alpha)) * (p - y)


def _huber(y, p, delta=1):
    size, delta = abs(y - p), Fraction(delta)
    return size**2 / 2 if size <= delta else delta * (size - delta / 2)


def _tweedie(y, p, power=0):
    a = 2 - Fraction(power)
    if power == 0 or y == p:
        return (y - p) ** 2
    if power == 1:
        return 2 * ((y * log(y / p) if y else 0) - y + p)
    if power == 2:
        return 2 * (log(p / y) + y / p - 1)
    first = to_the(max(y, 0), a) / (a * (a - 1))
    return 2 * (first - y * to_the(p, a - 1) / (a - 1) + to_the(p, a) / a)


def _share(loss, null):
    return 1 - loss / null if null else Fraction(not loss)


mean_absolute_error = _mean_loss(lambda y, p: abs(y - p))
mean_squared_error = _mean_loss(lambda y, p: (y - p) ** 2)
root_mean_squared_error = _mean_loss(lambda y, p: (y - p) ** 2, root=True)
mean_squared_log_error = _mean_loss(lambda y, p: log((1 + y) / (1 + p)) ** 2)
root_mean_squared_log_error = _mean_loss(lambda y, p: log((1 + y) / (1 + p)) ** 2, root=True)
mean_absolute_percentage_error = _mean_loss(lambda y, p: abs(y - p) / max(abs(y), EPSILON))
symmetric_mean_absolute_percentage_error = _mean_loss(
    lambda y, p: quotient(2 * abs(y - p), abs(y) + abs(p), 0)
)
_pinball_loss = _mean_loss(_pinball)
huber_loss = _mean_loss(_huber)
mean_tweedie_deviance = _mean_loss(_tweedie)
mean_poisson_deviance = _mean_loss(lambda y, p: _tweedie(y, p, 1))
mean_gamma_deviance = _mean_loss(lambda y, p: _tweedie(y, p, 2))


def mean_pinball_loss(y, p, w, alpha=0.5, multioutput="uniform_average"):
    if not isinstance(alpha, tuple):
        return _pinball_loss(y, p, w, multioutput, alpha=alpha)
    losses = [_pinball_loss(y, x, w, alpha=q) for x, q in zip(columns(p), alpha, strict=True)]
    return losses if multioutput == "raw_values" else mean(losses)


def residuals(y, p, w):
    if isinstance(y[0], list):
        return [residuals(a, b, w) for a, b in zip(y, p, strict=True)]
    return [a - b for a, b in zip(y, p, strict=True)]


def max_error(y, p, w):
    return max(map(abs, residuals(y, p, w)))


@per_output
def median_absolute_error(y, p, w):
    return quantile(list(map(abs, residuals(y, p, w))), w, Fraction(1, 2))


@per_output
def r2_score(y, p, w):
    return _share(mean_squared_error(y, p, w), covariance(y, y, w))


def adjusted_r2_score(y, p, w, n_features, **options):
    return 1 - (1 - r2_score(y, p, w, **options)) * (sum(w) - 1) / (sum(w) - n_features - 1)


@per_output
def explained_variance_score(y, p, w):
    errors = residuals(y, p, w)
    return _share(covariance(errors, errors, w), covariance(y, y, w))


def d2_tweedie_score(y, p, w, power=0):
    loss, null = (mean_tweedie_deviance(y, x, w, power=power) for x in (p, [mean(y, w)] * len(y)))
    return 1 - quotient(loss, null, inf if loss else nan)


@per_output
def d2_pinball_score(y, p, w, alpha=0.5):
    constant = [quantile(y, w, Fraction(alpha))] * len(y)
    return _share(*(mean_pinball_loss(y, x, w, alpha=alpha) for x in (p, constant)))


d2_absolute_error_score = d2_pinball_score


@per_output
def pearson_corrcoef(y, p, w):
    return quotient(covariance(y, p, w), to_the(covariance(y, y, w) * covariance(p, p, w), 0.5))


@per_output
def spearman_corrcoef(y, p, w):
    ranks = (
        [total(((z < x) + Fraction(z == x, 2) for z in side), w) for x in side] for side in (y, p)
    )
    return pearson_corrcoef(*ranks, w)

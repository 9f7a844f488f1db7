"""Sums, means and quantiles of fractions. Logarithms and roots are good to 50 digits."""

from decimal import Context, Decimal
from fractions import Fraction
from math import nan

EPSILON = Fraction(1, 2**52)
_DIGITS = Context(prec=50)


def _decimal(x):
    x = Fraction(x)
    return _DIGITS.divide(Decimal(x.numerator), Decimal(x.denominator))


def log(x):
    return Fraction(_DIGITS.ln(_decimal(x)))


def exp(x):
    return Fraction(_DIGITS.exp(_decimal(x)))


def to_the(x, power):
    return Fraction(_DIGITS.power(_decimal(x), _decimal(power))) if x else Fraction(0)


def total(values, w):
    return sum((x * weight for x, weight in zip(values, w, strict=True)), Fraction(0))


def mean(values, w=None):
    values = list(values)
    w = [1] * len(values) if w is None else w
    return total(values, w) / sum(w)


def quotient(a, b, otherwise=nan):
    return Fraction(a) / b if b else otherwise


def columns(x):
    return [list(column) for column in zip(*x, strict=True)] if isinstance(x[0], list) else [x]


def split_by(keys, *arrays):
    """For each distinct key, its rows of every array."""
    return [
        [[x for x, at in zip(array, keys, strict=True) if at == key] for array in arrays]
        for key in sorted(set(keys))
    ]


def quantile(values, w, q):
    pairs = sorted(zip(values, w, strict=True))
    below = [sum(weight for _, weight in pairs[: i + 1]) for i in range(len(pairs))]
    low = next(x for (x, _), b in zip(pairs, below, strict=True) if b >= q * sum(w))
    high = next((x for (x, _), b in zip(pairs, below, strict=True) if b > q * sum(w)), low)
    return (low + high) / 2


def covariance(a, b, w):
    mean_a, mean_b = mean(a, w), mean(b, w)
    return mean(((x - mean_a) * (z - mean_b) for x, z in zip(a, b, strict=True)), w)

"""Tweedie deviances, for counts, amounts and other skewed targets."""

from functools import partial
from math import inf
from typing import Any

from .._typing import Array, ArrayLike, Namespace, Result
from ..backends import symbolic
from ..engine.metric import metric
from ..inputs.faults import Cause
from ..statistics.moments import Deviation, spread
from ..statistics.rows import Rows, Slot
from ..statistics.totals import Formula, Totals
from . import options
from .targets import error, mean_of, single_output, unless_single_row

# For each width of float: up to which relative error the series is used, and its highest power.
_SERIES = {32: (0.25, 13), 64: (0.01, 8)}


def mean_tweedie_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 * (y**a / (a * (a - 1)) - y * p**(a - 1) / (a - 1) + p**a / a)``.

    Here ``a = 2 - power``. Power 0 is the squared error, 1 the Poisson deviance and 2 the gamma.
    Unless it is 0, ``y_pred`` must be positive; ``y_true`` must be non-negative from power 1 and
    positive from power 2.

    >>> round(mean_tweedie_deviance([0, 4], [1, 4], power=1.5), 6)
    2.0
    """
    return _mean_tweedie_deviance(power).score(y_true, sample_weight, mask, y_pred=y_pred)


def mean_poisson_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 * (y * log(y / p) - y + p)``, for ``y >= 0`` and ``p > 0``.

    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return _mean_tweedie_deviance(1).score(y_true, sample_weight, mask, y_pred=y_pred)


def mean_gamma_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 * (log(p / y) + y / p - 1)``, for positive ``y`` and ``p``.

    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 4)
    0.3069
    """
    return _mean_tweedie_deviance(2).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest")
def _mean_tweedie_deviance(rows: Rows, power: float) -> Formula:
    total = _total_deviance(rows, power)
    return lambda totals: total(totals) / rows.total_weight(totals)


def d2_tweedie_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    mask: ArrayLike | None = None,
) -> Result:
    """One minus the Tweedie deviance over that of always predicting the truth's mean.

    >>> round(d2_tweedie_score([0, 1, 2, 3], [1, 1, 2, 3]), 6)
    0.8
    """
    return _d2_tweedie_score(power).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="highest")
def _d2_tweedie_score(rows: Rows, power: float) -> Formula:
    total = _total_deviance(rows, power)
    divergence = partial(_deviance, power=power, bits=rows.layout.bits)
    null = spread(
        rows, f"null deviance of power {float(power)}", divergence, mean_of(rows, "y_true")
    )

    def formula(totals: Totals) -> Array:
        totals.warn(
            (null(totals) == 0) & (rows.count(totals) > 1),
            "y_true is constant, so D2 is undefined.",
        )
        return unless_single_row(rows, totals, 1 - total(totals) / null(totals))

    return formula


def _total_deviance(rows: Rows, power: float) -> Slot:
    options.number(
        "power", power, "at most 0 or at least 1", lambda x: -inf < x <= 0 or 1 <= x < inf
    )
    single_output(rows, "a Tweedie deviance")
    y, p = rows.real("y_true"), rows.real("y_pred")
    if power != 0:
        rows.widen()
        rows.require(p > 0, "y_pred", Cause.NOT_POSITIVE)
    if power >= 2:
        rows.require(y > 0, "y_true", Cause.NOT_POSITIVE)
    elif power >= 1:
        rows.require_within(y, 0, inf, "y_true", Cause.NEGATIVE)
    deviance = _deviance(symbolic, Deviation(y, p, error(rows)), power, rows.layout.bits)
    return rows.sum(f"deviance of power {float(power)}", deviance)


def _deviance(xp: Namespace, deviation: Deviation, power: float, bits: int) -> Any:
    """The textbook formula cancels as y nears p, so this one is in the relative error instead."""
    y, p, errors = deviation
    a = 2 - power
    if power == 0:
        return errors * errors
    at_edge = (y <= 0) | (p <= 0) if power < 0 else y <= 0
    inner = y if power >= 2 else xp.where(at_edge, p, y)
    relative = errors / p
    log_ratio = xp.copysign(xp.log1p(xp.abs(errors) / xp.minimum(inner, p)), errors)

    def grown(rate: float) -> Any:
        return xp.expm1(rate * log_ratio) / rate if rate else log_ratio

    if a > 0.5:
        far = (y / p * grown(a - 1) - relative) * (2 / a)
    else:
        far = (grown(a) - relative) * (2 / (a - 1))
    reach, degree = _SERIES[bits]
    is_near = xp.abs(relative) < reach / max(abs(a) / 2, 1)
    small, near = xp.where(is_near, relative, 0.0), 1.0
    for k in range(degree - 1, 1, -1):
        near = near * small * ((a - k) / (k + 1)) + 1.0
    scale = p if a == 1 else p**a if a else 1.0
    deviance = xp.where(is_near, near * small * small, far) * scale
    if power >= 1:
        return deviance if power >= 2 else xp.where(at_edge, scale * (2 / a), deviance)
    y_above, p_above = xp.where(y > 0, y, 0.0), xp.where(p > 0, p, 0.0)
    textbook = y_above**a / (a * (a - 1)) - y * p_above ** (a - 1) / (a - 1) + p_above**a / a
    return xp.where(at_edge, 2 * textbook, deviance)

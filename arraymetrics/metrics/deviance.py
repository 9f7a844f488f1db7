"""Tweedie deviances, for counts, amounts and other skewed targets."""

from functools import partial, reduce
from itertools import accumulate
from math import inf
from operator import mul
from typing import Any

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Namespace, Result
from ..core.decorator import metric
from ..formulas import warn_if
from ..inputs import checks
from ..inputs.errors import Cause
from ..statistics.moments import Deviation
from ..tracing.hints import bits_of, named, with_shortcut
from .guards import (
    divergence_from_mean,
    has_several_rows,
    require_above,
    require_at_least,
    require_one_output,
    unless_single_row,
)

# For each width of float: up to which relative error the series is used, and its highest power.
_SERIES = {32: (0.5, 23), 64: (0.01, 8)}


@metric(best="lowest", stable=True, cellwise=False)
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

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        power: Of the mean, to which the variance is proportional; not between 0 and 1.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(mean_tweedie_deviance([0, 4], [1, 4], power=1.5), 6)
    2.0
    """
    return _deviance(y_true, y_pred, power) / y_true.shape[0]


@metric(best="lowest", stable=True, cellwise=False)
def mean_poisson_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 * (y * log(y / p) - y + p)``, for ``y >= 0`` and ``p > 0``.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> mean_poisson_deviance([0, 4], [1, 4])
    1.0
    """
    return _deviance(y_true, y_pred, 1) / y_true.shape[0]


@metric(best="lowest", stable=True, cellwise=False)
def mean_gamma_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 * (log(p / y) + y / p - 1)``, for positive ``y`` and ``p``.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(mean_gamma_deviance([2, 4], [1, 4]), 4)
    0.3069
    """
    return _deviance(y_true, y_pred, 2) / y_true.shape[0]


@metric(best="highest", stable=True, cellwise=False)
def d2_tweedie_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    mask: ArrayLike | None = None,
) -> Result:
    """One minus the Tweedie deviance over that of always predicting the truth's mean.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        power: Of the mean, to which the variance is proportional; not between 0 and 1.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(d2_tweedie_score([0, 1, 2, 3], [1, 1, 2, 3]), 6)
    0.8
    """
    deviance, null = _deviance(y_true, y_pred, power), _null_deviance(y_true, power)
    is_constant = (null == 0) & has_several_rows(y_true)
    score = warn_if(is_constant, "y_true is constant, so D2 is undefined.", 1 - deviance / null)
    return unless_single_row(score, y_true)


def _null_deviance(y_true: Array, power: float) -> Array:
    """The total deviance of the truth from its own mean."""
    half = partial(_half_deviance, power=power, bits=bits_of(y_true), of_mean=True)
    name = f"half null deviance of power {float(power)}"
    return 2 * divergence_from_mean(y_true, half, name, quadratic=power == 0)


def _deviance(y_true: Array, y_pred: Array, power: float) -> Array:
    """The total over the rows."""
    checks.number(
        "power", power, "at most 0 or at least 1", lambda x: -inf < x <= 0 or 1 <= x < inf
    )
    require_one_output(y_true, "a Tweedie deviance")
    if power != 0:
        require_above(y_pred, 0, Cause.NOT_POSITIVE)
    if power >= 2:
        require_above(y_true, 0, Cause.NOT_POSITIVE)
    elif power >= 1:
        require_at_least(y_true, 0, Cause.NEGATIVE)
    xp, deviation = array_namespace(y_true, y_pred), Deviation(y_true, y_pred, y_true - y_pred)
    half = _half_deviance(xp, deviation, power, bits_of(y_pred))
    return 2 * xp.sum(named(half, f"half deviance of power {float(power)}"))


def _half_deviance(
    xp: Namespace, deviation: Deviation, power: float, bits: int, *, of_mean: bool = False
) -> Any:
    """``p**a * shape(y / p)``. The closed form cancels as y nears p, where a series takes over."""
    y, p, errors = deviation
    a = 2 - power
    if power == 0:
        return errors * errors * 0.5
    scale = p if a == 1 else p**a if a else 1.0
    if of_mean and 1 <= power < 2:  # The mean of a batch of zeros. Its scale makes the deviance 0.
        p = xp.where(p > 0, p, 1.0)
    ratio = y / p
    at_edge = (y <= 0) | (p <= 0) if power < 0 else y <= 0
    if 1 <= power <= 1.5:  # So small a ratio gives the limit at zero, and keeps gradients finite.
        ratio = xp.maximum(ratio, 1e-36)
    elif power < 2:
        ratio = xp.where(at_edge, 1.0, ratio)
    gap = ratio - 1

    def grown(rate: float) -> Any:
        return xp.expm1(rate * xp.log(ratio)) * (1 / rate) if rate else xp.log(ratio)

    def finished(shape: Any) -> Any:
        if 1.5 < power < 2:
            return xp.where(at_edge, 1 / a, shape) * scale
        if power > 0:
            return shape * scale
        y_above, p_above = xp.maximum(y, 0.0), xp.maximum(p, 0.0)
        textbook = y_above**a / (a * (a - 1)) - y * p_above ** (a - 1) / (a - 1) + p_above**a / a
        return xp.where(at_edge, textbook, shape * scale)

    closed = (ratio * grown(a - 1) - gap) * (1 / a) if a > 0.5 else (gap - grown(a)) * (1 / (1 - a))
    reach, degree = _SERIES[bits]
    is_near = xp.abs(errors) < reach / max(abs(a) / 2, 1) * p
    small = xp.where(is_near, errors / p, 0.0)
    coefficients = list(accumulate(((a - k) / (k + 1) for k in range(2, degree)), mul, initial=0.5))
    series = reduce(lambda tail, coefficient: tail * small + coefficient, reversed(coefficients))
    exact = finished(xp.where(is_near, series * small * small, closed))
    return with_shortcut(exact, lambda: (finished(closed), xp.abs(gap) * scale))

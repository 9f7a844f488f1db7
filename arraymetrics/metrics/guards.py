"""What the regression metrics do at the edges of their formulas. Each also takes real arrays."""

from math import nan

from array_api_compat import array_namespace

from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..inputs.errors import Cause
from ..statistics.values import StatisticValues
from ..tracing import reductions
from ..tracing.expressions import Expression
from ..tracing.summaries import Summary, as_totals, with_effect


def advise_if(condition: Array, message: str, value: Array) -> Array:
    """As ``warn_if``, for a value that is still defined."""
    return with_effect(
        value, condition, lambda totals, x: totals.advise(x, message, UndefinedMetricWarning)
    )


def require_above(x: Array, low: float, cause: Cause) -> None:
    """Of an argument."""
    if isinstance(x, Expression):
        x.rows.require_above(x.real, low, x.text, cause)


def require_finite(x: Array, cause: Cause) -> None:
    """Of a term that is not negative."""
    if isinstance(x, Expression):
        x.rows.require_within(x.real, -float("inf"), x.rows.largest, "y_true", cause)


def require_one_output(x: Array, metric: str) -> None:
    if x.ndim > 1:
        raise ValueError(
            f"{metric} takes one output, but y_true has {x.shape[1]}; score each alone"
        )


def explained(unexplained: Array, spread: Array, *, force_finite: bool = True) -> Array:
    """The share of a spread that is explained. Of none: 1 for a perfect fit, otherwise 0."""
    if isinstance(spread, Summary):
        return Summary(_explained, spread.shape, *as_totals(unexplained, spread), force_finite)
    xp = array_namespace(unexplained, spread)
    of_constant = xp.astype(unexplained == 0, spread.dtype)
    return xp.where((spread == 0) & force_finite, of_constant, 1 - unexplained / spread)


def _explained(
    totals: StatisticValues, unexplained: Array, spread: Array, force_finite: bool
) -> Array:
    # NaN if the spread has overflowed, which would leave a plausible 1.
    one = 1 + (spread - spread)
    if not force_finite:
        return one - unexplained / spread
    return one - totals.divide(unexplained, spread, unexplained != 0)


def unless_single_row(score: Array, data: Array) -> Array:
    """NaN where there is one row, which has no spread to explain."""
    if not isinstance(data, Expression):
        return score if data.shape[0] > 1 else score * nan
    count = data.rows.count

    def function(totals: StatisticValues, score: Array) -> Array:
        single = count(totals) < 2
        if totals.backend.host and not single.ndim and not single:
            return score
        totals.warn(
            single, "This score compares with the spread of y_true, so needs two rows or more."
        )
        return totals.xp.where(totals.per_group(single, score), nan, score)

    return Summary(function, score.shape, score)


def within_one(x: Array) -> Array:
    """Undoes a rounding past -1 or 1, and leaves the derivatives alone."""
    if isinstance(x, Summary):
        return Summary(StatisticValues.within_one, x.shape, x)
    return array_namespace(x).clip(x, -1.0, 1.0)


def refuse_vanished_errors(errors: Array, y_true: Array, y_pred: Array, *, centred: bool) -> None:
    """Beside a constant truth, squared errors that underflow would look like a perfect fit."""
    if isinstance(errors, Expression):
        total = reductions.squares_of(errors) if centred else reductions.total_of(errors**2)
        variance = reductions.squares_of(y_true)
        errors.rows.refuse_underflow(f"y_pred in {total.name}", y_pred.real, variance, total)

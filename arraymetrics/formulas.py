"""What a metric's function may use besides the standard. Each also works on real arrays."""

from collections.abc import Callable, Sequence
from math import isfinite, nan
from typing import Any, Literal, TypeAlias

from array_api_compat import array_namespace

from ._typing import Array, ArrayLike
from ._warnings import UndefinedMetricWarning
from .inputs import checks
from .inputs.errors import Cause
from .statistics.values import StatisticValues
from .tracing import reductions
from .tracing.expressions import Expression
from .tracing.summaries import Summary, as_totals

__all__ = ["average_outputs", "covariance", "warn_if"]

Multioutput: TypeAlias = Literal["raw_values", "uniform_average", "variance_weighted"] | ArrayLike


def covariance(x: Array, y: Array) -> Array:
    """The mean product of two arrays' deviations from their means, over the rows.

    Args:
        x: An array with one value, or a few, in each row.
        y: Another of the same shape.
    """
    if isinstance(x, Expression):
        return reductions.covariance(x, y)
    xp = array_namespace(x, y)
    return xp.mean((x - xp.mean(x, axis=0)) * (y - xp.mean(y, axis=0)), axis=0)


def warn_if(condition: Array, message: str, value: Array) -> Array:
    """The value, with an ``UndefinedMetricWarning`` wherever a warning can be raised.

    Args:
        condition: A boolean statistic of the rows.
        message: What to warn of if it holds anywhere.
        value: The metric's value, which is then taken for a stand-in and left out of intervals.
    """
    return _after(value, condition, lambda totals, holds: totals.warn(holds, message))


def advise_if(condition: Array, message: str, value: Array) -> Array:
    """As ``warn_if``, for a value that is still defined."""
    return _after(
        value, condition, lambda totals, x: totals.advise(x, message, UndefinedMetricWarning)
    )


def _after(
    value: Array, condition: Array, effect: Callable[[StatisticValues, Array], None]
) -> Array:
    if not isinstance(value, Summary):
        return value

    def function(totals: StatisticValues, x: Array, holds: Array) -> Array:
        effect(totals, holds)
        return x

    return Summary(function, value.shape, value, condition)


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


def average_outputs(values: Array, multioutput: Any, data: Array, variance: Array = None) -> Array:
    """Combines a value for each output. Outputs count by how many of their cells are not masked.

    Args:
        values: One for each column of ``data``.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        data: Any of the arguments.
        variance: Of each output, if ``multioutput`` may also be ``"variance_weighted"``.
    """
    xp, outputs = array_namespace(values), tuple(data.shape[1:])
    _check_multioutput(multioutput, outputs, by_variance=variance is not None)
    if multioutput == "raw_values":
        return values if outputs else xp.expand_dims(values, axis=0)
    if not outputs:
        return values
    is_traced = isinstance(data, Expression)
    kept = reductions.weight_of(data) if is_traced else xp.ones_like(values)
    if multioutput == "uniform_average" and not (is_traced and data.rows.may_lack_cells):
        return xp.sum(values, axis=-1) / outputs[0]
    weights = kept
    if multioutput == "variance_weighted":
        spread = xp.where(kept > 0, variance * kept, 0.0)
        weights = xp.where(xp.any(spread != 0, axis=-1), spread, kept)
    elif multioutput != "uniform_average":
        weights = kept * xp.asarray(multioutput, dtype=values.dtype, device=values.device)
    return xp.sum(xp.where(kept > 0, values, 0.0) * weights, axis=-1) / xp.sum(weights, axis=-1)


def _check_multioutput(multioutput: Any, outputs: Sequence[int], *, by_variance: bool) -> None:
    if not isinstance(multioutput, tuple):
        allowed = ("uniform_average", "raw_values", *["variance_weighted"] * by_variance)
        return checks.one_of("multioutput", multioutput, allowed)
    if (len(multioutput),) != outputs:
        raise ValueError(
            f"multioutput has {len(multioutput)} weights, but y_true has {sum(outputs) or 1} "
            "outputs. Weights need several outputs, and one weight each"
        )
    for weight in multioutput:
        checks.number("each weight in multioutput", weight, "finite", isfinite)
    return checks.number("the sum of multioutput", sum(multioutput), "other than zero", bool)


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

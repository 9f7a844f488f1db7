"""What metrics do at the edges of their formulas. Each also takes real arrays."""

from math import inf, nan

from array_api_compat import array_namespace

from .._typing import Array
from .._warnings import UndefinedMetricWarning
from ..inputs.errors import Cause
from ..statistics.labels import require_one_class_per_row
from ..statistics.moments import Deviation, Divergence, central_moment
from ..statistics.values import StatisticValues
from ..tracing import reductions
from ..tracing.expressions import Expression
from ..tracing.summaries import Summary, as_totals, with_effect


def advise_if(condition: Array, message: str, value: Array) -> Array:
    """As ``warn_if``, for a value that is still defined."""
    return with_effect(
        value, condition, lambda stats, x: stats.advise(x, message, UndefinedMetricWarning)
    )


def require(condition: Array, argument: str, cause: Cause) -> None:
    """In every row."""
    if isinstance(condition, Expression):
        condition.rows.require(condition.flag, argument, cause)


def require_above(x: Array, low: float, cause: Cause) -> None:
    """Of an argument."""
    if isinstance(x, Expression):
        x.rows.require_above(x.real, low, x.text, cause)


def require_at_least(x: Array, low: float, cause: Cause) -> None:
    """Of an argument."""
    if isinstance(x, Expression):
        x.rows.require_within(x.real, low, x.rows.largest, x.text, cause)


def require_one_class(y_true: Array, metric: str) -> None:
    if isinstance(y_true, Expression):
        require_one_class_per_row(y_true.rows, metric)


def require_finite(x: Array, cause: Cause, low: float = -inf) -> None:
    """Of a term that is not negative. With a finite ``low``, this spares its operands' checks."""
    if isinstance(x, Expression):
        x.rows.require_within(x.real, low, x.rows.largest, "y_true", cause)


def require_one_output(x: Array, metric: str) -> None:
    if x.ndim > 1:
        raise ValueError(
            f"{metric} takes one output, but y_true has {x.shape[1]}; score each alone"
        )


def explained(unexplained: Array, variation: Array, *, force_finite: bool = True) -> Array:
    """The share of a variation that is explained. Of none: 1 for a perfect fit, otherwise 0."""
    if isinstance(variation, Summary):
        return Summary(
            _explained, variation.shape, *as_totals(unexplained, variation), force_finite
        )
    xp = array_namespace(unexplained, variation)
    of_constant = xp.astype(unexplained == 0, variation.dtype)
    return xp.where((variation == 0) & force_finite, of_constant, 1 - unexplained / variation)


def _explained(
    stats: StatisticValues, unexplained: Array, variation: Array, force_finite: bool
) -> Array:
    # NaN if the variation has overflowed, which would leave a plausible 1.
    one = 1 + (variation - variation)
    if not force_finite:
        return one - unexplained / variation
    return one - stats.divide(unexplained, variation, unexplained != 0)


def has_several_rows(data: Array) -> Array:
    """Whatever their weights."""
    return (Summary(data.rows.count, ()) if isinstance(data, Expression) else data.shape[0]) > 1


def unless_single_row(score: Array, data: Array) -> Array:
    """NaN where there is one row, which has no variation to explain."""
    if not isinstance(data, Expression):
        return score if data.shape[0] > 1 else score * nan
    count = data.rows.count

    def function(stats: StatisticValues, score: Array) -> Array:
        single = count(stats) < 2
        if stats.backend.never(single):
            return score
        stats.warn(
            single, "This score compares with the variation of y_true, so needs two rows or more."
        )
        return stats.xp.where(stats.per_group(single, score), nan, score)

    return Summary(function, score.shape, score)


def within_one(x: Array) -> Array:
    """Undoes a rounding past -1 or 1, and leaves the derivatives alone."""
    if isinstance(x, Summary):
        return Summary(StatisticValues.within_one, x.shape, x)
    return array_namespace(x).clip(x, -1.0, 1.0)


def divergence_from_mean(x: Array, divergence: Divergence, name: str, *, quadratic: bool) -> Array:
    """The total of a Bregman divergence of an argument from its own mean."""
    if not isinstance(x, Expression):
        xp = array_namespace(x)
        return xp.sum(divergence(xp, Deviation(x, xp.mean(x), x - xp.mean(x))))
    mean = reductions.mean_statistic(x)
    total = central_moment(x.rows, name, divergence, mean, quadratic=quadratic)
    if quadratic:
        x.rows.refuse_underflow(x.text, x.real, total)
    return Summary(total, ())


def refuse_vanished_errors(errors: Array, y_true: Array, y_pred: Array, *, centred: bool) -> None:
    """Beside a constant truth, squared errors that underflow would look like a perfect fit."""
    if isinstance(errors, Expression):
        total = reductions.squares_of(errors) if centred else reductions.total_of(errors**2)
        variance = reductions.squares_of(y_true)
        errors.rows.refuse_underflow(f"y_pred in {total.name}", y_pred.real, variance, total)

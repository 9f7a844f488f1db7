"""What a metric's function may use besides the standard. Each also works on real arrays."""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, Literal, TypeAlias

from array_api_compat import array_namespace

from ._typing import Array, ArrayLike
from .inputs import checks
from .tracing import reductions
from .tracing.expressions import Expression
from .tracing.summaries import with_effect

__all__ = ["average_outputs", "covariance", "map_rows", "warn_if"]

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


def map_rows(function: Callable[..., Array], *arrays: Array) -> Array:
    """A float for each row, from a function that is called on real arrays and so not traced.

    Args:
        function: It gets some rows of each array, as floats of the data's own library. With
            ``row_ndim``, a row has all its axes again.
        *arrays: The metric's data, or anything computed from it for each row.
    """
    return (
        reductions.mapped(function, arrays)
        if isinstance(arrays[0], Expression)
        else function(*arrays)
    )


def warn_if(condition: Array, message: str, value: Array) -> Array:
    """The value, with an ``UndefinedMetricWarning`` wherever a warning can be raised.

    Args:
        condition: A boolean statistic of the rows.
        message: What to warn of if it holds anywhere.
        value: The metric's value, which is then taken for a stand-in and left out of intervals.
    """
    return with_effect(value, condition, lambda stats, holds: stats.warn(holds, message))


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
        variation = xp.where(kept > 0, variance * kept, 0.0)
        weights = xp.where(xp.any(variation != 0, axis=-1), variation, kept)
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

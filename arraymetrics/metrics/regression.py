"""Regression errors: means and extremes of a loss on each residual."""

from math import inf, nan

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import Multioutput, average_outputs
from ..graph.program import MASK
from ..inputs import checks
from ..inputs.errors import Cause
from ..inputs.schema import CELLS
from ..statistics.values import StatisticValues
from ..tracing.trace import deferred
from .entropies import EPSILON
from .guards import advise_if, require_above, require_finite, require_one_output


@metric(keeps_rows=True, result="per row")
def residuals(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """Truth minus prediction, in the shape of ``y_true``.

    A masked row has no residual, and gives NaN. Weights are checked, and change no value.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row.
        mask: False for the rows to leave out, such as padding.

    >>> residuals([250, 300, 210], [260, 295, 225])
    array([-10.,   5., -15.])
    """
    term = (y_true - y_pred).real

    def formula(stats: StatisticValues) -> Array:
        backend, columns, shape = stats.rows.backend, stats.rows.given, stats.rows.shape
        (x,) = backend.evaluate([term], columns)
        if MASK in columns:
            keep = backend.xp.astype(columns.get(CELLS, columns[MASK]), backend.xp.bool)
            keep = keep if keep.ndim == x.ndim else keep[:, None]
            x = backend.xp.where(keep, x, backend.scalar(nan, x.dtype))
        return backend.xp.reshape(x, shape)

    return deferred(formula)


@metric(best="lowest", stable=True)
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``|y - p|``.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_absolute_error([250, 300, 210, 450, 320], [260, 295, 225, 440, 310])
    10.0
    """
    xp = array_namespace(y_true, y_pred)
    return average_outputs(xp.mean(xp.abs(y_true - y_pred), axis=0), multioutput, y_true)


@metric(best="lowest", stable=True)
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``(y - p)**2``.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_squared_error([250, 300, 210, 450, 320], [260, 295, 225, 440, 310])
    110.0
    """
    xp = array_namespace(y_true, y_pred)
    return average_outputs(xp.mean((y_true - y_pred) ** 2, axis=0), multioutput, y_true)


@metric(best="lowest", stable=True)
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The square root of the mean of ``(y - p)**2``, taken before outputs are averaged.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    xp = array_namespace(y_true, y_pred)
    return average_outputs(xp.sqrt(xp.mean((y_true - y_pred) ** 2, axis=0)), multioutput, y_true)


def _mean_squared_log(y_true: Array, y_pred: Array) -> Array:
    xp = array_namespace(y_true, y_pred)
    for x in (y_true, y_pred):
        require_above(x, -1, Cause.MINUS_ONE_OR_LESS)
    return xp.mean((xp.log1p(y_true) - xp.log1p(y_pred)) ** 2, axis=0)


@metric(best="lowest", stable=True)
def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``(log(1 + y) - log(1 + p))**2``, for values above -1.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(mean_squared_log_error([0, 3], [1, 3]), 4)
    0.2402
    """
    return average_outputs(_mean_squared_log(y_true, y_pred), multioutput, y_true)


@metric(best="lowest", stable=True)
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The square root of ``mean_squared_log_error``, taken before outputs are averaged.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> round(root_mean_squared_log_error([0, 3], [1, 3]), 4)
    0.4901
    """
    xp = array_namespace(y_true, y_pred)
    return average_outputs(xp.sqrt(_mean_squared_log(y_true, y_pred)), multioutput, y_true)


@metric(best="lowest", stable=True)
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``|y - p| / max(|y|, 2**-52)``, as a fraction: 0.25 is 25%.

    A truth of 0 makes it huge, and is warned of.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> mean_absolute_percentage_error([100, 200], [150, 200])
    0.25
    """
    xp = array_namespace(y_true, y_pred)
    size = xp.abs(y_true)
    mean = xp.mean(xp.abs(y_true - y_pred) / xp.maximum(size, EPSILON), axis=0)
    message = (
        "y_true holds 0, where a percentage error has no meaning and is taken of 2**-52. Leave "
        "those rows out with mask=, or use symmetric_mean_absolute_percentage_error."
    )
    mean = advise_if(xp.any(size < EPSILON, axis=0), message, mean)
    return average_outputs(mean, multioutput, y_true)


@metric(best="lowest", stable=True)
def symmetric_mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 |y - p| / (|y| + |p|)``, from 0 to 2. Where both are 0 the error is 0.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> symmetric_mean_absolute_percentage_error([1, 0], [3, 0])
    0.5
    """
    xp = array_namespace(y_true, y_pred)
    size = xp.abs(y_true) + xp.abs(y_pred)
    require_finite(size, Cause.TOO_LARGE)
    relative = xp.abs(y_true - y_pred) / (size + xp.astype(size == 0, size.dtype))
    return average_outputs(2 * xp.mean(relative, axis=0), multioutput, y_true)


@metric(best="lowest", stable=True)
def huber_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: float = 1.0,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``e**2 / 2`` for errors up to ``delta``, then ``delta * (|e| - delta / 2)``.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        delta: The error from which the loss grows linearly.
        sample_weight: A weight for each row, which counts as that many copies of it.
        multioutput: ``"uniform_average"``, ``"raw_values"``, or a weight for each output.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library. With ``"raw_values"``, one for each
        output.

    >>> huber_loss([0, 0], [0.5, 3])
    1.3125
    """
    checks.number("delta", delta, "positive", lambda x: 0 < x <= inf)
    xp = array_namespace(y_true, y_pred)
    errors = y_true - y_pred
    capped = xp.clip(errors, -delta, delta)
    return average_outputs(xp.mean(capped * (errors - 0.5 * capped), axis=0), multioutput, y_true)


@metric(best="lowest", stable=True, cellwise=False)
def max_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The largest ``|y - p|``, for one output. Rows of zero weight are left out.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> max_error([250, 300, 210], [260, 295, 225])
    15.0
    """
    require_one_output(y_true, "max_error")
    xp = array_namespace(y_true, y_pred)
    return xp.max(xp.abs(y_true - y_pred))

"""Regression errors: means and extremes of a loss on each residual."""

from math import inf, nan

from .._typing import Array, ArrayLike, Result
from .._warnings import UndefinedMetricWarning
from ..backends import symbolic as xp
from ..backends.program import MASK
from ..engine.metric import metric
from ..inputs.errors import Cause
from ..inputs.schema import CELLS
from ..statistics.rows import Rows
from ..statistics.totals import Formula, Totals
from . import options
from .targets import Multioutput, averaged, error, mean_square, single_output

EPSILON = 2.0**-52


def residuals(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """Truth minus prediction, in the shape of ``y_true``.

    A masked row has no residual, and gives NaN. Weights are checked, and change no value.

    >>> residuals([250, 300, 210], [260, 295, 225])
    array([-10.,   5., -15.])
    """
    return _residuals().score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best=None, cellwise=True, keeps_rows=True, result="per row")
def _residuals(rows: Rows) -> Formula:
    term = error(rows)

    def formula(totals: Totals) -> Array:
        backend, columns, shape = totals.rows.backend, totals.rows.given, totals.rows.shape
        (x,) = backend.evaluate([term], columns)
        if MASK in columns:
            keep = backend.xp.astype(columns.get(CELLS, columns[MASK]), backend.xp.bool)
            keep = keep if keep.ndim == x.ndim else keep[:, None]
            x = backend.xp.where(keep, x, backend.scalar(nan, x.dtype))
        return backend.xp.reshape(x, shape)

    return formula


def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``|y - p|``.

    >>> mean_absolute_error([250, 300, 210, 450, 320], [260, 295, 225, 440, 310])
    10.0
    """
    return _mean_absolute_error(multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest", cellwise=True)
def _mean_absolute_error(rows: Rows, multioutput: Multioutput) -> Formula:
    return averaged(rows, multioutput, rows.mean("absolute error", xp.abs(error(rows))))


def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``(y - p)**2``.

    >>> mean_squared_error([250, 300, 210, 450, 320], [260, 295, 225, 440, 310])
    110.0
    """
    return _mean_squared_error(multioutput, False).score(y_true, sample_weight, mask, y_pred=y_pred)


def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The square root of the mean of ``(y - p)**2``, taken before outputs are averaged.

    >>> root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    return _mean_squared_error(multioutput, True).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest", cellwise=True)
def _mean_squared_error(rows: Rows, multioutput: Multioutput, root: bool) -> Formula:
    return averaged(rows, multioutput, mean_square(rows, "error", error(rows), root=root))


def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``(log(1 + y) - log(1 + p))**2``, for values above -1.

    >>> round(mean_squared_log_error([0, 3], [1, 3]), 4)
    0.2402
    """
    return _mean_squared_log_error(multioutput, False).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The square root of ``mean_squared_log_error``, taken before outputs are averaged.

    >>> round(root_mean_squared_log_error([0, 3], [1, 3]), 4)
    0.4901
    """
    return _mean_squared_log_error(multioutput, True).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


@metric(reads="values", best="lowest", cellwise=True)
def _mean_squared_log_error(rows: Rows, multioutput: Multioutput, root: bool) -> Formula:
    y, p = rows.real("y_true"), rows.real("y_pred")
    rows.require_above(y, -1, "y_true", Cause.MINUS_ONE_OR_LESS)
    rows.require_above(p, -1, "y_pred", Cause.MINUS_ONE_OR_LESS)
    # One logarithm of the ratio: the difference of two would cancel when y is near p.
    size, lesser = xp.abs(error(rows), one_sided=True), xp.minimum(p, y, one_sided=True)
    gap = xp.log1p(size / (1 + lesser))
    return averaged(rows, multioutput, mean_square(rows, "log error", gap, root=root))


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

    >>> mean_absolute_percentage_error([100, 200], [150, 200])
    0.25
    """
    return _mean_absolute_percentage_error(multioutput).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


@metric(reads="values", best="lowest", cellwise=True)
def _mean_absolute_percentage_error(rows: Rows, multioutput: Multioutput) -> Formula:
    size = xp.abs(rows.real("y_true"))
    mean = rows.mean("relative error", xp.abs(error(rows)) / xp.maximum(size, EPSILON))
    is_zero, weight = size < EPSILON, rows.weight_of(rows.shape)
    zeros = rows.sum(
        "targets of 0", is_zero if weight is None else is_zero & (weight > 0), weighted=False
    )
    message = (
        "y_true holds 0, where a percentage error has no meaning and is taken of 2**-52. Leave "
        "those rows out with mask=, or use symmetric_mean_absolute_percentage_error."
    )

    def formula(totals: Totals) -> Array:
        totals.advise(zeros(totals) > 0, message, UndefinedMetricWarning)
        return mean(totals)

    return averaged(rows, multioutput, formula)


def symmetric_mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: Multioutput = "uniform_average",
    mask: ArrayLike | None = None,
) -> Result:
    """The mean of ``2 |y - p| / (|y| + |p|)``, from 0 to 2. Where both are 0 the error is 0.

    >>> symmetric_mean_absolute_percentage_error([1, 0], [3, 0])
    0.5
    """
    return _symmetric_mean_absolute_percentage_error(multioutput).score(
        y_true, sample_weight, mask, y_pred=y_pred
    )


@metric(reads="values", best="lowest", cellwise=True)
def _symmetric_mean_absolute_percentage_error(rows: Rows, multioutput: Multioutput) -> Formula:
    size = xp.abs(rows.real("y_true")) + xp.abs(rows.real("y_pred"))
    rows.require_within(size, -inf, rows.largest, "y_true", Cause.TOO_LARGE)
    relative = xp.abs(error(rows)) / (size + (size == 0))
    mean = rows.mean("error over the sum of sizes", relative)
    return averaged(rows, multioutput, lambda totals: 2 * mean(totals))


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

    >>> huber_loss([0, 0], [0.5, 3])
    1.3125
    """
    return _huber_loss(delta, multioutput).score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest", cellwise=True)
def _huber_loss(rows: Rows, delta: float, multioutput: Multioutput) -> Formula:
    options.number("delta", delta, "positive", lambda x: 0 < x <= inf)
    size = xp.abs(error(rows), one_sided=True)
    capped = xp.minimum(size, delta, one_sided=True)
    loss = capped * (size - 0.5 * capped)
    return averaged(rows, multioutput, rows.mean(f"huber loss at {float(delta)}", loss))


def max_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The largest ``|y - p|``, for one output. Rows of zero weight are left out.

    >>> max_error([250, 300, 210], [260, 295, 225])
    15.0
    """
    return _max_error().score(y_true, sample_weight, mask, y_pred=y_pred)


@metric(reads="values", best="lowest")
def _max_error(rows: Rows) -> Formula:
    single_output(rows, "max_error")
    size = xp.abs(error(rows))
    return rows.max("largest error", size if rows.weight is None else size * (rows.weight > 0))

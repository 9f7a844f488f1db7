"""What the regression metrics share: targets as terms, and averages over outputs."""

from collections.abc import Callable, Sequence
from math import isfinite, nan
from typing import Any, Literal, TypeAlias

from .._typing import Array, ArrayLike
from ..backends import symbolic as xp
from ..backends.terms import Term
from ..statistics.moments import Centre, centre, comoment
from ..statistics.rows import Rows, Slot
from ..statistics.totals import Formula, Totals
from . import options

Multioutput: TypeAlias = Literal["raw_values", "uniform_average", "variance_weighted"] | ArrayLike


def words(rows: Rows, name: str) -> tuple[Term, Term | None]:
    """An argument as a float, and what is left of an integer that is too long for one."""
    x, bits = rows.real(name), rows.schema.bits
    if not rows.columns[name].dtype.endswith(f"int{bits}"):
        return x, None
    high, low = (xp.integer_part(rows.column(name), part) for part in ("high", "low"))
    return rows.in_cells(high, 1.0), rows.in_cells(low, 0.0)


def error(rows: Rows) -> Term:
    """Truth minus prediction."""
    (y, y_low), (p, p_low) = words(rows, "y_true"), words(rows, "y_pred")
    if y_low is None and p_low is None:
        return y - p
    return (y - p) + ((0.0 if y_low is None else y_low) - (0.0 if p_low is None else p_low))


def mean_of(rows: Rows, name: str) -> Centre:
    return centre(rows, name, *words(rows, name))


def single_output(rows: Rows, metric: str) -> None:
    if rows.shape:
        raise ValueError(
            f"{metric} takes one output, but y_true has {rows.shape[0]}; score each alone"
        )


def output_average(
    rows: Rows, multioutput: Any, variance: Formula | None = None
) -> Callable[[Totals, Array], Array]:
    """Reduces a value for each output as ``multioutput`` asks."""
    if not isinstance(multioutput, tuple):
        by_variance = ("variance_weighted",) if variance else ()
        options.one_of("multioutput", multioutput, ("uniform_average", "raw_values", *by_variance))
    elif not rows.shape or len(multioutput) != rows.shape[0]:
        raise ValueError(
            f"multioutput has {len(multioutput)} weights, but y_true has {sum(rows.shape) or 1} "
            "outputs. Weights need several outputs, and one weight each"
        )
    else:
        _check_weights(multioutput)
    if multioutput == "raw_values":
        return lambda totals, x: x if rows.shape else x[..., None]
    if not rows.shape:
        return lambda totals, x: x
    kept = rows.weight_per(rows.shape)
    if multioutput == "uniform_average" and not rows.may_lack_cells:
        return lambda totals, x: totals.xp.sum(x, axis=-1) / x.shape[-1]

    def average(totals: Totals, x: Array) -> Array:
        # Outputs count in proportion to their unmasked weight, as all the cells of one long column.
        xp, weights = totals.xp, kept(totals)
        if isinstance(multioutput, tuple):
            weights = weights * totals.backend.asarray(multioutput, totals.backend.real)
        elif variance and multioutput == "variance_weighted":
            spread = variance(totals)
            weights = xp.where(xp.any(spread != 0, axis=-1)[..., None], spread, weights)
        total = xp.sum(xp.where(kept(totals) > 0, x, 0.0) * weights, axis=-1)
        return total / xp.sum(weights, axis=-1)

    return average


def _check_weights(weights: Sequence[Any]) -> None:
    for weight in weights:
        options.number("each weight in multioutput", weight, "finite", isfinite)
    options.number("the sum of multioutput", sum(weights), "other than zero", bool)


def averaged(rows: Rows, multioutput: Any, per_output: Formula) -> Formula:
    average = output_average(rows, multioutput)
    if not rows.shape and multioutput != "raw_values":
        return per_output
    return lambda totals: average(totals, per_output(totals))


def mean_square(rows: Rows, name: str, x: Term, *, root: bool) -> Formula:
    mean = rows.mean(f"squared {name}", x * x)
    if not root:
        return mean
    rows.refuse_underflow(name, x, rows.sum(f"squared {name}", x * x))
    return lambda totals: totals.root(mean(totals))


def variance_of(rows: Rows, name: str) -> Slot:
    """The weighted sum of an argument's squared deviations from its mean."""
    squares = comoment(rows, mean_of(rows, name), mean_of(rows, name))
    rows.refuse_underflow(name, rows.real(name), squares)
    return squares


def unless_single_row(rows: Rows, totals: Totals, score: Array) -> Array:
    """NaN where there is one row, which has no spread to explain."""
    single = rows.count(totals) < 2
    if totals.backend.host and not single.ndim and not single:
        return score
    totals.warn(single, "This score compares with the spread of y_true, so needs two rows or more.")
    return totals.xp.where(totals.per_group(single, score), nan, score)


def explained(
    totals: Totals, unexplained: Array, spread: Array, force_finite: bool = True
) -> Array:
    """The share of a spread that is explained. Of none: 1 for a perfect fit, otherwise 0."""
    # NaN if the spread has overflowed, which would leave a plausible 1.
    one = 1 + (spread - spread)
    if not force_finite:
        return one - unexplained / spread
    return one - totals.divide(unexplained, spread, unexplained != 0)

"""Terms for what a model predicted: labels, probabilities or scores, derived where not given."""

from math import ceil, inf
from typing import Any

import numpy as np

from .._typing import Array
from ..graph import symbolic as xp
from ..graph.terms import INDEX, REAL, Term
from ..inputs.errors import Cause
from .labels import as_label, indicator, sums_to_one, true_column, truth
from .positives import is_positive
from .rows import Rows
from .statistic import Statistic
from .values import StatisticValues


def source_of(rows: Rows, reads: str) -> str:
    source = rows.schema.source(reads)
    assert source is not None
    return source.name


def logits(rows: Rows, *, softmax: bool) -> Term:
    """Minus infinity is a legitimate logit, for a class that is ruled out."""
    z = rows.real("logits", finite=False)
    if z.shape and softmax:
        rows.require_finite(xp.max(z, axis=-1), "logits")
    else:
        rows.require_within(z, -inf, inf, "logits", Cause.NOT_FINITE)
    return z


def given_probabilities(rows: Rows) -> Term:
    p = rows.real("y_proba")
    rows.require_within(p, 0, 1, "y_proba", Cause.NOT_PROBABILITY)
    return p


def unnormalised_rows(rows: Rows) -> Statistic:
    """How many rows of classes' probabilities do not sum to 1."""
    name, source = "rows that do not sum to one", rows.column(source_of(rows, "probabilities"))
    if source.args[0] == "y_proba" and source.shape and not rows.schema.task.options.multilabel:
        return rows.sum(name, ~sums_to_one(rows.real("y_proba")), weighted=False)
    return rows.statistic(name, None, rows.group_shape)


def minus_abs(z: Term) -> Term:
    """At 0 its derivatives are those from the right, as must be those of terms beside it."""
    return xp.minimum(-z, z, one_sided=True)


def shifted(z: Term) -> Term:
    return z - xp.max(z, axis=-1)[..., None]


def probabilities(rows: Rows, *, softmax: bool) -> Term:
    """If there are several in a row, they sum to 1 only with ``softmax``."""
    if source_of(rows, "probabilities") == "y_proba":
        return given_probabilities(rows)
    z = logits(rows, softmax=softmax)
    if not (z.shape and softmax):
        return xp.exp(xp.minimum(0.0, z, one_sided=True)) / (1.0 + xp.exp(minus_abs(z)))
    odds = xp.exp(shifted(z))
    return odds / xp.sum(odds, axis=-1)[..., None]


def highest_probability(rows: Rows) -> Term:
    """Of a row with one for each class."""
    if source_of(rows, "probabilities") == "y_proba":
        return xp.max(given_probabilities(rows), axis=-1)
    return 1.0 / xp.sum(xp.exp(shifted(logits(rows, softmax=True))), axis=-1)


def scores(rows: Rows) -> Term:
    """The scores as given, in a dtype that keeps them distinct. Minus infinity is the lowest."""
    source = source_of(rows, "scores")
    if source == "logits":
        logits(rows, softmax=not rows.multilabel)
    elif source == "y_proba":
        given_probabilities(rows)
    elif "float" in rows.columns[source].dtype:
        x = rows.real(source, finite=False)
        rows.require_within(x, -inf, rows.largest, source, Cause.NOT_FINITE)
    return rows.exact(source, finite=False)


def positive_rows(
    rows: Rows,
    source: str,
    pos_label: Any = None,
    *,
    needs_both: bool = False,
    strict: bool = False,
) -> Term:
    """Whether each row is of the class that its single score is for."""
    binary = rows.classes.of_score(source, pos_label, needs_both=needs_both, strict=strict)
    return is_positive(rows, {"y_true": truth(rows)}, binary)[0]


def binary_problem(rows: Rows, pos_label: Any) -> tuple[Term, Term]:
    """The score for the positive class, from one or two columns, and whether each row is of it."""
    x, source = scores(rows), source_of(rows, "scores")
    if rows.multilabel or x.shape not in ((), (2,)):
        raise ValueError(
            f"this metric needs one label and one score for each row, but {source} has "
            f"{x.shape[0]} columns. Pass the positive class's column"
        )
    if not x.shape:
        return x, positive_rows(rows, source, pos_label, needs_both=True)
    column = rows.classes.positive_column(source, pos_label)
    score = x[..., column]
    if source == "logits":
        z = logits(rows, softmax=True)
        score = z[..., column] - z[..., 1 - column]
    return score, true_column(rows) == column


def class_scores(rows: Rows) -> Term:
    """Scores that can be compared between rows: for logits, each class's log-odds.

    Unlike probabilities, those neither round to 1 nor vanish in confident rows. They do not depend
    on the order of the columns, so that rows whose probabilities tie get equal scores.
    """
    if source_of(rows, "scores") != "logits":
        return scores(rows)
    z = logits(rows, softmax=True)
    others = xp.replace(z, xp.argmax(z, axis=-1), -inf)
    second = xp.maximum(xp.max(others, axis=-1), -1e37)
    odds = xp.exp(others - second[..., None])
    total, lead = _sum_in_any_order(odds, rows.schema.bits), xp.max(z, axis=-1) - second
    of_others = shifted(z) - xp.log1p((total[..., None] - odds) * xp.exp(-lead)[..., None])
    return xp.where(shifted(z) == 0.0, (lead - xp.log(total))[..., None], of_others)


def _sum_in_any_order(x: Term, bits: int) -> Term:
    """Of a row of numbers from 0 to 1, cut into digits so short that their sums are exact."""
    precision, spare = {32: 24, 64: 53}[bits], x.shape[0].bit_length()
    step, digits = max(precision - spare, 1), []
    for _ in range(ceil((precision + spare) / step)):
        x = x * 2.0**step
        digits.append(xp.ceil(x))
        x = x - digits[-1]
    total: Any = 0.0
    for digit in reversed(digits):
        total = (xp.sum(digit, axis=-1) + total) * 2.0**-step
    return total


def comparable_scores(rows: Rows) -> Term:
    """The scores as signed integers, or else as floats."""
    x = scores(rows)
    if x.dtype == f"uint{rows.schema.bits}":
        return rows.in_signed_order(x)
    return x.astype(INDEX if "int" in x.dtype or x.dtype == INDEX else REAL)


def decisions(rows: Rows) -> Term:
    """Whether a single score, or each of a multilabel row, reaches the threshold.

    Without one, a probability of one half is a tie, which goes to the first class as in an argmax.
    """
    source, threshold = source_of(rows, "labels"), rows.schema.task.options.threshold
    x = logits(rows, softmax=False) if source == "logits" else given_probabilities(rows)
    if threshold is None:
        return x > (0.0 if source == "logits" else 0.5)
    if isinstance(threshold, tuple) and (len(threshold),) != (x.shape or (1,)):
        raise ValueError(
            f"threshold has {len(threshold)} entries, but {source} has {sum(x.shape) or 1} labels"
        )
    cuts = np.broadcast_to(np.array(threshold, float), x.shape or (1,))
    if source == "logits":
        with np.errstate(divide="ignore"):
            cuts = np.log(cuts) - np.log1p(-np.minimum(cuts, 1))
    rows.widen()
    cuts = -rounded_down(-cuts, rows.schema.bits)
    return x >= (rows.graph.constant(cuts) if x.shape else cuts.item())


def rounded_down(edges: Array, bits: int) -> Array:
    """Edges that divide the backend's floats just as these float64 numbers do."""
    if bits == 64:
        return edges
    nearest = edges.astype(np.float32)
    return np.where(nearest > edges, np.nextafter(nearest, -np.inf), nearest).astype(np.float64)


def predicted_indicators(rows: Rows) -> Term:
    """For each label of a multilabel row, whether it was predicted."""
    if source_of(rows, "labels") == "y_pred":
        return indicator(rows, "y_pred")
    if rows.schema.task.options.multilabel is None:
        rows.once(Cause.ALL_ONE_HOT, lambda: _refuse_one_hot(rows))
    return rows.in_cells(decisions(rows), False)


def _refuse_one_hot(rows: Rows) -> None:
    if "probabilities" in rows.schema.task.reads:
        raise ValueError(
            "y_true has several entries in each row, which metrics of labels read as multilabel, "
            "but metrics of probabilities as one-hot. Say which with multilabel=True or "
            "multilabel=False"
        )
    is_other = xp.sum(indicator(rows, "y_true"), axis=-1) != 1
    others = rows.sum("rows that are not one-hot", is_other, weighted=False)

    def all_one_hot(stats: StatisticValues) -> Array:
        return (stats.xp.sum(others(stats)) == 0) & (stats.xp.sum(rows.count(stats)) > 0)

    rows.refuse(all_one_hot, "y_true", Cause.ALL_ONE_HOT)


def likeliest_class(rows: Rows) -> Term:
    """The label whose column has the highest score; the first, on a tie."""
    source = source_of(rows, "labels")
    if rows.schema.task.options.threshold is not None:
        raise ValueError(
            f"threshold= applies to a single score or to multilabel, but {source} has a column for "
            "each class. Pass the positive class's column, or multilabel=True"
        )
    x = logits(rows, softmax=True) if source == "logits" else given_probabilities(rows)
    return as_label(rows, xp.argmax(x, axis=-1), rows.classes.columns)

"""Proper scoring rules for predicted probabilities.

``y_proba`` or ``logits`` has a column for each class, in sorted order, or one value for each row:
that of the greater of two classes. ``labels`` names the columns' classes if ``y_true`` cannot.
"""

from math import log1p
from typing import Any, Literal

from .._typing import Array, ArrayLike, Result
from ..backends import symbolic as xp
from ..backends.terms import REAL, Term
from ..engine.metric import metric
from ..inputs.errors import Cause
from ..statistics import predictions
from ..statistics.counts import of_other_classes
from ..statistics.labels import GREATER, indicator, spelling_of_problem, true_column
from ..statistics.rows import Rows
from ..statistics.totals import Formula, Totals
from . import options
from .errors import EPSILON
from .targets import unless_single_row

_LEAST_LOSS = -log1p(-EPSILON)


class _Problem:
    """The truth, as whichever fits the predictions: a flag, a column number or indicators."""

    def __init__(self, rows: Rows, labels: ArrayLike | None, pos_label: Any = None) -> None:
        self.rows, self.source = rows, predictions.source_of(rows, "probabilities")
        self.shape = rows.column(self.source).shape
        self.name = spelling_of_problem(labels, None if self.shape else pos_label)
        if rows.shape:
            predictions.read_indicator_scores_as(rows, "one-hot")
            self.truth = indicator(rows, "y_true")
            if self.source == "logits":
                rows.require(xp.sum(self.truth, axis=-1) == 1, "y_true", Cause.NOT_ONE_HOT)
        elif self.shape:
            self.truth = true_column(rows, self.source, labels)
        else:
            positive = GREATER if pos_label is None else pos_label
            self.truth = predictions.positive_rows(rows, positive, labels, self.source)
        self._warn = predictions.warning_unless_normalised(rows)

    def total(self, name: str, loss: Term) -> Formula:
        slot = self.rows.sum(f"{name} for {self.name}", loss)
        return lambda totals: self._warn(totals) or slot(totals)

    def class_shares(self) -> Formula:
        """Reads the share of the weight that is in each class, and the share that is not."""
        rows, truth, name = self.rows, self.truth, f"weight of each class for {self.name}"
        if self.shape and not rows.shape:
            weights = rows.histogram(name, truth, self.shape)
        else:
            weights, others = rows.sum(name, truth), rows.sum(f"other {name}", ~truth)

        def read(totals: Totals) -> tuple[Array, Array]:
            inside = weights(totals)
            if not self.shape:
                inside = totals.xp.stack([others(totals), inside], axis=-1)
            outside = others(totals) if rows.shape else of_other_classes(totals.xp, inside)
            return inside / (inside + outside), outside / (inside + outside)

        return read


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Result:
    """Cross-entropy: the mean of ``-log(p)`` for the true class; without ``normalize``, the sum.

    Probabilities are clipped to ``[2**-52, 1 - 2**-52]`` in every dtype. ``logits`` need no clip,
    and get none.

    >>> round(log_loss([1, 0], [0.5, 0.5]), 4), round(log_loss([2], logits=[[0.0, 0.0, 0.0]]), 4)
    (0.6931, 1.0986)
    """
    return _log_loss(normalize, labels).score(
        y_true, sample_weight, mask, num_classes, y_proba=y_proba, logits=logits
    )


@metric(reads="probabilities", best="lowest")
def _log_loss(rows: Rows, normalize: bool, labels: ArrayLike | None) -> Formula:
    problem = _Problem(rows, labels)
    from_logits = problem.source == "logits"
    loss = _loss_of_logits(problem) if from_logits else _loss_of_probabilities(problem)
    if from_logits and rows.weight is not None:
        loss = xp.where(rows.weight > 0, loss, 0.0)  # No weight cancels an infinite loss.
    total = problem.total("log loss", loss)
    return (lambda totals: total(totals) / rows.total_weight(totals)) if normalize else total


def _loss_of_probabilities(problem: _Problem) -> Term:
    p, truth = predictions.probabilities(problem.rows), problem.truth

    def log(probability: Term) -> Term:
        return xp.log(xp.maximum(probability, EPSILON))

    if truth.shape:
        return xp.sum(truth * xp.maximum(-log(p), _LEAST_LOSS), axis=-1)
    if p.shape:
        return xp.maximum(-log(xp.pick(p, truth)), _LEAST_LOSS)
    negative = (~truth).astype(REAL)
    own = xp.abs(negative - p)
    rounding = p - xp.abs(negative - own)  # What 1 - p lost: much of the loss, if p is tiny.
    return xp.maximum(rounding - log(own), _LEAST_LOSS)


def _loss_of_logits(problem: _Problem) -> Term:
    z, truth = predictions.logits(problem.rows), problem.truth
    if not z.shape:
        against = z * (1.0 - 2.0 * truth)
        return xp.maximum(against, 0.0) + xp.log1p(xp.exp(predictions.minus_abs(against)))
    column = xp.argmax(truth.astype(REAL), axis=-1) if truth.shape else truth
    own = xp.pick(z, column) - xp.max(z, axis=-1)
    # The other classes are summed alone, so that a confident row's tiny loss keeps its digits.
    others = xp.sum(xp.replace(xp.exp(predictions.shifted(z)), column, 0.0), axis=-1)
    return xp.log1p(others + xp.expm1(own)) - own


def perplexity(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Result:
    """``exp(log_loss)``, over all the tokens at once, whatever batches they came in.

    >>> round(perplexity([[3, -100]], logits=[[[0, 0, 0, 0]] * 2], mask=[[True, False]]), 6)
    4.0
    """
    return _perplexity(labels).score(
        y_true, sample_weight, mask, num_classes, y_proba=y_proba, logits=logits
    )


@metric(reads="probabilities", best="lowest")
def _perplexity(rows: Rows, labels: ArrayLike | None) -> Formula:
    rows.widen()  # The loss's absolute error becomes a relative one.
    loss = _log_loss.build(rows, True, labels)
    return lambda totals: totals.xp.exp(loss(totals))


def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Result:
    """One minus the log loss over that of always predicting the classes' shares of ``y_true``.

    >>> round(d2_log_loss_score([0, 1], [0.25, 0.75]), 4)
    0.585
    """
    return _d2_log_loss_score(labels).score(
        y_true, sample_weight, mask, num_classes, y_proba=y_proba, logits=logits
    )


@metric(reads="probabilities", best="highest")
def _d2_log_loss_score(rows: Rows, labels: ArrayLike | None) -> Formula:
    loss, shares = _log_loss.build(rows, True, labels), _Problem(rows, labels).class_shares()

    def formula(totals: Totals) -> Array:
        xp, (inside, outside) = totals.xp, shares(totals)
        logs = xp.where(outside < 0.5, xp.log1p(-outside), xp.log(xp.maximum(inside, EPSILON)))
        entropy = xp.sum(inside * xp.maximum(-logs, _LEAST_LOSS), -1)
        return unless_single_row(rows, totals, 1 - loss(totals) / entropy)

    return formula


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Result:
    """The mean over rows of the squared errors of all classes' probabilities.

    ``scale_by_half="auto"`` halves it for two classes, which gives the mean of ``(y - p)**2``.

    >>> brier_score_loss([1, 0], [0.5, 0.25])
    0.15625
    """
    return _brier_score_loss(pos_label, labels, scale_by_half).score(
        y_true, sample_weight, mask, num_classes, y_proba=y_proba, logits=logits
    )


@metric(reads="probabilities", best="lowest")
def _brier_score_loss(
    rows: Rows, pos_label: Any, labels: ArrayLike | None, scale_by_half: bool | str
) -> Formula:
    options.one_of("scale_by_half", scale_by_half, ("auto", True, False))
    problem = _Problem(rows, labels, pos_label)
    p, truth = predictions.probabilities(rows), problem.truth
    errors = xp.replace(p, truth, 0.0) if p.shape and not truth.shape else p - truth
    if not p.shape:
        total, scale = problem.total("squared error of one probability", errors * errors), 2.0
    else:
        own = 0.0 if truth.shape else (1.0 - xp.pick(p, truth)) ** 2
        total, scale = problem.total("Brier loss", xp.sum(errors * errors, axis=-1) + own), 1.0
    halved = sum(p.shape) < 3 if scale_by_half == "auto" else scale_by_half
    scale /= 2 if halved else 1
    return lambda totals: scale * total(totals) / rows.total_weight(totals)


def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Result:
    """One minus the Brier loss over that of always predicting the classes' shares of ``y_true``.

    >>> d2_brier_score([0, 1], [0.25, 0.75])
    0.75
    """
    return _d2_brier_score(pos_label, labels).score(
        y_true, sample_weight, mask, num_classes, y_proba=y_proba, logits=logits
    )


@metric(reads="probabilities", best="highest")
def _d2_brier_score(rows: Rows, pos_label: Any, labels: ArrayLike | None) -> Formula:
    loss = _brier_score_loss.build(rows, pos_label, labels, False)
    shares = _Problem(rows, labels, pos_label).class_shares()

    def formula(totals: Totals) -> Array:
        inside, outside = shares(totals)
        null = totals.xp.sum(inside * outside, -1)
        constant = (null == 0) & (rows.count(totals) > 1)
        totals.warn(constant, "y_true has one class, so D2 is undefined.")
        return unless_single_row(rows, totals, 1 - loss(totals) / null)

    return formula

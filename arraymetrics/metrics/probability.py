"""Proper scoring rules for predicted probabilities.

``y_proba`` or ``logits`` has a column for each class, in sorted order, or one value for each row:
that of ``pos_label``, or else of the greater of two classes. ``labels`` names the columns' classes
if ``y_true`` cannot. A truth of the same shape as the columns is a distribution in each row,
one-hot or soft. With ``multilabel=True`` each of its entries is instead a binary problem of its
own, and the loss is their mean.
"""

from collections.abc import Callable
from math import inf, log1p
from typing import Any, Literal

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import warn_if
from ..graph import symbolic as xp
from ..graph.terms import REAL, Term
from ..inputs import checks
from ..inputs.errors import Cause
from ..statistics import predictions
from ..statistics.counts import of_other_classes
from ..statistics.labels import distribution, spelling_of_problem, true_column
from ..statistics.rows import Rows
from ..statistics.values import StatisticValues
from ..tracing.summaries import Summary
from .guards import unless_single_row
from .regression import EPSILON

_LEAST_LOSS = -log1p(-EPSILON)


class _Problem:
    """The truth, as whichever fits the predictions: a flag, a column number or a table."""

    def __init__(
        self, rows: Rows, labels: ArrayLike | None, pos_label: Any = None, *, strict: bool = False
    ) -> None:
        self.rows, self.source = rows, predictions.source_of(rows, "probabilities")
        self.shape = rows.column(self.source).shape
        self.name = spelling_of_problem(labels, None if self.shape else pos_label)
        self.multilabel = bool(rows.schema.task.options.multilabel)
        self.softmax = bool(self.shape) and not self.multilabel
        """Whether the probabilities of a row are those of classes that exclude each other."""
        if self.multilabel:
            self.name, self.truth = "each label", rows.real("y_true")
            rows.require_within(self.truth, 0, 1, "y_true", Cause.NOT_INDICATOR)
        elif rows.cells is not None:
            raise ValueError(
                "classes that exclude each other are scored by whole rows, so mask needs one entry "
                "for each. For independent yes-or-no labels pass multilabel=True; to "
                "ignore one class of one-hot rows, multilabel=False; for whole rows of padding, "
                "mask= in place of ignore_index="
            )
        elif rows.shape:
            self.truth = distribution(rows)
        elif self.shape:
            self.truth = true_column(rows)
        else:
            self.truth = predictions.positive_rows(rows, self.source, pos_label, strict=strict)
        self._warn = predictions.warning_unless_normalised(rows, softmax=self.softmax)

    def _over_labels(self, totals: StatisticValues, x: Array) -> Array:
        return totals.xp.sum(x, axis=-1) if self.multilabel else x

    def total(self, name: str, loss: Term) -> Summary:
        statistic = self.rows.sum(f"{name} for {self.name}", loss)
        return Summary(lambda x: self._warn(x) or self._over_labels(x, statistic(x)), ())

    def mean(self, total: Summary) -> Summary:
        weight = self.rows.weight_per(self.shape if self.multilabel else ())
        return total / Summary(lambda totals: self._over_labels(totals, weight(totals)), ())

    def null_loss(self, of_class: Callable[[StatisticValues, Array, Array], Array]) -> Summary:
        """The mean loss of always predicting the classes' shares.

        ``of_class`` gives one class's part, from the shares of the weight inside and outside it.
        """
        rows, truth, name = self.rows, self.truth, f"weight of each class for {self.name}"
        if self.shape and not rows.shape:
            weights = rows.histogram(name, truth, self.shape)
        else:
            weights = rows.sum(name, truth)
            others = rows.sum(f"other {name}", 1.0 - truth if rows.shape else ~truth)

        def read(totals: StatisticValues) -> Array:
            xp, inside = totals.xp, weights(totals)
            outside = (
                of_other_classes(totals, inside)
                if self.shape and not rows.shape
                else others(totals)
            )
            weight = inside + outside
            inside, outside = (
                totals.divide(inside, weight, 0.0),
                totals.divide(outside, weight, 0.0),
            )
            if self.softmax:
                return xp.sum(of_class(totals, inside, outside), axis=-1)
            loss = of_class(totals, inside, outside) + of_class(totals, outside, inside)
            return self._over_labels(totals, loss * weight) / self._over_labels(totals, weight)

        return Summary(read, ())


@metric(best="lowest")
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
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """Cross-entropy: the mean of ``-log(p)`` for the true class; without ``normalize``, the sum.

    Probabilities are clipped to ``[2**-52, 1 - 2**-52]`` in every dtype. ``logits`` need no clip,
    and get none.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        normalize: If False, the total over the rows in place of the mean.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(log_loss([1, 0], [0.5, 0.5]), 4), round(log_loss([2], logits=[[0.0, 0.0, 0.0]]), 4)
    (0.6931, 1.0986)
    """
    return _log_loss(_Problem(y_true.rows, labels, pos_label), normalize)


def _log_loss(problem: _Problem, normalize: bool) -> Summary:
    rows = problem.rows
    from_logits = problem.source == "logits"
    loss = _loss_of_logits(problem) if from_logits else _loss_of_probabilities(problem)
    if from_logits and (weight := rows.weight_of(loss.shape)) is not None:
        loss = xp.where(weight > 0, loss, 0.0)  # No weight cancels an infinite loss.
    total = problem.total("log loss", loss)
    return problem.mean(total) if normalize else total


def _loss_of_probabilities(problem: _Problem) -> Term:
    p, truth = predictions.given_probabilities(problem.rows), problem.truth

    def log(probability: Term) -> Term:
        return xp.log(xp.maximum(probability, EPSILON))

    def of_event(probability: Term) -> Term:
        return xp.maximum(-log(probability), _LEAST_LOSS)

    if problem.softmax:
        return xp.sum(truth * of_event(p), axis=-1) if truth.shape else of_event(xp.pick(p, truth))
    if problem.multilabel:
        if_small = xp.maximum(-xp.log1p(-xp.minimum(p, 0.75)), _LEAST_LOSS)  # 1 - p would round.
        of_absence = xp.where(p < 0.5, if_small, of_event(1.0 - p))
        return truth * of_event(p) + (1.0 - truth) * of_absence
    negative = (~truth).astype(REAL)
    own = xp.abs(negative - p)
    # What 1 - p lost: much of the loss, if p is tiny.
    rounding = p - xp.abs(negative - own, one_sided=True)
    return xp.maximum(rounding - log(own), _LEAST_LOSS)


def _loss_of_logits(problem: _Problem) -> Term:
    z, truth = predictions.logits(problem.rows, softmax=problem.softmax), problem.truth
    if problem.multilabel:
        excess = _times(1.0 - truth, xp.maximum(z, 0.0, one_sided=True))
        excess = excess + _times(truth, xp.maximum(0.0, -z, one_sided=True))
        return excess + xp.log1p(xp.exp(predictions.minus_abs(z)))
    if not z.shape:
        against = z * (1.0 - 2.0 * truth)
        excess = xp.maximum(against, 0.0, one_sided=True)
        return excess + xp.log1p(xp.exp(predictions.minus_abs(against)))
    # The other classes are summed alone, so that a confident row's tiny loss keeps its digits.
    if truth.shape:
        top = xp.argmax(z, axis=-1)
        behind = xp.pick(z, top)[..., None] - z
        others = xp.sum(xp.replace(xp.exp(-behind), top, 0.0), axis=-1)
        return xp.sum(_times(truth, behind + xp.log1p(others)[..., None]), axis=-1)
    own = xp.pick(z, truth) - xp.max(z, axis=-1)
    others = xp.sum(xp.replace(xp.exp(predictions.shifted(z)), truth, 0.0), axis=-1)
    return xp.log1p(others + xp.expm1(own)) - own


def _times(share: Term, loss: Term) -> Term:
    """An infinite loss for a class that has no share of the truth is none."""
    return share * xp.where((share == 0.0) & (loss == inf), 0.0, loss)


@metric(best="lowest")
def perplexity(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """``exp(log_loss)``, over all the tokens at once, whatever batches they came in.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(perplexity([[3, -100]], logits=[[[0, 0, 0, 0]] * 2], mask=[[True, False]]), 6)
    4.0
    """
    y_true.rows.widen()  # The loss's absolute error becomes a relative one.
    loss = _log_loss(_Problem(y_true.rows, labels, pos_label), normalize=True)
    return array_namespace(loss).exp(loss)


@metric(best="highest")
def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """One minus the log loss over that of always predicting the classes' shares of ``y_true``.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        sample_weight: A weight for each row, which counts as that many copies of it.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(d2_log_loss_score([0, 1], [0.25, 0.75]), 4)
    0.585
    """
    problem = _Problem(y_true.rows, labels, pos_label)
    loss, null = _log_loss(problem, normalize=True), problem.null_loss(_entropy)
    return unless_single_row(1 - loss / null, y_true)


def _entropy(totals: StatisticValues, inside: Array, outside: Array) -> Array:
    xp, clip = totals.xp, totals.backend.clip
    of_most, of_few = xp.log1p(-clip(outside, 0.0, 0.75)), xp.log(clip(inside, EPSILON, inf))
    return inside * clip(-xp.where(outside < 0.5, of_most, of_few), _LEAST_LOSS, inf)


@metric(best="lowest")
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
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The mean over rows of the squared errors of all classes' probabilities.

    ``scale_by_half="auto"`` halves it for two classes, which gives the mean of ``(y - p)**2``.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        sample_weight: A weight for each row, which counts as that many copies of it.
        pos_label: The positive class, which a single score is for.
        labels: Every class, sorted, as the columns of the scores then are.
        scale_by_half: Whether to halve the loss; with ``"auto"``, only for two classes.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> brier_score_loss([1, 0], [0.5, 0.25])
    0.15625
    """
    checks.one_of("scale_by_half", scale_by_half, ("auto", True, False))
    problem = _Problem(y_true.rows, labels, pos_label, strict=True)
    has_two = not problem.softmax or problem.shape == (2,)
    is_halved = has_two if scale_by_half == "auto" else scale_by_half
    return _brier_loss(problem) / 2 if is_halved else _brier_loss(problem)


def _brier_loss(problem: _Problem) -> Summary:
    rows = problem.rows
    p, truth = predictions.probabilities(rows, softmax=problem.softmax), problem.truth
    errors = xp.replace(p, truth, 0.0) if p.shape and not truth.shape else p - truth
    if problem.softmax:
        own = 0.0 if truth.shape else (1.0 - xp.pick(p, truth)) ** 2
        total, scale = problem.total("Brier loss", xp.sum(errors * errors, axis=-1) + own), 1.0
    else:
        total, scale = problem.total("squared error of one probability", errors * errors), 2.0
    return scale * problem.mean(total)


@metric(best="highest")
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
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """One minus the Brier loss over that of always predicting the classes' shares of ``y_true``.

    Args:
        y_true: The true labels.
        y_proba: The probability of the positive class, or of each class.
        sample_weight: A weight for each row, which counts as that many copies of it.
        pos_label: The positive class, which a single score is for.
        labels: Every class, sorted, as the columns of the scores then are.
        logits: In place of the probabilities or scores: values before a sigmoid or softmax.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> d2_brier_score([0, 1], [0.25, 0.75])
    0.75
    """
    rows, problem = y_true.rows, _Problem(y_true.rows, labels, pos_label, strict=True)
    loss, null = (
        _brier_loss(problem),
        problem.null_loss(lambda _, inside, outside: inside * outside),
    )
    if rows.shape:  # Soft labels lie nearer to their mean than labels of 0 and 1 would.
        part = problem.truth * (1.0 - problem.truth)
        part = xp.sum(part, axis=-1) if problem.softmax else 2.0 * part
        spread = null - problem.mean(problem.total("softness", part))
        noise = 8 * float(np.finfo(f"float{rows.schema.bits}").eps) * null
        null = array_namespace(null).where(spread > noise, spread, 0.0)
    is_constant = (null == 0) & (Summary(rows.count, ()) > 1)
    score = warn_if(is_constant, "y_true has one class, so D2 is undefined.", 1 - loss / null)
    return unless_single_row(score, y_true)

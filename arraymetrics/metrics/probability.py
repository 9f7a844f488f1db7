"""Proper scoring rules for predicted probabilities.

``y_proba`` or ``logits`` has a column for each class, in sorted order, or one value for each row:
that of ``pos_label``, or else of the greater of two classes. ``labels`` names the columns' classes
if ``y_true`` cannot. A truth of the same shape as the columns is a distribution in each row,
one-hot or soft. With ``multilabel=True`` each of its entries is instead a binary problem of its
own, and the loss is their mean.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import warn_if
from ..inputs import checks
from ..tracing.hints import bits_of, in_float64, named
from .entropies import (
    cross_entropy,
    cross_entropy_of_logits,
    relative_entropy,
    relative_entropy_of_logits,
    surprise_beside,
)
from .guards import has_several_rows, unless_single_row
from .truth import advise_unless_normalised, class_weights, pick, replace, targets


def _are_exclusive(scores: Array, multilabel: bool | None) -> bool:
    """Whether the entries of a row are for classes that exclude each other."""
    return scores.ndim > 1 and not multilabel


def _log_losses(truth: Array, y_proba: Array, logits: Array, multilabel: bool | None) -> Array:
    if logits is None:
        losses = cross_entropy(truth, y_proba, exclusive=_are_exclusive(y_proba, multilabel))
    else:
        losses = cross_entropy_of_logits(
            truth, logits, exclusive=_are_exclusive(logits, multilabel)
        )
    return named(losses, "log loss", truth)


def _brier_loss(truth: Array, p: Array, multilabel: bool | None) -> Array:
    xp = array_namespace(truth, p)
    if not _are_exclusive(p, multilabel):
        squares = (p - xp.astype(truth, p.dtype)) ** 2
        return 2 * xp.mean(named(squares, "squared error of one probability", truth))
    if truth.ndim > 1:
        squares = xp.sum((p - truth) ** 2, axis=-1)
    else:
        squares = xp.sum(replace(p, truth, 0.0) ** 2, axis=-1) + (1.0 - pick(p, truth)) ** 2
    return xp.mean(named(squares, "Brier loss", truth))


def _null_loss(
    truth: Array, scores: Array, multilabel: bool | None, of_class: Callable[[Array, Array], Array]
) -> Array:
    """The mean loss of always predicting the classes' shares.

    ``of_class`` gives one class's part, from the shares of the weight inside and outside it.
    """
    inside, outside = class_weights(truth, scores)
    xp, weight = array_namespace(inside), inside + outside
    inside, outside = (x / xp.where(weight > 0, weight, 1.0) for x in (inside, outside))
    if _are_exclusive(scores, multilabel):
        return xp.sum(of_class(inside, outside))
    return xp.sum(weight * (of_class(inside, outside) + of_class(outside, inside))) / xp.sum(weight)


@metric(best="lowest", stable=True)
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    scores = y_proba if logits is None else logits
    xp = array_namespace(y_true, scores)
    losses = _log_losses(targets(y_true, scores, labels, pos_label), y_proba, logits, multilabel)
    return advise_unless_normalised(xp.mean(losses) if normalize else xp.sum(losses), scores)


@metric(best="lowest", stable=True)
def perplexity(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    scores = y_proba if logits is None else logits
    xp = array_namespace(y_true, scores)
    truth = targets(y_true, scores, labels, pos_label)
    in_float64(scores, columns=truth.ndim > 1)  # The loss's absolute error becomes a relative one.
    losses = _log_losses(truth, y_proba, logits, multilabel)
    return advise_unless_normalised(xp.exp(xp.mean(losses)), scores)


@metric(best="lowest", stable=True)
def kl_divergence(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    """The mean over rows of ``sum(y * log(y / p))``, in nats, where ``0 * log(0)`` is 0.

    Nothing is clipped: it is infinite if a class that has a share of the truth is ruled out.

    Args:
        y_true: The true distribution in each row, or the true labels.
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

    >>> round(kl_divergence([[0.5, 0.5, 0.0]], [[0.25, 0.5, 0.25]]), 4)
    0.3466
    """
    scores = y_proba if logits is None else logits
    xp, truth = array_namespace(y_true, scores), targets(y_true, scores, labels, pos_label)
    of_scores = relative_entropy if logits is None else relative_entropy_of_logits
    losses = of_scores(truth, scores, exclusive=_are_exclusive(scores, multilabel))
    return advise_unless_normalised(xp.mean(named(losses, "relative entropy", truth)), scores)


@metric(best="highest", stable=True)
def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    scores = y_proba if logits is None else logits
    xp, truth = array_namespace(y_true, scores), targets(y_true, scores, labels, pos_label)
    loss = xp.mean(_log_losses(truth, y_proba, logits, multilabel))
    null = _null_loss(truth, scores, multilabel, lambda p, rest: p * surprise_beside(p, rest))
    return unless_single_row(advise_unless_normalised(1 - loss / null, scores), y_true)


@metric(best="lowest", stable=True)
def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    truth = targets(y_true, y_proba, labels, pos_label, strict=True)
    loss = advise_unless_normalised(_brier_loss(truth, y_proba, multilabel), y_proba)
    has_two = not _are_exclusive(y_proba, multilabel) or y_proba.shape[1] == 2
    return loss / 2 if (has_two if scale_by_half == "auto" else scale_by_half) else loss


@metric(best="highest", stable=True)
def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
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
    xp = array_namespace(y_true, y_proba)
    truth = targets(y_true, y_proba, labels, pos_label, strict=True)
    loss = advise_unless_normalised(_brier_loss(truth, y_proba, multilabel), y_proba)
    null = _null_loss(truth, y_proba, multilabel, lambda p, rest: p * rest)
    if truth.ndim > 1:  # Soft labels lie nearer to their mean than labels of 0 and 1 would.
        part = truth * (1.0 - truth)
        part = xp.sum(part, axis=-1) if _are_exclusive(y_proba, multilabel) else 2.0 * part
        variation = null - xp.mean(named(part, "softness", truth))
        noise = 8 * float(np.finfo(f"float{bits_of(y_proba)}").eps) * null
        null = xp.where(variation > noise, variation, 0.0)
    is_constant = (null == 0) & has_several_rows(y_true)
    score = warn_if(is_constant, "y_true has one class, so D2 is undefined.", 1 - loss / null)
    return unless_single_row(score, y_true)

"""Metrics of where the true class's score stands among the scores in its row."""

from math import inf
from typing import Any

from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..formulas import warn_if
from ..inputs import checks
from ..tracing.hints import named
from .guards import require_one_class
from .truth import comparable, margins_of, pick, replace, true_class


@metric(best="lowest", cellwise=False, aliases={"y_score": "pred_decision"})
def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    pos_label: Any = None,
) -> Result:
    """The mean of ``max(0, 1 - margin)``.

    The margin is the true class's score less the best other one. A single score is the margin of
    ``pos_label``, or else of the greater of two classes.

    Args:
        y_true: The true labels.
        pred_decision: A margin for each row, or a score for each class.
        labels: Every class, sorted, as the columns of the scores then are.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        pos_label: The positive class, which a single score is for.

    Returns:
        A float, or for device arrays an array of their library.

    >>> hinge_loss([-1, 1], [-2.0, 0.5])
    0.25
    """
    require_one_class(y_true, "hinge_loss")
    xp, score = array_namespace(y_true, pred_decision), margins_of(pred_decision)
    truth = true_class(y_true, score, labels, pos_label)
    if score.ndim > 1:
        margin = pick(score, truth) - xp.max(replace(score, truth, -inf), axis=-1)
    else:
        margin = score * (2.0 * xp.astype(truth, score.dtype) - 1.0)
    return xp.mean(named(xp.clip(1.0 - margin, 0.0), "hinge loss", truth))


@metric(best="highest", stable=True, cellwise=False, smooth=False)
def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike = None,
    *,
    k: int = 2,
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
    """The share of rows whose true class has one of the ``k`` highest scores.

    Of tied classes the later one ranks higher. A single score for two classes is compared with 0.5
    if all of ``y_score`` is in [0, 1], and otherwise with 0.

    Args:
        y_true: The true labels.
        y_score: A score for each row, or for each class; higher means likelier.
        k: How many of the highest scores count.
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

    >>> top_k_accuracy_score([0, 2], logits=[[3, 6, 1], [5, 3, 2]], k=2)
    0.5
    """
    checks.integer("k", k, 1)
    require_one_class(y_true, "top_k_accuracy_score")
    given = y_score if logits is None else logits
    xp, truth = array_namespace(y_true, given), true_class(y_true, given, labels, pos_label)
    score, classes = comparable(given), given.shape[1] if given.ndim > 1 else 2

    def hits(flags: Array, suffix: str = "") -> Array:
        flags = named(flags, f"top {k} hits", truth, suffix)
        return (xp.mean if normalize else xp.sum)(xp.astype(flags, xp.float64))

    if score.ndim > 1:
        own = pick(score, truth)[:, None]
        later = xp.arange(classes, device=score.device) > truth[:, None]
        value = hits(xp.count_nonzero((score > own) | ((score == own) & later), axis=-1) < k)
    elif k > 1:
        value = hits(score == score)
    else:
        at_zero, at_half = (hits((score > cut) == truth, f" at {cut}") for cut in (0.0, 0.5))
        outside = named((score < 0) | (score > 1), "scores outside [0, 1]")
        value = xp.where(xp.any(outside), at_zero, at_half) if logits is None else at_zero
    return warn_if(k >= classes, f"With {classes} classes, every row is in the top {k}.", value)

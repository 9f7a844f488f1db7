"""ROC, precision-recall and calibration curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import ArrayLike
from ..metrics import calibration, curves
from .drawing import GUIDE, add_to_legend, axes_or_new, literal, on_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIT = (-0.02, 1.02)


def _named(label: str | None, figure: str) -> str:
    return figure if label is None else f"{literal(label)} ({figure})"


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **options: Any,
) -> Axes:
    """The true against the false positive rate, with the area in the legend.

    Args:
        y_true: The true labels.
        y_score: A score for each row; higher means likelier to be positive.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        **options: Passed to the metric of the same name.

    Returns:
        The axes.

    >>> roc_curve([0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9]).get_legend().get_texts()[0].get_text()
    'AUC 0.875'
    """
    fpr, tpr, _ = map(on_host, curves.roc_curve(y_true, y_score, **options))
    ax = axes_or_new(ax)
    (line,) = ax.plot(fpr, tpr, label=_named(label, f"AUC {np.trapezoid(tpr, fpr):.3f}"))
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=_UNIT, ylim=_UNIT)
    add_to_legend(ax, line, "lower right")
    return ax


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **options: Any,
) -> Axes:
    """Precision against recall, in steps whose area is the average precision.

    The dashed line is the share of positives, which a score that knows nothing would get.

    Args:
        y_true: The true labels.
        y_score: A score for each row; higher means likelier to be positive.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        **options: Passed to the metric of the same name.

    Returns:
        The axes.

    >>> precision_recall_curve([0, 1], [0.2, 0.9]).get_xlabel()
    'Recall'
    """
    precision, recall, _ = map(on_host, curves.precision_recall_curve(y_true, y_score, **options))
    area = -np.sum(np.diff(recall) * precision[:-1])
    ax = axes_or_new(ax)
    (line,) = ax.plot(
        recall, precision, drawstyle="steps-post", label=_named(label, f"AP {area:.3f}")
    )
    ax.axhline(precision[0], **GUIDE)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT, ylim=_UNIT)
    add_to_legend(ax, line, "lower left")
    return ax


def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **options: Any,
) -> Axes:
    """How often events happened against their predicted probability. The diagonal is perfect.

    Args:
        y_true: The true labels.
        y_prob: The probability of the positive class, or of each class.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        **options: Passed to the metric of the same name.

    Returns:
        The axes.

    >>> calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], n_bins=2).get_ylabel()
    'Observed frequency'
    """
    observed, predicted = map(on_host, calibration.calibration_curve(y_true, y_prob, **options))
    ax = axes_or_new(ax)
    (line,) = ax.plot(
        predicted, observed, marker="o", label=None if label is None else literal(label)
    )
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", xlim=_UNIT, ylim=_UNIT)
    if label is not None:
        add_to_legend(ax, line, "upper left")
    return ax

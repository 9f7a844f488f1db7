"""The picture of how well probabilities match frequencies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..core.decorator import metric
from ..core.flatten import on_host
from ..metrics import calibration
from ..statistics.values import StatisticValues
from ..tracing.trace import deferred
from .drawing import GUIDE, UNIT, add_to_legend, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_TEXT_SIZE = 7
_BACKING = {"color": "white", "alpha": 0.75, "pad": 0.5, "linewidth": 0}


def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    counts: bool = True,
    **options: Any,
) -> Axes:
    """How often events happened against their predicted probability. The diagonal is perfect.

    A point's area grows with its bin's count of rows, which is written beside it if there is room.

    Args:
        y_true: The true labels.
        y_prob: The probability of the positive class, or of each class.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        counts: Whether to show how many rows each bin has, or with weights its total weight.
        **options: Passed to the metric of the same name.

    Returns:
        The axes.

    >>> calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], n_bins=2).get_ylabel()
    'Observed frequency'
    """
    observed, predicted = map(on_host, calibration.calibration_curve(y_true, y_prob, **options))
    ax = axes_or_new(ax)
    text = None if label is None else literal(label)
    (line,) = ax.plot(predicted, observed, marker="." if counts else "o", label=text)
    if counts:
        weights = on_host(_bin_weights(y_true, y_prob, **options))
        _show_counts(ax, line, weights, "n" if options.get("sample_weight") is None else "weight")
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", xlim=UNIT, ylim=UNIT)
    if label is not None:
        add_to_legend(ax, line, "upper left")
    return ax


@metric(
    cellwise=False,
    keeps_rows=lambda strategy, **_: strategy == "quantile",
    result="report",
    smooth=False,
)
def _bin_weights(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    pos_label: Any = None,
    n_bins: int = 5,
    strategy: str = "uniform",
    labels: ArrayLike | None = None,
    logits: ArrayLike | None = None,
) -> Result:
    """The weight behind each point of the calibration curve."""
    bins = calibration._bins(y_true.rows, n_bins, strategy, pos_label, labels)

    def formula(stats: StatisticValues) -> Array:
        weights = bins(stats)[0]
        return weights[weights > 0]

    return deferred(formula)


def _show_counts(ax: Axes, line: Line2D, weights: Array, name: str) -> None:
    from matplotlib.text import Annotation

    points, color = np.asarray(line.get_xydata()), line.get_color()
    areas = 12 + 150 * weights / weights.max()
    ax.scatter(points[:, 0], points[:, 1], areas, color=color, alpha=0.5, linewidths=0)
    scale: Array = np.array(ax.bbox.size) * 72 / ax.figure.dpi  # From the axes to points.
    for point, weight, area in zip(points, weights, areas, strict=True):
        text = f"{name}={weight:,.0f}" if weight >= 1000 else f"{name}={weight:.3g}"
        room = _TEXT_SIZE * np.array([0.7 * len(text), 1.3])
        # The curve rises, so the text goes to the lower right; or at the edge, the upper left.
        shift = np.array([(room[0] + area**0.5) / 2, -3]) * (-1 if point[0] > 0.85 else 1)
        others = (scale * x.xy + x.xyann for x in ax.texts if isinstance(x, Annotation))
        if not any((np.abs(point * scale + shift - x) < room).all() for x in others):
            style: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "size": _TEXT_SIZE,
                "color": color,
            }
            ax.annotate(text, point, shift, textcoords="offset points", bbox=_BACKING, **style)

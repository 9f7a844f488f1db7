"""ROC and precision-recall curves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from ..core.flatten import on_host
from ..metrics import curves
from .drawing import GUIDE, UNIT, add_to_legend, axes_or_new, literal
from .problems import one_against_rest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLOURED = 10  # Matplotlib's colours then repeat.
_WORST = 5
_FAINT: dict[str, Any] = {"color": "0.75", "linewidth": 0.7, "zorder": 1.5}


class _Curve(NamedTuple):
    x: Array
    y: Array
    area: float


class _Kind(NamedTuple):
    curve: Callable[..., _Curve]
    area: str
    drawstyle: str
    corner: str


def _roc(y_true: ArrayLike, y_score: ArrayLike, **options: Any) -> _Curve:
    fpr, tpr, _ = map(on_host, curves.roc_curve(y_true, y_score, **options))
    return _Curve(fpr, tpr, float(np.trapezoid(tpr, fpr)))


def _precision_recall(y_true: ArrayLike, y_score: ArrayLike, **options: Any) -> _Curve:
    precision, recall, _ = map(on_host, curves.precision_recall_curve(y_true, y_score, **options))
    return _Curve(recall, precision, -np.sum(np.diff(recall) * precision[:-1]))


_ROC = _Kind(_roc, "AUC", "default", "lower right")
_PRECISION_RECALL = _Kind(_precision_recall, "AP", "steps-post", "lower left")
_UNDEFINED = _Curve([], [], np.nan)


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    class_names: Sequence[str] | None = None,
    **options: Any,
) -> Axes:
    """The true against the false positive rate, with the area in the legend.

    More than two classes, or multilabel input, give a curve for each against the rest. Beyond ten,
    the five with the least area are coloured and named, and the others are grey.

    Args:
        y_true: The true labels, or a table of yes-or-no labels.
        y_score: A score for each row, or for each class or label; higher means likelier.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        class_names: A name to show for each column of the scores.
        **options: Passed to the metric of the same name. With a curve for each class, ``labels``
            names the class of each column, and ``pos_label`` picks one to draw.

    Returns:
        The axes.

    >>> roc_curve([0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9]).get_legend().get_texts()[0].get_text()
    'AUC 0.875'
    >>> len(roc_curve(["a", "b", "c"], np.eye(3)).get_legend().get_texts())
    3
    """
    ax = _draw(_ROC, y_true, y_score, ax, label, class_names, options)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=UNIT, ylim=UNIT)
    return ax


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    class_names: Sequence[str] | None = None,
    **options: Any,
) -> Axes:
    """Precision against recall, in steps whose area is the average precision.

    For two classes, the dashed line is the share of positives, which a score that knows nothing
    would get. More classes, or multilabel input, give a curve for each, as in ``roc_curve``.

    Args:
        y_true: The true labels, or a table of yes-or-no labels.
        y_score: A score for each row, or for each class or label; higher means likelier.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        class_names: A name to show for each column of the scores.
        **options: Passed to the metric of the same name. With a curve for each class, ``labels``
            names the class of each column, and ``pos_label`` picks one to draw.

    Returns:
        The axes.

    >>> precision_recall_curve([0, 1], [0.2, 0.9]).get_xlabel()
    'Recall'
    """
    ax = _draw(_PRECISION_RECALL, y_true, y_score, ax, label, class_names, options)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=UNIT, ylim=UNIT)
    return ax


def _draw(
    kind: _Kind,
    y_true: ArrayLike,
    y_score: ArrayLike,
    ax: Axes | None,
    label: str | None,
    class_names: Sequence[str] | None,
    options: dict[str, Any],
) -> Axes:
    prefix = "" if label is None else literal(label)
    if (problems := one_against_rest(y_true, y_score, class_names, options)) is None:
        curve = kind.curve(y_true, y_score, **options)
        ax, area = axes_or_new(ax), f"{kind.area} {curve.area:.3f}"
        text = area if label is None else f"{prefix} ({area})"
        (line,) = ax.plot(curve.x, curve.y, drawstyle=kind.drawstyle, label=text)
        if kind is _PRECISION_RECALL:
            ax.axhline(curve.y[0], **GUIDE)
        add_to_legend(ax, line, kind.corner)
        return ax
    passed = {name: options[name] for name in ["drop_intermediate"] if name in options}
    named = [
        (name, _UNDEFINED if data is None else kind.curve(**data, **passed))
        for name, data in problems
    ]
    ax = axes_or_new(ax)
    _draw_classes(ax, kind, named, prefix and f"{prefix}: ")
    return ax


def _draw_classes(ax: Axes, kind: _Kind, named: list[tuple[str, _Curve]], prefix: str) -> None:
    def draw(curve: _Curve, text: str | None, **style: Any) -> None:
        (line,) = ax.plot(curve.x, curve.y, drawstyle=kind.drawstyle, **style)
        if text is not None:
            line.set_label(prefix + text)
            add_to_legend(ax, line, corner, "small")

    defined = [x for x in named if x[1] is not _UNDEFINED]
    others: list[tuple[str, _Curve]] = []
    if len(defined) > _MOST_COLOURED:
        defined.sort(key=lambda x: x[1].area)
        defined, others = defined[:_WORST], defined[_WORST:]
    is_low = kind is _PRECISION_RECALL and np.mean([x.area for _, x in defined]) < 0.45
    corner = "upper right" if is_low else kind.corner  # Away from the curves that it names.
    for name, curve in defined:
        draw(curve, f"{name} ({kind.area} {curve.area:.3f})")
    for at, (_, curve) in enumerate(others):
        span = f"{kind.area} {others[0][1].area:.3f} to {others[-1][1].area:.3f}"
        draw(curve, None if at else f"{len(others)} others ({span})", **_FAINT)
    if absent := [name for name, curve in named if curve is _UNDEFINED]:
        listed = ", ".join(absent) if len(absent) <= 3 else f"{len(absent)} classes"
        draw(_UNDEFINED, f"{listed} (in no row, or in all)", color="none")

"""The picture of a confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.flatten import on_host
from ..core.metric import declaration_of
from ..core.one_shot import measured
from ..core.plan import task_for
from ..evaluation.batches import kept_rows
from ..metrics import confusion
from ..statistics.counts import ClassCounts
from .drawing import axes_or_new, names_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ANNOTATED = 15
_SMALLEST_TEXT = 6
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    ax: Axes | None = None,
    class_names: Sequence[str] | None = None,
    **options: Any,
) -> Axes:
    """True classes down, predicted ones across. ``class_names`` replace the labels on the axes.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        ax: The Matplotlib axes to draw on; by default new ones.
        class_names: A name to show for each class.
        **options: Passed to the metric of the same name.

    Returns:
        The axes.

    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"]).get_ylabel()
    'True class'
    """
    matrix = on_host(confusion.confusion_matrix(y_true, y_pred, **options))
    labels = options.get("labels")
    classes = _classes(y_true, y_pred, options) if labels is None else on_host(labels).tolist()
    names = names_for(classes, class_names)
    side = min(2 + len(names) / 8, 12)
    ax = axes_or_new(ax, (side + 1.5, side) if len(names) > 24 else None)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    if len(matrix) > _MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
    elif matrix.dtype.kind in "iu":
        _write_cells(ax, matrix, ",")
    else:
        _write_cells(ax, matrix, ".2f" if options.get("normalize") else ".4g")
    _name_classes(ax, names)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def _name_classes(ax: Axes, names: list[str]) -> None:
    """The text shrinks to fit; only once it would be too small are some names skipped."""
    points = min(ax.bbox.width, ax.bbox.height) * 72 / ax.figure.dpi
    pitch = points / len(names) / 1.15  # The size of text whose lines just fit.
    ticks = range(0, len(names), ceil(_SMALLEST_TEXT / pitch))
    texts, size = [names[at] for at in ticks], pitch * ticks.step
    style: dict[str, Any] = {"size": size} if size < 10 else {}
    ax.set_yticks(ticks, texts, **style)
    if size < 15:
        style["rotation"] = 90
    elif len(texts) * max(map(len, texts)) > 30:
        style |= _SLANTED
    ax.set_xticks(ticks, texts, **style)


def _write_cells(ax: Axes, matrix: Array, form: str) -> None:
    dark, size = 0.6 * matrix.max(), min(70 / len(matrix), 11)
    for (row, column), x in np.ndenumerate(matrix):
        color = "white" if x > dark else "black"
        ax.text(column, row, format(x, form), ha="center", va="center", color=color, size=size)


@on_the_datas_device
def _classes(y_true: ArrayLike, y_pred: ArrayLike, options: dict[str, Any]) -> list[Any]:
    data = {"y_true": y_true, "y_pred": y_pred, "mask": options.get("mask")}
    settings = {name: x for name, x in options.items() if name not in ("mask", "sample_weight")}
    metric, meaning = declaration_of(partial(confusion.confusion_matrix, **settings))
    batch, _ = kept_rows(data, task_for((metric,), meaning))
    rows = measured((metric,), batch)[0].rows
    return rows.classes.spelled(ClassCounts(rows, None).classes)

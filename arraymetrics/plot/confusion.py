"""The picture of a confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.metric import declaration_of
from ..core.one_shot import measured
from ..core.plan import task_for
from ..evaluation.batches import kept_rows
from ..metrics import confusion
from ..statistics.counts import ClassCounts
from .drawing import axes_or_new, literal, on_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ANNOTATED = 15
_MOST_TICKS = 40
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
    names = options.get("labels") if class_names is None else class_names
    names = _classes(y_true, y_pred, options) if names is None else on_host(names).tolist()
    if len(names) != len(matrix):
        raise ValueError(f"class_names has {len(names)} names, but there are {len(matrix)} classes")
    ax = axes_or_new(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    if len(matrix) > _MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
    elif matrix.dtype.kind in "iu":
        _write_cells(ax, matrix, ",")
    else:
        _write_cells(ax, matrix, ".2f" if options.get("normalize") else ".4g")
    ticks = range(0, len(names), ceil(len(names) / _MOST_TICKS))
    texts = [literal(names[at]) for at in ticks]
    crowded = len(texts) * max(map(len, texts)) > 30
    ax.set_xticks(ticks, texts, **(_SLANTED if crowded else {}))
    ax.set_yticks(ticks, texts)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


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

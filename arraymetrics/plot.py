"""Pictures of results. They need matplotlib: install ``arraymetrics[plot]``.

Each function draws on ``ax``, or on new axes, and returns them. Arrays may be on any device, and
further keywords, such as ``sample_weight`` and ``mask``, go to the metric of the same name.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

from ._typing import Array, ArrayLike
from .backends import backend_of, library_of
from .backends.ambient import on_the_datas_device
from .core.metric import declaration_of
from .core.one_shot import measured
from .core.plan import task_for
from .evaluation.batches import kept_rows
from .evaluation.bias_variance import BiasVariance
from .evaluation.reports import Report
from .evaluation.verdicts import Scores, number
from .inputs.batch import read_batch
from .inputs.task import Task
from .metrics import calibration, confusion, curves, regression
from .statistics.counts import ClassCounts

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

__all__ = [
    "bias_variance",
    "calibration_curve",
    "confusion_matrix",
    "precision_recall_curve",
    "report",
    "residuals",
    "roc_curve",
]

_GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
_UNIT = (-0.02, 1.02)
_MOST_ANNOTATED = 15
_MOST_TICKS = 40
_WORST_PLACE = -1.0  # One ruinous loss would otherwise squeeze the other metrics into a corner.
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
_SPLITS = {"train": ("C1", "s", -0.24), "validation": ("C2", "^", 0), "test": ("C0", "o", 0.24)}
"""The colour, the marker and the vertical shift of each."""
_TERMS: dict[str, dict[str, Any]] = {
    "total": {"color": "black", "marker": "o"},
    "bias_squared": {"marker": "."},
    "variance": {"marker": "."},
    "noise": _GUIDE,
}
_BESIDE: dict[str, Any] = {"va": "center", "size": 8, "bbox": {"color": "white", "pad": 0.5}}


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: install arraymetrics[plot]") from error
    return pyplot.subplots(layout="constrained")[1]


def _host(x: ArrayLike) -> Array:
    return np.asarray(backend_of({"x": x}).to_host(x) if library_of(x) else x)


def _literal(text: object) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


_labelled: WeakSet[Artist] = WeakSet()


def _legend(ax: Axes, artist: Artist, place: Any) -> None:
    """Matplotlib would leave out an artist whose label starts with an underscore."""
    _labelled.add(artist)
    usual = ax.get_legend_handles_labels()[0]
    handles = [x for x in ax.get_children() if x in _labelled or x in usual]
    handles += [x for x in usual if x not in handles]
    legend = ax.legend(handles, ["."] * len(handles), loc=place)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())


def _named(label: str | None, figure: str) -> str:
    return figure if label is None else f"{_literal(label)} ({figure})"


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
    matrix = _host(confusion.confusion_matrix(y_true, y_pred, **options))
    names = options.get("labels") if class_names is None else class_names
    names = _classes(y_true, y_pred, options) if names is None else _host(names).tolist()
    if len(names) != len(matrix):
        raise ValueError(f"class_names has {len(names)} names, but there are {len(matrix)} classes")
    ax = _axes(ax)
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    if len(matrix) > _MOST_ANNOTATED:
        ax.figure.colorbar(image, ax=ax)
    elif matrix.dtype.kind in "iu":
        _write_cells(ax, matrix, ",")
    else:
        _write_cells(ax, matrix, ".2f" if options.get("normalize") else ".4g")
    ticks = range(0, len(names), ceil(len(names) / _MOST_TICKS))
    texts = [_literal(names[at]) for at in ticks]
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
    fpr, tpr, _ = map(_host, curves.roc_curve(y_true, y_score, **options))
    ax = _axes(ax)
    (line,) = ax.plot(fpr, tpr, label=_named(label, f"AUC {np.trapezoid(tpr, fpr):.3f}"))
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", xlim=_UNIT, ylim=_UNIT)
    _legend(ax, line, "lower right")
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
    precision, recall, _ = map(_host, curves.precision_recall_curve(y_true, y_score, **options))
    area = -np.sum(np.diff(recall) * precision[:-1])
    ax = _axes(ax)
    (line,) = ax.plot(
        recall, precision, drawstyle="steps-post", label=_named(label, f"AP {area:.3f}")
    )
    ax.axhline(precision[0], **_GUIDE)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT, ylim=_UNIT)
    _legend(ax, line, "lower left")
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
    observed, predicted = map(_host, calibration.calibration_curve(y_true, y_prob, **options))
    ax = _axes(ax)
    (line,) = ax.plot(
        predicted, observed, marker="o", label=None if label is None else _literal(label)
    )
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlabel="Predicted probability", ylabel="Observed frequency", xlim=_UNIT, ylim=_UNIT)
    if label is not None:
        _legend(ax, line, "upper left")
    return ax


def residuals(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **options: Any,
) -> Axes:
    """Truth minus prediction, against the prediction. A trend or a funnel is a fault of the model.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        **options: ``sample_weight`` and ``mask``.

    Returns:
        The axes.

    >>> residuals([250, 300, 210], [260, 295, 225]).get_xlabel()
    'Prediction'
    """
    error = _host(regression.residuals(y_true, y_pred, **options)).ravel()
    kept = ~np.isnan(error)
    as_read = read_batch({"y_true": y_true, "y_pred": y_pred}, Task()).arrays["y_pred"]
    predicted, count = _host(as_read).ravel()[kept].astype(np.float64), np.count_nonzero(kept)
    ax = _axes(ax)
    points = ax.scatter(
        predicted,
        error[kept],
        s=14 if count < 2000 else 4,
        alpha=float(np.clip(20 / count**0.5, 0.05, 0.7)),
        linewidths=0,
        rasterized=bool(count > 10_000),
        label=None if label is None else _literal(label),
    )
    ax.axhline(0, **_GUIDE)
    ax.set(xlabel="Prediction", ylabel="Residual (truth minus prediction)")
    if label is not None:
        _legend(ax, points, "upper left")
    return ax


def report(report: Report, *, ax: Axes | None = None) -> Axes:
    """Each split's scores, and the test interval, on a scale from the baseline to a perfect score.

    Args:
        report: What ``evaluate`` gave.
        ax: The Matplotlib axes to draw on; by default new ones.

    Returns:
        The axes.

    >>> y = np.arange(100) % 2
    >>> report(evaluate(task="classification", train=(y, y), test=(y, y))).get_title()
    'Verdict: good fit'
    """
    if not isinstance(report, Report):
        raise TypeError(f"report must be what evaluate returns, not {type(report).__name__}")
    ax = _axes(ax)
    for split in report.rows:
        _mark_split(ax, report, split)
    for end in (0, 1):
        ax.axvline(end, **_GUIDE)
    left, right = ax.get_xlim()
    ax.set_yticks(range(len(report.metrics)), [_literal(name) for name in report.metrics])
    ax.set(
        xlim=(min(left, -0.05), right + 0.1 * (right - left)),
        ylim=(len(report.metrics) - 0.5, -1),
        xlabel="Share of the way from the baseline (0) to a perfect score (1)",
        title=f"Verdict: {report.verdict}",
    )
    ax.legend(loc="upper center", ncols=3, fontsize=8, framealpha=1)
    return ax


def _mark_split(ax: Axes, report: Report, split: str) -> None:
    lines, (color, marker, shift) = list(report.metrics.values()), _SPLITS[split]
    values = [x.test.estimate if split == "test" else getattr(x, split) for x in lines]
    places, heights = _placed(lines, values), np.arange(len(lines)) + shift
    label, rightmost = split, places
    if split == "test":
        ends = _placed(lines, [[x.test.low for x in lines], [x.test.high for x in lines]])
        ax.hlines(heights, *ends, color=color)
        label = f"test, with {100 * report.confidence:g}% interval"
        rightmost = np.fmax(places, ends.max(0))
    ax.plot(places, heights, marker, color=color, label=label)
    for value, place, x, y in zip(values, places, rightmost, heights, strict=True):
        text = number(value) + (" (off the scale)" if place == _WORST_PLACE else "")
        ax.annotate(text, (x, y), (6, 0), textcoords="offset points", **_BESIDE)


def _placed(lines: Sequence[Scores], values: ArrayLike) -> Array:
    """A value of each metric, on the scale from its baseline to its perfect score."""
    start = np.array([x.baseline for x in lines])
    room = np.array([x.perfect - x.baseline if x.room > 0 else np.nan for x in lines])
    return np.maximum((np.array(values) - start) / room, _WORST_PLACE)


def bias_variance(
    complexity: ArrayLike,
    results: Sequence[BiasVariance],
    *,
    ax: Axes | None = None,
    xlabel: str = "Model complexity",
) -> Axes:
    """The terms of several decompositions, against the complexity of each one's model.

    Args:
        complexity: A number for each model, such as its depth.
        results: What ``bias_variance`` gave for each.
        ax: The Matplotlib axes to draw on; by default new ones.
        xlabel: The title of the horizontal axis.

    Returns:
        The axes.

    >>> results = [arraymetrics.bias_variance([0], [[d], [-d]]) for d in (1, 2)]
    >>> bias_variance([1, 2], results).get_ylabel()
    'Mean loss'
    """
    complexity, results = _host(complexity), list(results)
    if not results or not all(isinstance(x, BiasVariance) for x in results):
        raise TypeError("results must be a list of what arraymetrics.bias_variance returns")
    if complexity.shape != (len(results),):
        raise ValueError(f"complexity has shape {complexity.shape}, for {len(results)} results")
    names = {"total": "total", "bias_squared": "bias²", "variance": "variance", "noise": "noise"}
    if any(x.bias_includes_noise for x in results):
        if not all(x.bias_includes_noise for x in results):
            raise ValueError("only some results know the noise; give it to all of them, or to none")
        names["bias_squared"] = f"bias² + {names.pop('noise')}"
    ax = _axes(ax)
    for term, name in names.items():
        ax.plot(complexity, [float(getattr(x, term)) for x in results], label=name, **_TERMS[term])
    ax.set(xlabel=_literal(xlabel), ylabel="Mean loss")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.12 * (top - bottom))  # Room for the legend.
    ax.legend(loc="upper center", ncols=4, fontsize=8)
    return ax

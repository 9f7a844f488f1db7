"""The picture of a report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike
from ..evaluation.reports import Report
from ..evaluation.verdicts import Scores, number
from .drawing import GUIDE, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WORST_PLACE = -1.0  # One ruinous loss would otherwise squeeze the other metrics into a corner.
_SPLITS = {"train": ("C1", "s", -0.24), "validation": ("C2", "^", 0), "test": ("C0", "o", 0.24)}
"""The colour, the marker and the vertical shift of each."""
_BESIDE: dict[str, Any] = {"va": "center", "size": 8, "bbox": {"color": "white", "pad": 0.5}}


def report(report: Report, *, ax: Axes | None = None) -> Axes:
    """Each split's scores, and the test interval, on a scale from the baseline to a perfect score.

    The first metric, in bold, also shows the other scores that the evidence holds it against.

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
    ax = axes_or_new(ax)
    for split in report.rows:
        _mark_split(ax, report, split)
    first = list(report.metrics.values())[:1]
    for (label, value), marker in zip(report.marks.items(), "DPX", strict=False):
        label = f"{label}: {number(value)}"
        ax.plot(_placed(first, [value]), [0], marker, color="0.3", fillstyle="none", label=label)
    for end in (0, 1):
        ax.axvline(end, **GUIDE)
    left, right = ax.get_xlim()
    ax.set_yticks(range(len(report.metrics)), [literal(name) for name in report.metrics])
    ax.get_yticklabels()[0].set_fontweight("bold")
    ax.set(
        xlim=(min(left, -0.05), right + 0.1 * (right - left)),
        ylim=(len(report.metrics) - 0.5, -1 - 0.3 * bool(report.marks)),
        xlabel="Share of the way from the baseline (0) to a perfect score (1)",
        title=f"Verdict: {report.verdict}",
    )
    ax.legend(loc="upper center", ncols=2 if report.marks else 3, fontsize=8, framealpha=1)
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
        if np.isnan(place):  # Its value is undefined, or it has no finite room to share out.
            x, text = 0, f"{split}: {text} (no scale)"
        ax.annotate(text, (x, y), (6, 0), textcoords="offset points", **_BESIDE)


def _placed(lines: Sequence[Scores], values: ArrayLike) -> Array:
    """A value of each metric, on the scale from its baseline to its perfect score."""
    start = np.array([x.baseline for x in lines])
    room = np.array([x.perfect - x.baseline if 0 < x.room < np.inf else np.nan for x in lines])
    return np.maximum((np.array(values) - start) / room, _WORST_PLACE)

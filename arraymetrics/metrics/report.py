"""The table of precision, recall and F1 for each class."""

from collections.abc import Sequence
from typing import Any

from .._typing import ArrayLike
from ..core.decorator import metric
from ..inputs import checks
from ..statistics.counts import ClassCounts, CountsByClass
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues
from ..tracing.trace import deferred
from .needs import of_counts
from .ratios import PRECISION, RECALL, ZeroDivision, averaged_ratio, f_score

_HEADINGS = ("precision", "recall", "f1-score", "support")

Line = tuple[str, list[Any]]


def _with_names(labels: Any, target_names: Any, **_: Any) -> dict[str, Any]:
    """Labels such as 1 and 1.0 are one option to the engine, but are printed differently."""
    names = labels if target_names is None else target_names
    names = names.tolist() if hasattr(names, "tolist") else names
    return {"target_names": None if names is None else tuple(map(str, names))}


@metric(reads="labels", needs=of_counts, result="report", prepare=_with_names)
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    target_names: Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    multilabel: bool | None = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
) -> str | dict[str, Any]:
    """Precision, recall, F1 and support for each class and on average, as text or as a dict.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: Which classes to report, and in what order.
        target_names: A name to show for each class.
        sample_weight: A weight for each row, which counts as that many copies of it.
        digits: How many decimals the text has.
        output_dict: Whether to give a dict in place of text.
        zero_division: The value of 0/0: 0, 1, NaN, or ``"warn"`` for 0 with a warning.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.

    >>> print(classification_report(["a", "b", "b"], ["a", "a", "b"]))
                  precision    recall  f1-score   support
    <BLANKLINE>
               a       0.50      1.00      0.67         1
               b       1.00      0.50      0.67         2
    <BLANKLINE>
        accuracy                           0.67         3
       macro avg       0.75      0.75      0.67         3
    weighted avg       0.83      0.67      0.67         3
    <BLANKLINE>
    """
    rows = y_true.rows
    checks.integer("digits", digits, 0)
    by_class = CountsByClass(rows, labels, negatives=False)
    classes, occurring = by_class.classes, by_class.occurring()
    if target_names is not None and labels is None and len(target_names) != len(classes):
        raise ValueError(
            f"target_names has {len(target_names)} names, but there are {len(classes)} classes. "
            "Say which classes they name with labels="
        )
    names = target_names or (classes if rows.multilabel else rows.classes.spelled(classes))
    averages: list[Any] = [None, "micro", "macro", "weighted", *["samples"] * rows.multilabel]
    scores = {
        average: [
            averaged_ratio(rows, ratio, labels, 1, average, zero_division)
            for ratio in (PRECISION, RECALL, f_score(1))
        ]
        for average in averages
    }
    has_every_row = _has_every_row(rows, labels)

    def formula(stats: StatisticValues) -> str | dict[str, Any]:
        if len(names) != len(classes):
            stats.warn(True, "labels and target_names differ in length.", UserWarning)
        counts = by_class(stats, exact=not rows.has("sample_weight"))
        support = counts.tp + counts.fn
        shown = [True] * len(classes) if occurring is None else occurring(stats)
        lines = zip(names, shown, *(score(stats) for score in scores[None]), support, strict=False)
        body = [(str(name), values) for name, is_shown, *values in lines if is_shown]
        footer = [
            (f"{average} avg", [*(score(stats) for score in scores[average]), support.sum()])
            for average in averages[1:]
        ]
        if has_every_row(stats):
            footer[0] = "accuracy", [None, None, *footer[0][1][2:]]
        return _as_dict(body + footer) if output_dict else _as_text(body, footer, digits)

    return deferred(formula)


def _has_every_row(rows: Rows, labels: ArrayLike | None) -> Formula:
    """Reads whether each row is of one listed class, which makes the micro average the accuracy."""
    if rows.multilabel or (labels is None and rows.classes.ignored is None):
        return lambda stats: not rows.multilabel
    by_class = ClassCounts(rows, labels)
    counts, classes = by_class.per_class(weighted=False), by_class.classes
    left_out = [-1] * by_class.has_others
    left_out += [classes.index(x) for x in [rows.classes.ignored] if x is not None and x in classes]
    return lambda stats: not any(x[left_out].any() for x in counts(stats) if x is not None)


def _as_dict(lines: list[Line]) -> dict[str, Any]:
    def entry(values: list[Any]) -> float | dict[str, float]:
        if values[0] is None:  # The accuracy stands alone.
            return float(values[2])
        return dict(zip(_HEADINGS, map(float, values), strict=True))

    return {name: entry(values) for name, values in lines}


def _as_text(body: list[Line], footer: list[Line], digits: int) -> str:
    width = max(digits, *(len(name) for name, _ in body + footer))

    def line(name: str, cells: Sequence[str]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def block(lines: list[Line]) -> str:
        return "".join(
            line(name, [*("" if x is None else f"{x:.{digits}f}" for x in scores), str(support)])
            for name, (*scores, support) in lines
        )

    return "\n".join([line("", _HEADINGS), block(body), block(footer)])

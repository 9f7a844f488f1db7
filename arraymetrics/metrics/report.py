"""The table of precision, recall and F1 for each class."""

from collections.abc import Sequence
from typing import Any

from .._typing import ArrayLike
from ..engine.metric import metric
from ..statistics.counts import ClassCounts, CountsByClass
from ..statistics.labels import spelled
from ..statistics.rows import Rows
from ..statistics.totals import Formula, Totals
from . import options
from .ratios import PRECISION, RECALL, ZeroDivision, averaged_ratio, f_score

_HEADINGS = ("precision", "recall", "f1-score", "support")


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
) -> str | dict[str, Any]:
    """Precision, recall, F1 and support for each class and on average, as text or as a dict.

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
    spelt, target_names = (
        None if x is None else tuple(map(str, _listed(x))) for x in (labels, target_names)
    )
    return _classification_report(
        labels, spelt, target_names, digits, output_dict, zero_division
    ).score(y_true, sample_weight, mask, num_classes, y_pred=y_pred)


def _listed(labels: ArrayLike) -> list[Any]:
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


@metric(reads="labels", best=None, cellwise=True, result="report")
def _classification_report(
    rows: Rows,
    labels: ArrayLike | None,
    spelt: Sequence[str] | None,
    target_names: Sequence[str] | None,
    digits: int,
    output_dict: bool,
    zero_division: ZeroDivision,
) -> Formula:
    options.integer("digits", digits, 0)
    by_class = CountsByClass(rows, labels, negatives=False)
    classes, occurring = by_class.classes, by_class.occurring()
    if target_names is not None and labels is None and len(target_names) != len(classes):
        raise ValueError(
            f"target_names has {len(target_names)} names, but there are {len(classes)} classes. "
            "Say which classes they name with labels="
        )
    names = [
        str(x) for x in target_names or spelt or (classes if rows.shape else spelled(rows, classes))
    ]
    averages: list[Any] = [None, "micro", "macro", "weighted", *(["samples"] if rows.shape else [])]
    scores = {
        average: [
            averaged_ratio(rows, ratio, labels, 1, average, zero_division)
            for ratio in (PRECISION, RECALL, f_score(1))
        ]
        for average in averages
    }
    unweighted = (
        None
        if rows.shape or labels is None
        else ClassCounts(rows, labels).per_class(weighted=False)
    )

    def formula(totals: Totals) -> str | dict[str, Any]:
        totals.warn(
            len(names) != len(classes), "labels and target_names differ in length.", UserWarning
        )
        counts = by_class(totals, exact=not rows.has("sample_weight"))
        support = counts.tp + counts.fn
        shown = [True] * len(classes) if occurring is None else occurring(totals)
        lines = zip(names, shown, *(score(totals) for score in scores[None]), support, strict=False)
        body = [(name, values) for name, is_shown, *values in lines if is_shown]
        footer = [
            (f"{average} avg", [*(score(totals) for score in scores[average]), support.sum()])
            for average in averages[1:]
        ]
        others = unweighted and [x[-1] for x in unweighted(totals) if x is not None]
        if not rows.shape and not any(
            others or ()
        ):  # With every class in, the micro average is the accuracy.
            footer[0] = "accuracy", [None, None, *footer[0][1][2:]]
        return _as_dict(body + footer) if output_dict else _as_text(body, footer, digits)

    return formula


Line = tuple[str, list[Any]]


def _as_dict(lines: list[Line]) -> dict[str, Any]:
    return {
        name: float(values[2])
        if values[0] is None
        else dict(zip(_HEADINGS, map(float, values), strict=True))
        for name, values in lines
    }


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

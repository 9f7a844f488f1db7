"""Ratios of confusion counts, and the ways of averaging them over classes or rows."""

from collections.abc import Callable
from math import inf, isnan
from typing import Any, Literal, NamedTuple, TypeAlias

from .._typing import Array, ArrayLike
from ..inputs import checks
from ..statistics.counts import BinaryCounts, ConfusionCounts, CountsByClass, per_row_counts
from ..statistics.labels import spelling
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "samples"] | None
ZeroDivision: TypeAlias = Literal["warn"] | float


class Ratio(NamedTuple):
    name: str
    fraction: Callable[[ConfusionCounts], tuple[Any, Any]]
    undefined_without: str
    needs_negatives: bool = False


PRECISION = Ratio("precision", lambda c: (c.tp, c.tp + c.fp), "predicted positives")
RECALL = Ratio("recall", lambda c: (c.tp, c.tp + c.fn), "actual positives")
JACCARD = Ratio("Jaccard", lambda c: (c.tp, c.tp + c.fp + c.fn), "actual or predicted positives")
SPECIFICITY = Ratio("specificity", lambda c: (c.tn, c.tn + c.fp), "actual negatives", True)
NEGATIVE_PREDICTIVE_VALUE = Ratio(
    "negative predictive value", lambda c: (c.tn, c.tn + c.fn), "predicted negatives", True
)


def f_score(beta: float) -> Ratio:
    checks.number("beta", beta, "at least 0", lambda x: x >= 0)
    if beta == inf:
        return RECALL
    square = float(beta) ** 2

    def fraction(c: ConfusionCounts) -> tuple[Any, Any]:
        hits = (1 + square) * c.tp
        return hits, hits + (c.fn if beta == 1 else square * c.fn) + c.fp

    return Ratio(f"F-score with beta {float(beta)}", fraction, JACCARD.undefined_without)


def binary_counts(rows: Rows, pos_label: Any, *, negatives: bool) -> BinaryCounts:
    if rows.multilabel:
        raise ValueError(
            "y_true has several entries in each row, which means multilabel, but average='binary'. "
            "Choose another average; or pass multilabel=False for one-hot rows, or num_classes=2 "
            "for ids of this shape"
        )
    hint = "Choose an average other than 'binary', such as 'macro'."
    return BinaryCounts(rows, pos_label, hint, negatives=negatives)


def averaged_ratio(
    rows: Rows,
    ratio: Ratio,
    labels: ArrayLike | None,
    pos_label: Any,
    average: Average,
    zero_division: ZeroDivision,
) -> Formula:
    checks.one_of("average", average, ("binary", "micro", "macro", "weighted", "samples", None))
    if zero_division != "warn":
        checks.number(
            "zero_division", zero_division, "'warn', 0, 1 or NaN", lambda x: x in (0, 1) or isnan(x)
        )
    fill = 0.0 if zero_division == "warn" else float(zero_division)
    whose = {"binary": "", "micro": "", "samples": " of a row"}.get(str(average), " of a class")
    message = (
        f"The {ratio.name}{whose} is undefined without {ratio.undefined_without}, and is taken as "
        "0. Choose the value, and silence this, with zero_division=."
    )

    def warn(stats: StatisticValues, undefined: Array) -> None:
        if zero_division == "warn":
            stats.warn(undefined, message)

    def divide(stats: StatisticValues, counts: ConfusionCounts, counted: Array = True) -> Array:
        numerator, denominator = ratio.fraction(counts)
        if stats.backend.always(denominator):
            return numerator / denominator
        warn(stats, (denominator == 0) & counted)
        return stats.divide(numerator, denominator, fill)

    if average == "binary":
        counts = binary_counts(rows, pos_label, negatives=ratio.needs_negatives)
        return lambda stats: divide(stats, counts(stats))
    if average == "samples":
        score = _over_rows(rows, ratio, labels, fill, warn)
    else:
        by_class = CountsByClass(rows, labels, negatives=ratio.needs_negatives)
        score = _over_classes(by_class, average, divide, isnan(fill))
    if pos_label in (None, 1):
        return score

    def score_and_warn(stats: StatisticValues) -> Array:
        ignored = "pos_label only applies to average='binary'; choose classes with labels=."
        stats.warn(True, ignored, UserWarning)
        return score(stats)

    return score_and_warn


def _over_classes(
    by_class: CountsByClass, average: Average, divide: Callable[..., Array], skips_undefined: bool
) -> Formula:
    if average == "micro":
        pooled = by_class.pooled()
        return lambda stats: divide(stats, pooled(stats))
    occurring = by_class.occurring()

    def formula(stats: StatisticValues) -> Array:
        xp, counts = stats.xp, by_class(stats)
        counted: Array = True if occurring is None else occurring(stats)
        scores = divide(stats, counts, counted)
        if average is None:
            return scores
        if skips_undefined:
            counted = ~xp.isnan(scores) & counted
        if counted is True:
            mean = xp.sum(scores, -1) / scores.shape[-1]
        else:
            scores = xp.where(counted, scores, 0.0)
            mean = xp.sum(scores, -1) / xp.sum(counted, -1)
        if average == "macro":
            return mean
        support = (counts.tp + counts.fn) * counted
        return stats.divide(xp.sum(scores * support, -1), xp.sum(support, -1), mean)

    return formula


def _over_rows(
    rows: Rows,
    ratio: Ratio,
    labels: ArrayLike | None,
    fill: float,
    warn: Callable[[StatisticValues, Array], None],
) -> Formula:
    numerator, denominator = ratio.fraction(per_row_counts(rows, labels))
    name = f"{ratio.name} of labels {spelling(labels)}"
    total = rows.sum(name, numerator / (denominator + (denominator == 0)))
    defined = rows.sum(f"rows with a {name}", denominator != 0)
    undefined = rows.sum(f"rows without a {name}", denominator == 0)

    def formula(stats: StatisticValues) -> Array:
        warn(stats, undefined(stats) > 0)
        if isnan(fill):
            return total(stats) / defined(stats)
        return (total(stats) + fill * undefined(stats)) / rows.total_weight(stats)

    return formula

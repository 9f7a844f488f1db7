"""Class counts: how predicted labels fall against true ones."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..graph import symbolic
from ..graph.terms import Term
from ..inputs.limits import MOST_MATRIX_CLASSES, check_classes
from . import predictions
from .labels import (
    as_label,
    indicator,
    position_among,
    require_one_class_per_row,
    spelling,
    true_column,
    truth,
)
from .positives import is_positive
from .rows import Rows
from .statistic import Statistic
from .values import StatisticValues

_FEW_CLASSES = 32  # Up to here one histogram of pairs is quicker than two of classes.
_FEW_PAIRS = 2**16  # Of all groups together. Beyond, the histogram's size outweighs that.


class ConfusionCounts(NamedTuple):
    """True positives, false positives, true negatives and false negatives."""

    tp: Any
    fp: Any
    tn: Any
    fn: Any


def _has_single_score(rows: Rows) -> bool:
    source = rows.column(predictions.source_of(rows, "labels"))
    return source.args[0] != "y_pred" and not source.shape


def label_pairs(rows: Rows) -> tuple[Term, Term]:
    """Terms that are equal where the prediction is right: labels, or booleans."""
    source = predictions.source_of(rows, "labels")
    if rows.multilabel:
        return indicator(rows, "y_true"), predictions.predicted_indicators(rows)
    if source == "y_pred":
        return truth(rows), truth(rows, source)
    if _has_single_score(rows):
        (y,) = is_positive(rows, {"y_true": truth(rows)}, rows.classes.of_decision(source))
        return y, predictions.decisions(rows)
    true_column(rows)  # Any other label is an error.
    return truth(rows), predictions.likeliest_class(rows)


def labels_of(rows: Rows) -> tuple[Term, Term]:
    """True and predicted labels."""
    if not _has_single_score(rows):
        return label_pairs(rows)
    pair = rows.classes.every(derived=True)
    positive = rows.classes.of_decision(predictions.source_of(rows, "labels")).positive
    position_among(rows, truth(rows), pair, "y_true")
    by_decision = pair if positive == pair[1] else pair[::-1]
    return truth(rows), as_label(rows, predictions.decisions(rows), by_decision)


def _positives(rows: Rows, pos_label: Any, hint: str, labels: Any) -> Sequence[Term]:
    """Whether the true label, and the predicted one, is the positive class."""
    (y, predicted), classes = label_pairs(rows), rows.classes
    source = predictions.source_of(rows, "labels")
    if _has_single_score(rows):
        scored = classes.of_decision(source)
        if pos_label is None or classes.code(pos_label) == scored.positive:
            return y, predicted
        classes.binary(scored.classes, pos_label, hint)  # Raises unless it is the other class.
        return ~y, ~predicted
    binary = classes.of_labels(pos_label, hint, labels, derived=source != "y_pred")
    return is_positive(rows, {"y_true": y, "y_pred": predicted}, binary)


def has_two_classes(rows: Rows) -> bool:
    """Whether there are no more than two, as far as is known."""
    classes = rows.classes
    if predictions.source_of(rows, "labels") != "y_pred":
        return len(classes.columns or ()) <= 2
    return len(classes.declared or classes.found(predicted=True) or ()) <= 2


def outcomes(y: Term, predicted: Term) -> ConfusionCounts:
    """For boolean labels, whether each is a true positive, and so on."""
    hit = y & predicted
    return ConfusionCounts(hit, predicted != hit, ~(y | predicted), y != hit)


class BinaryCounts:
    """The counts of one positive class, or of each column of multilabel indicators.

    A ``pos_label`` of None is the greater class. ``tn`` may be None, unless ``negatives`` are
    asked for.
    """

    def __init__(
        self,
        rows: Rows,
        pos_label: Any = 1,
        hint: str = "",
        labels: Any = None,
        *,
        negatives: bool = True,
    ) -> None:
        if rows.multilabel:
            (y, predicted), name = label_pairs(rows), "each label"
        else:
            y, predicted = _positives(rows, pos_label, hint, labels)
            name = "the greater" if pos_label is None else spelling(pos_label)
        negatives = negatives or rows.may_lack_cells  # They show which labels have any cells.
        self._statistics = [
            rows.sum(f"{kind} of {name}", flag) if negatives or kind != "tn" else None
            for kind, flag in outcomes(y, predicted)._asdict().items()
        ]

    def __call__(self, stats: StatisticValues, *, exact: bool = False) -> ConfusionCounts:
        if exact:
            return ConfusionCounts._make([x and x.counts(stats) for x in self._statistics])
        return ConfusionCounts._make([x and x(stats) for x in self._statistics])


class ClassCounts:
    """Counts for each class. With ``labels``, a last class collects all the others.

    If ``closed``, a row goes to that class whole when either of its labels does. If ``ordinal``,
    the classes are in the order of the labels' categories, where they have any.
    """

    def __init__(
        self,
        rows: Rows,
        labels: Sequence[Any] | None,
        *,
        closed: bool = False,
        ordinal: bool = False,
    ) -> None:
        require_one_class_per_row(rows)
        y, predicted = labels_of(rows)
        derived = predictions.source_of(rows, "labels") != "y_pred"
        self._rows, self.has_others = rows, labels is not None
        self._name = "classes" if labels is None else f"labels {spelling(labels)}"
        self.are_declared = True
        """Whether the classes were given, and not found in the rows."""
        self.classes: Sequence[int]
        if labels is not None:
            self.classes = rows.classes.codes(labels)
        elif ordinal and (order := rows.classes.ordinal()):
            self.classes, self._name = order, "ordered classes"
        else:
            self.classes = rows.classes.every(derived=derived)
            self.are_declared = derived or rows.classes.declared is not None
        check_classes(len(self.classes))
        to_blame = (None, None) if self.has_others else ("y_true", "y_pred")
        self._y = position_among(rows, y, self.classes, to_blame[0])
        self._predicted = position_among(rows, predicted, self.classes, to_blame[1])
        self.size = len(self.classes) + self.has_others
        if closed and self.has_others:
            other = (symbolic.maximum(self._y, self._predicted) == self.size - 1) * (self.size - 1)
            self._y = symbolic.maximum(self._y, other)
            self._predicted = symbolic.maximum(self._predicted, other)
            self._name += " alone"

    def matrix(self, *, weighted: bool = True) -> Statistic:
        """True classes down, predicted across."""
        if len(self.classes) > MOST_MATRIX_CLASSES:
            raise ValueError(
                f"a matrix of {len(self.classes):,} classes is past the limit of "
                f"{MOST_MATRIX_CLASSES:,}. Choose some with labels=, or use confusion_counts"
            )
        return self._histogram("matrix", self._y * self.size + self._predicted, self.size, weighted)

    def _histogram(self, what: str, index: Term, width: int, weighted: bool) -> Statistic:
        name = f"{'weight' if weighted else 'rows'} in the {what} of {self._name}"
        return self._rows.histogram(name, index, (self.size, width), weighted=weighted)

    def per_class(
        self, *, weighted: bool = True, negatives: bool = False
    ) -> Callable[..., ConfusionCounts]:
        """Reads the counts of each class. ``tn`` is None unless ``negatives`` are asked for."""
        pairs = self.size**2 * (sum(self._rows.group_shape) or 1)
        if self.size <= 4 or (self.size <= _FEW_CLASSES and pairs <= _FEW_PAIRS):
            statistics = [self.matrix(weighted=weighted)]
        else:
            hit = self._y == self._predicted
            statistics = [
                self._histogram(f"misses and hits by {side}", index * 2 + hit, 2, weighted)
                for side, index in (("truth", self._y), ("prediction", self._predicted))
            ]

        def split(xp: Namespace, tables: list[Array]) -> ConfusionCounts:
            if len(tables) == 2:
                return ConfusionCounts(
                    tables[0][..., 1], tables[1][..., 0], None, tables[0][..., 0]
                )
            errors, tp = tables[0] * _off_diagonal(self.size), tables[0].diagonal(0, -2, -1).copy()
            return ConfusionCounts(tp, xp.sum(errors, -2), None, xp.sum(errors, -1))

        def read(stats: StatisticValues, *, exact: bool = False) -> ConfusionCounts:
            if exact:
                counts = split(stats.xp, [statistic.counts(stats) for statistic in statistics])
            elif statistics[0] in stats.memo:
                counts = stats.memo[statistics[0]]
            else:
                counts = stats.memo[statistics[0]] = split(
                    stats.xp, [statistic(stats) for statistic in statistics]
                )
            if not negatives:
                return counts
            tp, fp, _, fn = counts
            return ConfusionCounts(tp, fp, _true_negatives(stats, tp, fp, fn), fn)

        return read

    def occurring(self) -> Callable[[StatisticValues], Array] | None:
        """Reads which classes any row has, even one of zero weight. None if all must."""
        if not (self.are_declared or self._rows.group_shape or self._rows.schema.partial):
            return None
        counts = self.per_class(weighted=False)

        def read(stats: StatisticValues) -> Array:
            tp, fp, _, fn = counts(stats)
            return tp + fp + fn > 0

        return read


class CountsByClass:
    """The counts of each class or multilabel column, or of those chosen by ``labels``."""

    def __init__(self, rows: Rows, labels: Sequence[Any] | None, *, negatives: bool) -> None:
        self._chosen: slice | list[int] | None = None
        self._source: ClassCounts | None = None
        self._negatives = negatives
        self._maskable = rows.multilabel and rows.may_lack_cells
        self.unchosen: Callable[..., ConfusionCounts]
        """Reads the counts before any are chosen."""
        self.classes: Sequence[int]
        self._unignored = None
        if rows.multilabel:
            self.unchosen = BinaryCounts(rows, negatives=negatives)
            self.classes = range(rows.shape[0])
            if labels is not None:
                self.classes = _columns(rows, labels)
                self._chosen = list(self.classes)
        else:
            counts = ClassCounts(rows, labels)
            self.unchosen, self.classes = counts.per_class(negatives=negatives), counts.classes
            self._chosen = slice(len(self.classes)) if counts.has_others else None
            self._source = None if counts.has_others else counts
            self._unignored = unignored(rows, self.classes)

    def __call__(self, stats: StatisticValues, *, exact: bool = False) -> ConfusionCounts:
        counts = self.unchosen(stats, exact=exact)
        if self._chosen is None:
            return counts
        return ConfusionCounts(*[x if x is None else x[..., self._chosen] for x in counts])

    def occurring(self) -> Callable[[StatisticValues], Array] | None:
        """Reads which classes belong in an average. None if all do."""
        if self._maskable:
            return lambda stats: sum(self(stats)) > 0
        occurring = None if self._source is None else self._source.occurring()
        flags = self._unignored
        if flags is None:
            return occurring
        if occurring is None:
            return lambda stats: (self(stats).tp >= 0) & flags
        return lambda stats: occurring(stats) & flags

    def pooled(self) -> Callable[..., ConfusionCounts]:
        """Reads the counts added up over the classes. An absent one adds no true negatives."""
        occurring = self.occurring() if self._negatives or self._unignored is not None else None

        def read(stats: StatisticValues, *, exact: bool = False) -> ConfusionCounts:
            counts = self(stats, exact=exact)
            if occurring is not None:
                counted = occurring(stats)
                counts = ConfusionCounts(*[x if x is None else x * counted for x in counts])
            return ConfusionCounts(*[x if x is None else stats.xp.sum(x, -1) for x in counts])

        return read


def unignored(rows: Rows, classes: Sequence[int]) -> Array | None:
    """Which of the classes are not ``ignore_index``. None if none is."""
    ignored = rows.classes.ignored
    if ignored is None or ignored not in classes:
        return None
    return np.arange(len(classes)) != classes.index(ignored)


def _columns(rows: Rows, labels: Sequence[Any]) -> tuple[int, ...]:
    columns = rows.classes.codes(labels)
    if min(columns) < 0 or max(columns) >= rows.shape[0]:
        raise ValueError(f"for multilabel input, labels are column numbers below {rows.shape[0]}")
    return columns


@cache
def _off_diagonal(size: int) -> Array:
    return ~np.eye(size, dtype=bool)


def of_other_classes(stats: StatisticValues, x: Array) -> Array:
    """For each class the sum over the rest, which subtracting from a total would round."""
    xp = stats.xp
    if x.shape[-1] <= _FEW_CLASSES and x.ndim == 1:
        return xp.sum(x * stats.backend.asarray(_off_diagonal(x.shape[-1])), axis=-1)
    before = xp.cumulative_sum(x, axis=-1, include_initial=True)[..., :-1]
    after = xp.cumulative_sum(xp.flip(x, axis=-1), axis=-1, include_initial=True)[..., :-1]
    return before + xp.flip(after, axis=-1)


def _true_negatives(stats: StatisticValues, tp: Array, fp: Array, fn: Array) -> Array:
    negatives, rejected = of_other_classes(stats, tp + fn), of_other_classes(stats, tp + fp)
    return stats.xp.maximum(stats.xp.where(fp < fn, negatives - fp, rejected - fn), 0)


def per_row_counts(rows: Rows, labels: Sequence[int] | None) -> ConfusionCounts:
    """For multilabel rows: terms that count the outcomes among each row's labels."""
    if not rows.multilabel:
        raise ValueError("per-sample scores need multilabel input: a 0 or 1 for each row and label")
    y, predicted = label_pairs(rows)
    flags = [rows.in_cells(flag, False) for flag in outcomes(y, predicted)]
    if labels is not None:
        chosen = rows.graph.constant(np.isin(np.arange(rows.shape[0]), _columns(rows, labels)))
        flags = [flag & chosen for flag in flags]
    return ConfusionCounts(*(symbolic.sum(flag, axis=-1) for flag in flags))

"""Class counts: how predicted labels fall against true ones."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..backends import symbolic
from ..backends.terms import Term
from .labels import codes, discovered, indicator, position_among, spelling, truth
from .positives import is_positive
from .predictions import predicted_labels
from .rows import Rows, Slot
from .totals import Totals

MOST_MATRIX_CLASSES = 8192
_FEW_CLASSES = 32  # Up to here one histogram of pairs is quicker than two of classes.


class ConfusionCounts(NamedTuple):
    """True positives, false positives, true negatives and false negatives."""

    tp: Any
    fp: Any
    tn: Any
    fn: Any


def label_pairs(rows: Rows) -> tuple[Term, Term, tuple[int, ...] | None]:
    """True and predicted labels, or indicators, and the classes if scores have fixed them."""
    y = indicator(rows, "y_true") if rows.shape else truth(rows)
    predicted, classes = predicted_labels(rows)
    if classes is not None:
        position_among(rows, y, classes, "y_true")
    return y, predicted, classes


def outcomes(y: Term, predicted: Term) -> ConfusionCounts:
    """For boolean labels, whether each is a true positive, and so on."""
    hit = y & predicted
    return ConfusionCounts(hit, predicted != hit, ~(y | predicted), y != hit)


class BinaryCounts:
    """The counts of one positive class, or of each column of multilabel indicators.

    ``tn`` may be None, unless ``negatives`` are asked for.
    """

    def __init__(
        self,
        rows: Rows,
        pos_label: Any = 1,
        cure: str = "",
        labels: Any = None,
        *,
        negatives: bool = True,
    ) -> None:
        y, predicted, classes = label_pairs(rows)
        if not rows.shape:
            pair = classes if labels is None else codes(rows, labels)
            terms = {"y_true": y, "y_pred": predicted}
            y, predicted = is_positive(rows, terms, pos_label, pair, cure)
        name = "each label" if rows.shape else spelling(pos_label)
        negatives = negatives or rows.may_lack_cells  # They show which labels have any cells.
        self._slots = [
            rows.sum(f"{kind} of {name}", flag) if negatives or kind != "tn" else None
            for kind, flag in outcomes(y, predicted)._asdict().items()
        ]

    def __call__(self, totals: Totals, *, exact: bool = False) -> ConfusionCounts:
        if exact:
            return ConfusionCounts._make([x and x.counts(totals) for x in self._slots])
        return ConfusionCounts._make([x and x(totals) for x in self._slots])


class ClassCounts:
    """Counts for each class. With ``labels``, a last class collects all the others.

    If ``closed``, a row goes to that class whole when either of its labels does.
    """

    def __init__(self, rows: Rows, labels: Sequence[Any] | None, *, closed: bool = False) -> None:
        if rows.shape:
            raise ValueError(
                "y_true is two-dimensional, which means multilabel, and this metric needs one "
                "class for each row. For class ids of this shape pass num_classes="
            )
        y, predicted, classes = label_pairs(rows)
        self._rows, self.has_others, self._all_occur = rows, labels is not None, False
        if labels is not None:
            classes = codes(rows, labels)
        elif classes is None and rows.schema.num_classes is not None:
            classes = tuple(range(rows.schema.num_classes))
        elif classes is None:
            classes = discovered(rows, predicted=True, assume_ids=False)
            self._all_occur = rows.group is None and not rows.schema.resampled
            if classes is None and rows.schema.mode != "eager":
                raise ValueError(
                    "the classes cannot be discovered under a trace or in a stream. Pass "
                    "num_classes=, or labels="
                )
        self.classes = classes or (0,)
        to_blame = (None, None) if self.has_others else ("y_true", "y_pred")
        self._y = position_among(rows, y, self.classes, to_blame[0])
        self._predicted = position_among(rows, predicted, self.classes, to_blame[1])
        self.size = len(self.classes) + self.has_others
        self._name = "classes" if labels is None else f"labels {spelling(labels)}"
        if closed and self.has_others:
            other = (symbolic.maximum(self._y, self._predicted) == self.size - 1) * (self.size - 1)
            self._y = symbolic.maximum(self._y, other)
            self._predicted = symbolic.maximum(self._predicted, other)
            self._name += " alone"

    def matrix(self, *, weighted: bool = True) -> Slot:
        """True classes down, predicted across."""
        if len(self.classes) > MOST_MATRIX_CLASSES:
            raise ValueError(
                f"a matrix of {len(self.classes):,} classes is past the limit of "
                f"{MOST_MATRIX_CLASSES:,}. Choose some with labels=, or use confusion_counts"
            )
        return self._histogram("matrix", self._y * self.size + self._predicted, self.size, weighted)

    def _histogram(self, what: str, index: Term, width: int, weighted: bool) -> Slot:
        name = f"{'weight' if weighted else 'rows'} in the {what} of {self._name}"
        return self._rows.histogram(name, index, (self.size, width), weighted=weighted)

    def per_class(
        self, *, weighted: bool = True, negatives: bool = False
    ) -> Callable[..., ConfusionCounts]:
        """Reads the counts of each class. ``tn`` is None unless ``negatives`` are asked for."""
        if self.size <= _FEW_CLASSES:
            slots = [self.matrix(weighted=weighted)]
        else:
            hit = self._y == self._predicted
            slots = [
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

        def read(totals: Totals, *, exact: bool = False) -> ConfusionCounts:
            if exact:
                counts = split(totals.xp, [slot.counts(totals) for slot in slots])
            elif slots[0] in totals.memo:
                counts = totals.memo[slots[0]]
            else:
                counts = totals.memo[slots[0]] = split(totals.xp, [slot(totals) for slot in slots])
            if not negatives:
                return counts
            tp, fp, _, fn = counts
            return ConfusionCounts(tp, fp, _true_negatives(totals.xp, tp, fp, fn), fn)

        return read

    def occurring(self) -> Callable[[Totals], Array] | None:
        """Reads which classes any row has, even one of zero weight. None if all must."""
        if self._all_occur:
            return None
        counts = self.per_class(weighted=False)

        def read(totals: Totals) -> Array:
            tp, fp, _, fn = counts(totals)
            return tp + fp + fn > 0

        return read


class CountsByClass:
    """The counts of each class or multilabel column, or of those chosen by ``labels``."""

    def __init__(self, rows: Rows, labels: Sequence[Any] | None, *, negatives: bool) -> None:
        self._chosen: slice | list[int] | None = None
        self._source: ClassCounts | None = None
        self._negatives = negatives
        self._maskable = bool(rows.shape) and rows.may_lack_cells
        self.unchosen: Callable[..., ConfusionCounts]
        """Reads the counts before any are chosen."""
        if rows.shape:
            self.unchosen = BinaryCounts(rows, negatives=negatives)
            self.classes = tuple(range(rows.shape[0]))
            if labels is not None:
                self.classes = _columns(rows, labels)
                self._chosen = list(self.classes)
        else:
            counts = ClassCounts(rows, labels)
            self.unchosen, self.classes = counts.per_class(negatives=negatives), counts.classes
            self._chosen = slice(len(self.classes)) if counts.has_others else None
            self._source = None if counts.has_others else counts

    def __call__(self, totals: Totals, *, exact: bool = False) -> ConfusionCounts:
        counts = self.unchosen(totals, exact=exact)
        if self._chosen is None:
            return counts
        return ConfusionCounts(*[x if x is None else x[..., self._chosen] for x in counts])

    def occurring(self) -> Callable[[Totals], Array] | None:
        """Reads which classes belong in an average. None if all do."""
        if self._maskable:
            return lambda totals: sum(self(totals)) > 0
        return None if self._source is None else self._source.occurring()

    def pooled(self) -> Callable[..., ConfusionCounts]:
        """Reads the counts added up over the classes. An absent one adds no true negatives."""
        occurring = self.occurring() if self._negatives else None

        def read(totals: Totals, *, exact: bool = False) -> ConfusionCounts:
            counts = self(totals, exact=exact)
            if occurring is not None:
                counts = counts._replace(tn=counts.tn * occurring(totals))
            return ConfusionCounts(*[x if x is None else totals.xp.sum(x, -1) for x in counts])

        return read


def _columns(rows: Rows, labels: Sequence[Any]) -> tuple[int, ...]:
    columns = codes(rows, labels)
    if min(columns) < 0 or max(columns) >= rows.shape[0]:
        raise ValueError(f"for multilabel input, labels are column numbers below {rows.shape[0]}")
    return columns


@cache
def _off_diagonal(size: int) -> Array:
    return ~np.eye(size, dtype=bool)


def of_other_classes(xp: Namespace, x: Array) -> Array:
    """For each class the sum over the rest, which subtracting from a total would round."""
    if x.shape[-1] <= _FEW_CLASSES and x.ndim == 1:
        return xp.sum(x * _off_diagonal(x.shape[-1]), -1)
    before = xp.cumulative_sum(x, axis=-1, include_initial=True)[..., :-1]
    after = xp.cumulative_sum(x[..., ::-1], axis=-1, include_initial=True)[..., -2::-1]
    return before + after


def _true_negatives(xp: Namespace, tp: Array, fp: Array, fn: Array) -> Array:
    negatives, rejected = of_other_classes(xp, tp + fn), of_other_classes(xp, tp + fp)
    return xp.maximum(xp.where(fp < fn, negatives - fp, rejected - fn), 0)


def per_row_counts(rows: Rows, labels: Sequence[int] | None) -> ConfusionCounts:
    """For multilabel rows: terms that count the outcomes among each row's labels."""
    if not rows.shape:
        raise ValueError("per-sample scores need multilabel input: a 0 or 1 for each row and label")
    y, predicted, _ = label_pairs(rows)
    flags = [rows.in_cells(flag, False) for flag in outcomes(y, predicted)]
    if labels is not None:
        chosen = rows.graph.constant(np.isin(np.arange(rows.shape[0]), _columns(rows, labels)))
        flags = [flag & chosen for flag in flags]
    return ConfusionCounts(*(symbolic.sum(flag, axis=-1) for flag in flags))

"""Predictors to hold a model against: a constant, and the truth itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY
from ..backends.ambient import on_the_datas_device
from ..engine.metric import Metric, declaration_of
from ..engine.one_shot import delivered, evaluate_batch
from ..engine.resampled import Resampled
from ..inputs.batch import Batch
from ..inputs.containers import Coded
from ..inputs.layout import CELLS
from ..metrics.accuracy import hamming_loss
from ..metrics.errors import mean_absolute_error
from ..statistics.predictions import SOURCES
from .arguments import (
    Metrics,
    chosen,
    kept_rows,
    on_one_backend,
    renamed,
    shared_codes,
    with_predictions,
)

_TRAIN = {"y_true": "y_train", "sample_weight": "train_weight", "mask": "train_mask"}


@on_the_datas_device
def baseline(
    metric: Metrics,
    y_train: ArrayLike,
    y_test: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    train_weight: ArrayLike | None = None,
    train_mask: ArrayLike | None = None,
    num_classes: int | None = None,
) -> Any:
    """The score on ``y_test`` of a constant that was fitted on ``y_train``; for a set, a dict.

    The constant is the mean for metrics of values, the commonest class (the least, on a tie) for
    metrics of labels, and the classes' frequencies for metrics of probabilities and scores.
    ``sample_weight`` and ``mask`` belong to ``y_test``.

    >>> baseline(accuracy_score, [1, 1, 1, 0, 0], [0, 1, 0, 1, 1])
    0.6
    """
    metrics = chosen(metric, num_classes)
    declared = metrics.declared("which constant suits it")
    with renamed(**_TRAIN):
        data = {"y_true": y_train, "sample_weight": train_weight, "mask": train_mask}
        train, _ = kept_rows(data, metrics.num_classes)
    with renamed(y_true="y_test"):
        data = {"y_true": y_test, "sample_weight": sample_weight, "mask": mask}
        test, _ = kept_rows(data, metrics.num_classes)
    train, test = on_one_backend({"y_train": train, "y_test": test}).values()
    for numeric in {_is_numeric(x, train) for x in declared.values()}:
        for batch, names in ((train, _TRAIN), (test, {"y_true": "y_test"})):
            with renamed(**names):
                _check_truth(batch, numeric)
    references = References(train, test, ("y_train", "y_test"))
    with renamed(y_true="y_test"):
        values = []
        for x in declared.values():
            (value,) = evaluate_batch((x,), references.constant(x)._replace(home=NUMPY), False)
            values.append(without_rounding(x, value, test.backend.bits))
    return metrics.shaped(delivered(test.home, values))


def without_rounding(metric: Metric, value: Any, bits: int) -> Any:
    """R2 and its kin give the best constant 0, which rounding must not turn into a gain."""
    if metric.definition.best == "highest" and metric.definition.reads in (
        "values",
        "probabilities",
    ):
        return np.where((value > 0) & (value < (1e-12 if bits == 64 else 1e-6)), 0.0, value)[()]
    return np.float64(value) if type(value) is float else value


def _is_numeric(metric: Metric, batch: Batch) -> bool:
    reads = metric.definition.reads
    return reads == "values" or (reads == "scores" and batch.arrays["y_true"].ndim == 2)


def _check_truth(batch: Batch, numeric: bool) -> None:
    """Scores the truth against itself, which raises for whatever is wrong with it."""
    metric = declaration_of(mean_absolute_error if numeric else hamming_loss).metric
    Resampled((metric,), with_predictions(batch, y_pred=batch.arrays["y_true"]), quiet=True)


class References:
    """Predictions for the rows of ``test`` that need no model. Both truths are already checked.

    ``columns`` is how many classes a model gives scores for, where that is known.
    """

    def __init__(
        self, train: Batch, test: Batch, names: tuple[str, str], columns: int | None = None
    ) -> None:
        truths = [x.arrays["y_true"] for x in (train, test)]
        if truths[0].shape[1:] != truths[1].shape[1:]:
            outputs = [sum(x.shape[1:]) or 1 for x in truths]
            raise ValueError(
                f"{names[0]} has {outputs[0]} outputs, but {names[1]} has {outputs[1]}; they must "
                "be of the same task"
            )
        self._backend, self._names, self._columns = test.backend, names, columns
        labels = [
            y if x.layout.names is None else Coded(y.astype(np.intp), x.layout.names)
            for x, y in zip((train, test), truths, strict=True)
        ]
        (self._seen, y), text = shared_codes(dict(zip(names, labels, strict=True)))
        self._train = train
        self._test = test._replace(
            arrays={**test.arrays, "y_true": y}, layout=test.layout._replace(names=text)
        )

    def constant(self, metric: Metric) -> Batch:
        backend, y, reads = self._backend, self._test.arrays["y_true"], metric.definition.reads
        if reads == "values" or y.ndim == 2:
            means = self._means
            return self._predicting(metric, means > 0.5 if reads == "labels" else means)
        classes = self._classes(metric)
        weights = self._weights
        index = self._column(self._seen, classes, self._names[0])
        totals = backend.scatter_add(
            index, backend.xp.ones_like(index) if weights is None else weights, len(classes)
        )
        (totals,) = backend.fetch([totals])
        if reads == "labels":
            return self._predicting(
                metric, backend.asarray(classes[totals.argmax()], backend.index)
            )
        return self._predicting(
            metric, backend.asarray(totals / totals.sum(), backend.real), classes
        )

    def perfect(self, metric: Metric) -> Batch:
        backend, y, reads = self._backend, self._test.arrays["y_true"], metric.definition.reads
        if reads in ("values", "labels") or y.ndim == 2:
            return with_predictions(self._test, **{SOURCES[reads][0]: y})
        classes = self._classes(metric)
        certain = self._column(y, classes, self._names[1])[:, None] == backend.arange(len(classes))
        return self._predicting(metric, certain, classes, per_row=True)

    def _predicting(
        self, metric: Metric, x: Array, classes: Sequence[int] = (), *, per_row: bool = False
    ) -> Batch:
        if not per_row:
            x = self._backend.xp.broadcast_to(x, (self._test.arrays["y_true"].shape[0], *x.shape))
        batch = with_predictions(self._test, **{SOURCES[metric.definition.reads][0]: x})
        # The test rows may lack a class, and could then not tell which column is which.
        known = (tuple(classes),) if classes else None
        return batch._replace(layout=batch.layout._replace(classes=known))

    @cached_property
    def _weights(self) -> Array | None:
        """Of each training label: 0 in masked cells. None if all count alike."""
        xp, arrays, real = self._backend.xp, self._train.arrays, self._backend.real
        weights = xp.astype(arrays[CELLS], real) if CELLS in arrays else None
        if "sample_weight" not in arrays:
            return weights
        given = xp.astype(arrays["sample_weight"], real)
        given = given if self._seen.ndim == 1 else given[:, None]
        return given if weights is None else given * weights

    @cached_property
    def _means(self) -> Array:
        backend, xp, weights = self._backend, self._backend.xp, self._weights
        y = xp.astype(self._seen, backend.real, copy=False)
        if weights is not None:
            y, total = xp.where(weights > 0, y, xp.zeros_like(y)), backend.total(weights, axis=0)
            if not xp.all(total > 0):
                raise ValueError(f"an output of {self._names[0]} has no weight; leave it out")

        def mean(x: Array) -> Array:
            if weights is None:
                return backend.total(x, axis=0) / x.shape[0]
            return backend.total(weights * x, axis=0) / total

        # The second round makes the mean of a constant that very constant.
        return xp.asarray((rough := mean(y)) + mean(y - rough))

    def positive_is_lesser(self, metric: Metric) -> bool:
        """Whether the metric takes a single score to be for the lesser of two classes."""
        names, lesser = self._test.layout.names, self._classes(metric)[0]
        spelt = names[lesser] if names and lesser < len(names) else lesser
        return metric.named_options.get("pos_label") == spelt

    def check_columns(self, metric: Metric) -> None:
        """Alone, a split that lacks a class may take its labels for column numbers."""
        classes, y = self._classes(metric), self._test.arrays["y_true"]
        found = self._backend.distinct(y, None)
        looks_like_ids = self._test.layout.names is None and 0 <= found[0] <= found[-1] < len(
            classes
        )
        if looks_like_ids and classes != list(range(len(classes))):
            raise ValueError(
                f"y_true has only {found.tolist()} of the classes {classes}, which could be "
                "taken for column numbers. Encode the classes from 0, or give the metrics labels="
            )

    def _classes(self, metric: Metric) -> list[int]:
        layout, named = self._test.layout, metric.named_options.get("labels")
        if named and metric.definition.reads != "labels":
            if layout.names is None:
                return sorted(map(int, named))
            extended = [*layout.names, *(x for x in sorted(named) if x not in layout.names)]
            return [extended.index(x) for x in sorted(named)]
        if layout.num_classes is not None:
            return list(range(max(layout.num_classes, 2)))
        found = [self._backend.distinct(y, None) for y in (self._seen, self._test.arrays["y_true"])]
        classes = sorted({int(label) for labels in found for label in labels})
        count = max(self._columns or 2, len(classes))
        if layout.names is None and classes[0] >= 0 and classes[-1] < count:
            return list(range(count))
        if len(classes) == 1 and metric.definition.reads != "labels":
            raise ValueError(f"{' and '.join(self._names)} have one class. Name all with labels=")
        return classes

    def _column(self, y: Array, classes: Sequence[int], argument: str) -> Array:
        backend, xp = self._backend, self._backend.xp
        y, order = xp.astype(y, backend.index, copy=False), np.argsort(classes)
        ordered = backend.asarray(np.array(classes)[order], backend.index)
        place = xp.searchsorted(ordered, y)
        if not xp.all(backend.lookup(ordered, place) == y):
            raise ValueError(f"{argument} holds a class that labels= lacks; name every class")
        return backend.lookup(backend.asarray(order, backend.index), place)

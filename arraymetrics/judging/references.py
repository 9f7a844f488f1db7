"""Predictions to hold a model against: a constant, and the truth itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY
from ..engine.metric import Metric, metric
from ..engine.one_shot import evaluate_batch
from ..inputs.batch import Batch
from ..inputs.conversion import Coded
from ..inputs.text import share_names
from ..metrics.targets import error
from ..statistics.predictions import SOURCES
from ..statistics.rows import Rows
from ..statistics.totals import Formula
from .batches import row_count, with_predictions

_SAMPLE = 2**14


@metric(reads="values", best=None, cellwise=True)
def _mean_error(rows: Rows) -> Formula:
    return rows.mean("error", error(rows))


def score_of(metric: Metric, batch: Batch) -> Any:
    """A metric's value, left on the host."""
    (value,) = evaluate_batch((metric,), batch._replace(home=NUMPY), False)
    return value


def without_rounding(metric: Metric, value: Any, bits: int) -> Any:
    """R2 and its kin give the best constant 0, which rounding must not turn into a gain."""
    definition = metric.definition
    if definition.best == "highest" and definition.reads in ("values", "probabilities"):
        rounding = 1e-12 if bits == 64 else 1e-6
        return np.where((value > 0) & (value < rounding), 0.0, value)[()]
    return np.float64(value) if type(value) is float else value


class References:
    """Predictions for the rows of ``test`` that need no model. Class labels are already checked.

    Errors call the two batches by their ``names``. ``columns`` is how many classes a model gives
    scores for, where that is known.
    """

    def __init__(
        self, train: Batch, test: Batch, names: tuple[str, str], columns: int | None = None
    ) -> None:
        self._backend, self._columns = test.backend, columns
        self._train_name, self._test_name = names
        outputs = [sum(batch.arrays["y_true"].shape[1:]) or 1 for batch in (train, test)]
        if outputs[0] != outputs[1]:
            raise ValueError(
                f"{names[0]} has {outputs[0]} outputs, but {names[1]} has {outputs[1]}; they must "
                "be of the same task"
            )
        truths = {self._train_name: _truth(train), self._test_name: _truth(test)}
        text = share_names(truths, names)
        self._y_train, self._y_test = truths[self._train_name], truths[self._test_name]
        self._train = train
        arrays = {**test.arrays, "y_true": self._y_test}
        self._test = test._replace(arrays=arrays, schema=test.schema._replace(names=text))

    def constant(self, metric: Metric) -> Batch:
        """The test rows, each with the one prediction that suits the training rows best."""
        backend, reads = self._backend, metric.definition.reads
        classes: Sequence[int] = ()
        if reads == "values" or self._y_test.ndim == 2:
            x = backend.asarray(self._means, backend.real)
            x = x > 0.5 if reads == "labels" else x
        elif reads == "labels":
            labels = self._classes(metric)
            x = backend.asarray(labels[self._frequencies(labels).argmax()], backend.index)
        else:
            classes = self._classes(metric)
            x = backend.asarray(self._frequencies(classes), backend.real)
        return self._predicting(metric, _in_every_row(self._test, x), classes)

    def perfect(self, metric: Metric) -> Batch:
        """The test rows, each with its own truth as the prediction."""
        if metric.definition.reads in ("values", "labels") or self._y_test.ndim == 2:
            return self._predicting(metric, self._y_test)
        classes = self._classes(metric)
        column = self._column(self._y_test, classes, self._test_name)
        certain = column[:, None] == self._backend.arange(len(classes))
        return self._predicting(metric, certain, classes)

    def positive_is_lesser(self, metric: Metric) -> bool:
        """Whether the metric takes a single score to be for the lesser of two classes."""
        names, lesser = self._test.schema.names, self._classes(metric)[0]
        spelt = names[lesser] if names and lesser < len(names) else lesser
        return metric.named_options.get("pos_label") == spelt

    def check_columns(self, metric: Metric) -> None:
        """Alone, a split that lacks a class may take its labels for column numbers."""
        classes, (_, found) = self._classes(metric), self._found
        if self._are_ids(found, len(classes)) and classes != list(range(len(classes))):
            raise ValueError(
                f"y_true has only {found} of the classes {classes}, which could be taken for "
                "column numbers. Encode the classes from 0, or give the metrics labels="
            )

    def _predicting(self, metric: Metric, x: Array, classes: Sequence[int] = ()) -> Batch:
        batch = with_predictions(self._test, **{SOURCES[metric.definition.reads][0]: x})
        # The test rows may lack a class, and could then not tell which column is which.
        known = (tuple(classes),) if classes else None
        return batch._replace(schema=batch.schema._replace(classes=known))

    @cached_property
    def _means(self) -> Array:
        """Of the training truth. The second round makes that of a constant the very constant."""
        arrays, _, backend, _ = first = self._train
        if backend.host and arrays.keys() == {"y_true"}:  # Then any sample has weight.
            first = first._replace(arrays={"y_true": backend.sample(arrays["y_true"], _SAMPLE)})
        rough = self._mean_from(np.zeros(self._y_train.shape[1:]), first)
        return self._mean_from(rough, self._train)

    def _mean_from(self, guess: Array, batch: Batch) -> Array:
        """The mean truth, as a guess plus its mean error."""
        backend, guess = self._backend, guess.astype(f"float{self._backend.bits}")
        predicted = _in_every_row(batch, backend.asarray(guess, backend.real))
        shortfall = score_of(_mean_error(), with_predictions(batch, y_pred=predicted))
        if not np.isfinite(shortfall).all():
            raise ValueError(
                f"an output of {self._train_name} has no weight, or is too large to add up. Leave "
                "it out, or scale it down"
            )
        return np.add(guess, shortfall, dtype=np.float64)

    def _frequencies(self, classes: Sequence[int]) -> Array:
        """Each class's share of the training rows' weight, on the host."""
        backend, xp = self._backend, self._backend.xp
        column = self._column(self._y_train, classes, self._train_name)
        weights = self._train.arrays.get("sample_weight")
        weights = xp.ones_like(column) if weights is None else xp.astype(weights, backend.real)
        (totals,) = backend.fetch([backend.scatter_add(column, weights, len(classes))])
        return totals / totals.sum()

    @cached_property
    def _found(self) -> list[list[int]]:
        """The sorted labels of the training rows, and those of the test rows."""
        found = (self._backend.distinct(y, None) for y in (self._y_train, self._y_test))
        return [[int(label) for label in labels] for labels in found]

    def _are_ids(self, ordered: Sequence[int], count: int) -> bool:
        return self._test.schema.names is None and ordered[0] >= 0 and ordered[-1] < count

    def _classes(self, metric: Metric) -> list[int]:
        """The label that each column of a prediction stands for."""
        schema, has_columns = self._test.schema, metric.definition.reads != "labels"
        if has_columns and (named := metric.named_options.get("labels")):
            return _codes(sorted(named), schema.names)
        if schema.num_classes is not None:
            return list(range(max(schema.num_classes, 2)))
        classes = sorted(set().union(*self._found))
        count = max(self._columns or 2, len(classes))
        if self._are_ids(classes, count):
            return list(range(count))
        if has_columns and len(classes) == 1:
            raise ValueError(
                f"{self._train_name} and {self._test_name} have one class. Name all with labels="
            )
        return classes

    def _column(self, y: Array, classes: Sequence[int], argument: str) -> Array:
        """Each label's position among the classes."""
        backend, xp = self._backend, self._backend.xp
        y, order = xp.astype(y, backend.index, copy=False), np.argsort(classes)
        ordered = backend.asarray(np.array(classes)[order], backend.index)
        place = xp.searchsorted(ordered, y)
        if not xp.all(backend.lookup(ordered, place) == y):
            raise ValueError(f"{argument} holds a class that labels= lacks; name every class")
        return backend.lookup(backend.asarray(order, backend.index), place)


def _truth(batch: Batch) -> Array:
    """``y_true``, with its names if it is text."""
    y, names = batch.arrays["y_true"], batch.schema.names
    return y if names is None else Coded(np.nan_to_num(y, nan=-1).astype(np.intp), names)


def _in_every_row(batch: Batch, x: Array) -> Array:
    return batch.backend.xp.broadcast_to(x, (row_count(batch), *x.shape))


def _codes(labels: Sequence[Any], names: Sequence[Any] | None) -> list[int]:
    """Labels as the columns hold them. Text that no row has is numbered after the rest."""
    if names is None:
        return [int(label) for label in labels]
    extended = [*names, *(label for label in labels if label not in names)]
    return [extended.index(label) for label in labels]

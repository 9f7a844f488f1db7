"""Predictions to hold a model against: a constant, and the truth itself."""

from collections.abc import Sequence
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from .._cache import lazy_property
from .._typing import Array
from ..backends import NUMPY
from ..core.decorator import metric
from ..core.metric import Metric, declaration_of
from ..core.one_shot import evaluate_batch, measured
from ..core.plan import start_for
from ..core.resampled import estimated
from ..inputs.batch import Batch
from ..inputs.classes import Classes
from ..inputs.schema import CELLS, PREDICTIONS, Column
from ..inputs.task import SOURCES
from ..tracing.errors import TracingError
from .alignment import has_classes, ranks_lists
from .batches import row_count, with_predictions, with_task
from .search import Merit, best_of, best_values, commonest_first, label_sets

_SAMPLE = 2**14


@metric
def _mean_error(y_true: Array, y_pred: Array) -> Array:
    return array_namespace(y_true, y_pred).mean(y_true - y_pred, axis=0)


def score_of(metric: Metric, batch: Batch) -> Any:
    """A metric's value, left on the host."""
    (value,) = evaluate_batch((metric,), batch._replace(output_backend=NUMPY), False)
    return value


@np.errstate(all="ignore")
def quiet_score(metric: Metric, batch: Batch) -> tuple[Any, list[str]]:
    """A metric's value on the host, and what it would have warned of."""
    batch = batch._replace(schema=batch.schema._replace(partial=True))
    return estimated(*measured((metric,), batch), quiet=True)


def without_rounding(metric: Metric, value: Any, bits: int) -> Any:
    """R2 and its kin give the best constant 0, which rounding must not turn into a gain."""
    definition = metric.definition
    if definition.best == "highest" and definition.reads in ("values", "probabilities"):
        rounding = 1e-12 if bits == 64 else 1e-6
        return np.where((value > 0) & (value < rounding), 0.0, value)[()]
    return np.float64(value) if type(value) is float else value


class References:
    """Predictions for the rows of ``test`` that need no model.

    The two batches are ``aligned``, their labels are checked, and errors call them by ``names``.
    """

    def __init__(self, train: Batch, test: Batch, names: tuple[str, str]) -> None:
        self._backend, self._train, self._test = test.backend, train, test
        self._train_name, self._test_name = names
        self._y_train, self._y_test = train.arrays["y_true"], test.arrays["y_true"]
        self._classes: dict[Metric, Classes] = {}
        self._best: dict[Metric, Array] = {}
        self._shares: dict[tuple[int, ...], Array] = {}

    def constant(self, metric: Metric) -> Batch:
        """The test rows, each with the one prediction that suits the training rows best."""
        return self._always(metric, self.best(metric))

    def best(self, metric: Metric) -> Array:
        """That prediction, on the host; for scores of classes, with an entry for each class."""
        if metric not in self._best:
            self._best[metric] = np.asarray(self._searched(metric))
        return self._best[metric]

    def _searched(self, metric: Metric) -> Array:
        reads = metric.definition.reads
        if reads == "clusters" or self._ties_all(metric):
            return np.zeros(self._y_test.shape[1:], int if reads == "clusters" else float)
        if reads == "values":
            return self._best_values(metric)
        if self._y_test.ndim == 2:
            means = self._means
            if reads != "labels":
                return means
            if self._test.schema.task.options.multilabel is False:
                rows = (np.arange(len(means)) == x for x in commonest_first(means))
                return best_of(self._merit(metric), rows)
            return best_of(self._merit(metric), label_sets(means))
        if reads == "labels":
            classes = self._resolved(metric).found(predicted=False) or ()
        else:
            classes = self._columns(metric)
        shares = self._frequencies(tuple(classes))
        merit = self._merit(metric, (np.array(classes), shares))
        if reads == "labels":
            return best_of(merit, np.array(classes)[commonest_first(shares)])
        certain = 1.0 * (np.arange(len(shares)) == shares.argmax())
        margins = [2 * certain - 1] if reads == "scores" else []
        return best_of(merit, [shares, certain, *margins])

    def _best_values(self, metric: Metric) -> Array:
        mean, arrays = self._means, self._host.arrays
        truth = arrays["y_true"]
        if self._is_too_long(mean):
            mean = self._backend.to_host(self._whole_means)
            truth = np.where(arrays.get(CELLS, True), truth, mean)
        else:
            truth = np.asarray(truth, np.float64)
            truth = np.where(arrays[CELLS], truth, np.nan) if CELLS in arrays else truth
        if (count := len(metric.needs[0].quantiles)) > 1 and truth.ndim == 1:
            mean, truth = np.repeat(mean, count), truth[:, None]
        return best_values(self._merit(metric), np.asarray(mean), truth)

    def _merit(self, metric: Metric, tally: tuple[Array, Array] | None = None) -> Merit:
        """Scores constants on the training rows, for which a ``tally`` of classes can stand."""
        rows = self._host
        if metric.definition.best is None or not rows.arrays.keys() >= set(metric.inputs):
            return lambda _: -inf
        if tally is not None and not metric.inputs:
            arrays = dict(zip(("y_true", "sample_weight"), tally, strict=True))
            given = (x for x in rows.schema.columns if x.name in PREDICTIONS)
            columns = (*(Column(n, x.dtype.name, ()) for n, x in arrays.items()), *given)
            rows = rows._replace(arrays=arrays, schema=rows.schema._replace(columns=columns))
        sign = 1 if metric.definition.best == "highest" else -1
        own = References(rows, rows, (self._train_name, self._train_name))

        def merit(x: Array) -> float:
            try:
                value = quiet_score(metric, own._always(metric, np.asarray(x)))[0]
            except ValueError:  # The constant is outside the metric's domain.
                return -inf
            value = nan if isinstance(value, tuple | dict) else float(np.mean(value))
            return sign * value if value == value else -inf

        return merit

    @lazy_property
    def _host(self) -> Batch:
        """The training rows. The search is in float64, so that every backend finds the same."""
        return on_host(self._train)

    def _always(self, metric: Metric, x: Array) -> Batch:
        backend, reads = self._backend, metric.definition.reads
        if reads == "values" and (x.dtype.kind != "f" or self._needs_integers(metric)):
            x = backend.asarray(x.round(), self._y_test.dtype)
        else:
            x = backend.asarray(x, {"f": backend.real, "i": backend.index}.get(x.dtype.kind))
        return self._predicting(metric, _in_every_row(self._test, x))

    def perfect(self, metric: Metric) -> Batch:
        """The test rows, each with its own truth as the prediction."""
        if not self._has_columns(metric):
            return self._predicting(metric, self._y_test)
        classes = self._columns(metric)
        column = self._column(self._y_test, classes, self._test_name)
        return self._predicting(metric, (self._backend.arange(len(classes))[:, None] == column).T)

    def _has_columns(self, metric: Metric) -> bool:
        """Whether the predictions are scores for classes, of which the truth names one."""
        is_scored = has_classes(metric) and metric.definition.reads != "labels"
        return is_scored and self._y_test.ndim == 1

    def _ties_all(self, metric: Metric) -> bool:
        """Whether documents have no fixed places, for which scores could be learned."""
        if not ranks_lists(metric) or self._y_test.ndim == 1:
            return metric.definition.reads == "scores" and not has_classes(metric)
        return self._y_train.shape[1:] != self._y_test.shape[1:] or CELLS in self._train.arrays

    def _needs_integers(self, metric: Metric) -> bool:
        """A metric of images may take the range of the pixels from their dtype."""
        if self._backend.xp.isdtype(self._y_test.dtype, "real floating"):
            return False
        floats = self._backend.zeros(self._y_test.shape[1:], self._backend.real)
        try:
            start_for((metric,), self._predicting(metric, _in_every_row(self._test, floats)).schema)
        except ValueError:
            return True
        return False

    def _positive_is_lesser(self, metric: Metric) -> bool:
        """Whether the metric takes a single score to be for the lesser of two classes."""
        positive = self._resolved(metric).of_score("y_proba", metric.needs[0].pos_label).positive
        return positive == self._columns(metric)[0]

    def _predicting(self, metric: Metric, x: Array) -> Batch:
        reads = metric.definition.reads
        if (count := len(metric.needs[0].quantiles)) > 1 and x.ndim == 1:
            x = self._backend.xp.broadcast_to(x[:, None], (x.shape[0], count))
        if not self._has_columns(metric):
            return with_predictions(self._test, **{SOURCES[reads][0]: x})
        labels = tuple(self._resolved(metric).spelled(self._columns(metric)))
        test = with_task(self._test, self._test.schema.task._replace(column_labels=labels))
        xp, real = self._backend.xp, self._backend.real
        if reads == "logits":
            x = xp.log(self._backend.clip(xp.astype(x, real), 1e-30, 1.0))
        batch, given = with_predictions(test, **{SOURCES[reads][0]: x}), test.schema.source(reads)
        if len(labels) == 2 and (not given.shape if given else not _takes(metric, batch)):
            # A metric may be written for a single score, and not for a column of each class.
            column = 0 if given and self._positive_is_lesser(metric) else 1
            single = x[:, column] - x[:, 1 - column] if reads == "logits" else x[:, column]
            return with_predictions(test, **{SOURCES[reads][0]: single})
        return batch

    def _resolved(self, metric: Metric) -> Classes:
        """The classes as the metric reads them beside the model's own predictions, if any."""
        if metric not in self._classes:
            self._classes[metric] = Classes(self._test.schema, metric.needs)
        return self._classes[metric]

    def _columns(self, metric: Metric) -> Sequence[int]:
        """The label that each column of a prediction stands for."""
        classes = self._resolved(metric).of_constant()
        if len(classes) == 1:
            raise ValueError(
                f"{self._train_name} and {self._test_name} have one class. Name all with labels="
            )
        return classes

    @lazy_property
    def _means(self) -> Array:
        """Of the training truth. The second round makes that of a constant the very constant."""
        arrays, _, backend, _ = first = self._train
        if backend.host and arrays.keys() == {"y_true"}:  # Then any sample has weight.
            first = first._replace(arrays={"y_true": backend.sample(arrays["y_true"], _SAMPLE)})
        rough = self._mean_from(np.zeros(self._y_train.shape[1:]), first)
        return self._mean_from(rough, self._train)

    def _is_too_long(self, means: Array) -> bool:
        """Whether the truth is integers, such as timestamps, that a float would round."""
        dtype, bits = self._backend.dtype_name(self._y_train), self._backend.bits
        return "int" in dtype and bool((np.abs(means) >= 2 ** (53 if bits == 64 else 24)).any())

    @lazy_property
    def _whole_means(self) -> Array:
        """The nearest integers, found from a row of the truth."""
        backend, start = self._backend, self._y_train[0, ...]
        for _ in range(2):
            batch = with_predictions(self._train, y_pred=_in_every_row(self._train, start))
            step = np.round(score_of(declaration_of(_mean_error).metric, batch))
            up, down = (backend.asarray(np.maximum(x, 0), start.dtype) for x in (step, -step))
            start = start + up - down
        return start

    def _mean_from(self, guess: Array, batch: Batch) -> Array:
        """The mean truth, as a guess plus its mean error."""
        backend, guess = self._backend, guess.astype(f"float{self._backend.bits}")
        predicted = _in_every_row(batch, backend.asarray(guess, backend.real))
        shortfall = score_of(
            declaration_of(_mean_error).metric, with_predictions(batch, y_pred=predicted)
        )
        if not np.isfinite(shortfall).all():
            raise ValueError(
                f"an output of {self._train_name} has no weight, or is too large to add up. Leave "
                "it out, or scale it down"
            )
        return np.add(guess, shortfall, dtype=np.float64)

    def _frequencies(self, classes: tuple[int, ...]) -> Array:
        """Each class's share of the training rows' weight, on the host."""
        if classes in self._shares:
            return self._shares[classes]
        backend, xp = self._backend, self._backend.xp
        column = self._column(self._y_train, classes, self._train_name)
        weights = self._train.arrays.get("sample_weight")
        weights = xp.ones_like(column) if weights is None else xp.astype(weights, backend.real)
        (totals,) = backend.fetch([backend.scatter_add(column, weights, len(classes))])
        return self._shares.setdefault(classes, np.float64(totals) / totals.sum(dtype=float))

    def _column(self, y: Array, classes: Sequence[int], argument: str) -> Array:
        """Each label's position among the classes."""
        backend, xp = self._backend, self._backend.xp
        y, order = xp.astype(y, backend.index, copy=False), np.argsort(classes)
        if list(classes) == list(range(len(classes))) and 0 <= xp.min(y) <= xp.max(y) < len(
            classes
        ):
            return y
        ordered = backend.asarray(np.array(classes)[order], backend.index)
        place = xp.searchsorted(ordered, y)
        if not xp.all(backend.lookup(ordered, place) == y):
            raise ValueError(
                f"{argument} holds a class that is out of range, or that labels= lacks"
            )
        return backend.lookup(backend.asarray(order, backend.index), place)


def _takes(metric: Metric, batch: Batch) -> bool:
    try:
        start_for((metric,), batch.schema)
    except TracingError:
        return False
    return True


def _in_every_row(batch: Batch, x: Array) -> Array:
    return batch.backend.xp.broadcast_to(x, (row_count(batch), *x.shape))


def on_host(batch: Batch) -> Batch:
    arrays, schema, backend, _ = batch
    if not backend.host:
        is_float = partial(backend.xp.isdtype, kind="real floating")
        arrays = {
            name: np.float64(backend.to_host(backend.xp.astype(x, backend.real)))
            if is_float(x.dtype)
            else backend.to_host(x)
            for name, x in arrays.items()
        }
    columns = tuple(x._replace(dtype=NUMPY.dtype_name(arrays[x.name])) for x in schema.columns)
    return Batch(arrays, schema._replace(columns=columns, bits=64), NUMPY, NUMPY)

"""The metrics and the data that a judging tool is given."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of, library_of
from ..backends.program import MASK
from ..engine.metric import Metric, declaration_of
from ..engine.metric_set import MetricSet
from ..engine.resampled import rows_at
from ..inputs.batch import Batch, moved, read_batch
from ..inputs.containers import Coded, to_numpy
from ..inputs.faults import Cause, error_for
from ..inputs.layout import PREDICTIONS, Column, flattened
from ..inputs.lazy import SparseRows
from ..metrics.thresholds import is_ours
from ..statistics.predictions import SOURCES

Function: TypeAlias = Callable[..., Any]
Metrics: TypeAlias = Function | MetricSet | Mapping[str, Function] | Iterable[Function]

_DATA = ("y_true", *PREDICTIONS, "sample_weight", MASK)


class Chosen(NamedTuple):
    """Metrics by name. One that this library did not declare stays a plain function."""

    metrics: dict[str, Metric | Function]
    num_classes: int | None
    alone: bool

    def declared(self, why: str) -> dict[str, Metric]:
        for name, metric in self.metrics.items():
            if not isinstance(metric, Metric):
                raise TypeError(f"{name} is not an arraymetrics metric, so {why} is not known")
        return {name: x for name, x in self.metrics.items() if isinstance(x, Metric)}

    def shaped(self, results: Iterable[Any]) -> Any:
        """One result for a function, and a dict for a set."""
        return next(iter(results)) if self.alone else dict(zip(self.metrics, results, strict=True))


def chosen(metrics: Metrics, num_classes: int | None) -> Chosen:
    if isinstance(metrics, str) or not (callable(metrics) or isinstance(metrics, Iterable)):
        raise TypeError(
            f"pass a metric function, such as f1_score, or a MetricSet, not {metrics!r}"
        )
    alone = callable(metrics) and not isinstance(metrics, MetricSet)
    if isinstance(metrics, MetricSet):
        if metrics.num_groups is not None:
            raise ValueError("this set has num_groups=; drop it, and judge one group with mask=")
        if metrics.num_classes is not None and num_classes not in (None, metrics.num_classes):
            raise ValueError(f"num_classes is {num_classes}, but {metrics.num_classes} in the set")
        num_classes, metrics = metrics.num_classes or num_classes, metrics.metrics
    elif callable(metrics):
        if not is_ours(metrics):
            name = getattr(getattr(metrics, "func", metrics), "__name__", "metric")
            return Chosen({name: metrics}, num_classes, True)
        metrics = [metrics]
    whole = MetricSet(metrics, num_classes=num_classes)
    declared = {name: declaration_of(x).metric for name, x in whole.metrics.items()}
    for name, metric in declared.items():
        if metric.definition.result != "fixed":
            raise not_scalar(name)
    return Chosen(dict(declared), whole.num_classes, alone)


def not_scalar(name: str) -> ValueError:
    return ValueError(
        f"{name} does not give a single number here. Choose a metric that does, or set its "
        "average= or multioutput= with functools.partial"
    )


def named_predictions(metrics: Chosen, predictions: ArrayLike) -> dict[str, ArrayLike]:
    """Predictions that came without a name, under the names that the metrics read.

    Beside metrics of probabilities or scores, those of labels derive theirs from probabilities.
    """
    if isinstance(predictions, Mapping):
        return dict(predictions)
    reads = {x.definition.reads for x in metrics.metrics.values() if isinstance(x, Metric)}
    if not reads:  # Scores may have a column for each class, but only labels may be text.
        text = library_of(predictions) is None and isinstance(
            to_numpy("y_pred", predictions), Coded
        )
        reads = {"labels" if text else "scores"}
    if "labels" in reads and reads & {"probabilities", "scores"}:
        reads = reads - {"labels"} | {"probabilities"}
    return {SOURCES[kind][0]: predictions for kind in sorted(reads)}


@contextmanager
def renamed(**names: str) -> Iterator[None]:
    """Makes errors call the data arguments what the caller did."""
    try:
        yield
    except (TypeError, ValueError) as error:
        words = rf"\b({'|'.join(names)})\b"
        error.args = (re.sub(words, lambda match: names[match[0]], str(error)),)
        raise


@contextmanager
def within(argument: str) -> Iterator[None]:
    """Makes errors say which of several sets of data is at fault."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"in {argument}: {error}",)
        raise


def kept_rows(data: Mapping[str, ArrayLike], num_classes: int | None) -> tuple[Batch, Array | None]:
    """Flat, concrete columns without the masked rows; and which were kept, unless all were."""
    if unknown := [name for name in data if name not in _DATA]:
        raise ValueError(f"{unknown[0]!r} is not a data argument; use {', '.join(_DATA)}")
    if data.get("y_true") is None:
        raise ValueError("y_true is needed, but was not given")
    given = {name: data[name] for name in _DATA if data.get(name) is not None}
    arrays, layout, backend, home = read_batch(given, num_classes)
    require_concrete(backend)
    if 0 in arrays["y_true"].shape:
        raise ValueError("there are no rows to score: y_true is empty")
    arrays = {
        name: np.asarray(x) if isinstance(x, SparseRows) else backend.on_one_device(x)
        for name, x in arrays.items()
    }
    backend = backend if backend.host else backend_of(arrays)  # Which no longer spans devices.
    xp, columns, kept = backend.xp, dict(flattened(backend.xp, layout, arrays)), None
    if (mask := columns.pop(MASK, None)) is not None:
        if mask.dtype != xp.bool and not xp.all((mask == 0) | (mask == 1)):
            raise error_for(Cause.NOT_BOOLEAN.at(MASK))
        kept = xp.nonzero(mask)[0]
        if not kept.shape[0]:
            raise ValueError("there are no rows to score: mask keeps no row")
        if kept.shape[0] == mask.shape[0]:
            kept = None
        else:
            columns = rows_at(backend, columns, kept)
    described = tuple(column for column in layout.columns if column.name != MASK)
    return Batch(columns, layout._replace(columns=described, row_axes=None), backend, home), kept


def gathered(data: dict[str, ArrayLike]) -> dict[str, ArrayLike]:
    """Arguments whose rows lie elsewhere, brought into this process."""
    backend: Any = backend_of(data)
    return backend.gathered(data) if backend.lazy else data


def require_concrete(backend: Backend) -> None:
    if backend.traced:
        raise ValueError(
            "this tool reads the values, so it cannot run under a trace such as jax.jit. Call it "
            "outside, on concrete arrays"
        )


def with_predictions(batch: Batch, **predictions: Array) -> Batch:
    """The same rows, with these predictions in place of any that they had."""
    arrays = {name: x for name, x in batch.arrays.items() if name not in PREDICTIONS}
    columns = [column for column in batch.layout.columns if column.name not in PREDICTIONS]
    for name, x in predictions.items():
        columns.append(Column(name, batch.backend.dtype_name(x), tuple(x.shape[1:])))
    layout = batch.layout._replace(columns=tuple(columns))
    return batch._replace(arrays=arrays | predictions, layout=layout)


def shared_codes(labels: Mapping[str, Array]) -> tuple[list[Array], tuple[Any, ...] | None]:
    """Labels that are text as positions in one sorted tuple, with NaN where one is missing."""
    text = [name for name, x in labels.items() if isinstance(x, Coded)]
    if not text:
        return list(labels.values()), None
    mixed = ValueError(f"{' and '.join(labels)} mix text and numbers; convert them to one type")
    if len(text) < len(labels):
        raise mixed
    try:
        names: Sequence[Any] = sorted({name for x in labels.values() for name in x.names})
    except TypeError:
        raise mixed from None
    place = {name: at for at, name in enumerate(names)}
    codes = []
    for x in labels.values():
        missing = [np.nan] if x.codes.min(initial=0) < 0 else []
        codes.append(np.array([place[name] for name in x.names] + missing)[x.codes])
    return codes, tuple(names)


def on_one_backend(batches: Mapping[str, Batch]) -> dict[str, Batch]:
    """Rows on the host join those that are on a device."""
    away = {name: x for name, x in batches.items() if x.home is not NUMPY}
    if (
        len({x.home for x in away.values()}) > 1
    ):  # Raises, unless they differ in nothing that counts.
        backend_of({name: x.home.zeros((1,), x.home.real) for name, x in away.items()})
    if not away:
        return dict(batches)
    _, _, backend, home = min(away.values(), key=lambda x: x.backend.host)

    def joined(batch: Batch) -> Batch:
        if batch.backend is backend:
            return batch._replace(home=home)
        arrays = {name: moved(name, x, backend) for name, x in batch.arrays.items()}
        columns = tuple(
            column._replace(dtype=backend.dtype_name(arrays[column.name]))
            for column in batch.layout.columns
        )
        return Batch(
            arrays, batch.layout._replace(columns=columns, bits=backend.bits), backend, home
        )

    return {name: joined(batch) for name, batch in batches.items()}

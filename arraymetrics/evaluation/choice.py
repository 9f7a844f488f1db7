"""The metrics that an evaluation tool is given: one function, several, or a set."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, cast, overload

from .._typing import Array, ArrayLike, P
from ..backends import library_of
from ..core.arguments import data_for
from ..core.declarations import agreed, by_name, declared_together
from ..core.metric import Function, Metric, definition_of, unwrapped
from ..core.parts import divided, read_by
from ..core.plan import task_for
from ..inputs.batch import Batch
from ..inputs.conversion import Coded, to_numpy
from ..inputs.schema import PREDICTIONS
from ..inputs.task import SOURCES, InputOptions, Task
from ..metric_set import MetricSet
from .batches import kept_rows

Several: TypeAlias = MetricSet | Mapping[str, Function] | Iterable[Function]
Metrics: TypeAlias = Function | Several

R = TypeVar("R")


class _Tool(Protocol[P, R]):
    @overload
    def __call__(self, metric: Several, *args: P.args, **kwargs: P.kwargs) -> dict[str, R]: ...
    @overload
    def __call__(self, metric: Function, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _TakesMetric(Protocol[P]):
    def __call__(self, metric: Any, *args: P.args, **kwargs: P.kwargs) -> Any: ...


def for_each_metric(_: type[R]) -> Callable[[_TakesMetric[P]], _Tool[P, R]]:
    """Tells type checkers that a tool gives one result for a metric, and a dict for several."""
    return lambda tool: cast(Any, tool)


class Chosen(NamedTuple):
    """Metrics by name. An undecorated function stays a plain function."""

    metrics: Mapping[str, Metric | Function]
    options: InputOptions
    alone: bool
    """Whether the caller passed one function, and so expects one result."""
    is_part: bool = False
    """Whether some of the data may be for other metrics."""

    @property
    def task(self) -> Task:
        traced = tuple(self.traced.values())
        return task_for(traced, self.options) if traced else Task(self.options)

    def beside(self, names: Collection[str]) -> "Chosen":
        """As they read data of these names, some of which may be optional columns."""
        return self._replace(
            metrics={**self.metrics, **{n: x.beside(names) for n, x in self.traced.items()}}
        )

    def parts(self) -> list["Chosen"]:
        """Those of one part agree on what a row is."""
        parts = divided(self.traced)
        return [self._replace(metrics=x, is_part=True) for x in parts] if len(parts) > 1 else [self]

    @property
    def traced(self) -> dict[str, Metric]:
        return {name: x for name, x in self.metrics.items() if isinstance(x, Metric)}

    def declared(self, needed: str) -> dict[str, Metric]:
        """All the metrics, for a tool that needs something which only a declaration tells."""
        for name, metric in self.metrics.items():
            if not isinstance(metric, Metric):
                raise TypeError(
                    f"{name} is not an arraymetrics metric, so {needed} is not known; "
                    "decorate it with @arraymetrics.metric"
                )
        return self.traced

    def read(self, given: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        """The data that these metrics read."""
        data = {name: x for name, x in given.items() if x is not None}
        data = read_by(self.traced, data) if self.is_part else data
        return data_for(self.traced.values(), data)

    def rows(self, given: Mapping[str, ArrayLike]) -> tuple[Batch, Array | None]:
        return kept_rows(self.read(given), self.task)

    def shaped(self, results: Mapping[str, Any]) -> Any:
        """One result for a function, and a dict for a set."""
        ordered = {name: results[name] for name in self.metrics}
        return ordered.popitem()[1] if self.alone else ordered

    def named_predictions(self, predictions: ArrayLike) -> dict[str, ArrayLike]:
        """Predictions that came without a name, under the names that the metrics read.

        Beside metrics of probabilities or scores, those of labels derive theirs from probabilities.
        """
        if isinstance(predictions, Mapping):
            return dict(predictions)
        definitions = [metric.definition for metric in self.traced.values()]
        reads = {kind for x in definitions for kind in x.all_reads if kind != "columns"}
        inputs = {name for x in definitions for name in x.inputs} - {"y_true"}
        if not reads and (wanted := sorted(inputs.intersection(PREDICTIONS) or inputs)):
            if len(wanted) > 1 and wanted[0] not in PREDICTIONS:
                raise ValueError(f"pass the predictions by name, as {' and '.join(wanted)}")
            return {wanted[0]: predictions}
        if not reads:  # Scores may have a column for each class, but only labels may be text.
            reads = {"labels" if _is_text(predictions) else "scores"}
        if "labels" in reads and reads & {"probabilities", "scores"}:
            reads = reads - {"labels"} | {"probabilities"}
        return {SOURCES[kind][0]: predictions for kind in sorted(reads)}


def chosen(metrics: Metrics, options: InputOptions, *, grouped: bool = False) -> Chosen:
    if isinstance(metrics, MetricSet):
        if metrics.num_groups is not None and not grouped:
            raise ValueError("this set has num_groups=; drop it, or give bootstrap the groups=")
        own = metrics.options._replace(num_groups=None)
        return _of_set(metrics.metrics, agreed(own, options), alone=False)
    if callable(metrics):
        if definition_of(metrics) is not None:
            return _of_set([metrics], options, alone=True)
        name = getattr(unwrapped(metrics), "__name__", "metric")
        return Chosen({name: metrics}, options, alone=True)
    if isinstance(metrics, Iterable) and not isinstance(metrics, str):
        return _of_set(metrics, options, alone=False)
    raise TypeError(f"pass a metric function, such as f1_score, or a MetricSet, not {metrics!r}")


def not_scalar(name: str) -> ValueError:
    return ValueError(
        f"{name} does not give a single number here. Choose a metric that does, or set its "
        "average= or multioutput= with functools.partial"
    )


def _of_set(
    functions: Mapping[str, Function] | Iterable[Function], options: InputOptions, *, alone: bool
) -> Chosen:
    metrics, options = declared_together(by_name(functions), options)
    for name, metric in metrics.items():
        if metric.result != "fixed":
            raise not_scalar(name)
    return Chosen(metrics, options, alone)


def _is_text(x: ArrayLike) -> bool:
    return library_of(x) is None and isinstance(to_numpy("y_pred", x), Coded)

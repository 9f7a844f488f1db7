"""Metrics that disagree on what a row is, such as a pixel or an image, run as separate parts."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from .._typing import Array, ArrayLike
from ..inputs.schema import PREDICTIONS, QUERIES, STANDARD
from ..inputs.task import SOURCES, InputOptions
from .metric import Metric
from .one_shot import evaluate
from .plan import task_for
from .state import State, as_state
from .stream import Stream

Data = dict[str, ArrayLike]


def divided(metrics: Mapping[str, Metric]) -> list[dict[str, Metric]]:
    """In an order that does not depend on that of the metrics."""
    parts: dict[tuple[int, bool, bool], dict[str, Metric]] = {}
    for name, metric in metrics.items():
        needs = metric.needs[0]
        ndim = -1 if needs.row_ndim is None else needs.row_ndim
        kind = ndim, needs.reads == "clusters", QUERIES in metric.optional_columns
        parts.setdefault(kind, {})[name] = metric
    return [parts[kind] for kind in sorted(parts)]


def read_by(metrics: Mapping[str, Metric], data: Mapping[str, ArrayLike]) -> Data:
    """Without the predictions and columns that only other parts read."""
    definitions = [metric.definition for metric in metrics.values()]
    read = {name for x in definitions for kind in x.all_reads for name in SOURCES[kind]}
    read.update(*((*x.columns, *x.inputs) for x in metrics.values()))
    is_shared = set(STANDARD).difference(PREDICTIONS)
    return {name: x for name, x in data.items() if name in read or name in is_shared}


class Parts:
    """Does for several streams what a ``Stream`` does. Their states lie side by side in one."""

    def __init__(
        self, metrics: Mapping[str, Metric], options: InputOptions, capacity: int | None
    ) -> None:
        self.metrics = metrics
        self.declared = tuple(metrics.values())
        self.streams = [
            Stream(part, task_for(tuple(part.values()), options), capacity)
            for part in divided(metrics)
        ]
        self.reads_columns = any(stream.task.columns for stream in self.streams)
        self._only = self.streams[0] if len(self.streams) == 1 else None

    def evaluate(self, data: Data, options: InputOptions) -> tuple[dict[str, Any], Array | None]:
        """The values, and the first part's count of rows."""
        if self._only:
            results, rows = evaluate(self.declared, data, options)
            return dict(zip(self.metrics, results, strict=True)), rows
        values: dict[str, Any] = {}
        for part in (stream.metrics for stream in reversed(self.streams)):
            results, rows = evaluate(tuple(part.values()), read_by(part, data), options)
            values.update(zip(part, results, strict=True))
        return {name: values[name] for name in self.metrics}, rows

    def init(self, data: Data) -> Any:
        if self._only:
            return self._only.init(data)
        return joined([x.init(read_by(x.metrics, data)) for x in self.streams])

    def update(self, state: State | None, data: Data) -> Any:
        if self._only:
            return self._only.update(state, data)
        return self._each(lambda x, own: x.update(own, read_by(x.metrics, data)), state)

    def merge(self, first: State, second: State) -> Any:
        return self._each(Stream.merge, first, second)

    def all_reduce(self, state: State, axis_name: Hashable) -> Any:
        return self._each(lambda stream, own: stream.all_reduce(own, axis_name), state)

    def compute(self, state: State) -> dict[str, Any]:
        if self._only:
            return self._only.compute(state)
        values: dict[str, Any] = {}
        for stream, own in zip(self.streams, self.split(state), strict=True):
            values |= stream.compute(own)
        return {name: values[name] for name in self.metrics}

    def check(self, state: State) -> None:
        """Raises unless it is a state of these metrics."""
        for stream, own in zip(self.streams, self.split(state), strict=True):
            stream.opened(own)

    def split(self, state: Any) -> Iterator[Any]:
        """Each stream's own state; or the whole, for it to refuse, if it has none."""
        for stream in self.streams:
            yield state if state is None or self._only else _own(stream, as_state(state))

    def _each(self, function: Callable[..., State | None], *states: State | None) -> State | None:
        return joined(list(map(function, self.streams, *map(self.split, states))))


def joined(states: list[State | None]) -> State | None:
    present = [state for state in states if state is not None]
    if not present:
        return None
    totals = {key: x for state in present for key, x in state.totals.items()}
    return State(totals, tuple(chunk for state in present for chunk in state.rows))


def _own(stream: Stream, state: State) -> State:
    """At most two parts keep rows, and only one of those has queries."""
    totals = {key: x for key, x in state.totals.items() if key.startswith(stream.fingerprint)}
    by_query = QUERIES in stream.task.columns
    rows = tuple(x for x in state.rows if stream.keeps_rows and (QUERIES in x) == by_query)
    return State(totals or state.totals, rows)

"""The arithmetic on streaming states, for one configuration of metrics."""

import json
from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from .._cache import cached, lazy_property
from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of
from ..graph.program import MASK
from ..inputs.batch import Batch, read_batch, with_outputs
from ..inputs.schema import Metadata, Schema
from ..inputs.task import Task
from ..statistics import double_float
from . import row_buffer
from .metric import Metric
from .one_shot import delivered, evaluate_batch, measured
from .plan import check_traceable, plan_for, start_for
from .sparse_update import SparseUpdate, sparse_update, tables_of
from .state import Key, State, as_state
from .state_layout import StateLayout, layout_of


class Stream:
    """What a ``MetricSet`` does with states. Some of its metrics are merged, the others kept."""

    def __init__(self, metrics: Mapping[str, Metric], task: Task, capacity: int | None) -> None:
        self.metrics, self.task, self.capacity = dict(metrics), task, capacity
        self._merged = tuple(metric for metric in metrics.values() if not metric.keeps_rows)
        self._kept = tuple(metric for metric in metrics.values() if metric.keeps_rows)
        self.keeps_rows = bool(self._kept)

    # Arithmetic

    def init(self, data: dict[str, ArrayLike]) -> State:
        return self._empty(self._read(data, None))

    @np.errstate(all="ignore")
    def update(self, state: State | None, data: dict[str, ArrayLike]) -> State | None:
        if state is None:
            batch = self._read(data, None)
            if _is_shapeless(data):
                return None
            key, packed, rows = self.opened(self._empty(batch))
        else:
            key, packed, rows = self.opened(state)
            batch = self._read(data, packed, is_text=self.schema(key).names is not None)
            if _is_shapeless(data):
                return State({key: packed}, rows)
        if batch.schema.metadata.outputs is not None:
            batch = with_outputs(batch, self.schema(key).metadata.outputs, "the state", "y_true")
            key = self._joint_key(key, batch.schema)
        layout, output_backend = self._fitting(key, batch.schema), batch.output_backend
        if batch.is_empty:
            return State({key: backend_of({"the state": packed}).copy(packed)}, rows)
        packed = _updated(layout, packed, batch)
        if self._kept:
            with output_backend.active():
                chunk = row_buffer.chunk_of(batch, self._predictions(batch.schema))
                rows = row_buffer.extended(output_backend, rows, (chunk,))
        return State({key: packed}, rows)

    @np.errstate(all="ignore")
    def merge(self, first: State, second: State) -> State:
        key, a, rows = self.opened(first)
        other_key, b, more_rows = self.opened(second)
        self._fitting(key, self.schema(other_key))  # Raises unless they fit.
        output_backend = backend_of({"one state": a, "the other": b})
        packed = _merged(output_backend, self.layout(key, output_backend.bits), a, b)
        if self.schema(other_key).column("sample_weight") and not self.schema(key).column(
            "sample_weight"
        ):
            key, other_key = other_key, key
        key = self._joint_key(key, self.schema(other_key))
        if self._kept:
            with output_backend.active():
                rows = row_buffer.extended(
                    output_backend,
                    tuple(row_buffer.stored(output_backend, x) for x in rows),
                    more_rows,
                )
        return State({key: packed}, rows)

    def all_reduce(self, state: State, axis_name: Any) -> State:
        key, packed, rows = self.opened(state)
        output_backend = backend_of({"the state": packed})
        merged = partial(self.layout(key, output_backend.bits).merged, output_backend)
        with output_backend.active():
            packed = output_backend.fold(merged, output_backend.gather_shards(packed, axis_name))
            return State({key: packed}, row_buffer.all_reduced(output_backend, rows, axis_name))

    @np.errstate(all="ignore")
    def compute(self, state: State) -> dict[str, Any]:
        key, packed, rows = self.opened(state)
        output_backend = backend_of({"the state": packed})
        layout = self.layout(key, output_backend.bits)
        with output_backend.active():
            if output_backend.traced:
                values = self._traced(output_backend, layout, packed, rows)
            else:
                values = delivered(
                    output_backend, self._on_host(output_backend, layout, packed, rows)
                )
        merged_first = sorted(self.metrics, key=lambda name: self.metrics[name].keeps_rows)
        by_name = dict(zip(merged_first, values, strict=True))
        return {name: by_name[name] for name in self.metrics}

    def _read(
        self, data: dict[str, ArrayLike], packed: Array | None, *, is_text: bool = False
    ) -> Batch:
        batch = read_batch(
            data, self.task, mode="stream", state=packed, mergeable=lambda: not self._kept
        )
        may_be_text = is_text or batch.schema.names is not None or self._names_text
        if may_be_text and _has_no_rows(batch):  # Its padding says nothing of the labels' type.
            names = () if is_text or self._names_text else None
            batch = batch._replace(schema=batch.schema._replace(names=names))
        if self._kept and not _is_shapeless(data):
            self._predictions(batch.schema)  # Wrong shapes raise now, and not in compute.
            if batch.schema.names is not None and (
                self.capacity or batch.output_backend is not NUMPY
            ):
                raise ValueError(
                    "y_true is text, which exact rank metrics can keep only on the host and "
                    "without capacity=. Encode the labels as integers"
                )
        return batch

    @lazy_property
    def _names_text(self) -> bool:
        return self.task.names_text

    def _empty(self, batch: Batch) -> State:
        output_backend, schema = batch.output_backend, batch.schema
        packed = self._layout_for(schema).empty(output_backend.bits)
        totals = {
            self.key(Key.of(schema)): output_backend.adopt(packed, list(batch.arrays.values()))
        }
        if not (self._kept and self.capacity):
            return State(totals, ())
        buffer = row_buffer.empty_buffer(batch, self._predictions(schema), self.capacity)
        return State(totals, (buffer,))

    def _traced(
        self, output_backend: Backend, layout: StateLayout, packed: Array, rows: row_buffer.Chunks
    ) -> list[Any]:
        for metric in self._merged:
            check_traceable(metric)
        values = output_backend.call(StateLayout.traced, layout, packed)
        if self._kept:
            values += evaluate_batch(
                self._kept, self.kept_batch(output_backend, layout, rows), True
            )
        return values

    def _on_host(
        self, output_backend: Backend, layout: StateLayout, packed: Array, rows: row_buffer.Chunks
    ) -> list[Any]:
        if not self._kept:
            return layout.on_host(output_backend.to_host(packed))
        batch = self.kept_batch(output_backend, layout, rows)
        if batch.backend.host:
            values = layout.on_host(output_backend.to_host(packed))
            plan, stats, error_code = measured(self._kept, batch)
        else:
            plan, stats, error_code = measured(
                self._kept, batch, (packed,)
            )  # Both in one transfer.
            if error_code:
                # Overflow shows as bad weights, but has a better message.
                row_buffer.check_capacity(rows)
            values = layout.on_host(stats.values[-1])
        return values + plan.on_host(stats, error_code, may_be_empty=True)

    def kept_batch(
        self, output_backend: Backend, layout: StateLayout, rows: row_buffer.Chunks
    ) -> Batch:
        per_row = any(metric.result == "per row" for metric in self._kept)
        chunk = row_buffer.contents(output_backend, rows, trim=per_row) or _one_masked_row(
            layout.plan.schema
        )
        # The rows are flat, and those to ignore have been masked.
        options = self.task.options._replace(class_axis=None, ignore_index=None)
        batch = read_batch(
            {"y_true": chunk["y_true"], **chunk}, self.task._replace(options=options)
        )
        metadata = layout.plan.schema.metadata
        schema = batch.schema._replace(task=self.task, metadata=metadata, streamed=True)
        return batch._replace(schema=schema, output_backend=output_backend)

    # Which states and batches belong to this set

    @lazy_property
    def description(self) -> dict[str, Any]:
        """The configuration, as JSON would give it back."""
        metrics = {
            str(name): [metric.definition.name, _canonical(metric.named_options)]
            for name, metric in self.metrics.items()
        }
        sizes = {"num_classes": None, "num_groups": None, "capacity": self.capacity}
        description = {"metrics": metrics, **sizes, **_canonical(self.task.options.given())}
        return json.loads(json.dumps(description, default=repr))

    @lazy_property
    def fingerprint(self) -> str:
        return sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()[:16]

    def opened(self, state: Any) -> tuple[str, Array, row_buffer.Chunks]:
        """The key, the packed statistics and the kept rows of a state of this very set."""
        state = as_state(state)
        (key, packed), *others = state.totals.items()
        if others or not key.startswith(self.fingerprint):
            raise ValueError(
                "this state belongs to a differently configured MetricSet: the names, the metrics "
                "and all the options must be the same"
            )
        if not self._is_current(key):
            raise ValueError("this state was made by a metric whose terms have since changed")
        if tuple(packed.shape) != self.layout(key).shape:
            raise ValueError(
                f"the state's array has shape {tuple(packed.shape)}, which this set does not "
                "produce. If it is a stack of states, use jax.vmap, or all_reduce them first"
            )
        return key, packed, tuple(state.rows)

    @cached
    def key(self, rows: Key) -> str:
        """Of a state for such rows. It changes if a metric's terms do."""
        names = [statistic.name for statistic in self.layout(str(rows)).statistics]
        digest = self.fingerprint + sha256(repr(names).encode()).hexdigest()[:8]
        return str(rows._replace(digest=digest))

    @cached
    def _is_current(self, key: str) -> bool:
        return key == self.key(Key.parsed(key))

    def schema(self, key: str) -> Schema:
        return self.layout(key).plan.schema

    @cached
    def layout(self, key: str, bits: int = 64) -> StateLayout:
        return self._layout_for(Key.parsed(key).schema(self.task, bits))

    def _layout_for(self, schema: Schema) -> StateLayout:
        return layout_of(plan_for(self._merged, schema))

    @cached
    def _fitting(self, key: str, schema: Schema) -> StateLayout:
        """The layout for rows of this schema, which must fit the state that has this key."""
        layout, own = self._layout_for(schema), self.schema(key)
        if not layout.is_like(self.layout(key)):
            before, now = (Key.of(x._replace(metadata=Metadata())).rows for x in (own, schema))
            raise ValueError(
                f"the state was made for rows of widths {before}, but these have {now} (0 is a "
                "single value). Pass the same arguments, of the same widths, in every batch"
            )
        if (before_names := _named(own, schema)) != (now_names := _named(schema, own)):
            raise ValueError(
                f"the state was made for columns or categories named {before_names}, but these are "
                f"{now_names}. Name them alike in every batch"
            )
        return layout

    def _joint_key(self, key: str, other: Schema) -> str:
        """The key, with the names of the outputs if only the other rows had any."""
        own = self.schema(key)
        if own.metadata.outputs is not None or other.metadata.outputs is None:
            return key
        metadata = own.metadata._replace(outputs=other.metadata.outputs)
        return self.key(Key.of(own._replace(metadata=metadata)))

    @cached
    def _predictions(self, schema: Schema) -> list[str]:
        """The arguments that the kept metrics read, once a plan has shown that they can."""
        start_for(self._kept, schema._replace(mode="eager", streamed=True))
        sources = (schema.source(metric.definition.reads) for metric in self._kept)
        columns = (name for metric in self._kept for name in metric.columns)
        return sorted({source.name for source in sources if source}.union(columns))


def _named(schema: Schema, other: Schema) -> list[Any]:
    """What the metadata of a schema says, and that of the other could contradict."""
    outputs, classes, orders = schema.metadata
    is_moved = set(outputs or ()) == set(other.metadata.outputs or ())
    labels = schema.task.column_labels
    usual = tuple(sorted(labels) if labels else range(len(classes or ())))
    said = (is_moved and outputs, classes != usual and classes, *orders)
    return [list(names) for names in said if names]


def _is_shapeless(data: Mapping[str, ArrayLike]) -> bool:
    """An empty list says nothing of the batches to come."""
    first = next(iter(data.values()))
    return isinstance(first, list | tuple) and not first


def _has_no_rows(batch: Batch) -> bool:
    mask = batch.arrays.get(MASK)
    return batch.is_empty or (isinstance(mask, np.ndarray) and not mask.any())


def _updated(layout: StateLayout, packed: Array, batch: Batch) -> Array:
    backend, output_backend = batch.backend, batch.output_backend
    if backend.updates_sparsely and (tables := tables_of(layout, batch.arrays)):
        update = sparse_update(layout, tables)
        if backend is output_backend:
            return backend.call(SparseUpdate.updated, update, _on(backend, packed), batch.arrays)
        packed = output_backend.to_host(_on(output_backend, packed))
        return output_backend.adopt(update.updated(backend, packed, batch.arrays))
    if backend is output_backend:
        return output_backend.call(
            StateLayout.updated, layout, _on(output_backend, packed), batch.arrays
        )
    new = layout.of_rows(backend, batch.arrays)
    if output_backend.bits == 32:
        # Rounded as the state was, a constant's mean is the same in every batch.
        new = double_float.in_float32(new)
    return _merged(output_backend, layout, packed, new)


def _merged(output_backend: Backend, layout: StateLayout, a: Array, b: Array) -> Array:
    if not output_backend.shares_host_memory:
        return output_backend.call(
            StateLayout.merged, layout, _on(output_backend, a), _on(output_backend, b)
        )
    a, b = (
        _on(NUMPY, x if isinstance(x, np.ndarray) else output_backend.to_host(x)) for x in (a, b)
    )
    merged = layout.merged(NUMPY, a, b)
    return output_backend.adopt(
        double_float.in_float32(merged) if output_backend.bits == 32 else merged
    )


def _on(output_backend: Backend, packed: Array) -> Array:
    if output_backend is NUMPY:
        return packed.astype(np.float64, copy=False)
    if output_backend.bits == 32 and isinstance(packed, np.ndarray):
        packed = double_float.in_float32(packed)
    return output_backend.asarray(packed, output_backend.real)


def _one_masked_row(schema: Schema) -> row_buffer.Chunk:
    """Stands for no rows at all, which a one-shot call refuses."""
    row = {name: np.zeros((1, *shape), dtype) for name, dtype, shape in schema.columns}
    if schema.names is not None:
        row["y_true"] = np.array([""])
    return {**row, MASK: np.zeros(1, bool)}


def _canonical(option: Any) -> Any:
    """Options that are equal are described alike: 1.0 and True as 1."""
    if isinstance(option, dict):
        return {name: _canonical(value) for name, value in option.items()}
    if isinstance(option, tuple):
        return [_canonical(value) for value in option]
    return int(option) if isinstance(option, bool | float) and option % 1 == 0 else option

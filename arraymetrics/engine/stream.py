"""Streaming states, and the arithmetic on them for one configuration of metrics."""

import json
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of
from ..backends.program import MASK
from ..inputs.batch import Batch, read_batch
from ..inputs.schema import PREDICTIONS, Column, Schema
from ..statistics import pairs
from ..statistics.predictions import SOURCES
from . import kept
from .metric import Metric
from .one_shot import delivered, evaluate_batch, measured
from .packing import Packing, packing_of
from .plan import check_traceable, plan_for

_IN_A_KEY = ("y_true", *PREDICTIONS, "sample_weight", "groups")


class State(NamedTuple):
    """What a ``MetricSet`` has seen so far. It is a pytree; its contents are not public.

    The one key of ``totals`` names the set and the widths of its rows, as in
    ``"<fingerprint>,y_true=0,logits=10"``. A key is the only static data that survives ``jit``,
    Orbax and pickle without a registered class.
    """

    totals: dict[str, Array]
    rows: kept.Chunks


class Stream:
    """What a ``MetricSet`` does with states. Some of its metrics are merged, the others kept."""

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        num_classes: int | None,
        num_groups: int | None,
        capacity: int | None,
    ) -> None:
        self.metrics, self.capacity = dict(metrics), capacity
        self.num_classes, self.num_groups = num_classes, num_groups
        self._merged = tuple(metric for metric in metrics.values() if not metric.keeps_rows)
        self._kept = tuple(metric for metric in metrics.values() if metric.keeps_rows)
        # Every update asks these, nearly always with the same arguments.
        self.packing = lru_cache(self._packing)
        self._fitting = lru_cache(self._packing_that_fits)
        self._predictions = lru_cache(self._predictions_to_keep)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.metrics, self.num_classes, self.num_groups, self.capacity)

    # Arithmetic

    def init(self, data: dict[str, ArrayLike]) -> State:
        return self._empty(self._read(data, None))

    @np.errstate(all="ignore")
    def update(self, state: State | None, data: dict[str, ArrayLike]) -> State:
        if state is None:
            batch = self._read(data, None)
            key, packed, rows = self.opened(self._empty(batch))
        else:
            key, packed, rows = self.opened(state)
            batch = self._read(data, packed)
        packing, home = self._fitting(key, batch.schema), batch.home
        if 0 in batch.arrays["y_true"].shape:
            return State({key: backend_of({"the state": packed}).copy(packed)}, rows)
        packed = _updated(packing, packed, batch)
        if self._kept:
            with home.active():
                chunk = kept.chunk_of(batch, self._predictions(batch.schema))
                rows = kept.extended(home, rows, (chunk,))
        return State({key: packed}, rows)

    @np.errstate(all="ignore")
    def merge(self, first: State, second: State) -> State:
        key, a, rows = self.opened(first)
        other_key, b, more_rows = self.opened(second)
        self._fitting(key, self.packing(other_key).plan.schema)  # Raises unless they fit.
        home = backend_of({"one state": a, "the other": b})
        packed = _merged(home, self.packing(key, home.bits), a, b)
        if "sample_weight" in other_key and "sample_weight" not in key:
            key = other_key
        if self._kept:
            with home.active():
                rows = kept.extended(home, tuple(kept.stored(home, x) for x in rows), more_rows)
        return State({key: packed}, rows)

    def all_reduce(self, state: State, axis_name: Any) -> State:
        key, packed, rows = self.opened(state)
        home = backend_of({"the state": packed})
        stacked = home.gather_shards(packed, axis_name)
        packed = home.fold(partial(self.packing(key, home.bits).merged, home), stacked)
        return State({key: packed}, kept.all_reduced(home, rows, axis_name))

    @np.errstate(all="ignore")
    def compute(self, state: State) -> dict[str, Any]:
        key, packed, rows = self.opened(state)
        home = backend_of({"the state": packed})
        packing = self.packing(key, home.bits)
        with home.active():
            if home.traced:
                values = self._traced(home, packing, packed, rows)
            else:
                values = delivered(home, self._on_host(home, packing, packed, rows))
        merged_first = sorted(self.metrics, key=lambda name: self.metrics[name].keeps_rows)
        by_name = dict(zip(merged_first, values, strict=True))
        return {name: by_name[name] for name in self.metrics}

    def _read(self, data: dict[str, ArrayLike], packed: Array | None) -> Batch:
        batch = read_batch(
            data,
            self.num_classes,
            self.num_groups,
            mode="stream",
            state=packed,
            mergeable=lambda: not self._kept,
        )
        if self._kept:
            self._predictions(batch.schema)  # Wrong shapes raise now, and not in compute.
            if batch.schema.names is not None and (self.capacity or batch.home is not NUMPY):
                raise ValueError(
                    "y_true is text, which exact rank metrics can keep only on the host and "
                    "without capacity=. Encode the labels as integers"
                )
        return batch

    def _empty(self, batch: Batch) -> State:
        home, schema = batch.home, batch.schema
        zeros = np.zeros(self._packing_for(schema).shape, f"float{home.bits}")
        totals = {self._key(schema): home.adopt(zeros, list(batch.arrays.values()))}
        if not (self._kept and self.capacity):
            return State(totals, ())
        buffer = kept.empty_buffer(batch, self._predictions(schema), self.capacity)
        return State(totals, (buffer,))

    def _traced(
        self, home: Backend, packing: Packing, packed: Array, rows: kept.Chunks
    ) -> list[Any]:
        for metric in self._merged:
            check_traceable(metric)
        values = home.call(Packing.traced, packing, packed)
        if self._kept:
            values += evaluate_batch(self._kept, self._kept_batch(home, packing, rows), True)
        return values

    def _on_host(
        self, home: Backend, packing: Packing, packed: Array, rows: kept.Chunks
    ) -> list[Any]:
        if not self._kept:
            return packing.on_host(home.to_host(packed))
        batch = self._kept_batch(home, packing, rows)
        packed = home.to_host(packed) if batch.backend.host else packed
        plan, totals, fault = measured(self._kept, batch, (packed,))  # Both in one transfer.
        if fault:
            kept.check_capacity(rows)  # Overflow shows as a fault, and has a better message.
        return packing.on_host(totals.values[-1]) + plan.on_host(totals, fault, may_be_empty=True)

    def _kept_batch(self, home: Backend, packing: Packing, rows: kept.Chunks) -> Batch:
        per_row = any(metric.definition.result == "per row" for metric in self._kept)
        chunk = kept.contents(home, rows, trim=per_row) or _one_masked_row(packing.plan.schema)
        batch = read_batch({"y_true": chunk["y_true"], **chunk}, self.num_classes, self.num_groups)
        return batch._replace(home=home)

    # Which states and batches belong to this set

    @cached_property
    def description(self) -> str:
        description = {
            "metrics": {
                str(name): [metric.definition.name, _canonical(metric.named_options)]
                for name, metric in self.metrics.items()
            },
            "num_classes": self.num_classes,
            "num_groups": self.num_groups,
            "capacity": self.capacity,
        }
        return json.dumps(description, sort_keys=True, default=repr)

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.description.encode()).hexdigest()[:16]

    def opened(self, state: Any) -> tuple[str, Array, kept.Chunks]:
        """The key, the packed statistics and the kept rows of a state of this very set."""
        if not isinstance(state, State):
            state = _rebuilt(state)
        ((key, packed),) = state.totals.items()
        if not key.startswith(self.fingerprint):
            raise ValueError(
                "this state belongs to a differently configured MetricSet: the names, metrics, "
                "options, num_classes, num_groups and capacity must all be the same"
            )
        if tuple(packed.shape) != self.packing(key).shape:
            raise ValueError(
                f"the state's array has shape {tuple(packed.shape)}, which this set does not "
                "produce. If it is a stack of states, use jax.vmap, or all_reduce them first"
            )
        return key, packed, tuple(state.rows)

    def _key(self, schema: Schema) -> str:
        widths = [f"{x.name}={sum(x.shape)}" for x in schema.columns if x.name in _IN_A_KEY]
        text = [] if schema.names is None else ["text"]
        return ",".join([self.fingerprint, *widths, *text])

    def _packing(self, key: str, bits: int = 64) -> Packing:
        """For a schema like those of the batches, as far as statistics and formulas can tell."""
        widths = (part.split("=") for part in key.split(",") if "=" in part)
        columns = tuple(Column(name, "int32", (int(n),) if int(n) else ()) for name, n in widths)
        names = () if key.endswith(",text") else None
        schema = Schema(columns, None, "stream", bits, self.num_classes, self.num_groups, names)
        return self._packing_for(schema)

    def _packing_for(self, schema: Schema) -> Packing:
        return packing_of(plan_for(self._merged, schema))

    def _packing_that_fits(self, key: str, schema: Schema) -> Packing:
        """The packing for rows of this schema, which must fit the state that has this key."""
        packing = self._packing_for(schema)
        if not packing.is_like(self.packing(key)):
            before, now = (x.partition(",")[2] for x in (key, self._key(schema)))
            raise ValueError(
                f"the state was made for rows of widths {before}, but these have {now} (0 is a "
                "single value). Pass the same arguments, of the same widths, in every batch"
            )
        return packing

    def _predictions_to_keep(self, schema: Schema) -> list[str]:
        """The arguments that the kept metrics read, once a plan has shown that they can."""
        plan_for(self._kept, schema._replace(mode="eager"))
        given = {column.name for column in schema.columns}
        choices = (SOURCES[metric.definition.reads] for metric in self._kept)
        return sorted({next(name for name in names if name in given) for names in choices})


def _updated(packing: Packing, packed: Array, batch: Batch) -> Array:
    home = batch.home
    if batch.backend is home:
        return home.call(Packing.updated, packing, _on(home, packed), batch.arrays)
    new = packing.of_rows(batch.backend, batch.arrays)
    if home.bits == 32:  # Rounded as the state was, a constant's mean is the same in every batch.
        new = pairs.normalised(NUMPY, new[0], new[1]).astype(np.float32)
    return _merged(home, packing, packed, new)


def _merged(home: Backend, packing: Packing, a: Array, b: Array) -> Array:
    if not home.shares_host_memory:
        return home.call(Packing.merged, packing, _on(home, a), _on(home, b))
    a, b = (_on(NUMPY, x if isinstance(x, np.ndarray) else home.to_host(x)) for x in (a, b))
    return home.adopt(packing.merged(NUMPY, a, b).astype(f"float{home.bits}"))


def _on(home: Backend, packed: Array) -> Array:
    if home is NUMPY:
        return packed.astype(np.float64, copy=False)
    return home.asarray(packed, home.real)


def _one_masked_row(schema: Schema) -> kept.Chunk:
    """Stands for no rows at all, which a one-shot call refuses."""
    row = {name: np.zeros((1, *shape), dtype) for name, dtype, shape in schema.columns}
    if schema.names is not None:
        row["y_true"] = np.array([""])
    return {**row, MASK: np.zeros(1, bool)}


def _rebuilt(state: Any) -> State:
    """Given no example to follow, Orbax restores a state as a dict."""
    if isinstance(state, Mapping) and "totals" in state:
        return State(state["totals"], tuple(state.get("rows") or ()))
    raise TypeError(f"expected a state from init or update, or None, not {type(state).__name__}")


def _canonical(option: Any) -> Any:
    """Options that are equal are described alike: 1.0 and True as 1."""
    if isinstance(option, dict):
        return {name: _canonical(value) for name, value in option.items()}
    if isinstance(option, tuple):
        return [_canonical(value) for value in option]
    return int(option) if isinstance(option, bool | float) and option % 1 == 0 else option

"""Streaming states, and the arithmetic on them for one configuration of metrics."""

import json
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of
from ..backends.program import MASK
from ..inputs.batch import Batch, read_batch
from ..inputs.layout import PREDICTIONS, Column, Layout
from ..statistics import pairs
from ..statistics.predictions import SOURCES
from . import kept
from .metric import Metric
from .one_shot import delivered, evaluate_batch, measured
from .packing import Packing, packing_of
from .plan import check_traceable, plan_for


class State(NamedTuple):
    """What a ``MetricSet`` has seen so far. It is a pytree; its contents are not public.

    The one key of ``totals`` names the set and the shapes of its rows. A key is the only static
    data that survives ``jit``, Orbax and pickle without a registered class.
    """

    totals: dict[str, Array]
    rows: tuple[kept.Chunk, ...]


class Stream:
    def __init__(
        self,
        metrics: Mapping[str, Metric],
        num_classes: int | None,
        num_groups: int | None,
        capacity: int | None,
    ) -> None:
        self.metrics, self.capacity = dict(metrics), capacity
        self.num_classes, self.num_groups = num_classes, num_groups
        self._merged = {name: metric for name, metric in metrics.items() if not metric.keeps_rows}
        self._kept = {name: metric for name, metric in metrics.items() if metric.keeps_rows}
        self._packings: dict[tuple[str, Backend], Packing] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.metrics, self.num_classes, self.num_groups, self.capacity)

    @cached_property
    def description(self) -> str:
        metrics = {
            str(name): [metric.definition.name, _canonical(metric.named_options)]
            for name, metric in self.metrics.items()
        }
        sizes = {
            "num_classes": self.num_classes,
            "num_groups": self.num_groups,
            "capacity": self.capacity,
        }
        return json.dumps({"metrics": metrics, **sizes}, sort_keys=True, default=repr)

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.description.encode()).hexdigest()[:16]

    # Keys

    def _key(self, layout: Layout) -> str:
        named = ("y_true", *PREDICTIONS, "sample_weight", "groups")
        widths = [f"{name}={sum(shape)}" for name, _, shape in layout.columns if name in named]
        return ",".join(
            [self.fingerprint, *widths, *(["text"] if layout.names is not None else [])]
        )

    def _layout(self, key: str, bits: int) -> Layout:
        """A layout like those of the batches, as far as statistics and formulas can tell."""
        widths = [part.split("=") for part in key.split(",") if "=" in part]
        columns = tuple(
            Column(name, "int32", (int(width),) if int(width) else ()) for name, width in widths
        )
        names = () if key.endswith(",text") else None
        return Layout(columns, None, "stream", bits, self.num_classes, self.num_groups, names)

    def _packing_for(self, layout: Layout) -> Packing:
        return packing_of(plan_for(tuple(self._merged.values()), layout))

    def packing(self, key: str, backend: Backend) -> Packing:
        if (key, backend) not in self._packings:
            self._packings[key, backend] = self._packing_for(self._layout(key, backend.bits))
        return self._packings[key, backend]

    def opened(self, state: Any) -> tuple[str, Array, tuple[kept.Chunk, ...]]:
        """The key, the packed statistics and the kept rows of a state of this very set."""
        if isinstance(state, Mapping) and "totals" in state:  # As Orbax restores it, unprompted.
            state = State(state["totals"], tuple(state.get("rows") or ()))
        if not isinstance(state, State):
            raise TypeError(
                f"expected a state from init or update, or None, not {type(state).__name__}"
            )
        ((key, packed),) = state.totals.items()
        if not key.startswith(self.fingerprint):
            raise ValueError(
                "this state belongs to a differently configured MetricSet: the names, metrics, "
                "options, num_classes, num_groups and capacity must all be the same"
            )
        if tuple(packed.shape) != self.packing(key, NUMPY).shape:
            raise ValueError(
                f"the state's array has shape {tuple(packed.shape)}, which this set does not "
                "produce. If it is a stack of states, use jax.vmap, or all_reduce them first"
            )
        return key, packed, tuple(state.rows)

    def _check_alike(self, key: str, packing: Packing) -> None:
        own = self.packing(key, NUMPY)
        resized = any(
            own.widths.get(name, width) != width for name, width in packing.widths.items()
        )
        if resized or packing.contents != own.contents:
            before, now = (x.partition(",")[2] for x in (key, self._key(packing.plan.layout)))
            raise ValueError(
                f"the state was made for rows of widths {before}, but these have {now} (0 is a "
                "single value). Pass the same arguments, of the same widths, in every batch"
            )

    # Arithmetic

    def _read(self, data: dict[str, ArrayLike], packed: Array | None) -> tuple[Batch, list[str]]:
        """The batch, and the predictions that must be kept from it."""
        batch = read_batch(
            data,
            self.num_classes,
            self.num_groups,
            mode="stream",
            state=packed,
            mergeable=lambda: not self._kept,
        )
        if not self._kept:
            return batch, []
        plan_for(
            tuple(self._kept.values()), batch.layout._replace(mode="eager")
        )  # Wrong shapes raise now.
        if batch.layout.names is not None and (self.capacity or batch.home is not NUMPY):
            raise ValueError(
                "y_true is text, which exact rank metrics can keep only on the host and without "
                "capacity=. Encode the labels as integers"
            )
        sources = (SOURCES[metric.definition.reads] for metric in self._kept.values())
        return batch, sorted(
            {next((n for n in names if n in data), names[0]) for names in sources} & data.keys()
        )

    def init(self, data: dict[str, ArrayLike]) -> State:
        return self._empty(*self._read(data, None))

    def _empty(self, batch: Batch, predictions: list[str]) -> State:
        home, beside = batch.home, list(batch.arrays.values())
        packed = np.zeros(self._packing_for(batch.layout).shape, f"float{home.bits}")
        rows: tuple[kept.Chunk, ...] = ()
        if self._kept and self.capacity:
            buffer = kept.empty_buffer(home, batch, predictions, self.capacity)
            rows = ({name: home.adopt(x, beside) for name, x in buffer.items()},)
        return State({self._key(batch.layout): home.adopt(packed, beside)}, rows)

    @np.errstate(all="ignore")
    def update(self, state: State | None, data: dict[str, ArrayLike]) -> State:
        opened = None if state is None else self.opened(state)
        batch, predictions = self._read(data, opened and opened[1])
        key, packed, rows = opened or self.opened(self._empty(batch, predictions))
        backend, home, packing = batch.backend, batch.home, self._packing_for(batch.layout)
        self._check_alike(key, packing)
        if 0 in batch.arrays["y_true"].shape:
            return State({key: backend_of({"state": packed}).copy(packed)}, rows)
        if backend is home:
            packed = home.call(Packing.updated, packing, _on(home, packed), batch.arrays)
        else:
            new = packing.of_rows(backend, batch.arrays)
            # Rounded as the state was, a constant's mean is still the same in every batch.
            new = pairs.normalised(NUMPY, *new).astype(np.float32) if home.bits == 32 else new
            packed = _merged(home, packing, packed, new)
        if self._kept:
            with home.active():
                rows = self._with_rows(home, rows, [kept.chunk_of(batch, predictions)])
        return State({key: packed}, rows)

    def _with_rows(
        self, home: Backend, rows: tuple[kept.Chunk, ...], new: Any
    ) -> tuple[kept.Chunk, ...]:
        if not (self._kept and self.capacity):
            return kept.grown(home, rows, new)
        (backend, buffer), (_, chunk) = (kept.working_copy(home, x) for x in (*rows, *new))
        return (kept.stored(home, backend.call(kept.appended, None, buffer, chunk)),)

    @np.errstate(all="ignore")
    def merge(self, first: State, second: State) -> State:
        (key, a, rows), (other, b, more) = self.opened(first), self.opened(second)
        self._check_alike(key, self.packing(other, NUMPY))
        home = backend_of({"one state": a, "the other": b})
        packed = _merged(home, self.packing(key, home), a, b)
        key = other if "sample_weight" in other and "sample_weight" not in key else key
        with home.active():
            rows = self._with_rows(home, tuple(kept.stored(home, x) for x in rows), more)
        return State({key: packed}, rows)

    def all_reduce(self, state: State, axis_name: Any) -> State:
        key, packed, rows = self.opened(state)
        home = backend_of({"the state": packed})
        packed = home.gather_shards(packed, axis_name)
        packed = home.fold(lambda a, b: self.packing(key, home).merged(home, a, b), packed)
        rows = tuple(
            {n: home.gather_shards(x, axis_name) for n, x in chunk.items()} for chunk in rows
        )
        if self.capacity:
            rows = tuple(home.fold(lambda a, b: kept.appended(None, home, a, b), x) for x in rows)
        else:
            rows = tuple(
                {n: x.reshape(-1, *x.shape[2:]) for n, x in chunk.items()} for chunk in rows
            )
        return State({key: packed}, rows)

    @np.errstate(all="ignore")
    def compute(self, state: State) -> dict[str, Any]:
        key, packed, rows = self.opened(state)
        home = backend_of({"the state": packed})
        packing = self.packing(key, home)
        with home.active():
            batch = self._kept_batch(home, key, rows) if self._kept else None
            if home.traced:
                values = self._traced(packing, packed, home, batch)
            elif batch is None:
                values = delivered(home, packing.on_host(home.to_host(packed)))
            else:
                values = delivered(home, self._with_kept_rows(packing, packed, batch, rows))
        results = dict(zip([*self._merged, *self._kept], values, strict=True))
        return {name: results[name] for name in self.metrics}

    def _traced(
        self, packing: Packing, packed: Array, home: Backend, batch: Batch | None
    ) -> list[Any]:
        for metric in self._merged.values():
            check_traceable(metric)
        values = home.call(Packing.traced, packing, packed)
        return values + (evaluate_batch(tuple(self._kept.values()), batch, True) if batch else [])

    def _with_kept_rows(
        self, packing: Packing, packed: Array, batch: Batch, rows: tuple[kept.Chunk, ...]
    ) -> list[Any]:
        packed = batch.home.to_host(packed) if batch.backend.host else packed
        plan, totals, fault = measured(tuple(self._kept.values()), batch, (packed,))
        if fault and self.capacity:
            kept.length(rows[0])  # Overflow shows as a fault, and has a better message.
        return packing.on_host(totals.values[-1]) + plan.on_host(totals, fault, may_be_empty=True)

    def _kept_batch(self, home: Backend, key: str, rows: tuple[kept.Chunk, ...]) -> Batch:
        chunk = None
        if rows and self.capacity:
            trim = any(metric.definition.result == "per row" for metric in self._kept.values())
            chunk = kept.contents(home, rows[0], trim=trim)
        elif rows:
            chunk = kept.joined(home, rows)[1]
        if chunk is None or not chunk["y_true"].shape[0]:
            columns = self._layout(key, home.bits).columns
            chunk = {name: np.zeros((1, *shape), dtype) for name, dtype, shape in columns}
            chunk[MASK] = np.zeros(1, bool)
            if key.endswith(",text"):
                chunk["y_true"] = np.array([""])
        batch = read_batch({"y_true": chunk["y_true"], **chunk}, self.num_classes, self.num_groups)
        return batch._replace(home=home)


def _on(home: Backend, packed: Array) -> Array:
    if home is NUMPY:
        return packed.astype(np.float64, copy=False)
    return home.asarray(packed, home.real)


def _merged(home: Backend, packing: Packing, a: Array, b: Array) -> Array:
    if not home.shares_host_memory:
        return home.call(Packing.merged, packing, _on(home, a), _on(home, b))
    a, b = (_on(NUMPY, x if isinstance(x, np.ndarray) else home.to_host(x)) for x in (a, b))
    return home.adopt(packing.merged(NUMPY, a, b).astype(f"float{home.bits}"))


def _canonical(option: Any) -> Any:
    """Options that are equal are described alike: 1.0 and True as 1."""
    if isinstance(option, dict):
        return {name: _canonical(value) for name, value in option.items()}
    if isinstance(option, tuple):
        return [_canonical(value) for value in option]
    return int(option) if isinstance(option, bool | float) and option % 1 == 0 else option

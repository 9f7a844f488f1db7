"""The rows of each group, and the work of resampling each."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from ..core.resampled import rows_at
from ..inputs.batch import Batch
from ..inputs.naming import within
from .alignment import aligned
from .batches import ids_of, on_one_backend
from .choice import Chosen
from .intervals import Comparison, GroupedComparison, GroupedInterval, Interval
from .resampling import Resampler


class Job(NamedTuple):
    """One metric's work: a task for each group, or a single one if ``keys`` is None."""

    keys: Array | None
    sizes: Array | None
    tasks: Sequence[Callable[[Resampler], Interval | Comparison] | None]
    """None for a group that has no rows."""

    def run(self, resampler: Resampler) -> Any:
        if self.keys is None:
            return next(task(resampler) for task in self.tasks if task)
        results = [task and task(resampler._replace(needs_two=False)) for task in self.tasks]
        example: Any = next(x for x in results if x)
        missing = example._make(np.full(np.shape(x), np.nan) for x in example)._replace(
            n_undefined=0 * example.n_undefined
        )
        fields = map(np.stack, zip(*(x or missing for x in results), strict=True))
        grouped = GroupedInterval if isinstance(example, Interval) else GroupedComparison
        return grouped._make([*fields, self.keys, self.sizes])


class Slices:
    """A batch for each group; or a single one, and no keys, if the data has no ``groups``."""

    def __init__(
        self, metrics: Chosen, data: Mapping[str, ArrayLike], batch: Batch | None = None
    ) -> None:
        self.keys, self.sizes = None, None
        without = {name: x for name, x in data.items() if name != "groups"}
        batch = batch or metrics.rows(without)[0]
        self.output_backend, self.batches = batch.output_backend, [batch]
        if "groups" not in data:
            return
        ids, self.keys = ids_of("groups", data["groups"], metrics.read(without), metrics.task)
        if "y_true" in batch.arrays and metrics.traced and batch.schema.found is None:
            # Every group then has a value for each class.
            batch = aligned({"the data": batch}, list(metrics.traced.values()), "the data")[
                "the data"
            ]
        self.sizes, self.batches = by_group(batch, ids, len(self.keys))

    @classmethod
    def of_models(
        cls, metrics: Chosen, data: Mapping[str, Mapping[str, ArrayLike]]
    ) -> list["Slices"]:
        """Of the same rows, and the same classes, for each of two models."""
        batches, kept = {}, []
        for name, own in data.items():
            with within(name):
                batches[name], rows = metrics.rows({n: x for n, x in own.items() if n != "groups"})
            kept.append(() if rows is None else batches[name].backend.to_host(rows))
        if not np.array_equal(kept[0], kept[1]):
            raise ValueError(f"{' and '.join(data)} mask different rows; pass one mask= for both")
        batches = on_one_backend(batches)
        if any(x.named_options.get("average", "") is None for x in metrics.traced.values()):
            batches = aligned(batches, list(metrics.traced.values()), next(iter(data)))
        return [cls(metrics, data[name], batch) for name, batch in batches.items()]


def by_group(batch: Batch, ids: Array, groups: int) -> tuple[Array, list[Batch]]:
    """How many rows each group has, and those rows."""
    backend, sizes = batch.backend, np.bincount(ids, minlength=groups)
    order = backend.asarray(np.argsort(ids, stable=True), backend.index)
    spans = (order[start:stop] for start, stop in pairwise([0, *sizes.cumsum().tolist()]))
    return sizes, [batch._replace(arrays=rows_at(backend, batch.arrays, rows)) for rows in spans]

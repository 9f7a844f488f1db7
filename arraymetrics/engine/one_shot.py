"""Scores all the rows of one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend
from ..inputs.batch import Batch, read_batch
from ..inputs.columns import flattened
from ..inputs.discovery import guesses
from ..inputs.schema import Schema
from ..inputs.task import Task
from ..statistics.totals import Totals
from .plan import Plan, each_array, first_plan, plan_for

if TYPE_CHECKING:
    from .metric import Metric


def evaluate(metrics: tuple[Metric, ...], data: dict[str, ArrayLike], task: Task) -> list[Any]:
    batch = read_batch(data, task, mergeable=lambda: not any(m.keeps_rows for m in metrics))
    if batch.home is NUMPY:
        return _evaluated(metrics, batch, False)[1]
    with batch.home.active():
        plan, values = _evaluated(metrics, batch, False)
    smooth = [at for at, metric in enumerate(metrics) if metric.definition.smooth]
    if smooth and (recording := batch.home.for_gradients(list(data.values()))):
        # The values and the checks stay those of the first pass, whether or not gradients are on.
        arrays, schema, _, _ = read_batch(data, task, home=recording)
        schema = schema._replace(found=plan.schema.found)
        plan = plan_for(tuple(metrics[at] for at in smooth), schema)
        for at, source in zip(smooth, plan.unchecked(recording, arrays), strict=True):
            values[at] = recording.with_gradient(values[at], source)
    return values


def evaluate_batch(metrics: tuple[Metric, ...], batch: Batch, may_be_empty: bool) -> list[Any]:
    return _evaluated(metrics, batch, may_be_empty)[1]


@np.errstate(all="ignore")
def _evaluated(
    metrics: tuple[Metric, ...], batch: Batch, may_be_empty: bool
) -> tuple[Plan, list[Any]]:
    arrays, schema, backend, home = batch
    if 0 in arrays["y_true"].shape:
        raise ValueError("there are no rows to score: y_true is empty")
    if backend.traced:
        plan = plan_for(metrics, schema)
        return plan, backend.call(Plan.traced_once, plan, arrays)
    plan, totals, fault = measured(metrics, batch)
    return plan, delivered(home, plan.on_host(totals, fault, may_be_empty=may_be_empty))


def measured(
    metrics: tuple[Metric, ...], batch: Batch, also: tuple[Array, ...] = ()
) -> tuple[Plan, Totals, int]:
    """The plan that fits concrete rows, their statistics, and the worst fault."""
    plan, is_guess = first_plan(metrics, batch.schema)
    if plan is not None:
        totals, fault = plan.totals_of(batch.backend, batch.arrays, also)
        if not (is_guess and plan.has_wrong_classes(totals, fault)):
            return plan, totals, fault
    return _with_discovered_classes(metrics, batch, also)


def label_arguments(metrics: tuple[Metric, ...], schema: Schema) -> tuple[str, ...]:
    """The arguments that these metrics read labels from."""
    has_labels = schema.column("y_pred") and any(x.definition.reads == "labels" for x in metrics)
    return ("y_true", "y_pred") if has_labels else ("y_true",)


def _with_discovered_classes(
    metrics: tuple[Metric, ...], batch: Batch, also: tuple[Array, ...]
) -> tuple[Plan, Totals, int]:
    arrays, schema, backend, _ = batch
    columns = flattened(backend.xp, schema, arrays, in_blocks=backend is NUMPY)
    for found, certain in guesses(backend, columns, label_arguments(metrics, schema)):
        try:
            plan = plan_for(metrics, schema._replace(found=found))
        except ValueError:
            if certain:
                raise
            continue
        totals, fault = plan.totals_of(backend, arrays, also)
        if not plan.has_wrong_classes(totals, fault):
            break
    return plan, totals, fault


def delivered(home: Backend, results: list[Any]) -> list[Any]:
    """Results that were computed on the host, as the caller gets them."""
    if home is NUMPY and len(results) == 1 and type(results[0]) is np.float64:
        return [float(results[0])]

    def deliver(x: Array) -> Any:
        return home.from_host(x) if isinstance(x, np.ndarray | np.generic) else x

    return [each_array(deliver, x) for x in results]

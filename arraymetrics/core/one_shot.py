"""Scores all the rows of one call."""

from typing import Any

import numpy as np

from .._cache import cached
from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend
from ..inputs.batch import Batch, plain_arguments, read_batch
from ..inputs.columns import flattened
from ..inputs.discovery import guesses
from ..inputs.schema import Arguments, Schema, schema_of
from ..inputs.task import InputOptions
from ..statistics.values import StatisticValues
from .metric import Metric
from .plan import Plan, Start, each_array, plan_for, plan_with_classes, start_for, task_for


def evaluate(
    metrics: tuple[Metric, ...], data: dict[str, ArrayLike], options: InputOptions
) -> tuple[list[Any], Array | None]:
    """The values and, unless they are traced, how many rows each group has."""
    arguments = plain_arguments(data, options)
    if arguments and (known := _of_flat_columns(metrics, arguments, options)):
        return _evaluated(metrics, Batch(data, known[0], NUMPY, NUMPY), False, known[1])[1:]
    task = task_for(metrics, options)
    batch = read_batch(data, task, mergeable=lambda: not any(m.keeps_rows for m in metrics))
    with batch.output_backend.active():
        plan, values, counts = _evaluated(metrics, batch, False)
    smooth = [at for at, metric in enumerate(metrics) if metric.definition.smooth]
    if smooth and (recording := batch.output_backend.for_gradients(list(data.values()))):
        # The values and the checks stay those of the first pass, whether or not gradients are on.
        arrays, schema, _, _ = read_batch(data, task, output_backend=recording)
        schema = schema._replace(found=plan.schema.found)
        plan = plan_for(tuple(metrics[at] for at in smooth), schema)
        for at, source in zip(smooth, plan.unchecked(recording, arrays), strict=True):
            values[at] = recording.with_gradient(values[at], source)
    return values, counts


@cached
def _of_flat_columns(
    metrics: tuple[Metric, ...], arguments: Arguments, options: InputOptions
) -> tuple[Schema, Start] | None:
    """The usual call looks up everything at once, which small inputs notice."""
    schema = schema_of(arguments, "eager", 64, task_for(metrics, options), None)
    is_usual = schema.row_axes is None and all(0 not in shape for *_, shape in arguments)
    return (schema, start_for(metrics, schema)) if is_usual else None


def evaluate_batch(metrics: tuple[Metric, ...], batch: Batch, may_be_empty: bool) -> list[Any]:
    return _evaluated(metrics, batch, may_be_empty)[1]


@np.errstate(all="ignore")
def _evaluated(
    metrics: tuple[Metric, ...], batch: Batch, may_be_empty: bool, start: Start | None = None
) -> tuple[Plan, list[Any], Array | None]:
    arrays, schema, backend, output_backend = batch
    if start is None and batch.is_empty:
        raise ValueError(f"there are no rows to score: {schema.row_source} is empty")
    if backend.traced:
        plan = plan_for(metrics, schema)
        return plan, backend.call(Plan.traced_once, plan, arrays), None
    plan, stats, error_code = measured(metrics, batch, (), start)
    values = plan.on_host(stats, error_code, may_be_empty=may_be_empty)
    return plan, delivered(output_backend, values), stats.values[plan.rows.count.position]


def measured(
    metrics: tuple[Metric, ...],
    batch: Batch,
    also: tuple[Array, ...] = (),
    start: Start | None = None,
) -> tuple[Plan, StatisticValues, int]:
    """The plan that fits concrete rows, their statistics, and the error code."""
    arrays, schema, backend, _ = batch
    plan, to_search = start or start_for(metrics, schema, backend.reads_blocks)
    if plan is not None:
        stats, error_code = plan.statistics_of(backend, arrays, also)
        if not (to_search and plan.has_wrong_classes(stats, error_code)):
            return plan, stats, error_code
    columns = flattened(backend, schema, arrays, in_blocks=True)
    for found, certain in guesses(backend, columns, to_search, few=schema.task.few_classes):
        try:
            plan = plan_with_classes(metrics, schema, found)
        except ValueError:
            if certain:
                raise
            continue
        stats, error_code = plan.statistics_of(backend, arrays, also)
        if not plan.has_wrong_classes(stats, error_code):
            break
    assert plan is not None
    return plan, stats, error_code


def delivered(output_backend: Backend, results: list[Any]) -> list[Any]:
    """Results that were computed on the host, as the caller gets them."""
    if output_backend is NUMPY and len(results) == 1 and type(results[0]) is np.float64:
        return [float(results[0])]

    def deliver(x: Array) -> Any:
        return output_backend.from_host(x) if isinstance(x, np.ndarray | np.generic) else x

    return [each_array(deliver, x) for x in results]

"""Intervals from the statistics of clusters: of a stream's state, or of Dask arrays in place."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of
from ..core.metric import Metric
from ..core.of_clusters import OfClusters
from ..core.one_shot import measured
from ..core.plan import Plan, plan_for
from ..core.state import State
from ..inputs.batch import Batch, read_batch
from ..inputs.classes import Classes
from ..inputs.groups import group_ids
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from ..inputs.schema import CLUSTERS, Column
from ..inputs.task import OF_CLASSES
from ..metric_set import MetricSet
from ..statistics.moments import Mean
from .batches import require_concrete, unmasked
from .choice import Chosen
from .intervals import Interval
from .pseudo_rows import PseudoRows, pseudo_rows, rows_of_shares
from .resampling import Resampler
from .scorers import check_result
from .slices import Job, by_group
from .sources import BUCKETS, buckets_for, generator, source_of_units


def is_state(x: Any) -> bool:
    return isinstance(x, State) or (isinstance(x, Mapping) and "totals" in x)


def of_state(metrics: MetricSet, state: Any) -> tuple[dict[str, Job], Backend]:
    if metrics.num_clusters is None:
        raise ValueError(
            "this state has merged all its rows, so it has no interval. Make the set with "
            "num_clusters=1024, and update it with clusters=, such as each row's number % 1024"
        )
    jobs: dict[str, Job] = {}
    parts = metrics._parts_of(state)
    for stream, own in zip(parts.streams, parts.split(state), strict=True):
        key, packed, rows = stream.opened(own)
        backend = backend_of({"the state": packed})
        require_concrete(backend)
        with warnings.catch_warnings(action="ignore"):
            stream.compute(own)  # Raises for bad rows.
        layout = stream.layout(key)
        pairs = layout.by_position(NUMPY, backend.to_host(packed).astype(np.float64))
        by_name = {
            s.name: (x[0], x[1]) if isinstance(s, Mean) else x[0] + x[1] for s, x in pairs.items()
        }
        for name, metric in stream.metrics.items():
            if metric.keeps_rows:
                jobs[name] = _of_kept_rows(
                    metric, stream.kept_batch(backend, layout, rows), metrics.num_groups
                )
                continue
            plan = plan_for((metric,), layout.plan.schema)
            values = [by_name[statistic] for statistic in plan.rows.statistics]
            jobs[name] = _job(metric, plan, values, metrics.num_groups)
    return {name: jobs[name] for name in metrics.metrics}, backend


def _of_kept_rows(metric: Metric, batch: Batch, groups: int | None) -> Job:
    batch = unmasked(batch)[0]
    backend, task = batch.backend, batch.schema.task
    columns = tuple(x for x in batch.schema.columns if x.name not in ("groups", CLUSTERS))
    task = task._replace(options=task.options._replace(num_groups=None))
    batch = batch._replace(schema=batch.schema._replace(columns=columns, task=task))

    def interval(batch: Batch, resampler: Resampler) -> Interval:
        return resampler.interval(metric, batch).interval

    if groups is None:
        return Job(None, None, [partial(interval, batch)])
    sizes, batches = by_group(batch, backend.to_host(batch.arrays["groups"]), groups)
    tasks = [partial(interval, x) if size else None for x, size in zip(batches, sizes, strict=True)]
    return Job(np.arange(groups), sizes, tasks)


def can_stay_in_chunks(metrics: Chosen, data: Mapping[str, ArrayLike]) -> bool:
    are_merged = all(isinstance(x, Metric) and not x.keeps_rows for x in metrics.metrics.values())
    return are_merged and "groups" not in data and backend_of(data).lazy


def of_chunks(
    metrics: Chosen, data: Mapping[str, ArrayLike], seed: np.random.SeedSequence
) -> tuple[dict[str, Job], Backend]:
    """The workers deal the rows, or the clusters, into buckets, and send back their statistics."""
    given = metrics.read(data)
    clusters = given.pop(CLUSTERS, None)
    backend: Any = backend_of(data)
    batch = read_batch(given, metrics.task, mergeable=lambda: True)
    if clusters is None:
        rows = batch.arrays[batch.schema.row_source].shape[: batch.schema.row_axes or 1]
        ids = backend.random_ids(int(generator(seed, 3).integers(2**63)), rows, BUCKETS)
    else:
        ids = backend.map_chunks(*_buckets_of(backend, backend.asarray(clusters), seed))
    task = metrics.task
    task = task._replace(options=task.options._replace(num_groups=BUCKETS))
    batch, jobs = read_batch(given | {"groups": ids}, task, mergeable=lambda: True), {}
    with np.errstate(all="ignore"):
        of_all, stats, error_code = measured(tuple(metrics.traced.values()), batch)
        with warnings.catch_warnings(action="ignore"):
            of_all.on_host(stats, error_code, may_be_empty=False)  # Raises for bad rows.
    by_name = {name: stats.values[x.position] for name, x in of_all.rows.statistics.items()}
    for name, metric in metrics.traced.items():
        plan = plan_for((metric,), of_all.schema)
        jobs[name] = _job(metric, plan, [by_name[x] for x in plan.rows.statistics], None)
    return jobs, NUMPY


def _buckets_of(backend: Any, clusters: Array, seed: np.random.SeedSequence) -> tuple[Any, Array]:
    keys = np.array(sorted(backend.reduce_chunks(_keys_in, _union, {CLUSTERS: clusters})))
    return partial(_looked_up, keys, buckets_for(len(keys), seed)), clusters


def _keys_in(chunk: Mapping[str, Array]) -> set[Any]:
    with renamed(groups=CLUSTERS):
        return set(group_ids(chunk[CLUSTERS], None)[1].tolist())


def _union(parts: Sequence[set[Any]]) -> set[Any]:
    return set().union(*parts)


def _looked_up(keys: Array, buckets: Array, chunk: Array) -> Array:
    ids, own = group_ids(chunk, None)
    ids = whole(ids)
    if np.isnan(ids).any():
        raise ValueError("clusters has missing keys. Fill them in, or drop those rows")
    return buckets[keys.searchsorted(np.array(own.tolist()))][ids.astype(np.intp)].astype(
        np.float64
    )


def _job(metric: Metric, plan: Plan, values: Sequence[Array], groups: int | None) -> Job:
    """The plan's own groups are the clusters, within each of so many groups."""
    counts = np.reshape(values[plan.rows.count.position], (groups or 1, -1))
    if not counts.any():
        raise ValueError("there are no rows to score: the state is empty")
    tasks = [
        partial(_interval, metric, plan, values, at * len(x) + x.nonzero()[0]) if x.any() else None
        for at, x in enumerate(counts)
    ]
    return Job(None if groups is None else np.arange(groups), counts.sum(1).astype(np.int64), tasks)


def _interval(
    metric: Metric, plan: Plan, values: Sequence[Array], chosen: Array, resampler: Resampler
) -> Interval:
    model = OfClusters(metric, plan, values, chosen)
    check_result(model)
    fractional = resampler.method == "auto" and model.takes_fractions
    source, pseudo = source_of_units(model.sizes, resampler.seed, fractional=fractional), None
    if fractional:
        # Some sets do not know their classes, such as one of accuracy with text labels.
        with suppress(ValueError, IndexError):
            pseudo = _add_pseudo_rows(metric, model)
        source.extra = 0 if pseudo is None else len(pseudo.mass)
    return resampler.of_source(model, model, source, pseudo).interval


def _add_pseudo_rows(metric: Metric, model: OfClusters) -> PseudoRows | None:
    """As two units, the wrong rows and the right ones, of rows with the mean weight."""
    schema, each = model.plan.schema, np.ndim(model.estimate) > 0
    if metric.definition.reads not in OF_CLASSES:
        # A state cannot show that a column holds flags, but a mean of exactly 0 or 1 suggests it.
        rows = rows_of_shares(model.plan, lambda _: bool(np.isin(model.estimate, (0, 1)).all()))
    elif metric.columns or metric.needs[0].table:
        return None
    else:
        classes = Classes(schema, metric.needs)
        seen = classes.columns or classes.declared or classes.found(predicted=True) or ()
        rows = pseudo_rows(metric, schema, seen, 0, for_each_class=each)
    if rows is None:
        return None
    weights = np.full(len(rows.mass), model.mean_weight / (1 if each else len(rows.mass) / 2))
    arrays = rows.columns | {"sample_weight": weights}
    arrays |= {"groups": rows.is_wrong * 1, CLUSTERS: np.zeros(len(weights), int)}
    columns = tuple(Column(name, x.dtype.name, x.shape[1:]) for name, x in arrays.items())
    options = schema.task.options._replace(num_groups=2, num_clusters=None)
    schema = schema._replace(
        columns=columns,
        row_axes=None,
        ignored=None,
        bits=64,
        task=schema.task._replace(options=options),
    )
    plan = plan_for((metric,), schema)
    stats, error_code = plan.statistics_of(NUMPY, arrays)
    if error_code:
        return None
    # Counts of rows say which classes occur, and those must stay the data's own.
    model.add_rows(
        {
            name: stats.values[x.position]
            for name, x in plan.rows.statistics.items()
            if x.shape and not name.startswith("rows ")
        }
    )
    return rows._replace(mass=np.ones(2), is_wrong=np.array([False, True]))

"""Scores all the rows of one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend
from ..inputs.batch import Batch, read_batch
from ..inputs.discovery import guesses
from ..inputs.errors import Cause, cause_of
from ..inputs.schema import flattened
from ..statistics.totals import Totals
from .plan import Plan, each_array, plan_for

if TYPE_CHECKING:
    from .metric import Metric


def evaluate(
    metrics: tuple[Metric, ...],
    data: dict[str, ArrayLike],
    num_classes: int | None,
    num_groups: int | None = None,
) -> list[Any]:
    batch = read_batch(
        data, num_classes, num_groups, mergeable=lambda: not any(m.keeps_rows for m in metrics)
    )
    if batch.home is NUMPY:
        return evaluate_batch(metrics, batch, False)
    with batch.home.active():
        return evaluate_batch(metrics, batch, False)


@np.errstate(all="ignore")
def evaluate_batch(metrics: tuple[Metric, ...], batch: Batch, may_be_empty: bool) -> list[Any]:
    arrays, schema, backend, home = batch
    if 0 in arrays["y_true"].shape:
        raise ValueError("there are no rows to score: y_true is empty")
    if backend.traced:
        return backend.call(Plan.traced_once, plan_for(metrics, schema), arrays)
    plan, totals, fault = measured(metrics, batch)
    return delivered(home, plan.on_host(totals, fault, may_be_empty=may_be_empty))


def measured(
    metrics: tuple[Metric, ...], batch: Batch, also: tuple[Array, ...] = ()
) -> tuple[Plan, Totals, int]:
    """The plan that fits concrete rows, their statistics, and the worst fault."""
    plan = plan_for(metrics, batch.schema)
    if plan is not None:
        totals, fault = plan.totals_of(batch.backend, batch.arrays, also)
        if not (fault and _needs_discovery(plan, fault)):
            return plan, totals, fault
    return _with_discovered_classes(metrics, batch, also)


def _needs_discovery(plan: Plan, fault: int) -> bool:
    return plan.rows.assumes_ids and cause_of(int(fault)) is Cause.UNKNOWN_LABEL


def _with_discovered_classes(
    metrics: tuple[Metric, ...], batch: Batch, also: tuple[Array, ...]
) -> tuple[Plan, Totals, int]:
    arrays, schema, backend, _ = batch
    columns = flattened(backend.xp, schema, arrays, in_blocks=backend is NUMPY)
    for classes, certain in guesses(backend, columns):
        try:
            plan = plan_for(metrics, schema._replace(classes=classes))
        except ValueError:
            if certain:
                raise
            continue
        assert plan is not None
        totals, fault = plan.totals_of(backend, arrays, also)
        if not (fault and _needs_discovery(plan, fault)):
            break
    assert plan is not None
    return plan, totals, fault


def delivered(home: Backend, results: list[Any]) -> list[Any]:
    """Results that were computed on the host, as the caller gets them."""
    if home is NUMPY and len(results) == 1 and type(results[0]) is np.float64:
        return [float(results[0])]

    def deliver(x: Array) -> Any:
        return home.from_host(x) if isinstance(x, np.ndarray | np.generic) else x

    return [each_array(deliver, x) for x in results]

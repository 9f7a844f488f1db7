"""The threshold at which a score becomes the best decision."""

import warnings
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

from .._typing import Array, ArrayLike, Result
from ..backends import Backend
from ..backends.ambient import on_the_datas_device
from ..engine.metric import Metric, declaration_of
from ..engine.one_shot import delivered, evaluate_batch
from ..metrics import options
from ..metrics.curves import confusion_matrix_at_thresholds
from ..metrics.precision_recall import f1_score, precision_score, recall_score
from ..metrics.thresholds import count_metric, of_counts
from ..statistics.ranking import nonzero
from .arguments import kept_rows, not_scalar


class Threshold(NamedTuple):
    """Predict the positive class where ``score >= threshold``, to get these results."""

    threshold: Result
    value: Result
    precision: Result
    recall: Result


@on_the_datas_device
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    metric: Callable[..., Any] | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Threshold:
    """The threshold with the best ``metric``, or the least mean cost of errors, within any floors.

    ``metric`` is any of this library's metrics of labels, and sees 1 for ``pos_label`` and 0 for
    the rest. By default it is recall under ``min_precision``, precision under ``min_recall``, and
    otherwise F1. A cost that is not given is 1. The threshold is one of the scores, or infinity if
    it is best never to predict the positive class. Of equally good ones it is the highest.

    >>> best_threshold([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9], metric=f1_score)[:2]
    (0.3, 0.8)
    """
    floors = {"min_precision": min_precision, "min_recall": min_recall}
    for name, floor in floors.items():
        if floor is not None:
            options.number(name, floor, "between 0 and 1", lambda x: 0 <= x <= 1)
    costs = _costs(metric, fp_cost, fn_cost)
    if metric is None and (min_precision is None) != (min_recall is None):
        metric = recall_score if min_recall is None else precision_score
    if (
        pos_label is not None
        and _objective(metric or f1_score).named_options.get("pos_label") == pos_label
    ):
        metric = partial(metric or f1_score, pos_label=1)  # Which is how it will see that class.
    objective = _objective(metric or f1_score)
    data = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight, "mask": mask}
    batch, _ = kept_rows(data, None)
    backend, xp = batch.backend, batch.backend.xp
    curve = declaration_of(partial(confusion_matrix_at_thresholds, pos_label=pos_label)).metric
    ((tn, fp, fn, tp, thresholds),) = evaluate_batch((curve,), batch._replace(home=backend), False)
    positives, negatives = tp[-1:], fp[-1:]
    if not (positives[0] > 0 and negatives[0] > 0):
        raise ValueError("y_true needs positives and negatives to choose between; check pos_label=")
    # Predicting no positives comes last, so that it must be strictly better to be chosen.
    none = xp.zeros_like(positives)
    tn, fp, fn, tp = map(xp.concat, ([tn, negatives], [fp, none], [fn, positives], [tp, none]))
    precision, recall = tp / nonzero(xp, tp + fp), tp / positives
    if costs:
        values = (costs[0] * fp + costs[1] * fn) / (positives + negatives)
    else:
        values = _values(backend, objective, [tn, fp, fn, tp], whole=sample_weight is None)
    merit = -values if costs or objective.definition.best == "lowest" else values
    slack = 4 * xp.finfo(backend.real).eps
    allowed = ~xp.isnan(merit)
    for name, reached in zip(floors, (precision, recall), strict=True):
        if (floor := floors[name]) is not None:
            most = float(xp.max(xp.where(allowed, reached, xp.zeros_like(reached))))
            if most < floor * (1 - slack):
                raise ValueError(f"no threshold reaches {name}={floor}; the most is {most:.6g}")
            allowed = allowed & (reached >= float(floor) * (1 - slack))
    if not xp.any(allowed):
        raise ValueError("metric is undefined at every threshold; check its options")
    merit = xp.where(allowed, merit, backend.scalar(-inf, merit.dtype))
    best = xp.max(merit)
    at = int(xp.argmax(xp.astype(merit >= best - slack * xp.abs(best), xp.int8)))
    threshold = thresholds[at] if at < thresholds.shape[0] else backend.scalar(inf, backend.real)
    return Threshold(*delivered(batch.home, [threshold, values[at], precision[at], recall[at]]))


def _costs(metric: object, fp_cost: float | None, fn_cost: float | None) -> tuple[float, ...]:
    if fp_cost is None and fn_cost is None:
        return ()
    if metric is not None:
        raise TypeError("pass either metric=, or fp_cost= and fn_cost=, but not both")
    costs = {"fp_cost": fp_cost, "fn_cost": fn_cost}
    for name, cost in costs.items():
        if cost is not None:
            options.number(name, cost, "finite and at least 0", lambda x: 0 <= x < inf)
    if fp_cost == fn_cost == 0:
        raise ValueError("fp_cost and fn_cost are both 0, so every threshold is as good as any")
    return tuple(1.0 if cost is None else float(cost) for cost in costs.values())


def _objective(function: Callable[..., Any]) -> Metric:
    metric = count_metric(function)
    if metric is None or metric.definition.best is None:
        raise TypeError(
            "metric must be an arraymetrics metric of labels with one value, such as f1_score. "
            "For any other function, search what metric_at_thresholds gives"
        )
    return metric


def _values(backend: Backend, metric: Metric, counts: list[Array], *, whole: bool) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Most ratios are undefined at one extreme.
        values = of_counts(backend, metric, counts, whole=whole)
    if values.ndim != 1:
        raise not_scalar("metric")
    return values

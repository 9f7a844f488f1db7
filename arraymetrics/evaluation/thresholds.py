"""The threshold at which a score becomes the best decision."""

import warnings
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike, Namespace, Result
from ..backends import Backend
from ..backends.ambient import on_the_datas_device
from ..core.metric import Function, Metric, declaration_of
from ..core.one_shot import delivered, evaluate_batch
from ..core.outcomes import of_counts
from ..core.plan import task_for
from ..graph.program import MASK
from ..inputs import checks
from ..inputs.batch import Batch
from ..inputs.naming import within
from ..inputs.schema import CELLS
from ..inputs.task import NO_OPTIONS
from ..metrics.curves import confusion_matrix_at_thresholds
from ..metrics.precision_recall import f1_score, precision_score, recall_score
from ..metrics.thresholds import count_metric, is_table, options_for_thresholds
from ..statistics.values import nonzero
from .batches import kept_rows
from .choice import not_scalar


class Threshold(NamedTuple):
    """Predict the positive class where ``score >= threshold``, to get these results."""

    threshold: Result
    value: Result
    precision: Result
    recall: Result


class _Goal(NamedTuple):
    curve: Metric
    objective: Metric
    costs: tuple[float, ...]
    """If there are any, they take the place of the objective."""
    min_precision: float | None
    min_recall: float | None


class _Counts(NamedTuple):
    """The weight of each outcome, at one threshold or at each."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array

    def precision(self, xp: Namespace) -> Array:
        return self.tp / nonzero(xp, self.tp + self.fp)

    def recall(self) -> Array:
        return self.tp / (self.tp + self.fn)


@on_the_datas_device
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    metric: Function | None = None,
    fp_cost: float | None = None,
    fn_cost: float | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ignore_index: Any = None,
) -> Threshold:
    """The threshold with the best ``metric``, or the least mean cost of errors, within any floors.

    ``metric`` is any metric of labels, and sees 1 for ``pos_label`` and 0 for the rest. By default
    it is recall under ``min_precision``, precision under ``min_recall``, and otherwise F1. A cost
    that is not given is 1. The threshold is one of the scores, or infinity if it is best never to
    predict the positive class. Of equally good ones it is the highest.

    With a column for each label, each gets its own threshold. If the scores are probabilities,
    those can be the ``threshold`` of a ``MetricSet``.

    Args:
        y_true: The true labels, or 0 and 1 in a column for each label.
        y_score: A score for each entry of ``y_true``; higher means likelier to be positive.
        metric: The metric of labels to optimise.
        fp_cost: The cost of a false positive.
        fn_cost: The cost of a false negative.
        min_precision: The least precision to accept.
        min_recall: The least recall to accept.
        pos_label: The positive class, which a single score is for.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        ignore_index: A true label whose rows are left out.

    Returns:
        The threshold, with the value, precision and recall that it gives; or arrays of those.

    >>> best_threshold([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9], metric=f1_score)[:2]
    (0.3, 0.8)
    """
    for name, floor in (("min_precision", min_precision), ("min_recall", min_recall)):
        if floor is not None:
            checks.number(name, floor, "between 0 and 1", lambda x: 0 <= x <= 1)
    costs = _costs(metric, fp_cost, fn_cost)
    objective = _objective(metric or _usual_metric(min_precision, min_recall), pos_label)
    data = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight, "mask": mask}
    curve = declaration_of(partial(confusion_matrix_at_thresholds, pos_label=pos_label)).metric
    meaning = options_for_thresholds(metric, ignore_index)
    goal = _Goal(curve, objective, costs, min_precision, min_recall)
    if not is_table(y_true, y_score):
        batch, _ = kept_rows(data, task_for((curve,), meaning))
        return Threshold(*delivered(batch.output_backend, _best(batch, goal)))
    if np.ndim(y_true) > 2:
        raise ValueError(
            f"y_true has shape {tuple(np.shape(y_true))}, but thresholds need a column for each "
            "label. Reshape it and y_score to (rows, labels), or flatten both to pool their entries"
        )
    table, _ = kept_rows(data, task_for((curve,), meaning._replace(multilabel=True)))
    xp, results = table.backend.xp, []
    for label in range(table.schema.width[0]):
        with within(f"label {label}"):
            results.append(_best(_of_label(table, label, curve), goal))
    stacked = [xp.stack([xp.asarray(x) for x in field]) for field in zip(*results, strict=True)]
    return Threshold(*delivered(table.output_backend, stacked))


def _of_label(table: Batch, label: int, curve: Metric) -> Batch:
    columns = {MASK if name == CELLS else name: x for name, x in table.arrays.items()}
    own = {name: x if x.ndim == 1 else x[:, label] for name, x in columns.items()}
    return kept_rows(own, task_for((curve,), NO_OPTIONS))[0]


def _best(batch: Batch, goal: _Goal) -> list[Array]:
    curve, objective, costs, min_precision, min_recall = goal
    backend, xp = batch.backend, batch.backend.xp
    counts, thresholds = _candidates(batch, curve)

    if costs:
        weight = counts.tn[-1] + counts.fn[-1]
        values = (costs[0] * counts.fp + costs[1] * counts.fn) / weight
    else:
        values = _values(backend, objective, counts, whole="sample_weight" not in batch.arrays)
    merit = -values if costs or objective.definition.best == "lowest" else values
    allowed = ~xp.isnan(merit)
    if min_precision is not None:
        allowed = _reaching(backend, "min_precision", min_precision, counts.precision(xp), allowed)
    if min_recall is not None:
        allowed = _reaching(backend, "min_recall", min_recall, counts.recall(), allowed)

    at = _first_best(backend, merit, allowed)
    threshold = thresholds[at] if at < thresholds.shape[0] else backend.scalar(inf, backend.real)
    best = _Counts(*(x[at] for x in counts))
    return [threshold, values[at], best.precision(xp), best.recall()]


def _costs(metric: object, fp_cost: float | None, fn_cost: float | None) -> tuple[float, ...]:
    if fp_cost is None and fn_cost is None:
        return ()
    if metric is not None:
        raise TypeError("pass either metric=, or fp_cost= and fn_cost=, but not both")
    costs = {"fp_cost": fp_cost, "fn_cost": fn_cost}
    for name, cost in costs.items():
        if cost is not None:
            checks.number(name, cost, "finite and at least 0", lambda x: 0 <= x < inf)
    if fp_cost == fn_cost == 0:
        raise ValueError("fp_cost and fn_cost are both 0, so every threshold is as good as any")
    return tuple(1.0 if cost is None else float(cost) for cost in costs.values())


def _usual_metric(min_precision: float | None, min_recall: float | None) -> Function:
    if (min_precision is None) == (min_recall is None):
        return f1_score
    return recall_score if min_recall is None else precision_score


def _objective(function: Function, pos_label: Any) -> Metric:
    metric = count_metric(function)
    if metric is None or metric.definition.best is None:
        raise TypeError(
            "metric must be an arraymetrics metric of labels with one value, such as f1_score. "
            "For any other function, search what metric_at_thresholds gives"
        )
    if pos_label is not None and metric.named_options.get("pos_label") == pos_label:
        return declaration_of(partial(function, pos_label=1)).metric  # As it will see that class.
    return metric


def _candidates(batch: Batch, curve: Metric) -> tuple[_Counts, Array]:
    """The counts at each score, from the highest down, and those scores.

    One more set of counts is for predicting no positives. Being last, it must be strictly better.
    """
    xp = batch.backend.xp
    ((_, fp, _, tp, scores),) = evaluate_batch(
        (curve,), batch._replace(output_backend=batch.backend), False
    )
    positives, negatives = tp[-1], fp[-1]
    if not (positives > 0 and negatives > 0):
        raise ValueError("y_true needs positives and negatives to choose between; check pos_label=")
    fp, tp = (xp.concat([x, xp.zeros_like(x[:1])]) for x in (fp, tp))
    return _Counts(tn=negatives - fp, fp=fp, fn=positives - tp, tp=tp), scores


def _values(backend: Backend, metric: Metric, counts: _Counts, *, whole: bool) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Most ratios are undefined at one extreme.
        values = of_counts(backend, metric, counts, whole=whole)
    if values.ndim != 1:
        raise not_scalar("metric")
    return values


def _slack(backend: Backend) -> float:
    """The relative difference that rounding alone can make between two values."""
    return 4 * float(backend.xp.finfo(backend.real).eps)


def _reaching(backend: Backend, name: str, floor: float, reached: Array, allowed: Array) -> Array:
    """Those of the allowed candidates that reach a floor."""
    xp, least = backend.xp, float(floor) * (1 - _slack(backend))
    most = float(xp.max(xp.where(allowed, reached, xp.zeros_like(reached))))
    if most < least:
        raise ValueError(f"no threshold reaches {name}={floor}; the most is {most:.6g}")
    return allowed & (reached >= least)


def _first_best(backend: Backend, merit: Array, allowed: Array) -> int:
    xp = backend.xp
    if not xp.any(allowed):
        raise ValueError("metric is undefined at every threshold; check its options")
    merit = xp.where(allowed, merit, backend.scalar(-inf, merit.dtype))
    best = xp.max(merit)
    return int(xp.argmax(xp.astype(merit >= best - _slack(backend) * xp.abs(best), xp.int8)))

"""Confidence intervals for one model, and for the difference between two."""

from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

import numpy as np

from .._typing import ArrayLike
from .._warnings import warn
from ..backends import Backend
from ..backends.ambient import on_the_datas_device
from ..core.metric import Function, Metric
from ..core.one_shot import delivered
from ..inputs import checks
from ..inputs.batch import Batch
from ..inputs.frames import check_indexes, check_models
from ..inputs.naming import within
from ..inputs.schema import CLUSTERS, PREDICTIONS
from ..inputs.task import input_options
from ..metric_set import MetricSet
from . import without_rows
from .choice import Chosen, Metrics, chosen, for_each_metric
from .intervals import Comparison, Interval
from .resampling import Method, Resampler, progress_bar
from .scorers import scorer
from .slices import Job, Slices
from .sources import seed_sequence


@for_each_metric(Interval)
@on_the_datas_device
def bootstrap(
    metric: Metrics,
    y_true: ArrayLike | None = None,
    y_pred: ArrayLike | None = None,
    *,
    y_proba: ArrayLike | None = None,
    y_score: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "auto",
    seed: int | None = 0,
    progress: bool = False,
    **columns: ArrayLike,
) -> Any:
    """An ``Interval`` for a metric, from resamples of the rows; for a set, a dict of them.

    Alone, ``y_pred`` is whatever the metric reads: values, labels, probabilities or scores. A
    metric with a value for each class or output gives arrays, and ``groups`` a ``GroupedInterval``.
    In place of the data, pass the state of a set that has ``num_clusters``.

    The options from ``num_classes`` to ``threshold`` are those of a ``MetricSet``.

    Args:
        metric: A metric, a list or dict of them, or a ``MetricSet``.
        y_true: The true values or labels; or a state.
        y_pred: The predicted values or labels.
        y_proba: The probability of the positive class, or of each class.
        y_score: A score for each row, or for each class; higher means likelier.
        logits: Values before a sigmoid or softmax, from which the others are derived.
        sample_weight: A weight for each row, which it keeps in every resample.
        mask: False for the rows to leave out, such as padding.
        clusters: A key that the rows share which are not independent, such as one patient's.
        groups: A key, or several columns of them, for each of which to give a result.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        method: ``"auto"``, or the classical ``"percentile"`` or ``"bca"``.
        seed: Fixes the random draws. With None they differ each time.
        progress: Whether to show a progress bar, which needs tqdm.
        **columns: Any other data that the metrics read, such as ``queries``, by name.

    >>> result = bootstrap(accuracy_score, [1] * 100, [1] * 80 + [0] * 20)
    >>> result.estimate, round(result.low, 1), round(result.high, 1)
    (0.8, 0.7, 0.9)
    """
    check_resampling(n_resamples, confidence, method)
    resampler = Resampler(n_resamples, confidence, method, seed_sequence(seed))
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    named = {"y_pred": y_pred, "y_proba": y_proba, "y_score": y_score, "logits": logits}
    rest = {"sample_weight": sample_weight, "mask": mask, CLUSTERS: clusters, "groups": groups}
    given, columns, rest = map(_given, (named, columns, rest))
    if without_rows.is_state(y_true):
        if not isinstance(metric, MetricSet) or given or columns or rest or meaning.given():
            raise TypeError("with a state, pass the MetricSet that made it, and no data or options")
        jobs, output_backend = without_rows.of_state(metric, y_true)
        return _run(jobs, resampler, progress, output_backend)

    metrics = chosen(metric, meaning, grouped=groups is not None).beside(columns)
    if not (
        given or columns or any(x.definition.reads == "columns" for x in metrics.traced.values())
    ):
        raise TypeError(f"pass the predictions as one of: {', '.join(PREDICTIONS)}")
    if given.keys() == {"y_pred"}:
        given = metrics.named_predictions(y_pred)
    data, jobs = _given({"y_true": y_true}) | given | columns | rest, {}
    for part in metrics.parts():
        if without_rows.can_stay_in_chunks(part, data):
            more, output_backend = without_rows.of_chunks(part, data, resampler.seed)
            jobs |= more
            continue
        slices = Slices(part, data)
        output_backend = slices.output_backend
        for name, x in part.metrics.items():
            jobs[name] = Job(
                slices.keys,
                slices.sizes,
                [partial(_interval, x, batch) for batch in slices.batches],
            )
    return metrics.shaped(_run(jobs, resampler, progress, output_backend))


@for_each_metric(Comparison)
@on_the_datas_device
def compare(
    metric: Metrics,
    y_true: ArrayLike,
    pred_a: ArrayLike | Mapping[str, ArrayLike],
    pred_b: ArrayLike | Mapping[str, ArrayLike],
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "auto",
    seed: int | None = 0,
    progress: bool = False,
    **columns: ArrayLike,
) -> Any:
    """A ``Comparison`` of two models on the same resamples of the rows; for a set, a dict of them.

    Each model's predictions are as for ``bootstrap``, or a dict such as ``{"logits": z}``. The
    p-value is two-sided. For accuracy it is that of McNemar's exact test; where it has to be
    estimated, it is at least ``2 / (n_resamples + 1)``.

    Args:
        metric: A metric, a list or dict of them, or a ``MetricSet``.
        y_true: The true values or labels.
        pred_a: One model's predictions.
        pred_b: The other's. The difference is the first model's value less this one's.
        sample_weight: A weight for each row, which it keeps in every resample.
        mask: False for the rows to leave out, such as padding.
        clusters: A key that the rows share which are not independent, such as one patient's.
        groups: A key, or several columns of them, for each of which to give a result.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        method: ``"auto"``, or the classical ``"percentile"`` or ``"bca"``.
        seed: Fixes the random draws. With None they differ each time.
        progress: Whether to show a progress bar, which needs tqdm.
        **columns: Any other data that the metrics read, such as ``queries``, by name.

    >>> result = compare(accuracy_score, [1] * 100, [1] * 100, [1] * 96 + [0] * 4)
    >>> round(result.difference, 2), round(result.p_value, 3)
    (0.04, 0.125)
    """
    check_resampling(n_resamples, confidence, method)
    resampler = Resampler(n_resamples, confidence, method, seed_sequence(seed))
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    rest = {"sample_weight": sample_weight, "mask": mask, CLUSTERS: clusters, "groups": groups}
    shared = _given({"y_true": y_true} | rest | columns)
    metrics, jobs = chosen(metric, meaning, grouped=groups is not None).beside(shared), {}
    for part in metrics.parts():
        a, b = _same_rows(part, shared, {"pred_a": pred_a, "pred_b": pred_b}, metrics)
        for name, x in part.metrics.items():
            pairs = zip(a.batches, b.batches, strict=True)
            jobs[name] = Job(a.keys, a.sizes, [partial(_difference, x, *pair) for pair in pairs])
    return metrics.shaped(_run(jobs, resampler, progress, a.output_backend))


def check_resampling(n_resamples: int, confidence: float, method: str = "percentile") -> None:
    checks.integer("n_resamples", n_resamples, 2)
    checks.number("confidence", confidence, "between 0 and 1, such as 0.95", lambda x: 0 < x < 1)
    checks.one_of("method", method, get_args(Method))


def _given(data: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    return {name: x for name, x in data.items() if x is not None}


def _interval(metric: Metric | Function, batch: Batch, resampler: Resampler) -> Interval:
    return resampler.interval(metric, batch).interval


def _difference(metric: Metric | Function, a: Batch, b: Batch, resampler: Resampler) -> Comparison:
    with within("pred_a"):
        first = scorer(metric, a)
    with within("pred_b"):
        return resampler.difference(first, scorer(metric, b))


def _same_rows(
    part: Chosen, shared: dict[str, ArrayLike], models: Mapping[str, ArrayLike], metrics: Chosen
) -> list[Slices]:
    """For each of two models, its predictions beside the data that they share."""
    check_indexes(models)
    check_models(shared.get("y_true"), models)
    inputs = (name for x in metrics.traced.values() for name in x.definition.inputs)
    allowed, data = [*PREDICTIONS, *inputs], {}
    for name, predictions in models.items():
        with within(name):
            given = metrics.named_predictions(predictions)
            if not given or given.keys() - allowed:
                raise ValueError(f"a dict of predictions has keys among {', '.join(allowed)}")
        data[name] = shared | given
    return Slices.of_models(part, data)


def _run(
    jobs: Mapping[str, Job], resampler: Resampler, progress: bool, output_backend: Backend
) -> dict[str, Any]:
    results, total = {}, resampler.resamples * sum(len(job.tasks) for job in jobs.values())
    with progress_bar(progress, total) as advance:
        for name, job in jobs.items():
            result = job.run(resampler._replace(advance=advance))
            if undefined := np.max(result.n_undefined):
                warn(
                    f"{name} is undefined on {undefined} of {resampler.resamples} resamples, which "
                    "the interval leaves out. Usually a class has too few rows."
                )
            counted = result._fields.index("n_undefined")
            numbers = delivered(output_backend, [np.float64(x) for x in result[:counted]])
            count = result.n_undefined if np.ndim(result.n_undefined) else int(result.n_undefined)
            results[name] = result._make([*numbers, count, *result[counted + 1 :]])
    return results

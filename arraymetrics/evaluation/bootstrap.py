"""Confidence intervals for one model, and for the difference between two."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._typing import Array, ArrayLike, Result
from .._warnings import warn
from ..backends import Backend
from ..backends.ambient import on_the_datas_device
from ..core.one_shot import delivered
from ..inputs import checks
from ..inputs.batch import Batch
from ..inputs.frames import check_indexes, check_models
from ..inputs.naming import within
from ..inputs.schema import PREDICTIONS
from ..inputs.task import input_options
from . import bca
from .batches import on_one_backend
from .choice import Chosen, Metrics, chosen, for_each_metric
from .resampling import Draws, draw, progress_bar
from .scorers import Scorer, scorer
from .sources import seed_sequence

Method: TypeAlias = Literal["percentile", "bca", "BCa"]


class Interval(NamedTuple):
    """A metric's value on all the rows, and the ends of its confidence interval."""

    estimate: Result
    low: Result
    high: Result
    standard_error: Result
    n_undefined: int
    """The resamples on which the metric was undefined, and that the interval leaves out."""


class Comparison(NamedTuple):
    """The first model's value minus the second's, its interval, and a two-sided p-value."""

    difference: Result
    low: Result
    high: Result
    p_value: Result
    value_a: Result
    value_b: Result
    n_undefined: int
    """The resamples on which the metric was undefined for either model, which are left out."""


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
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "percentile",
    seed: int | None = 0,
    progress: bool = False,
    **columns: ArrayLike,
) -> Any:
    """An ``Interval`` for a metric, from resamples of the rows; for a set, a dict of them.

    Alone, ``y_pred`` is whatever the metric reads: values, labels, probabilities or scores. Rows
    are drawn with equal chances, and keep their weights. ``"bca"`` corrects the percentiles for
    bias and skew. Resamples on which the metric is undefined are counted, warned of and left out.
    The options from ``num_classes`` to ``threshold`` are those of a ``MetricSet``.

    Args:
        metric: A metric, a list or dict of them, or a ``MetricSet``.
        y_true: The true values or labels.
        y_pred: The predicted values or labels.
        y_proba: The probability of the positive class, or of each class.
        y_score: A score for each row, or for each class; higher means likelier.
        logits: Values before a sigmoid or softmax, from which the others are derived.
        sample_weight: A weight for each row, which it keeps in every resample.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        method: ``"percentile"`` or ``"bca"``.
        seed: Fixes the random draws. With None they differ each time.
        progress: Whether to show a progress bar, which needs tqdm.
        **columns: Any other data that the metrics read, such as ``queries``, by name.

    >>> result = bootstrap(accuracy_score, [1] * 100, [1] * 80 + [0] * 20)
    >>> result.estimate, round(result.low, 1), round(result.high, 1)
    (0.8, 0.7, 0.9)
    """
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    columns = {name: x for name, x in columns.items() if x is not None}
    metrics = chosen(metric, meaning).beside(columns)
    check_resampling(n_resamples, confidence, method)
    named = {"y_pred": y_pred, "y_proba": y_proba, "y_score": y_score, "logits": logits}
    given = {name: x for name, x in named.items() if x is not None}
    if not (
        given or columns or any(x.definition.reads == "columns" for x in metrics.traced.values())
    ):
        raise TypeError(f"pass the predictions as one of: {', '.join(PREDICTIONS)}")
    if given.keys() == {"y_pred"}:
        given = metrics.named_predictions(y_pred)
    data = {"y_true": y_true, "sample_weight": sample_weight, "mask": mask} | given
    results = {}
    for part in metrics.parts():
        batch, _ = part.rows(data | columns)
        scorers = [[scorer(part, name, batch)] for name in part.metrics]
        for name, draws in _draws(part, scorers, n_resamples, method, seed, progress).items():
            *numbers, n_undefined = _summary(batch.backend, draws, confidence)
            results[name] = Interval._make(
                [*_delivered(batch.output_backend, numbers), n_undefined]
            )
    return metrics.shaped(results)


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
    num_classes: int | None = None,
    labels: ArrayLike | None = None,
    multilabel: bool | None = None,
    pos_label: Any = None,
    class_axis: int | None = None,
    ignore_index: Any = None,
    threshold: ArrayLike | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "percentile",
    seed: int | None = 0,
    progress: bool = False,
    **columns: ArrayLike,
) -> Any:
    """A ``Comparison`` of two models on the same resamples of the rows; for a set, a dict of them.

    Each model's predictions are as for ``bootstrap``, or a dict such as ``{"logits": z}``. The
    p-value is twice the share of differences on the rarer side of zero. The data count as one more,
    so it is at least ``2 / (n_resamples + 1)``.

    Args:
        metric: A metric, a list or dict of them, or a ``MetricSet``.
        y_true: The true values or labels.
        pred_a: One model's predictions.
        pred_b: The other's. The difference is the first model's value less this one's.
        sample_weight: A weight for each row, which it keeps in every resample.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that the labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class, sorted, as the columns of the scores then are.
        multilabel: Whether a table in ``y_true`` has independent labels, or one-hot rows.
        pos_label: The positive class, which a single score is for.
        class_axis: The axis that runs over the classes, if it is not the last.
        ignore_index: A true label whose rows are left out.
        threshold: The probability from which a score predicts its label, or one for each label.
        n_resamples: How many resamples to draw.
        confidence: The level of the intervals.
        method: ``"percentile"`` or ``"bca"``.
        seed: Fixes the random draws. With None they differ each time.
        progress: Whether to show a progress bar, which needs tqdm.
        **columns: Any other data that the metrics read, such as ``queries``, by name.

    >>> result = compare(accuracy_score, [1] * 100, [1] * 100, [1] * 75 + [0] * 25)
    >>> result.difference, round(result.p_value, 3)
    (0.25, 0.002)
    """
    meaning = input_options(
        num_classes, multilabel, class_axis, ignore_index, pos_label, labels, threshold
    )
    columns = {name: x for name, x in columns.items() if x is not None}
    metrics = chosen(metric, meaning).beside(columns)
    check_resampling(n_resamples, confidence, method)
    shared = {"y_true": y_true, "sample_weight": sample_weight, "mask": mask} | columns
    results = {}
    for part in metrics.parts():
        batches = _same_rows(part, shared, {"pred_a": pred_a, "pred_b": pred_b}, metrics)
        _, _, backend, output_backend = batches["pred_a"]
        scorers: list[list[Scorer]] = [[] for _ in part.metrics]
        for model, batch in batches.items():
            with within(model):
                for name, pair in zip(part.metrics, scorers, strict=True):
                    pair.append(scorer(part, name, batch))
        for name, draws in _draws(part, scorers, n_resamples, method, seed, progress).items():
            difference, low, high, _, n_undefined = _summary(backend, draws, confidence)
            p_value = _p_value(backend, draws) if np.isfinite(low) else nan
            numbers = _delivered(output_backend, [difference, low, high, p_value, *draws.estimates])
            results[name] = Comparison._make([*numbers, n_undefined])
    return metrics.shaped(results)


def check_resampling(n_resamples: int, confidence: float, method: str = "percentile") -> None:
    checks.integer("n_resamples", n_resamples, 2)
    checks.number("confidence", confidence, "between 0 and 1, such as 0.95", lambda x: 0 < x < 1)
    checks.one_of("method", method, get_args(Method))


def tails(confidence: float) -> list[float]:
    """The levels of the percentiles that bound an interval."""
    return [(1 - confidence) / 2, (1 + confidence) / 2]


def interval_of(estimate: float, resampled: Array, levels: Sequence[float]) -> Interval:
    values = _defined(resampled)
    n_undefined = len(resampled) - len(values)
    if len(values) < 2 or not np.isfinite(estimate):
        return Interval(float(estimate), nan, nan, nan, n_undefined)
    low, high = np.quantile(values, levels).tolist()
    return Interval(float(estimate), low, high, float(values.std(ddof=1)), n_undefined)


def rounding(backend: Backend, draws: Draws) -> float:
    """How far apart two computations of the same value may be."""
    return (1e-13 if backend.bits == 64 else 2e-7) * float(np.abs(draws.estimates).max())


def _same_rows(
    part: Chosen, shared: dict[str, ArrayLike], models: Mapping[str, ArrayLike], metrics: Chosen
) -> dict[str, Batch]:
    """For each of two models, its predictions beside the data that they share."""
    check_indexes(models)
    check_models(shared["y_true"], models)
    batches, kept = {}, []
    allowed = [
        *PREDICTIONS,
        *(name for x in metrics.traced.values() for name in x.definition.inputs),
    ]
    for name, predictions in models.items():
        with within(name):
            given = metrics.named_predictions(predictions)
            if not given or given.keys() - allowed:
                raise ValueError(f"a dict of predictions has keys among {', '.join(allowed)}")
            batches[name], rows = part.rows(shared | given)
        kept.append(() if rows is None else batches[name].backend.to_host(rows))
    if not np.array_equal(kept[0], kept[1]):
        raise ValueError(f"{' and '.join(models)} mask different rows; pass one mask= for both")
    return on_one_backend(batches)


def _draws(
    metrics: Chosen,
    scorers: Sequence[Sequence[Scorer]],
    n_resamples: int,
    method: str,
    seed: int | None,
    progress: bool,
) -> dict[str, Draws]:
    if scorers[0][0].rows < 2:
        raise ValueError("there is one row, or query, but resampling needs at least two")
    sequence = seed_sequence(seed)
    with progress_bar(progress, n_resamples * len(scorers)) as advance:
        drawn = draw(scorers, n_resamples, sequence, advance, jackknife=method != "percentile")
    for name, draws in zip(metrics.metrics, drawn, strict=True):
        if undefined := np.count_nonzero(np.isnan(draws.resampled).any(axis=0)):
            warn(
                f"{name} is undefined on {undefined} of {n_resamples} resamples, which the "
                "interval leaves out. Usually a class has too few rows."
            )
    return dict(zip(metrics.metrics, drawn, strict=True))


@np.errstate(all="ignore")
def _summary(backend: Backend, draws: Draws, confidence: float) -> Interval:
    estimate, resampled = _contrast(draws.estimates), _contrast(draws.resampled)
    levels, values = tails(confidence), _defined(resampled)
    if draws.left_out is not None and len(values):
        bias_share = bca.bias_share(estimate, values, rounding(backend, draws))
        acceleration = bca.acceleration(_contrast(draws.left_out), draws.repeats)
        levels = bca.corrected(levels, bias_share, acceleration)
    return interval_of(estimate, resampled, levels)


def _p_value(backend: Backend, draws: Draws) -> float:
    differences, slack = _defined(_contrast(draws.resampled)), rounding(backend, draws)
    rarer = min(np.count_nonzero(differences <= slack), np.count_nonzero(differences >= -slack))
    return min(2 * (int(rarer) + 1) / (len(differences) + 1), 1.0)


def _contrast(x: Array) -> Array:
    """One model's values, or the differences of two."""
    return x[0] if len(x) == 1 else x[0] - x[1]


def _defined(values: Array) -> Array:
    return values[~np.isnan(values)]


def _delivered(output_backend: Backend, numbers: Sequence[float]) -> list[Result]:
    return delivered(output_backend, [np.float64(x) for x in numbers])

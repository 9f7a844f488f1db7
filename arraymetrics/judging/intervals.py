"""Confidence intervals for one model, and for the difference between two."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import nan
from typing import Any, Literal, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike, Result
from .._warnings import warn
from ..backends.ambient import on_the_datas_device
from ..engine.one_shot import delivered
from ..inputs.batch import Batch
from ..inputs.layout import PREDICTIONS
from ..metrics import options
from .arguments import Chosen, Metrics, chosen, kept_rows, named_predictions, on_one_backend, within
from .resampling import Draws, Scorer, draw, progress_bar, scorer, seed_sequence

Method = Literal["percentile", "bca", "BCa"]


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


@on_the_datas_device
def bootstrap(
    metric: Metrics,
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    y_proba: ArrayLike | None = None,
    y_score: ArrayLike | None = None,
    logits: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "percentile",
    seed: int | None = 0,
    progress: bool = False,
) -> Any:
    """An ``Interval`` for a metric, from resamples of the rows; for a set, a dict of them.

    Alone, ``y_pred`` is whatever the metric reads: values, labels, probabilities or scores. Rows
    are drawn with equal chances, and keep their weights. ``"bca"`` corrects the percentiles for
    bias and skew. Resamples on which the metric is undefined are counted, warned of and left out.

    >>> result = bootstrap(accuracy_score, [1] * 100, [1] * 80 + [0] * 20)
    >>> result.estimate, round(result.low, 1), round(result.high, 1)
    (0.8, 0.7, 0.9)
    """
    metrics = chosen(metric, num_classes)
    check_resampling(n_resamples, confidence, method)
    named = {"y_pred": y_pred, "y_proba": y_proba, "y_score": y_score, "logits": logits}
    given = {name: x for name, x in named.items() if x is not None}
    if not given:
        raise TypeError(f"pass the predictions as one of: {', '.join(PREDICTIONS)}")
    if given.keys() == {"y_pred"}:
        given = named_predictions(metrics, y_pred)
    data = {"y_true": y_true, "sample_weight": sample_weight, "mask": mask} | given
    batch, _ = kept_rows(data, metrics.num_classes)
    scorers = [[scorer(metrics, name, batch)] for name in metrics.metrics]
    results = []
    for draws in _draws(metrics, scorers, n_resamples, method, seed, progress):
        interval = _summary(draws, confidence, batch)
        results.append(Interval._make([*_delivered(batch, interval[:4]), interval.n_undefined]))
    return metrics.shaped(results)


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
    n_resamples: int = 1000,
    confidence: float = 0.95,
    method: Method = "percentile",
    seed: int | None = 0,
    progress: bool = False,
) -> Any:
    """A ``Comparison`` of two models on the same resamples of the rows; for a set, a dict of them.

    Each model's predictions are as for ``bootstrap``, or a dict such as ``{"logits": z}``. The
    p-value is twice the share of differences on the rarer side of zero. The data count as one more,
    so it is at least ``2 / (n_resamples + 1)``.

    >>> result = compare(accuracy_score, [1] * 100, [1] * 100, [1] * 75 + [0] * 25)
    >>> result.difference, round(result.p_value, 3)
    (0.25, 0.002)
    """
    metrics = chosen(metric, num_classes)
    check_resampling(n_resamples, confidence, method)
    shared = {"y_true": y_true, "sample_weight": sample_weight, "mask": mask}
    models = {"pred_a": pred_a, "pred_b": pred_b}
    batches, kept = {}, []
    for name, predictions in models.items():
        with within(name):
            given = named_predictions(metrics, predictions)
            if not given or given.keys() - set(PREDICTIONS):
                raise ValueError(f"a dict of predictions has keys among {', '.join(PREDICTIONS)}")
            batches[name], rows = kept_rows(shared | given, metrics.num_classes)
            kept.append(None if rows is None else batches[name].backend.to_host(rows))
    if not np.array_equal(*kept):  # type: ignore[arg-type]
        raise ValueError("pred_a and pred_b mask different rows; pass one mask= for both")
    batches = on_one_backend(batches)
    scorers: list[list[Scorer]] = [[] for _ in metrics.metrics]
    for model, batch in batches.items():
        with within(model):
            for name, pair in zip(metrics.metrics, scorers, strict=True):
                pair.append(scorer(metrics, name, batch))
    results = []
    for draws in _draws(metrics, scorers, n_resamples, method, seed, progress):
        interval, p_value = _summary(draws, confidence, batch), nan
        if np.isfinite(interval.low):
            values = _contrast(draws.resampled)
            slack = rounding(batch, draws.estimates)
            rarer = min(np.count_nonzero(values <= slack), np.count_nonzero(values >= -slack))
            p_value = min(2 * (int(rarer) + 1) / (n_resamples - interval.n_undefined + 1), 1.0)
        numbers = _delivered(batch, [*interval[:3], p_value, *draws.estimates])
        results.append(Comparison._make([*numbers, interval.n_undefined]))
    return metrics.shaped(results)


def check_resampling(n_resamples: int, confidence: float, method: str = "percentile") -> None:
    options.integer("n_resamples", n_resamples, 2)
    options.number("confidence", confidence, "between 0 and 1, such as 0.95", lambda x: 0 < x < 1)
    options.one_of("method", method, ("percentile", "bca", "BCa"))


def _draws(
    metrics: Chosen,
    scorers: Sequence[Sequence[Scorer]],
    n_resamples: int,
    method: str,
    seed: int | None,
    progress: bool,
) -> list[Draws]:
    if scorers[0][0].columns["y_true"].shape[0] < 2:
        raise ValueError("y_true has one row, but resampling needs at least two")
    sequence = seed_sequence(seed)
    with progress_bar(progress, n_resamples * len(scorers)) as advance:
        drawn = draw(scorers, n_resamples, sequence, advance, jackknife=method != "percentile")
    for name, draws in zip(metrics.metrics, drawn, strict=True):
        if undefined := np.count_nonzero(np.isnan(draws.resampled).any(axis=0)):
            warn(
                f"{name} is undefined on {undefined} of {n_resamples} resamples, which the "
                "interval leaves out. Usually a class has too few rows."
            )
    return drawn


def rounding(batch: Batch, estimates: Array) -> float:
    """How far apart two computations of the same value may be."""
    return (1e-13 if batch.backend.bits == 64 else 2e-7) * float(np.abs(estimates).max())


def _contrast(x: Array) -> Array:
    """One model's values, or the differences of two."""
    return x[0] if len(x) == 1 else x[0] - x[1]


@np.errstate(all="ignore")
def _summary(draws: Draws, confidence: float, batch: Batch) -> Interval:
    estimate, values = _contrast(draws.estimates), _contrast(draws.resampled)
    defined = values[~np.isnan(values)]
    if draws.left_out is None or not len(defined):
        return interval_of(estimate, values, confidence)
    slack = rounding(batch, draws.estimates)
    below = (np.mean(defined < estimate - slack) + np.mean(defined <= estimate + slack)) / 2
    below = np.clip(below, 0.5 / len(defined), 1 - 0.5 / len(defined))
    acceleration = _acceleration(_contrast(draws.left_out), draws.repeats)
    return interval_of(estimate, values, confidence, partial(_corrected, below, acceleration))


def interval_of(
    estimate: float, values: Array, confidence: float, adjust: Callable[[float], float] = float
) -> Interval:
    """From the percentiles of resampled values, at levels that ``adjust`` may move."""
    defined = values[~np.isnan(values)]
    numbers = [nan] * 3
    if len(defined) > 1 and np.isfinite(estimate):
        levels = [adjust((1 - confidence) / 2), adjust((1 + confidence) / 2)]
        numbers = [*np.quantile(defined, levels).tolist(), float(defined.std(ddof=1))]
    return Interval._make([float(estimate), *numbers, len(values) - len(defined)])


def _acceleration(left_out: Array, repeats: Array | None) -> float:
    """A sixth of the skewness of the rows' influence on the value."""
    defined = ~np.isnan(left_out)
    values, weights = left_out[defined], (defined * (1 if repeats is None else repeats))[defined]
    if not len(values) or values.min() == values.max():
        return 0.0
    influence = np.average(values, weights=weights) - values
    influence /= np.abs(influence).max()
    return np.sum(weights * influence**3) / (6 * np.sum(weights * influence**2) ** 1.5)


def _corrected(below: float, acceleration: float, level: float) -> float:
    """Efron's BCa level, given the share of resamples that are below the estimate."""
    from statistics import NormalDist  # Slow to import.

    normal = NormalDist()
    bias = normal.inv_cdf(below)
    z = bias + normal.inv_cdf(level)
    # Past its pole the formula would jump to the other tail.
    return normal.cdf(bias + z / max(1 - acceleration * z, 1e-9))


def _delivered(batch: Batch, numbers: Sequence[float]) -> list[Result]:
    return delivered(batch.home, [np.float64(x) for x in numbers])

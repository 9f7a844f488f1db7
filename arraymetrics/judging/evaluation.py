"""Train against test against the baseline, with intervals and a verdict."""

from collections.abc import Mapping
from functools import partial
from math import nan
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._typing import Array, ArrayLike
from ..backends.ambient import on_the_datas_device
from ..engine.metric import Metric
from ..inputs.batch import Batch
from ..inputs.layout import PREDICTIONS, SCORES
from ..metrics import options
from ..metrics.accuracy import accuracy_score
from ..metrics.areas import roc_auc_score
from ..metrics.errors import mean_absolute_error, root_mean_squared_error
from ..metrics.precision_recall import f1_score
from ..metrics.probability import brier_score_loss, log_loss
from ..metrics.variance import r2_score
from ..statistics.predictions import SOURCES
from ..statistics.ranking import nonzero
from .arguments import (
    Chosen,
    Function,
    Metrics,
    chosen,
    kept_rows,
    named_predictions,
    on_one_backend,
    with_predictions,
    within,
)
from .baselines import References, without_rounding
from .intervals import Interval, check_resampling, interval_of, rounding
from .reports import Report
from .resampling import Draws, Scorer, draw, progress_bar, scorer, seed_sequence
from .verdicts import Inquiries, Scores, judge

Data: TypeAlias = tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike]
Task: TypeAlias = Literal["regression", "classification", "binary", "multiclass", "multilabel"]


@on_the_datas_device
def evaluate(
    *,
    train: Data,
    test: Data,
    validation: Data | None = None,
    task: Task | None = None,
    metrics: Metrics | None = None,
    num_classes: int | None = None,
    n_resamples: int = 1000,
    confidence: float = 0.95,
    underfit_below: float = 0.2,
    overfit_above: float = 0.1,
    seed: int | None = 0,
    progress: bool = False,
) -> Report:
    """A report on a model: each split's scores, the baseline, intervals, and a verdict.

    Each split is ``(y_true, y_pred)`` or a dict of data arguments, such as ``{"y_true": y,
    "y_proba": p}``. ``task`` chooses metrics that suit the predictions; or pass ``metrics``. The
    first metric decides the verdict. ``underfit_below`` bounds its training gain, and
    ``overfit_above`` its train-test gap, as shares of the room between baseline and perfect score.

    >>> y = np.arange(200) % 2
    >>> noisy = np.where(np.arange(200) < 60, 1 - y, y)
    >>> report = evaluate(task="classification", train=(y, y), test=(y, noisy))
    >>> report.verdict, report.metrics["accuracy"].test.estimate
    ('overfitting', 0.7)
    """
    if task is None and metrics is None:
        raise TypeError("pass task='regression' or task='classification', or pass metrics=")
    options.one_of("task", task, (*get_args(Task), None))
    check_resampling(n_resamples, confidence)
    for name, share in (("underfit_below", underfit_below), ("overfit_above", overfit_above)):
        options.number(name, share, "a share from 0 to 1", lambda x: 0 <= x <= 1)
    picked = None if metrics is None else chosen(metrics, num_classes)
    given = {"train": train, **({} if validation is None else {"validation": validation})}
    batches = {}
    for name, data in (given | {"test": test}).items():
        with within(name):
            count = num_classes if picked is None else picked.num_classes
            batches[name], _ = kept_rows(_arguments(data, picked), count)
    batches = on_one_backend(batches)
    picked = picked or chosen(_usual_metrics(task, batches), num_classes)
    try:
        inquiry = _Inquiry(picked, batches, n_resamples, confidence, seed)
    except ValueError as error:
        if "y_pred holds continuous" in str(error):
            error.args = (f"{error} Or pass the split as {{'y_true': y, 'y_proba': p}}.",)
        raise
    scores = inquiry.scores(progress)
    rows = {name: int(batch.arrays["y_true"].shape[0]) for name, batch in batches.items()}
    ask = Inquiries(inquiry.train_gain, inquiry.over_shuffled, inquiry.from_boldness)
    first, fewest = inquiry.first, min(rows["train"], rows["test"])
    verdict, evidence = judge(first, scores[first], fewest, ask, underfit_below, overfit_above)
    notes = (*inquiry.notes, *_undefined_resamples(scores, n_resamples))
    return Report(
        scores, verdict, tuple(evidence), notes, rows, float(confidence), int(n_resamples)
    )


def _arguments(data: Data, metrics: Chosen | None) -> Mapping[str, ArrayLike]:
    if isinstance(data, Mapping):
        if all(data.get(name) is None for name in PREDICTIONS):
            raise ValueError(f"the predictions are missing; pass one of {', '.join(PREDICTIONS)}")
        return data
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("a split is (y_true, y_pred), or a dict such as {'y_true': y, 'logits': z}")
    named = {"y_pred": data[1]} if metrics is None else named_predictions(metrics, data[1])
    return {"y_true": data[0], **named}


def _usual_metrics(task: Task | None, batches: Mapping[str, Batch]) -> dict[str, Function]:
    if task == "regression":
        return {"r2": r2_score, "rmse": root_mean_squared_error, "mae": mean_absolute_error}
    given = set.intersection(*(set(batch.arrays) for batch in batches.values()))
    has = {reads for reads, sources in SOURCES.items() if given.intersection(sources)}
    multilabel = batches["test"].arrays["y_true"].ndim == 2
    if multilabel and task in ("binary", "multiclass"):
        raise ValueError(
            f"y_true is two-dimensional, but task={task!r}; if it is one-hot, pass its argmax"
        )
    # The macro average needs no positive class, so it suits any labels and any number of them.
    macro_f1 = partial(f1_score, average="macro")
    labels: dict[str, Function] = {"accuracy": accuracy_score, "macro_f1": macro_f1}
    usual: dict[str, Function] = {}
    if "probabilities" in has and not multilabel:
        # First, because it notices timid or rash probabilities, and one row cannot ruin it.
        usual |= {"brier": brier_score_loss, "log_loss": log_loss}
    if "labels" in has or "scores" not in has:
        usual |= dict(reversed(labels.items())) if multilabel else labels
    if "scores" in has:
        usual["roc_auc"] = partial(roc_auc_score, multi_class="ovr")
    return usual


def _undefined_resamples(scores: Mapping[str, Scores], n_resamples: int) -> list[str]:
    return [
        f"{name} is undefined on {x.test.n_undefined} of {n_resamples} resamples of test, which "
        "its interval leaves out."
        for name, x in scores.items()
        if x.test.n_undefined
    ]


class _Inquiry:
    """Measures a model on its splits."""

    def __init__(
        self,
        metrics: Chosen,
        batches: Mapping[str, Batch],
        n_resamples: int,
        confidence: float,
        seed: int | None,
    ) -> None:
        self._metrics, self._batches = metrics, batches
        self._n_resamples, self._confidence = n_resamples, confidence
        self._declared = metrics.declared("whether high or low is better")
        self.first = next(iter(self._declared))
        self._signs = {name: _direction(name, x) for name, x in self._declared.items()}
        *seeds, self._shuffle_seed = seed_sequence(seed).spawn(3)
        self._seeds = dict(zip(("train", "test"), seeds, strict=True))
        self._models: dict[str, dict[str, Scorer]] = {}
        self.notes: list[str] = []
        for split, batch in batches.items():
            with within(split):
                models = {name: scorer(metrics, name, batch, quiet=True) for name in self._declared}
            self._models[split] = models
            self.notes += [
                f"{name} on {split}: {message}"
                for name, x in models.items()
                for message in x.warnings
            ]
        widths = [
            x.shape[-1] for n, x in batches["test"].arrays.items() if n in SCORES and x.ndim > 1
        ]
        self._references = {
            split: References(batches["train"], batches[split], ("train", "test"), *widths[:1])
            for split in batches
        }
        readers = [x for x in self._declared.values() if x.definition.reads != "values"]
        named = any(
            x.named_options.get("labels") for x in readers if x.definition.reads != "labels"
        )
        for split, batch in batches.items():
            if (
                readers
                and not named
                and batch.arrays.keys() & set(SCORES)
                and batch.arrays["y_true"].ndim == 1
            ):
                with within(split):
                    self._references[split].check_columns(readers[0])

    def _scorer(self, name: str, batch: Batch) -> Scorer:
        return scorer(self._metrics, name, batch, quiet=True)

    def _constant(self, name: str, split: str) -> Scorer:
        return self._scorer(name, self._references[split].constant(self._declared[name]))

    def _perfect(self, name: str, split: str) -> float:
        metric = self._declared[name]
        try:
            return float(self._scorer(name, self._references[split].perfect(metric)).estimate)
        except ValueError:  # A deviance accepts a truth of 0, but not a prediction of 0.
            return 1.0 if metric.definition.best == "highest" else 0.0

    def scores(self, progress: bool) -> dict[str, Scores]:
        names, models, resamples = list(self._declared), self._models, self._n_resamples
        pairs = [[models["test"][name], self._constant(name, "test")] for name in names]
        with progress_bar(progress, 2 * resamples * len(names)) as advance:
            tested = draw(pairs, resamples, self._seeds["test"], advance)
            alone = [[models["train"][name]] for name in names]
            trained = draw(alone, resamples, self._seeds["train"], advance)
        scores, bits = {}, self._batches["test"].backend.bits
        for name, test, train in zip(names, tested, trained, strict=True):
            # The splits are resampled independently, so any pairing of their resamples will do.
            both = Draws(
                *(np.stack([x[0], y[0]]) for x, y in zip(train[:2], test[:2], strict=True))
            )
            scores[name] = Scores(
                float(train.estimates[0]),
                float(models["validation"][name].estimate) if "validation" in models else None,
                interval_of(test.estimates[0], test.resampled[0], self._confidence),
                float(without_rounding(self._declared[name], test.estimates[1], bits)),
                self._perfect(name, "test"),
                self._advantage(name, test),
                self._advantage(name, both),
                self._signs[name] > 0,
            )
        return scores

    def _advantage(self, name: str, draws: Draws) -> Interval:
        """Of the first over the second. A difference that is only rounding is none."""
        slack = rounding(self._batches["test"], draws.estimates)

        def ahead(x: Array) -> Array:
            difference = self._signs[name] * (x[0] - x[1])
            return np.where(np.abs(difference) <= slack, 0.0, difference)

        if not np.isfinite(draws.estimates).all():
            return Interval(nan, nan, nan, nan, self._n_resamples)
        return interval_of(ahead(draws.estimates), ahead(draws.resampled), self._confidence)

    def _paired(self, split: str, *pair: Scorer) -> Draws:
        return draw([pair], self._n_resamples, self._seeds[split], lambda done: None)[0]

    def _model(self, split: str) -> Scorer:
        return self._scorer(self.first, self._batches[split])

    def train_gain(self) -> tuple[Interval, float]:
        name, constant = self.first, self._constant(self.first, "train")
        room = self._signs[name] * (self._perfect(name, "train") - float(constant.estimate))
        return self._advantage(name, self._paired("train", self._model("train"), constant)), room

    def over_shuffled(self) -> Interval:
        arrays, _, backend, _ = batch = self._batches["test"]
        order = np.random.default_rng(self._shuffle_seed).permutation(arrays["y_true"].shape[0])
        order = backend.asarray(order, backend.index)
        dealt = {
            name: backend.lookup(x, order) for name, x in arrays.items() if name in PREDICTIONS
        }
        try:
            shuffled = self._scorer(self.first, with_predictions(batch, **dealt))
        except ValueError:  # What a masked cell held has landed in one that counts.
            return Interval(nan, nan, nan, nan, self._n_resamples)
        return self._advantage(self.first, self._paired("test", self._model("test"), shuffled))

    @np.errstate(all="ignore")
    def from_boldness(self) -> Interval | None:
        batch, metric = self._batches["train"], self._declared[self.first]
        if metric.definition.reads not in ("values", "probabilities"):
            return None
        sources = SOURCES[metric.definition.reads]
        source = next(name for name in sources if name in batch.arrays)
        constant = self._references["train"].constant(metric).arrays[sources[0]]
        x = batch.backend.xp.astype(batch.arrays[source], batch.backend.real)
        if (
            x.ndim == 1
            and source != "y_pred"
            and self._references["train"].positive_is_lesser(metric)
        ):
            constant = batch.backend.xp.flip(constant, axis=1)
        doubled = {source: _twice_as_far(batch.backend.xp, source, x, constant)}
        try:
            bolder = self._scorer(self.first, with_predictions(batch, **doubled))
        except ValueError:  # That far, predictions have left the metric's domain.
            return None
        return self._advantage(self.first, self._paired("train", bolder, self._model("train")))


def _direction(name: str, metric: Metric) -> int:
    if metric.definition.best is None:
        raise ValueError(f"neither a high nor a low {name} is better, so it cannot judge a model")
    if metric.named_options.get("normalize") is False:
        raise ValueError(
            f"{name} is a total, which splits of different sizes cannot share; drop normalize=False"
        )
    return 1 if metric.definition.best == "highest" else -1


def _twice_as_far(xp: Any, source: str, x: Array, constant: Array) -> Array:
    """From the constant: in value, or for probabilities in log-odds."""
    if source == "y_pred":
        return 2 * x - constant
    prior = nonzero(xp, constant)
    if source == "logits":
        return 2 * x - xp.log(prior if x.ndim == 2 else prior[:, 1] / prior[:, 0])
    odds = (x if x.ndim == 2 else xp.stack([1 - x, x], axis=1)) ** 2 / prior
    shares = odds / xp.sum(odds, axis=1, keepdims=True)
    return shares if x.ndim == 2 else shares[:, 1]

"""Measures a model on its splits: the figures of a report, and those that a verdict may ask for."""

from collections.abc import Mapping
from math import nan

import numpy as np

from .._typing import Array, Namespace
from ..core.metric import Metric
from ..core.resampled import NoIntervalError
from ..inputs.batch import Batch
from ..inputs.naming import within
from ..inputs.schema import PREDICTIONS
from ..inputs.task import SOURCES
from ..statistics.values import nonzero
from .batches import row_count, with_predictions
from .choice import Chosen, not_scalar
from .intervals import Comparison, Interval, deviation, percentiles, tails
from .references import References, quiet_score, without_rounding
from .resampling import Advance, Resampler, progress_bar
from .scorers import Scorer, scorer
from .sources import seed_sequence
from .verdicts import Scores


class Evaluator:
    """``splits`` has ``"train"`` and ``"test"``, and may have ``"validation"``, all aligned."""

    def __init__(
        self,
        metrics: Chosen,
        splits: Mapping[str, Batch],
        n_resamples: int,
        confidence: float,
        seed: int | None,
    ) -> None:
        self._chosen, self._splits = metrics, splits
        self._n_resamples, self._confidence = n_resamples, confidence
        self._unknown = Interval(nan, nan, nan, nan, n_resamples)
        self._metrics = metrics.declared("whether high or low is better")
        self._signs = {name: direction(name, metric) for name, metric in self._metrics.items()}
        self.deciding = next(iter(self._metrics))
        """The name of the metric that the verdict rests on."""
        seeds = seed_sequence(seed).spawn(3)
        self._seeds = dict(zip(("train", "test", "shuffle"), seeds, strict=True))
        self._models: dict[str, dict[str, tuple[float, list[str]]]] = {}
        self._refusals: list[str] = []
        for split, batch in splits.items():
            with within(split):
                self._models[split] = {name: self._value(name, batch) for name in self._metrics}
        self._references = {
            split: References(splits["train"], batch, ("train", split))
            for split, batch in splits.items()
        }

    # The figures of a report

    def warnings(self) -> list[str]:
        return self._refusals + [
            f"{name} on {split}: {message}"
            for split, models in self._models.items()
            for name, (_, messages) in models.items()
            for message in messages
        ]

    def scores(self, progress: bool) -> dict[str, Scores]:
        with progress_bar(progress, 3 * self._n_resamples * len(self._metrics)) as advance:
            return {name: self._line(name, advance) for name in self._metrics}

    def _resampler(self, split: str) -> Resampler:
        return Resampler(self._n_resamples, self._confidence, "auto", self._seeds[split])

    @np.errstate(all="ignore")
    def _line(self, name: str, advance: Advance) -> Scores:
        metric, sign = self._metrics[name], self._signs[name]
        resamplers = {x: self._resampler(x)._replace(advance=advance) for x in ("train", "test")}
        try:
            train, test = (
                x.interval(metric, self._splits[split], quiet=True)
                for split, x in resamplers.items()
            )
        except NoIntervalError as error:
            if name == self.deciding:
                raise NoIntervalError(f"{error}. Put another metric first, to decide") from None
            self._refusals.append(f"{error}.")
            return self._bare_line(name)
        gain = resamplers["test"].difference(
            self._scorer(name, self._splits["test"]), self._constant(name, "test")
        )
        # The splits are resampled independently, so any pairing of their resamples will do.
        gaps = sign * (train.values - test.values)
        low, high = percentiles(gaps, tails(self._confidence))
        gap = sign * (train.interval.estimate - test.interval.estimate)
        validation, bits = self._models.get("validation"), self._splits["test"].backend.bits
        return Scores(
            train=float(train.interval.estimate),
            validation=None if validation is None else float(validation[name][0]),
            test=Interval._make([*map(float, test.interval[:4]), int(test.interval.n_undefined)]),
            baseline=float(without_rounding(metric, gain.value_b, bits)),
            perfect=self._perfect(name, "test"),
            gain=self._advantage(name, gain),
            gap=Interval(
                float(gap),
                float(low),
                float(high),
                float(deviation(gaps)),
                int(np.isnan(gaps).sum()),
            ),
            higher_is_better=sign > 0,
        )

    def _bare_line(self, name: str) -> Scores:
        values = {split: models[name][0] for split, models in self._models.items()}
        constant = self._value(name, self._references["test"].constant(self._metrics[name]))[0]
        sign, test = self._signs[name], values["test"]
        test_, gain, gap = (
            Interval(x, nan, nan, nan, 0)
            for x in (test, sign * (test - constant), sign * (values["train"] - test))
        )
        validation, perfect = values.get("validation"), self._perfect(name, "test")
        return Scores(values["train"], validation, test_, constant, perfect, gain, gap, sign > 0)

    def _value(self, name: str, batch: Batch) -> tuple[float, list[str]]:
        value, warnings = quiet_score(self._metrics[name], batch)
        if np.ndim(value):
            raise not_scalar(name)
        return float(value), warnings

    # What a verdict may ask for, as ``verdicts.Witness`` describes

    def train_gain(self) -> tuple[Interval, float]:
        name, constant = self.deciding, self._constant(self.deciding, "train")
        room = self._signs[name] * (self._perfect(name, "train") - float(constant.estimate))
        return self._paired("train", self._model("train"), constant), room

    def over_shuffled(self) -> Interval:
        batch, backend = self._splits["test"], self._splits["test"].backend
        order = np.random.default_rng(self._seeds["shuffle"]).permutation(row_count(batch))
        order = backend.asarray(order, backend.index)
        given = [name for name in batch.arrays if name in PREDICTIONS]
        dealt = {name: backend.lookup(batch.arrays[name], order) for name in given}
        try:
            shuffled = self._scorer(self.deciding, with_predictions(batch, **dealt))
        except ValueError:  # What a masked cell held has landed in one that counts.
            return self._unknown
        return self._paired("test", self._model("test"), shuffled)

    @np.errstate(all="ignore")
    def from_boldness(self) -> Interval | None:
        batch, references = self._splits["train"], self._references["train"]
        metric, xp = self._metrics[self.deciding], batch.backend.xp
        if metric.definition.reads not in ("values", "probabilities"):
            return None
        if batch.schema.task.options.multilabel and metric.definition.reads == "probabilities":
            return None
        sources = SOURCES[metric.definition.reads]
        source = next(name for name in sources if name in batch.arrays)
        x = xp.astype(batch.arrays[source], batch.backend.real)
        constant = references.constant(metric).arrays[sources[0]]
        if not xp.isdtype(constant.dtype, "real floating"):  # Floats would round such integers.
            return None
        doubled = {source: _twice_as_far(xp, source, x, constant)}
        try:
            bolder = self._scorer(self.deciding, with_predictions(batch, **doubled))
        except ValueError:  # That far, predictions have left the metric's domain.
            return None
        return self._paired("train", bolder, self._model("train"))

    # Scorers, and the differences between them

    def _scorer(self, name: str, batch: Batch) -> Scorer:
        made = scorer(self._metrics[name], batch, quiet=True)
        if np.ndim(made.estimate):
            raise not_scalar(name)
        return made

    def _model(self, split: str) -> Scorer:
        """A fresh scorer, because one that has been drawn from may have kept only some rows."""
        return self._scorer(self.deciding, self._splits[split])

    def _constant(self, name: str, split: str) -> Scorer:
        return self._scorer(name, self._references[split].constant(self._metrics[name]))

    def _perfect(self, name: str, split: str) -> float:
        metric = self._metrics[name]
        try:
            return self._value(name, self._references[split].perfect(metric))[0]
        except ValueError:  # A deviance accepts a truth of 0, but not a prediction of 0.
            return 1.0 if metric.definition.best == "highest" else 0.0

    def _paired(self, split: str, first: Scorer, second: Scorer) -> Interval:
        return self._advantage(self.deciding, self._resampler(split).difference(first, second))

    def _advantage(self, name: str, x: Comparison) -> Interval:
        """Of the first over the second."""
        sign = self._signs[name]
        low, high = sorted(float(sign * end) for end in (x.low, x.high))
        return Interval(
            float(sign * x.difference), low, high, (high - low) / 3.92, int(x.n_undefined)
        )


def direction(name: str, metric: Metric) -> int:
    if len(metric.definition.all_reads) > 1 or metric.definition.reads == "columns":
        raise ValueError(f"{name} does not read one kind of prediction, so it has no baseline")
    if metric.definition.best is None:
        raise ValueError(f"neither a high nor a low {name} is better, so it cannot judge a model")
    if metric.named_options.get("normalize") is False:
        raise ValueError(
            f"{name} is a total, which splits of different sizes cannot share; drop normalize=False"
        )
    return 1 if metric.definition.best == "highest" else -1


def _twice_as_far(xp: Namespace, source: str, x: Array, constant: Array) -> Array:
    """From the constant: in value, or for probabilities in log-odds."""
    if source == "y_pred":
        return 2 * x - constant
    prior = nonzero(xp, constant if x.ndim == 2 else xp.stack([1 - constant, constant], axis=1))
    if source == "logits":
        return 2 * x - xp.log(prior if x.ndim == 2 else prior[:, 1] / prior[:, 0])
    odds = (x if x.ndim == 2 else xp.stack([1 - x, x], axis=1)) ** 2 / prior
    shares = odds / xp.sum(odds, axis=1, keepdims=True)
    return shares if x.ndim == 2 else shares[:, 1]

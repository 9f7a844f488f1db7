"""Measures a model on its splits: the figures of a report."""

from collections.abc import Mapping
from math import ceil, nan

import numpy as np

from ..core.metric import Metric
from ..core.resampled import NoIntervalError
from ..inputs.batch import Batch
from ..inputs.naming import within
from .choice import not_scalar
from .intervals import Interval, deviation, percentiles, tails
from .references import References, quiet_score, without_rounding
from .resampling import Drawn, Resampler
from .scorers import scorer
from .verdicts import Scores

RIVAL = "baseline"


class Evaluator:
    """``splits`` has ``"test"``, and may have ``"train"``, ``"validation"`` and a rival's rows.

    They are all aligned. ``resampler`` has the seed from which each use gets its own.
    """

    def __init__(
        self, metrics: Mapping[str, Metric], splits: Mapping[str, Batch], resampler: Resampler
    ) -> None:
        self.metrics, self.splits = metrics, splits
        self._signs = {name: direction(name, metric) for name, metric in metrics.items()}
        self.deciding = next(iter(metrics))
        """The name of the metric that the verdict rests on."""
        seeds = zip(("train", "test", "shuffle"), resampler.seed.spawn(3), strict=True)
        self.resamplers = {use: resampler._replace(seed=seed) for use, seed in seeds}
        fitted_on = "train" if "train" in splits else "test"
        self.references = References(splits[fitted_on], splits["test"], (fitted_on, "test"))
        self.notes: list[str] = []

    @np.errstate(all="ignore")
    def line(self, name: str) -> Scores:
        metric, sign, test = self.metrics[name], self._signs[name], self.splits["test"]
        drawn = {split: self._drawn(name, split) for split in self.splits}
        values = {split: float(x.interval.estimate) for split, x in drawn.items()}
        for split, x in drawn.items():
            self.notes += [f"{name} on {split}: {message}" for message in x.warnings]
        rival = self.splits.get(RIVAL) or self.references.constant(metric)
        gain, baseline = self.gain(name, test, rival)
        own = drawn["test"].interval
        return Scores(
            train=values.get("train"),
            validation=values.get("validation"),
            test=Interval._make([*map(float, own[:4]), int(own.n_undefined)]),
            baseline=float(without_rounding(metric, baseline, test.backend.bits)),
            perfect=self._perfect(name),
            gain=gain,
            gap=self._gap(sign, drawn["train"], drawn["test"]) if "train" in drawn else None,
            higher_is_better=sign > 0,
        )

    def value(self, name: str, batch: Batch) -> float:
        return float(quiet_score(self.metrics[name], batch)[0])

    def gain(self, name: str, first: Batch, second: Batch) -> tuple[Interval, float]:
        """How much better the first predictions of some test rows are; and the second's score."""
        metric, sign = self.metrics[name], self._signs[name]
        try:
            pair = [scorer(metric, batch, quiet=True) for batch in (first, second)]
        except NoIntervalError:
            a, b = self.value(name, first), self.value(name, second)
            return Interval(sign * (a - b), nan, nan, nan, 0), b
        resampler = self.resamplers["test"]
        # With fewer resamples than this, no gain could be told from 0 at that confidence.
        enough = max(resampler.resamples, ceil(4 / (1 - resampler.confidence)))
        x = resampler._replace(resamples=enough).difference(*pair)
        low, high = sorted(float(sign * end) for end in (x.low, x.high))
        error = (high - low) / 2 / _normal_quantile(resampler.confidence)
        gain = Interval(float(sign * x.difference), low, high, error, int(x.n_undefined))
        return gain, float(x.value_b)

    def _drawn(self, name: str, split: str) -> Drawn:
        """Only train and test are resampled."""
        metric, batch, drawn = self.metrics[name], self.splits[split], None
        with within(split):
            if split in self.resamplers:
                try:
                    drawn = self.resamplers[split].interval(metric, batch, quiet=True)
                except NoIntervalError as error:
                    if name == self.deciding:
                        error.args = (f"{error}. Put another metric first, to decide the verdict",)
                        raise
                    self.notes += [f"{error}."] * (split == "test")
            if drawn is None:
                value, warnings = quiet_score(metric, batch)
                drawn = Drawn(Interval(value, nan, nan, nan, 0), np.empty(0), warnings)
            if np.ndim(drawn.interval.estimate) or isinstance(drawn.interval.estimate, dict):
                raise not_scalar(name)
        return drawn

    def _gap(self, sign: int, train: Drawn, test: Drawn) -> Interval:
        gap = sign * float(train.interval.estimate - test.interval.estimate)
        # The splits are resampled independently, so any pairing of their resamples will do.
        gaps = sign * (train.values - test.values)
        if not len(gaps):
            return Interval(gap, nan, nan, nan, 0)
        low, high = map(float, percentiles(gaps, tails(self.resamplers["test"].confidence)))
        return Interval(gap, low, high, float(deviation(gaps)), int(np.isnan(gaps).sum()))

    def _perfect(self, name: str) -> float:
        metric = self.metrics[name]
        try:
            return self.value(name, self.references.perfect(metric))
        except ValueError:  # A deviance accepts a truth of 0, but not a prediction of 0.
            return 1.0 if metric.definition.best == "highest" else 0.0


def _normal_quantile(confidence: float) -> float:
    from statistics import NormalDist  # Slow to import.

    return NormalDist().inv_cdf(tails(confidence)[1])


def direction(name: str, metric: Metric) -> int:
    """1 if high is better, and -1 if low is. Raises for a metric that cannot judge a model."""
    if len(metric.definition.all_reads) > 1 or metric.definition.reads == "columns":
        raise ValueError(f"{name} does not read one kind of prediction, so it has no baseline")
    if metric.definition.best is None:
        raise ValueError(f"neither a high nor a low {name} is better, so it cannot judge a model")
    if metric.named_options.get("normalize") is False:
        raise ValueError(
            f"{name} is a total, which splits of different sizes cannot share; drop normalize=False"
        )
    return 1 if metric.definition.best == "highest" else -1

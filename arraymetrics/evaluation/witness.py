"""The further figures that a verdict may ask for, as ``verdicts.Witness`` describes them."""

from math import isfinite, nan

import numpy as np

from .._cache import lazy_property
from .._typing import Array
from ..core.resampled import rows_at
from ..inputs.batch import Batch
from ..inputs.schema import CLUSTERS, PREDICTIONS
from ..inputs.task import NO_OPTIONS, SOURCES
from ..metrics.ranking import roc_auc_score
from .batches import row_count, with_predictions
from .choice import chosen
from .evaluator import RIVAL, Evaluator
from .intervals import Interval
from .references import References, on_host, quiet_score, without_rounding
from .rescaling import as_table, logarithms, recalibrated, softmax
from .sources import generator
from .verdicts import Scores

_SHUFFLES = 20
_DRIFT = 0.05  # The share of the room by which the test rows' own constant must be better.
_ENTRIES = 2**17  # Repairs are tried on a sample of about so many predicted numbers,
_FEWEST_ROWS = 4096  # but of at least so many rows.


class Witness:
    def __init__(self, evaluator: Evaluator, scores: Scores) -> None:
        self._evaluator, self._scores, self._name = evaluator, scores, evaluator.deciding
        self._metric, self._test = evaluator.metrics[self._name], evaluator.splits["test"]
        self._sign, self._seed = (
            1 if scores.higher_is_better else -1,
            evaluator.resamplers["shuffle"].seed,
        )
        self._references, self.has_rival = evaluator.references, RIVAL in evaluator.splits
        reads, is_table = self._metric.definition.reads, self._test.arrays["y_true"].ndim > 1
        self.reads_values = reads == "values"
        is_multilabel = is_table and self._test.schema.task.options.multilabel
        self._reads_probabilities = reads == "probabilities" and not is_multilabel

    def _source(self, batch: Batch) -> str:
        return next(x for x in SOURCES[self._metric.definition.reads] if x in batch.arrays)

    def over_constant(self) -> tuple[Interval, float]:
        """After a drift, the constant of the training rows is too easy to beat."""
        x, usual = self._scores, (self._scores.gain, self._scores.baseline)
        if "train" not in self._evaluator.splits and not self.has_rival:
            return usual
        own = References(self._test, self._test, ("test", "test"))
        try:
            constant = own.constant(self._metric)
            score = self._evaluator.value(self._name, constant)
        except ValueError:  # The mean of the test rows may be outside the metric's domain.
            return usual
        room = self._sign * (x.perfect - score) if isfinite(x.perfect) else abs(score)
        if not (self.has_rival or self._sign * (score - x.baseline) > _DRIFT * room):
            return usual
        self._references = own
        score = float(without_rounding(self._metric, score, self._test.backend.bits))
        return self._gain(self._test, constant), score

    # Shuffles

    def by_chance(self, gain: Interval) -> float:
        scores = []
        for turn in range(_SHUFFLES):
            try:
                scores.append(self._evaluator.value(self._name, self._shuffled(turn)))
            except ValueError:  # What a masked cell held has landed in one that counts.
                return nan
            lead = self._sign * (self._scores.test.estimate - sum(scores) / len(scores))
            if lead > 3 * (gain.high - gain.low):  # More shuffles would change nothing.
                break
        return scores[0] + sum(x - scores[0] for x in scores) / len(scores)

    def over_shuffled(self) -> Interval:
        try:
            return self._gain(self._test, self._shuffled(0))
        except ValueError:
            return Interval(nan, nan, nan, nan, 0)

    def _shuffled(self, turn: int) -> Batch:
        """The predictions of a cluster move together, since they may err together."""
        (arrays, _, backend, _), rng = self._test, generator(self._seed, turn)
        if CLUSTERS in arrays:
            clusters = backend.to_host(arrays[CLUSTERS])
            places = rng.permutation(clusters.max() + 1)[clusters]
            order = np.empty(len(clusters), np.intp)
            order[np.argsort(clusters, kind="stable")] = np.argsort(places, kind="stable")
        else:
            order = rng.permutation(row_count(self._test))
        given = {name: x for name, x in arrays.items() if name in PREDICTIONS}
        dealt = rows_at(backend, given, backend.asarray(order, backend.index))
        return with_predictions(self._test, **dealt)

    # Repairs

    @np.errstate(all="ignore")
    def from_boldness(self, least: float) -> Interval | None:
        if not (self.reads_values or self._reads_probabilities):
            return None
        batch, constant = self._sample, self._references.constant(self._metric)
        constant = constant.arrays[SOURCES[self._metric.definition.reads][0]]
        if not self._test.backend.xp.isdtype(constant.dtype, "real floating"):
            return None  # Floats would round long integers, and do not suit integer images.
        constant, source = self._test.backend.to_host(constant[:1, ...]), self._source(batch)
        x = batch.arrays[source]
        if self.reads_values:
            return self._gain_from(with_predictions(batch, y_pred=2.0 * x - constant), least)
        doubled = 2 * logarithms(source, x) - logarithms("y_proba", constant)
        return self._gain_from(self._with_probabilities(softmax(doubled)), least)

    @np.errstate(all="ignore")
    def from_calibration(self, least: float) -> Interval | None:
        if not self._reads_probabilities:
            return None
        arrays, rows = self._sample.arrays, row_count(self._sample)
        source = self._source(self._sample)
        units = arrays.get(CLUSTERS, np.arange(rows))
        mended = recalibrated(
            logarithms(source, arrays[source]),
            as_table(self._perfect(self._sample).arrays["y_proba"]),
            np.float64(arrays.get("sample_weight", np.ones(rows))),
            generator(self._seed, _SHUFFLES).permutation(units.max() + 1)[units] % 2 == 0,
        )
        return self._gain_from(self._with_probabilities(mended), least)

    def _with_probabilities(self, table: Array) -> Batch:
        like = self._perfect(self._sample)
        return with_predictions(
            like, y_proba=table if like.arrays["y_proba"].ndim == 2 else table[:, 1]
        )

    def _gain_from(self, repaired: Batch, least: float) -> Interval | None:
        try:
            new, old = (self._evaluator.value(self._name, x) for x in (repaired, self._sample))
        except ValueError:  # The predictions have left the metric's domain.
            return None
        return self._gain(repaired, self._sample) if self._sign * (new - old) > least else None

    def _gain(self, first: Batch, second: Batch) -> Interval:
        return self._evaluator.gain(self._name, first, second)[0]

    # The order of probabilities

    def ranking(self) -> Interval | None:
        if not self._reads_probabilities or (batch := self._ranked(self._sample)) is None:
            return None
        return self._evaluator.resamplers["test"].interval(_AUC, batch, quiet=True).interval

    def ranking_gap(self) -> float | None:
        if not self._reads_probabilities:
            return None
        train = self._ranked(self._sampled(self._evaluator.splits["train"]))
        if train is None or (test := self._ranked(self._sample)) is None:
            return None
        return float(quiet_score(_AUC, train)[0] - quiet_score(_AUC, test)[0])

    def _ranked(self, batch: Batch) -> Batch | None:
        """Each class that occurs, as a label to rank the rows by."""
        arrays, truth = batch.arrays, as_table(self._perfect(batch).arrays["y_proba"])
        truth = truth.argmax(1)[:, None] == np.arange(truth.shape[1])
        (present,) = truth[arrays.get("sample_weight", np.ones(len(truth))) > 0].any(0).nonzero()
        if len(present) < 2:
            return None
        x = arrays[source := self._source(batch)]
        if source == "logits" and x.ndim == 2:
            x = softmax(np.float64(x))
        kept = present[1] if len(present) == 2 else present
        data = {"y_true": truth[:, kept], "y_score": x[:, kept] if x.ndim == 2 else x}
        data |= {name: arrays[name] for name in ("sample_weight", CLUSTERS) if name in arrays}
        return _OF_RANKS.rows(data)[0]

    def _perfect(self, batch: Batch) -> Batch:
        return References(batch, batch, ("test", "test")).perfect(self._metric)

    @lazy_property
    def _sample(self) -> Batch:
        return self._sampled(self._test)

    def _sampled(self, batch: Batch) -> Batch:
        """On the host. A fault that is worth a verdict shows in so many rows."""
        backend, rows = batch.backend, row_count(batch)
        width = sum(batch.arrays[self._source(batch)].shape[1:]) or 1
        size = max(_ENTRIES // width, _FEWEST_ROWS)
        if rows > size:
            (kept,) = (generator(self._seed).random(rows, np.float32) < size / rows).nonzero()
            kept = backend.asarray(kept, backend.index)
            batch = batch._replace(arrays=rows_at(backend, batch.arrays, kept))
        return on_host(batch)


_OF_RANKS = chosen(roc_auc_score, NO_OPTIONS)
(_AUC,) = _OF_RANKS.traced.values()

"""Intervals for a metric, and for its difference between two models, by any method.

The default method is Rubin's Bayesian bootstrap: units of rows get random weights, and none is ever
left out. What a small sample is likely to lack is then added on the side that it would widen.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._typing import Array
from ..core.metric import Function, Metric
from ..core.resampled import Resampled
from ..inputs.batch import Batch
from . import bca
from .intervals import (
    Comparison,
    Interval,
    deviation,
    mean_of_defined,
    percentiles,
    sign_test,
    tails,
    widened_ends,
)
from .pseudo_rows import (
    PseudoRows,
    appended,
    classes_seen,
    holds_flags,
    pseudo_rows,
    rows_of_shares,
)
from .scorers import Called, Scorer, scorer
from .sources import Source, generator, source_for

Method: TypeAlias = Literal["auto", "percentile", "bca", "BCa"]
Advance: TypeAlias = Callable[[int], Any]
"""Is told how many more resamples have been scored."""

_TAIL_MASS = 1.25  # Where the other tail has no length at all. Chosen on the coverage benchmark.
_FEW_ERRORS = 6  # Likewise.
_ENOUGH_UNITS = 1024  # From here on, more weight on the most extreme one changes nothing.


class Drawn(NamedTuple):
    """An interval, on the host, and what it was made from."""

    interval: Interval
    values: Array
    """Of the resamples, along the first axis; NaN where the metric is undefined."""
    warnings: list[str]
    """What the metric has to say of all the rows."""


def _unwatched(done: int) -> None:
    pass


@contextmanager
def progress_bar(wanted: bool, total: int) -> Iterator[Advance]:
    if not wanted:
        yield _unwatched
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from error
    with tqdm(total=total, unit="resample") as bar:
        yield bar.update


class Resampler(NamedTuple):
    """Each interval advances the progress by ``resamples``. Threads do not change a result."""

    resamples: int
    confidence: float
    method: Method
    seed: np.random.SeedSequence
    advance: Advance = _unwatched
    needs_two: bool = True
    """If not, a single row or cluster gives its value between ends of NaN, and no error."""

    def interval(self, metric: Metric | Function, batch: Batch, *, quiet: bool = False) -> Drawn:
        model = scorer(metric, batch, quiet=quiet)
        resampled, pseudo = model, None
        is_fractional = self.method == "auto" and model.takes_fractions
        if is_fractional and isinstance(metric, Metric) and isinstance(model, Resampled):
            seen, each = classes_seen(metric, batch), np.ndim(model.estimate) > 0
            # Some data admits no other class, such as one word as the only label.
            with suppress(ValueError, IndexError):
                rows = pseudo_rows(metric, batch.schema, seen, model.rows, for_each_class=each)
                if rows := rows or rows_of_shares(model.plan, partial(holds_flags, batch)):
                    resampled, pseudo = scorer(metric, appended(batch, rows), quiet=True), rows
                    resampled.warnings = model.warnings
        source = source_for([resampled], self.seed, self.method == "auto", pseudo)
        return self.of_source(model, resampled, source, pseudo)

    @np.errstate(all="ignore")
    def of_source(
        self, model: Scorer, resampled: Scorer, source: Source, pseudo: PseudoRows | None
    ) -> Drawn:
        """``resampled`` scores the source's units, followed by any pseudo-rows."""
        estimate = np.asarray(model.estimate, np.float64)
        if self._is_lone(source):
            unknown = estimate * np.nan
            interval = Interval(
                estimate[()], unknown, unknown, unknown, np.zeros_like(estimate, int)
            )
            return Drawn(interval, unknown[None], model.warnings)
        tilts = _tilts(estimate, resampled, source, pseudo)

        def score(span: range) -> Array:
            counts, rng = source.padded(source.drawn(span)), generator(self.seed, 1, span.start)
            if tilts is None:
                return resampled(counts)[:, None]
            (tilted,) = tilts.any(0).nonzero()
            values = []
            for tilt in tilts[:, tilted]:
                weights = counts.copy()
                weights[:, tilted] += rng.standard_gamma(tilt, (len(span), len(tilt)))
                values.append(resampled(weights))
            return np.stack(values, axis=1)

        sides = _in_spans([resampled], score, self.resamples, source, self.advance)
        if resampled.is_biased:  # Rows that are drawn twice pair with their own copies.
            sides = sides + (estimate - mean_of_defined(sides))
        values = sides.mean(1)
        if self.method == "auto":
            if pseudo is not None and pseudo.are_extreme and not source.is_clustered:
                ends = percentiles(sides, tails(self.confidence))  # Those rows widen it enough.
            else:
                ends = widened_ends(
                    estimate, sides, self.confidence, source.independent, source.shrink
                )
            low, high, slack = ends[0].min(0), ends[1].max(0), rounding([model])
            low = np.where(low >= estimate - slack, estimate, low)
            high = np.where(high <= estimate + slack, estimate, high)
        else:
            low, high = self._percentiles([resampled], source, estimate, values)
        is_known = np.isfinite(estimate) & (low == low)
        numbers = (np.where(is_known, x, np.nan)[()] for x in (low, high, deviation(values)))
        interval = Interval._make([estimate[()], *numbers, np.isnan(values).sum(0)])
        return Drawn(interval, values, model.warnings)

    @np.errstate(all="ignore")
    def difference(self, first: Scorer, second: Scorer) -> Comparison:
        """Of two fresh scorers of the same rows, on the same resamples."""
        pair = [first, second]
        source = source_for(pair, self.seed, self.method == "auto", None)
        a, b = (np.asarray(x.estimate, np.float64) for x in pair)
        estimate, slack = a - b, rounding(pair)
        if self._is_lone(source):
            unknown = estimate * np.nan
            return Comparison(estimate, unknown, unknown, unknown, a, b, np.zeros_like(a, int))

        def score(span: range) -> Array:
            return _contrast(pair, source.drawn(span))

        values = _in_spans(pair, score, self.resamples, source, self.advance)
        if first.is_biased:
            values = values + (estimate - mean_of_defined(values))
        values = np.where(np.abs(values) <= slack, 0.0, values)
        if self.method == "auto":
            low, high, p_value = self._against_one_more_unit(pair, source, estimate, values)
        else:
            low, high = self._percentiles(pair, source, estimate, values)
            rarer = np.minimum((values <= 0).sum(0), (values >= 0).sum(0))
            p_value = 2 * (rarer + 1) / ((values == values).sum(0) + 1)
        is_known = np.isfinite(estimate) & (low == low)
        numbers = (np.where(is_known, x, np.nan)[()] for x in (low, high, np.minimum(p_value, 1)))
        return Comparison._make([estimate[()], *numbers, a[()], b[()], np.isnan(values).sum(0)])

    def _is_lone(self, source: Source) -> bool:
        if source.independent <= 1 and self.needs_two:
            what = "cluster" if source.is_clustered else "row, or query"
            raise ValueError(f"there is one {what}, but resampling needs at least two")
        return source.independent <= 1

    def _percentiles(
        self, scorers: Sequence[Scorer], source: Source, estimate: Array, values: Array
    ) -> Array:
        levels = tails(self.confidence)
        if self.method == "percentile" or source.jackknife_size < 2:
            return percentiles(values, levels)
        left_out, slack = _left_out(scorers, source), rounding(scorers)
        ends = np.full((2, *estimate.shape), np.nan)
        for at in np.ndindex(estimate.shape):
            own = values[:, *at][~np.isnan(values[:, *at])]
            if len(own):
                bias_share = bca.bias_share(estimate[at], own, slack[at])
                acceleration = bca.acceleration(left_out[:, *at], source.repeats)
                ends[:, *at] = percentiles(own, bca.corrected(levels, bias_share, acceleration))
        return ends

    def _against_one_more_unit(
        self, pair: Sequence[Scorer], source: Source, estimate: Array, values: Array
    ) -> tuple[Array, Array, Array]:
        """The ends and the p-value, each as if one more unit of typical effect had gone against it.

        For wins and losses of one size, that is the exact sign test.
        """
        left_out = _left_out(pair, source) if source.jackknife_size > 1 else estimate[None]
        repeats = np.ones(len(left_out), int) if source.repeats is None else source.repeats
        units, repeats = repeats.sum(), repeats.reshape(-1, *[1] * estimate.ndim)
        effects = estimate - left_out * (units - 1) / units  # They add up to the difference.
        slack = 4 * rounding(pair)
        effects = np.where(np.abs(effects) <= slack, 0.0, effects)
        largest = np.abs(effects).max(0)
        squares = np.where(largest > 0, effects / largest, 0.0) ** 2
        typical = largest * np.sqrt(
            (repeats * squares**2).sum(0) / (repeats * squares).sum(0).clip(1)
        )
        typical = np.where(np.isnan(largest), np.abs(estimate), typical)  # One unit carries it all.
        alpha = tails(self.confidence)[0]
        low, high = _lower_end(values, typical, alpha), -_lower_end(-values, typical, alpha)
        rarer = np.minimum(_chance_below(values, typical, 0), _chance_below(-values, typical, 0))
        p_value = np.maximum(2 * rarer, 2 / (len(values) + 1))
        p_value = np.array(p_value)
        is_alike = ((effects == 0) | (np.abs(effects) >= largest - slack)).all(0)
        wins, losses = ((repeats * flags).sum(0) for flags in (effects > 0, effects < 0))
        for at in np.ndindex(estimate.shape):
            if is_alike[at] and largest[at] > 100 * slack[at]:
                p_value[at] = sign_test(int(wins[at]), int(losses[at]))
        holds_zero = np.where(p_value >= 2 * alpha, 0.0, estimate)
        low, high = np.minimum(low, holds_zero), np.maximum(high, holds_zero)
        return np.minimum(low, estimate), np.maximum(high, estimate), p_value


def _chance_below(values: Array, typical: Array, level: Array) -> Array:
    """That a value, less ``typical`` times an exponential weight, is at most this level."""
    return mean_of_defined(np.where(values <= level, 1.0, np.exp((level - values) / typical)))


def _lower_end(values: Array, typical: Array, alpha: float) -> Array:
    """The level below which that chance is ``alpha``, by bisection."""
    (high,) = percentiles(values, [alpha])
    low = np.fmin.reduce(values) + typical * np.log(alpha)
    for _ in range(24):
        is_above = _chance_below(values, typical, middle := (low + high) / 2) > alpha
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return high


def _tilts(
    estimate: Array, scorer: Scorer, source: Source, pseudo: PseudoRows | None
) -> Array | None:
    """For each end of the interval: the mean weight that it adds to each unit and pseudo-row."""
    if not source.is_fractional:
        return None
    tilts = np.zeros((2, source.width + source.extra))
    effects_of_units = cache(lambda: np.nan_to_num(estimate - _left_out([scorer], source)))
    if pseudo is not None and estimate.ndim:
        tilts[:, source.width :] = pseudo.mass * [pseudo.is_wrong, ~pseudo.is_wrong]
    elif pseudo is not None:
        as_given = source.padded(
            np.ones((1, source.width)) * (1 if source.repeats is None else source.repeats)
        )
        with_each = as_given + np.eye(source.extra, tilts.shape[1], source.width)
        effects = np.nan_to_num(scorer(with_each) - estimate)
        for tilt, outwards in zip(tilts, (-effects, effects), strict=True):
            # Together they move the value as far as their mass in the strongest one would.
            masses = pseudo.mass * (outwards > 0)
            share = (
                outwards.max(initial=0) / (outwards.clip(0).sum() or 1) if pseudo.are_extreme else 1
            )
            tilt[source.width :] = masses * abs(share)
        if isinstance(scorer, Resampled) and scorer.plan.rows.of_order:
            tilts *= _plausibility(effects_of_units(), np.abs(effects).max())
    has_tails = source.is_clustered or pseudo is None
    if has_tails and source.independent < _ENOUGH_UNITS and not estimate.ndim:
        # A sample usually has too little of a long tail, so the unit at its end counts for more.
        effects = effects_of_units()
        longest, (shorter, longer) = (
            np.abs(effects).argmax(),
            sorted([-effects.min(), effects.max()]),
        )
        if longer > 0:
            lopsided = 1 - max(shorter, 0) / longer
            tilts[int(effects[longest] > 0), longest] += _TAIL_MASS * lopsided**2
    return tilts if tilts.any() else None


def _plausibility(effects: Array, extreme: float) -> float:
    """How much of their mass the pseudo-rows of a ranking keep, given the effects of the units.

    The errors of a ranking come in all sizes. The more of them a sample shows, the less likely
    it is to have missed far larger ones. The mass then falls until it adds no more variance than
    it would in the largest error that was seen.
    """
    if not extreme or not effects.any():
        return 1.0
    errors = np.abs(effects).sum() ** 2 / (4 * effects @ effects)  # If they were all of one size.
    seen = min(np.abs(effects).max() / extreme, 1) ** 2
    return float(seen + (1 - seen) * np.exp(-errors / _FEW_ERRORS))


def rounding(scorers: Sequence[Scorer]) -> Array:
    """How far apart two computations of the same value may be."""
    largest = np.max([np.abs(x.estimate) for x in scorers], axis=0)
    return np.asarray((1e-13 if scorers[0].backend.bits == 64 else 2e-7) * largest)


def _contrast(scorers: Sequence[Scorer], counts: Array) -> Array:
    """One model's values, or the differences of two."""
    first, *others = (x(counts) for x in scorers)
    return first - others[0] if others else first


def _left_out(scorers: Sequence[Scorer], source: Source) -> Array:
    """The jackknife: the values without one unit, or without one of many random sets of units."""

    def score(span: range) -> Array:
        return _contrast(scorers, source.padded(source.leaving_out(span)))

    return _in_spans(scorers, score, source.jackknife_size, source)


def _in_spans(
    scorers: Sequence[Scorer],
    score: Callable[[range], Array],
    total: int,
    source: Source,
    advance: Advance = _unwatched,
) -> Array:
    backend, width = scorers[0].backend, source.width
    # A function from elsewhere may not be safe on threads. Otherwise a wave bounds the memory.
    threaded = backend.host and not any(isinstance(x, Called) for x in scorers)
    spans_at_once = min(max(2**23 // width, 2), 64) if threaded else 1
    spans, parts = _pieces(range(total), max(source.counts_in_a_span // width, 1)), []
    for wave in _pieces(spans, spans_at_once):
        parts += backend.map(score, wave)
        advance(sum(map(len, wave)))
    return np.concatenate(parts)


def _pieces(items: Sequence[Any], size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]

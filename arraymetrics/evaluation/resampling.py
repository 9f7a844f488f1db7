"""Draws resamples of the rows, and scores each.

Which resamples a metric sees never depends on the other metrics, or on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._typing import Array
from .scorers import Called, Scorer
from .sources import ByKind, ByRow, kinds_of

Advance: TypeAlias = Callable[[int], Any]
"""Is told how many more resamples have been scored."""


class Draws(NamedTuple):
    """A metric's values, on the host. The first axis has an entry for each set of predictions."""

    estimates: Array
    resampled: Array
    """NaN where the metric is undefined."""
    left_out: Array | None = None
    """The jackknife: the values without one row, or without one of many random groups of rows."""
    repeats: Array | None = None
    """How many rows give each of those values. None if one each."""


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
        raise ImportError("progress=True needs tqdm: install arraymetrics[progress]") from error
    with tqdm(total=total, unit="resample") as bar:
        yield bar.update


def draw(
    by_metric: Sequence[Sequence[Scorer]],
    resamples: int,
    seed: np.random.SeedSequence,
    advance: Advance = _unwatched,
    *,
    jackknife: bool = False,
) -> list[Draws]:
    """For each metric, its scorers' values on the same resamples of the same rows."""
    backend, rows = by_metric[0][0].backend, by_metric[0][0].rows
    by_row = ByRow(backend, rows, seed)
    served: dict[ByRow | ByKind, list[int]] = {}
    for position, scorers in enumerate(by_metric):
        kinds = kinds_of(scorers, rows)
        for scorer in scorers:
            scorer.prepare(None if kinds is None else kinds.examples)
        source = by_row if kinds is None else ByKind(backend, kinds.repeats, seed)
        served.setdefault(source, []).append(position)

    results = {}
    for source, positions in served.items():
        sharing = [by_metric[position] for position in positions]
        resampled = _scored(sharing, source.drawn, resamples, source.width, advance)
        left_out = [None] * len(sharing)
        if jackknife and source.jackknife_size > 1:
            left_out = _scored(sharing, source.leaving_out, source.jackknife_size, source.width)
        for position, drawn, without in zip(positions, resampled, left_out, strict=True):
            estimates = np.array([scorer.estimate for scorer in by_metric[position]], float)
            results[position] = Draws(estimates, drawn, without, source.repeats)
    return [results[position] for position in range(len(by_metric))]


def _scored(
    by_metric: Sequence[Sequence[Scorer]],
    counts_of: Callable[[range], Array],
    total: int,
    width: int,
    advance: Advance = _unwatched,
) -> Array:
    """Values by metric, scorer and resample, for ``total`` resamples of ``width`` counts each."""
    scorers = [scorer for of_metric in by_metric for scorer in of_metric]
    backend = scorers[0].backend

    def score(span: range) -> Array:
        counts = counts_of(span)
        return np.stack([scorer(counts) for scorer in scorers])

    # A function from elsewhere may not be safe on threads. Otherwise a wave bounds the memory.
    threaded = backend.host and not any(isinstance(scorer, Called) for scorer in scorers)
    spans_at_once = min(max(2**23 // width, 2), 64) if threaded else 1
    counts_in_a_span = 2**19 if backend.host else 2**23
    spans = _pieces(range(total), max(counts_in_a_span // width, 1))
    parts = []
    for wave in _pieces(spans, spans_at_once):
        parts += backend.map(score, wave)
        advance(len(by_metric) * sum(map(len, wave)))
    return np.concatenate(parts, axis=1).reshape(len(by_metric), -1, total)


def _pieces(items: Sequence[Any], size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]

"""Draws resamples of the rows, and scores each.

A metric that reads only a few integers of each row cannot tell most rows apart. Its resamples are
drawn as counts of the distinct rows, at a cost that does not depend on how many rows there are.
Which resamples a metric sees never depends on the other metrics, or on the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..engine.metric import Metric
from ..engine.resampled import Resampled, elements_at_once, repeated, rows_at
from ..inputs.batch import Batch
from ..inputs.layout import CELLS, PREDICTIONS
from .arguments import Chosen, Function, not_scalar

_MOST_KINDS = 4096
_ROWS_PER_KIND = 16  # Drawing the count of one kind of row costs as much as drawing this many rows.
_EXACT_JACKKNIFE = 1024
_JACKKNIFE_GROUPS = 256

Advance = Callable[[int], Any]


class Scorer(Protocol):
    """One metric on one set of predictions."""

    backend: Backend
    columns: Any
    estimate: Any
    warnings: list[str]
    """What the metric has to say of all the rows."""

    def discrete_terms(self) -> list[tuple[Array, int]] | None: ...
    def prepare(self, rows: Array | None = None) -> None: ...
    def __call__(self, counts: Array) -> Array: ...


class _Called:
    """Any function of the truth and the predictions, which is called on each resample."""

    def __init__(self, function: Function, batch: Batch) -> None:
        self._function, self._batch = function, batch
        self.backend, self.columns = batch.backend, batch.arrays
        if CELLS in self.columns:
            raise ValueError("for a function from elsewhere, mask needs one entry for each row")
        self._predictions, *others = self.columns.keys() & PREDICTIONS
        if others or self._predictions == "logits":
            raise TypeError("for a function from elsewhere, pass the predictions by position")
        self.warnings: list[str] = []
        self.estimate = self._score(self.columns)

    def _score(self, columns: Any) -> Any:
        _, layout, backend, home = self._batch
        if layout.names is not None:
            names = np.array(layout.names)
            text = columns.keys() & {"y_true", "y_pred"}
            if any(np.isnan(columns[name]).any() for name in text):
                raise ValueError("a label is missing. Repair those rows, or use mask=")
            columns = columns | {name: names[columns[name].astype(np.intp)] for name in text}
        elif home is not backend:
            columns = {name: home.from_host(x) for name, x in columns.items()}
        weights = {name: x for name, x in columns.items() if name == "sample_weight"}
        value = self._function(columns["y_true"], columns[self._predictions], **weights)
        return value if isinstance(value, tuple) or getattr(value, "ndim", None) else float(value)

    def discrete_terms(self) -> None:
        return None

    def prepare(self, rows: Array | None = None) -> None:
        return None

    def __call__(self, counts: Array) -> Array:
        backend = self.backend
        rows = (repeated(backend, x) for x in backend.xp.unstack(counts))
        values = np.array([self._score(rows_at(backend, self.columns, x)) for x in rows])
        return np.where(np.isfinite(values), values, np.nan)


def scorer(metrics: Chosen, name: str, batch: Batch, *, quiet: bool = False) -> Scorer:
    metric = metrics.metrics[name]
    if isinstance(metric, Metric):
        derives_labels = metric.definition.reads == "labels" and "y_pred" not in batch.arrays
        naming = [
            x
            for x in metrics.metrics.values()
            if derives_labels and isinstance(x, Metric) and x.named_options.get("labels")
        ]
        made: Scorer = Resampled((metric, *naming), batch, quiet=quiet)
    else:
        made = _Called(metric, batch)
    if isinstance(made.estimate, tuple) or np.ndim(made.estimate):
        raise not_scalar(name)
    return made


class Draws(NamedTuple):
    """A metric's values, on the host. The first axis has an entry for each set of predictions."""

    estimates: Array
    resampled: Array
    """NaN where the metric is undefined."""
    left_out: Array | None = None
    """The jackknife: the values without one row, or without one of many random groups of rows."""
    repeats: Array | None = None
    """How many rows give each of those values. None if one each."""


def seed_sequence(seed: int | None) -> np.random.SeedSequence:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise ValueError(f"seed must be a non-negative integer or None, not {seed!r}")
    return np.random.SeedSequence(seed)


@contextmanager
def progress_bar(wanted: bool, total: int) -> Iterator[Advance]:
    if not wanted:
        yield lambda done: None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: install arraymetrics[progress]") from error
    with tqdm(total=total, unit="resample") as bar:
        yield bar.update


def draw(
    paired: Sequence[Sequence[Scorer]],
    resamples: int,
    seed: np.random.SeedSequence,
    advance: Advance,
    *,
    jackknife: bool = False,
) -> list[Draws]:
    """For each metric, its scorers' values on the same resamples of the same rows."""
    backend, rows = paired[0][0].backend, paired[0][0].columns["y_true"].shape[0]
    results, by_row = {}, {}
    for at, scorers in enumerate(paired):
        first, sizes = _kinds(scorers, rows) or (None, None)
        for x in scorers:
            x.prepare(first)
        if sizes is None:
            by_row[at] = scorers
            continue
        source = _Kinds(backend, sizes, seed)
        (results[at],) = _scored([scorers], source, resamples, advance, jackknife)
    if by_row:
        drawn = _scored(
            [*by_row.values()], _Rows(backend, rows, seed), resamples, advance, jackknife
        )
        results.update(zip(by_row, drawn, strict=True))
    return [results[at] for at in range(len(paired))]


def _kinds(scorers: Sequence[Scorer], rows: int) -> tuple[Array, Array] | None:
    """One row of each kind that the scorers can tell apart, and how many there are of each."""
    backend, xp = scorers[0].backend, scorers[0].backend.xp
    most = min(rows // _ROWS_PER_KIND, _MOST_KINDS)
    key, size = backend.zeros((rows,), backend.index), 1
    for x in scorers:
        if (terms := x.discrete_terms()) is None:
            return None
        for term, reach in terms:
            if size * reach >= 2 ** (backend.bits - 1):
                return None
            key, size = key * reach + xp.astype(term, backend.index, copy=False), size * reach
            if size > _MOST_KINDS:
                found = backend.asarray(backend.distinct(key, None), backend.index)
                if (size := found.shape[0]) > most:
                    return None
                key = xp.astype(xp.searchsorted(found, key), backend.index, copy=False)
    sizes = backend.to_host(backend.scatter_add(key, xp.ones_like(key), size))
    (present,) = sizes.nonzero()
    if len(present) > most:
        return None
    last = xp.astype(backend.scatter_max(key, backend.arange(rows), size, 0), backend.index)
    return xp.take(last, backend.asarray(present, backend.index)), sizes[present].astype(np.int64)


class _Rows:
    """Makes the counts of resamples, and of the jackknife, with an entry for each row."""

    repeats: Array | None = None

    def __init__(self, backend: Backend, width: int, seed: np.random.SeedSequence) -> None:
        self.backend, self.width, self._seed = backend, width, seed
        self.groups = width if width <= _EXACT_JACKKNIFE else _JACKKNIFE_GROUPS

    def _key(self, *path: int) -> int:
        branch = np.random.SeedSequence(self._seed.entropy, spawn_key=self._seed.spawn_key + path)
        return int(branch.generate_state(1, np.uint64)[0]) >> 1

    def drawn(self, span: range) -> Array:
        return self.backend.random_counts(self._key(span.start), len(span), self.width)

    def leaving_out(self) -> Callable[[range], Array]:
        # The skewness of the sums of random groups gives BCa the acceleration that rows would.
        backend = self.backend
        group = np.random.default_rng(self._key()).permutation(self.width) % self.groups
        group = backend.asarray(group, backend.index)
        return lambda span: backend.xp.astype(
            group != backend.arange(len(span))[:, None] + span.start, backend.index
        )


class _Kinds(_Rows):
    """The same, with an entry for each kind of row."""

    def __init__(self, backend: Backend, sizes: Array, seed: np.random.SeedSequence) -> None:
        super().__init__(backend, len(sizes), seed)
        self.repeats = self._sizes = sizes
        self.groups = len(sizes)

    def drawn(self, span: range) -> Array:
        rng, rows = np.random.default_rng(self._key(span.start)), self._sizes.sum()
        counts = rng.multinomial(rows, self._sizes / rows, len(span))
        return self.backend.asarray(counts, self.backend.index)

    def leaving_out(self) -> Callable[[range], Array]:
        return lambda span: self.backend.asarray(
            self._sizes - np.eye(len(span), self.width, span.start, int), self.backend.index
        )


def _scored(
    paired: Sequence[Sequence[Scorer]],
    source: _Rows,
    resamples: int,
    advance: Advance,
    jackknife: bool,
) -> list[Draws]:
    backend, scorers = source.backend, [x for pair in paired for x in pair]
    step = max(elements_at_once(backend) // source.width, 1)
    # A function from elsewhere may not be safe on threads. Otherwise a wave bounds the memory.
    threads = backend.host and not any(isinstance(x, _Called) for x in scorers)
    wave = min(max(2**23 // source.width, 2), 64) if threads else 1

    def values(make: Callable[[range], Array], total: int, advance: Advance) -> Array:
        def score(span: range) -> Array:
            counts = make(span)
            return np.stack([x(counts) for x in scorers])

        spans, parts = [range(total)[at : at + step] for at in range(0, total, step)], []
        for at in range(0, len(spans), wave):
            parts += backend.map(score, spans[at : at + wave])
            advance(len(paired) * sum(map(len, spans[at : at + wave])))
        return np.concatenate(parts, axis=1).reshape(len(paired), -1, total)

    resampled = values(source.drawn, resamples, advance)
    left_out: Any = [None] * len(paired)
    if jackknife and source.groups > 1:
        left_out = values(source.leaving_out(), source.groups, lambda done: None)
    return [
        Draws(np.array([x.estimate for x in pair], float), drawn, without, source.repeats)
        for pair, drawn, without in zip(paired, resampled, left_out, strict=True)
    ]

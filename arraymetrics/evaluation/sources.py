"""Where resamples come from. Each is a row of counts, which say how much each unit counts in it.

A unit is a row, a cluster, or a random bucket of those. A metric that reads only a few integers of
each row cannot tell most rows apart, so its units are the kinds of row. With buckets or kinds, the
cost of a resample does not depend on how many rows there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._cache import lazy_property
from .._typing import Array
from ..backends import NUMPY, Backend
from ..inputs.schema import CLUSTERS
from ..statistics.all_rows import Units
from .batches import without_gaps
from .pseudo_rows import PseudoRows
from .scorers import Scorer

BUCKETS = 2048
"""They give a standard error to within 2% of that from the rows."""

_MOST_KINDS = 4096
_ROWS_PER_KIND = 16  # Drawing the count of one kind of row costs as much as drawing this many rows.
_EXACT_JACKKNIFE = 1024
_JACKKNIFE_GROUPS = 256


def seed_sequence(seed: int | None) -> np.random.SeedSequence:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise ValueError(f"seed must be a non-negative integer or None, not {seed!r}")
    return np.random.SeedSequence(seed)


def _key(seed: np.random.SeedSequence, *path: int) -> int:
    """63 random bits that depend only on the seed and the path."""
    branch = np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key + path)
    return int(branch.generate_state(1, np.uint64)[0]) >> 1


def generator(seed: np.random.SeedSequence, *path: int) -> np.random.Generator:
    return np.random.default_rng(_key(seed, *path))


class Source:
    """Counts for ``width`` units, of which the data has so many ``repeats``, or else one each."""

    is_fractional = False
    is_clustered = False
    repeats: Array | None = None
    extra = 0
    """How many pseudo-rows follow the units."""

    def __init__(self, backend: Backend, width: int, seed: np.random.SeedSequence) -> None:
        self.backend, self.width, self._seed = backend, width, seed
        self.independent = float(width)
        """How many independent observations the units are worth."""
        # The skewness of the sums of random sets gives BCa the acceleration that units would.
        self.jackknife_size = width if width <= _EXACT_JACKKNIFE else _JACKKNIFE_GROUPS
        self.counts_in_a_span = 2**19 if backend.host else 2**23

    @property
    def shrink(self) -> float:
        """The variance of a mean over the resamples, as a share of its unbiased estimate."""
        return max(self.independent - 1, 1) / (self.independent + self.is_fractional)

    def drawn(self, span: range) -> Array:
        return self.backend.random_counts(_key(self._seed, span.start), len(span), self.width)

    def leaving_out(self, span: range) -> Array:
        """For each of these sets, all the units but its own."""
        left_out = self.backend.arange(len(span))[:, None] + span.start
        return self.backend.xp.astype(self._sets != left_out, self.backend.index)

    def padded(self, counts: Array) -> Array:
        return np.pad(counts, ((0, 0), (0, self.extra))) if self.extra else counts

    @lazy_property
    def _sets(self) -> Array:
        order = generator(self._seed).permutation(self.width)
        return self.backend.asarray(order % self.jackknife_size, self.backend.index)


class _ByKind(Source):
    repeats: Array

    def __init__(self, repeats: Array, seed: np.random.SeedSequence) -> None:
        super().__init__(NUMPY, len(repeats), seed)
        self.repeats, self.jackknife_size, self.independent = repeats, len(repeats), repeats.sum()

    def drawn(self, span: range) -> Array:
        rows = self.repeats.sum()
        return generator(self._seed, span.start).multinomial(rows, self.repeats / rows, len(span))

    def leaving_out(self, span: range) -> Array:
        """For each of these kinds, all the rows but one of that kind."""
        return self.repeats - np.eye(len(span), self.width, span.start, int)


class _Dirichlet(_ByKind):
    """Positive weights. They always add up to the number of units, so that totals stay totals."""

    is_fractional = True

    def __init__(self, repeats: Array, seed: np.random.SeedSequence) -> None:
        super().__init__(repeats, seed)
        self.counts_in_a_span = 2**17

    def drawn(self, span: range) -> Array:
        rng, shape, total = (
            generator(self._seed, span.start),
            (len(span), self.width),
            self.repeats.sum(),
        )
        weights = (
            rng.standard_exponential(shape)
            if total == self.width
            else rng.standard_gamma(self.repeats, shape)
        )
        weights *= total / weights.sum(1, keepdims=True)
        return weights

    def leaving_out(self, span: range) -> Array:
        total = self.repeats.sum()
        return super().leaving_out(span) * (total / (total - 1))


def source_of_units(sizes: Array, seed: np.random.SeedSequence, *, fractional: bool) -> Source:
    """For clusters with so many rows each. A few large ones count for less than their number."""
    count = len(sizes)
    source = _Dirichlet(np.ones(count, int), seed) if fractional else Source(NUMPY, count, seed)
    source.is_clustered, source.independent = (
        True,
        float(sizes.sum()) ** 2 / float((sizes * 1.0) @ sizes),
    )
    return source


def source_for(
    scorers: Sequence[Scorer],
    seed: np.random.SeedSequence,
    is_auto: bool,
    pseudo: PseudoRows | None,
) -> Source:
    """Prepares the scorers for its counts. Their last rows are any pseudo-rows."""
    extra, backend = 0 if pseudo is None else len(pseudo.mass), scorers[0].backend
    rows, fractional = scorers[0].rows - extra, is_auto and all(x.takes_fractions for x in scorers)
    examples = of_row = None
    if CLUSTERS in scorers[0].columns:
        of_row = _units(backend.to_host(scorers[0].columns[CLUSTERS])[:rows], seed)
        source = source_of_units(np.bincount(of_row), seed, fractional=fractional)
    elif kinds := kinds_of(scorers, rows, _ROWS_PER_KIND ** (not fractional)):
        examples = backend.xp.concat([kinds.examples, backend.arange(extra) + rows])
        source = (_Dirichlet if fractional else _ByKind)(kinds.repeats, seed)
    elif not fractional:
        source = Source(backend, rows, seed)
    else:
        source = _Dirichlet(np.ones(rows if rows <= 2 * BUCKETS else BUCKETS, int), seed)
        source.independent = rows
        if rows > source.width:
            of_row = generator(seed, 3).integers(BUCKETS, size=rows, dtype=np.uint16)
    source.extra, units = extra, None
    if of_row is not None:
        of_row = np.concatenate([of_row, source.width + np.arange(extra)], dtype=np.intp)
        units = Units(of_row, source.width + extra, source.width)
    for scorer in scorers:
        scorer.prepare(examples, units)
    return source


def _units(clusters: Array, seed: np.random.SeedSequence) -> Array:
    """Ids without gaps. Very many clusters are dealt into buckets, which are as independent."""
    ids, present = without_gaps(clusters)
    if len(present) > 2 * BUCKETS:
        return buckets_for(len(present), seed)[ids]
    return ids


def buckets_for(clusters: int, seed: np.random.SeedSequence) -> Array:
    """A random bucket for each of so many clusters."""
    return generator(seed, 3).permutation(clusters) % BUCKETS


class Kinds(NamedTuple):
    examples: Array
    """A row of each kind."""
    repeats: Array
    """How many rows there are of each, on the host."""


def kinds_of(
    scorers: Sequence[Scorer], rows: int, rows_per_kind: int = _ROWS_PER_KIND
) -> Kinds | None:
    """The kinds of the first rows that the scorers can tell apart. None if there are too many."""
    backend, xp = scorers[0].backend, scorers[0].backend.xp
    most = min(rows // rows_per_kind, _MOST_KINDS)
    if (numbered := _numbered(scorers, rows, most)) is None:
        return None
    kind, size = numbered
    repeats = backend.to_host(backend.scatter_add(kind, xp.ones_like(kind), size))
    (present,) = repeats.nonzero()
    if len(present) > most:
        return None
    last = xp.astype(backend.scatter_max(kind, backend.arange(rows), size, 0), backend.index)
    examples = xp.take(last, backend.asarray(present, backend.index))
    return Kinds(examples, repeats[present].astype(np.int64))


def _numbered(scorers: Sequence[Scorer], rows: int, most: int) -> tuple[Array, int] | None:
    """Each row's kind, as a number whose digits are the scorers' terms, and the numbers' range."""
    backend, xp = scorers[0].backend, scorers[0].backend.xp
    kind, size = backend.zeros((rows,), backend.index), 1
    for scorer in scorers:
        if (terms := scorer.discrete_terms()) is None:
            return None
        for digit, base in terms:
            size *= base
            if size >= 2 ** (backend.bits - 1):
                return None
            kind = kind * base + xp.astype(digit[:rows], backend.index, copy=False)
            if size > _MOST_KINDS:  # Renumber, without the kinds that no row has.
                found = backend.asarray(backend.distinct(kind, None), backend.index)
                if (size := found.shape[0]) > most:
                    return None
                kind = xp.astype(xp.searchsorted(found, kind), backend.index, copy=False)
    return kind, size

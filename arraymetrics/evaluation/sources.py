"""Where resamples come from. Each is a row of counts, which say how often it has each data row.

A metric that reads only a few integers of each row cannot tell most rows apart. Its resamples are
drawn as counts of the kinds of row, at a cost that does not depend on how many rows there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._cache import lazy_property
from .._typing import Array
from ..backends import Backend
from .scorers import Scorer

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


class ByRow:
    """Counts with an entry for each row."""

    repeats = None

    def __init__(self, backend: Backend, rows: int, seed: np.random.SeedSequence) -> None:
        self.backend, self.width, self._seed = backend, rows, seed
        # The skewness of the sums of random groups gives BCa the acceleration that rows would.
        self.jackknife_size = rows if rows <= _EXACT_JACKKNIFE else _JACKKNIFE_GROUPS

    def drawn(self, span: range) -> Array:
        return self.backend.random_counts(_key(self._seed, span.start), len(span), self.width)

    def leaving_out(self, span: range) -> Array:
        """For each of these groups, all the rows but its own."""
        left_out = self.backend.arange(len(span))[:, None] + span.start
        return self.backend.xp.astype(self._groups != left_out, self.backend.index)

    @lazy_property
    def _groups(self) -> Array:
        order = np.random.default_rng(_key(self._seed)).permutation(self.width)
        return self.backend.asarray(order % self.jackknife_size, self.backend.index)


class ByKind:
    """Counts with an entry for each kind of row, of which the data has so many ``repeats``."""

    def __init__(self, backend: Backend, repeats: Array, seed: np.random.SeedSequence) -> None:
        self.backend, self.repeats, self._seed = backend, repeats, seed
        self.width = self.jackknife_size = len(repeats)

    def drawn(self, span: range) -> Array:
        rng, rows = np.random.default_rng(_key(self._seed, span.start)), self.repeats.sum()
        counts = rng.multinomial(rows, self.repeats / rows, len(span))
        return self.backend.asarray(counts, self.backend.index)

    def leaving_out(self, span: range) -> Array:
        """For each of these kinds, all the rows but one of that kind."""
        counts = self.repeats - np.eye(len(span), self.width, span.start, int)
        return self.backend.asarray(counts, self.backend.index)


class Kinds(NamedTuple):
    examples: Array
    """A row of each kind."""
    repeats: Array
    """How many rows there are of each, on the host."""


def kinds_of(scorers: Sequence[Scorer], rows: int) -> Kinds | None:
    """The kinds of row that the scorers can tell apart. None if there are too many to gain by."""
    backend, xp = scorers[0].backend, scorers[0].backend.xp
    most = min(rows // _ROWS_PER_KIND, _MOST_KINDS)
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
            kind = kind * base + xp.astype(digit, backend.index, copy=False)
            if size > _MOST_KINDS:  # Renumber, without the kinds that no row has.
                found = backend.asarray(backend.distinct(kind, None), backend.index)
                if (size := found.shape[0]) > most:
                    return None
                kind = xp.astype(xp.searchsorted(found, kind), backend.index, copy=False)
    return kind, size

"""Statistics of fixed size. Each kind says how it is read, merged and resampled.

A stream keeps a statistic as a double-float. To merge two, a kind only names two addends, so that
a whole state is merged by one addition.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, Literal, NamedTuple

from .._typing import Array
from ..backends import Backend
from ..graph.program import Reduction
from ..graph.terms import Shape
from .values import StatisticValues

Pair = tuple[Array, Array]
Addends = tuple[list[Array], list[Array]]
"""Double-floats of shape ``(2, entries)``. Joined and added, they give the merged statistics."""


class Merging(NamedTuple):
    """Two states that are being merged."""

    backend: Backend
    sides: Callable[["Statistic"], tuple[Pair, Pair]]
    """A statistic's high and low part in each state."""
    memo: dict[Hashable, Any]


@dataclass(frozen=True, eq=False)
class Statistic:
    """A sum, unless a subclass says otherwise. Its name identifies it, in sets and saved states."""

    name: str
    position: int
    shape: Shape
    reduction: Reduction | None
    """None if the pass over the rows adds nothing to it."""

    op: ClassVar[Literal["add", "max"]] = "add"
    initial: ClassVar[float] = 0.0
    """Its value for no rows."""
    section: ClassVar[int] = 0
    """Where it lies in a state. The statistics of one section merge alike."""
    float32_up_to: ClassVar[float] = inf
    """Below this size, its high part in a state is a float32, and survives a cast to that."""
    is_divisor: ClassVar[bool] = False
    """Whether formulas divide by it, so that it must not underflow."""

    def __call__(self, stats: StatisticValues) -> Array:
        return stats.values[self.position]

    def counts(self, stats: StatisticValues) -> Array:
        """The value as exact integers, unless it was weighted by floats."""
        if stats.fractional:
            return self(stats)
        if stats.parts is None:
            return stats.values[self.position].astype(stats.backend.index, copy=False)
        return sum(x.round().astype(stats.backend.index) for x in stats.parts[self.position])

    def filled_in(self, backend: Backend, result: Array | None, leading: Shape = ()) -> Array:
        """From its reduction's result, which may be missing, or be one for all its columns."""
        shape = leading + self.shape
        if result is None:
            return backend.zeros(shape, backend.real)
        if len(result.shape) == len(shape):
            return result
        return backend.xp.broadcast_to(result[..., None], shape)

    @classmethod
    def addends(cls, merging: Merging, section: Sequence[Any], a: Array, b: Array) -> Addends:
        """For a whole section of two states, whose entries are ``a`` and ``b``."""
        return [a], [b]

    def pooled(
        self, backend: Backend, units: Array, number: int, terms: Array | None, bins: Array | None
    ) -> Array:
        """Its reduction within each unit of rows, as terms that have the units for their rows."""
        assert self.reduction is not None
        xp = backend.xp
        if bins is None:
            columns = xp.unstack(terms)
            return xp.stack([self._within_units(backend, units, x, number) for x in columns])
        bins = bins * number + units
        terms = xp.ones_like(bins) if terms is None else terms
        bins, terms = (xp.reshape(x, (-1,)) for x in xp.broadcast_arrays(bins, terms))
        return xp.reshape(
            backend.scatter_add(bins, terms, self.reduction.size * number), (-1, number)
        )

    def _within_units(self, backend: Backend, units: Array, x: Array, number: int) -> Array:
        return backend.scatter_add(units, x, number)

    def resampled(
        self, backend: Backend, counts: Array, terms: Array | None, bins: Array | None
    ) -> Array:
        """Its reduction for each row of ``counts``, which says how often each data row is drawn.

        The ``terms``, and their ``bins``, have the data rows along their last axis.
        """
        assert self.reduction is not None
        xp, shape = backend.xp, (counts.shape[0], *self.reduction.shape)
        if terms is None and bins is None:
            return xp.astype(xp.sum(counts, axis=-1), backend.real)
        if bins is None:
            return xp.reshape(backend.weighted_totals(counts, terms), shape)
        weights = xp.astype(counts, backend.real)[:, None, :]
        weighted = weights if terms is None else weights * terms
        return xp.reshape(totals_in_bins(backend, weighted, bins, self.reduction.size), shape)


class Histogram(Statistic):
    """Counts of rows in bins, which a backend may have made in integers."""

    def __call__(self, stats: StatisticValues) -> Array:
        return stats.xp.astype(stats.values[self.position], stats.backend.real, copy=False)


class Maximum(Statistic):
    """Of terms that are not negative."""

    op = "max"
    section = 1

    @classmethod
    def addends(cls, merging: Merging, section: Sequence[Any], a: Array, b: Array) -> Addends:
        backend = merging.backend
        largest = backend.xp.where(a[0, :] + a[1, :] >= b[0, :] + b[1, :], a, b)
        return [largest], [backend.zeros(largest.shape, backend.real)]

    def _within_units(self, backend: Backend, units: Array, x: Array, number: int) -> Array:
        return backend.scatter_max(units, x, number, self.initial)

    def resampled(
        self, backend: Backend, counts: Array, terms: Array | None, bins: Array | None
    ) -> Array:
        assert self.reduction is not None
        assert bins is None, "only groups take maxima within bins, and they are not resampled"
        xp, lowest = backend.xp, backend.scalar(self.reduction.identity, backend.real)
        drawn = xp.where(counts[:, None, :] > 0, terms, lowest)
        return xp.reshape(xp.max(drawn, axis=-1), (counts.shape[0], *self.reduction.shape))


class SignedMaximum(Maximum):
    initial = -inf
    section = 2


def totals_in_bins(backend: Backend, x: Array, bins: Array, size: int) -> Array:
    """For each entry of the leading axis, the total of the rest of ``x`` in ``size`` bins."""
    xp, resamples = backend.xp, x.shape[0]
    first = xp.reshape(backend.arange(resamples) * size, (-1, *[1] * bins.ndim))
    bins, x = (xp.reshape(y, (-1,)) for y in xp.broadcast_arrays(first + bins, x))
    return xp.reshape(backend.scatter_add(bins, x, resamples * size), (resamples, size))

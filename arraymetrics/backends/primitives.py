"""What the standard lacks, defined for any Array API library.

Tuned backends override primitives; the tests hold each override against the version here.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from math import ceil, inf, prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..graph.terms import Shape


class Sorted(NamedTuple):
    """Values in order within ascending segments, and the arrays that were moved with them."""

    values: Array
    carried: tuple[Array, ...]
    segments: Array | None


class Primitives:
    """An array library and a device. It knows how to total and sort, and knows no metric."""

    def __init__(self, xp: Namespace, device: Any, bits: int = 64) -> None:
        self.xp, self.device, self.bits = xp, device, bits
        self.real, self.index = getattr(xp, f"float{bits}"), getattr(xp, f"int{bits}")

    # Making and moving arrays

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        return self.xp.asarray(x, dtype=dtype, device=self.device)

    def scalar(self, value: Any, dtype: Any) -> Array:
        return self.xp.full((), value, dtype=dtype, device=self.device)

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.index, device=self.device)

    def dtype_name(self, x: Array) -> str:
        return str(x.dtype).rpartition(".")[2]

    def to_host(self, x: Array) -> Array:
        return np.from_dlpack(x, device="cpu")

    def from_host(self, x: Array) -> Array:
        """A result, as the caller gets it."""
        return self.asarray(x)

    def fetch(self, arrays: Sequence[Array]) -> list[Array]:
        """Small arrays as float64 on the host, in one transfer."""
        flat = self.joined_reals(arrays)
        ends = list(accumulate(prod(x.shape) for x in arrays))
        parts = np.split(self.to_host(flat).astype(np.float64), ends[:-1])
        return [part.reshape(x.shape)[()] for part, x in zip(parts, arrays, strict=True)]

    def adopt(self, x: Array, beside: Sequence[Array] = ()) -> Array:
        """Host data as a leaf of a state, which will be updated with arrays like ``beside``."""
        return self.asarray(x)

    def copy(self, x: Array) -> Array:
        return self.xp.asarray(x, copy=True)

    # Shortcuts for a backend that can read values without waiting. The others take none.

    def never(self, condition: Array) -> bool:
        """Whether it is known to be false, or zero, everywhere."""
        return False

    def always(self, condition: Array) -> bool:
        """Whether it is known to be true, or not zero, everywhere."""
        return False

    def rows_to_keep(self, keep: Array) -> Array | None:
        """Where ``keep`` is true, if that is known and is not nowhere."""
        return None

    def highest(self, x: Array, otherwise: int) -> int:
        """The greatest of some counts, or a bound on it."""
        return otherwise

    def as_real(self, x: Array) -> Array:
        """A total or a count, ready for arithmetic with floats."""
        return self.xp.astype(x, self.real, copy=False)

    def as_countable(self, x: Array) -> Array:
        """Numbers or booleans, ready for ``total`` and ``scatter_add``."""
        return self.xp.astype(x, self.index) if x.dtype == self.xp.bool else x

    # Totals, sorts and searches

    def joined(self, arrays: Sequence[Array]) -> Array:
        """The entries of small arrays, one after another."""
        return self.xp.concat([self.xp.reshape(x, (-1,)) for x in arrays])

    def joined_reals(self, arrays: Sequence[Array]) -> Array:
        """Likewise of floats and counts, as floats."""
        return self.joined([self.xp.astype(x, self.real, copy=False) for x in arrays])

    def halves(self, x: Array) -> tuple[Array, Array]:
        """The two entries of the leading axis."""
        return x[0, ...], x[1, ...]

    def magnitude(self, x: Array) -> Array:
        """``abs``, with a slope of 0 at 0."""
        return self.xp.abs(x)

    def clip(self, x: Array, low: float, high: float) -> Array:
        xp = self.xp
        return xp.minimum(xp.maximum(x, self.scalar(low, x.dtype)), self.scalar(high, x.dtype))

    def sample(self, x: Array, size: int) -> Array:
        """About ``size`` rows; the same ones from any array of this length."""
        return x[:: x.shape[0] // size | 1, ...]  # Odd, not to fall in step with alternating rows.

    def lookup(self, table: Array, index: Array) -> Array:
        """``table[index]``, with the index clipped."""
        flat = self.xp.reshape(self.clip(index, 0, table.shape[0] - 1), (-1,))
        return self.xp.reshape(self.xp.take(table, flat, axis=0), index.shape + table.shape[1:])

    def float_bits(self, x: Array) -> Array:
        xp = self.xp
        x = self.clip(xp.astype(xp.astype(x, xp.float32), self.real), 2.0**-126, 2.0**127)
        powers = self.asarray(2.0 ** np.arange(-126, 128), self.real)
        exponent = xp.searchsorted(powers, x, side="right")
        fraction = x / self.lookup(powers, exponent - 1) - 1
        return exponent * 2**23 + xp.astype(fraction * 2**23, self.index)

    def total(self, x: Array, axis: int) -> Array:
        """A sum whose error does not grow with the number of terms."""
        xp = self.xp
        if axis == 0 and x.ndim == 2:  # Libraries sum pairwise only along contiguous memory.
            x, axis = xp.reshape(xp.reshape(x.T, (-1,)), x.shape[::-1]), -1
        return xp.sum(x, axis=axis)

    def largest(self, x: Array, axis: int) -> Array:
        """The maximum, which is not finite if there is a NaN."""
        return self.xp.max(x, axis=axis)

    def prefix_sums(self, x: Array) -> Array:
        """The sums of the first 0, 1, ..., n integers or booleans."""
        x = self.xp.astype(x, self.index, copy=False)
        return self.xp.cumulative_sum(x, include_initial=True)

    def limbs(self, x: Array, rows: int) -> Iterator[tuple[Array, float]]:
        """Integer arrays and scales that add up to ``x``, to well within one rounding of a total.

        Sums of integers are exact in any order. None overflows as long as it has at most ``rows``
        terms whose sizes in ``x`` add up to at most 1.
        """
        bits = self.bits - 2
        step = max(bits - rows.bit_length(), 2)
        wanted = rows.bit_length() + {32: 26, 64: 64}[self.bits]
        x, scale = x * 2.0**bits, 2.0**-bits
        for _ in range(1 + max(ceil((wanted - bits) / step), 1)):
            whole = self.xp.round(x)
            yield self.xp.astype(whole, self.index), scale
            x, scale = (x - whole) * 2.0**step, scale * 2.0**-step

    def powers_of_two(self) -> Array:
        """All the normal ones."""
        reach = {32: 126, 64: 1022}[self.bits]
        return self.asarray(2.0 ** np.arange(-reach, reach + 1), self.real)

    def power_of_two_above(self, x: Array) -> Array:
        """A scale that ``x`` can be divided by without rounding, leaving at most 1."""
        powers = self.powers_of_two()
        return self.lookup(powers, self.xp.searchsorted(powers, x))

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        """The total of ``x`` in each of ``size`` bins."""
        xp = self.xp
        index, (x,), _ = self.sort(index, (x,))
        edges = xp.searchsorted(index, self.arange(size + 1))

        def between_edges(integers: Array) -> Array:
            sums = xp.take(self.prefix_sums(integers), edges)
            return sums[1:] - sums[:-1]

        if x.dtype == self.index:
            return between_edges(x)
        return self.added_as_integers(index, x, edges[1:] - edges[:-1], between_edges)

    def scatter_add_sorted(self, index: Array, x: Array, size: int) -> Array:
        """For an index that never falls."""
        return self.scatter_add(index, x, size)

    def added_as_integers(
        self, index: Array, x: Array, counts: Array, add: Callable[[Array], Array]
    ) -> Array:
        """``scatter_add`` of floats, given each bin's count and a way to add integers into bins."""
        xp = self.xp
        largest = self.scatter_max(index, xp.abs(x), counts.shape[0], 0)
        unit = self.power_of_two_above(largest * xp.astype(counts, self.real))
        total = largest * 0  # NaN where a bin holds NaN.
        for limb, scale in self.limbs(x / xp.take(unit, index), x.shape[0]):
            total = total + xp.astype(add(limb), self.real) * scale
        return xp.where(xp.isinf(largest), largest, total * unit)

    def scatter_max(self, index: Array, x: Array, size: int, initial: float) -> Array:
        """The maximum of ``initial`` and ``x`` in each of ``size`` bins."""
        xp, floor = self.xp, self.scalar(initial, x.dtype)
        ordered = self.sort(x, (), index, size)
        edges = xp.searchsorted(ordered.segments, self.arange(size + 1))
        last = self.lookup(ordered.values, edges[1:] - 1)
        return xp.where(edges[1:] > edges[:-1], xp.maximum(last, floor), floor)

    def sort(
        self,
        values: Array,
        carried: tuple[Array, ...] = (),
        segments: Array | None = None,
        count: int = 1,
        *,
        descending: bool = False,
    ) -> Sorted:
        """Sort by segment, of which there are ``count``, and then by value. Ties in any order."""
        xp = self.xp
        values = xp.astype(values, xp.int8) if values.dtype == xp.bool else values
        order = xp.argsort(values)
        order = xp.flip(order) if descending else order
        if segments is not None:
            order = xp.take(order, xp.argsort(xp.take(segments, order), stable=True))
            segments = xp.take(segments, order)
        return Sorted(xp.take(values, order), tuple(xp.take(x, order) for x in carried), segments)

    def sorted_apart(
        self, values: Array, flags: Array, keep: Array | None
    ) -> tuple[Array, Array, Array]:
        """Keys of the kept values that are flagged, of the other kept ones, and how many each are.

        The keys are sorted, and rise as the values fall. This waits for the device.
        """
        xp = self.xp
        values = xp.astype(values, xp.int8) if values.dtype == xp.bool else values
        keys = -values if "float" in self.dtype_name(values) else ~values
        chosen = (flags, ~flags) if keep is None else (flags & keep, ~flags & keep)
        flagged, others = (xp.sort(keys[x], stable=False) for x in chosen)
        return flagged, others, self.asarray([flagged.shape[0], others.shape[0]], self.real)

    def sort_rows(self, values: Array, carried: tuple[Array, ...], count: int) -> Sorted:
        """A descending ``sort`` of ``count`` segments of equal length that lie end to end."""
        segments = self.arange(values.shape[0]) // (values.shape[0] // count)
        return self.sort(values, carried, segments, count, descending=True)

    def sorted_rows(self, x: Array) -> Array:
        """Each row in rising order."""
        return self.xp.sort(x, axis=-1)

    def top(self, x: Array, count: int) -> Array:
        """The columns of each row's ``count`` highest values, falling; ties in any order."""
        order = self.xp.argsort(x, axis=-1)[:, x.shape[1] - count :]
        return self.xp.astype(self.xp.flip(order, axis=-1), self.index, copy=False)

    def top_values(self, x: Array, count: int) -> Array:
        """The values themselves."""
        return self.xp.take_along_axis(x, self.top(x, count), axis=-1)

    def computed_on_host(
        self, function: Callable[..., Array], shape: Shape, *arrays: Array
    ) -> Array:
        """Floats of this shape, from a function of NumPy arrays. This waits for the device."""
        return self.asarray(function(*map(self.to_host, arrays)), self.real)

    def local_moments(self, x: Array, taps: tuple[float, ...]) -> tuple[Array, Array]:
        """The mean and the variance in each square window that fits the last two axes.

        The window's weights are products of two ``taps``, which sum to 1. The variance is summed
        from deviations: in float32, a mean square less a squared mean would cancel in flat areas.
        """
        # The mean stays in two parts, a pixel and a small step, whose sum would be rounded.
        rest = variance = self.xp.zeros_like(x)
        for after in ((), (slice(None),)):
            count = x.shape[-1 - len(after)] - len(taps) + 1
            spans = [(..., slice(at, at + count), *after) for at in range(len(taps))]
            middle = x[spans[len(taps) // 2]]
            offsets = [(x[at] - middle) + rest[at] if after else x[at] - middle for at in spans]
            weighed = list(zip(taps, offsets, spans, strict=True))
            rest = sum(tap * offset for tap, offset, _ in weighed)
            within = sum(tap * variance[at] for tap, _, at in weighed) if after else 0
            x, variance = middle, within + sum(tap * (d - rest) ** 2 for tap, d, _ in weighed)
        return x + rest, variance

    def changes(self, ordered: Array) -> Array:
        """For each value that ``sort`` gave, after the first: whether it differs from the last."""
        return ordered[1:] != ordered[:-1]

    def extremes(self, x: Array) -> tuple[Array, Array]:
        return self.xp.min(x), self.xp.max(x)

    def unsort(self, values: Array, origins: Array) -> Array:
        """The array that has ``values[i]`` at ``origins[i]``, for a permutation ``origins``."""
        return self.xp.take(values, self.xp.argsort(origins))

    def neighbours(self, values: Array, rank: int) -> tuple[Array, Array]:
        """What would stand at ``rank`` after sorting, and after it (itself, if it is the last)."""
        ordered = self.sort(values).values
        return ordered[rank], ordered[min(rank + 1, values.shape[0] - 1)]

    def positions(self, flags: Array) -> Array:
        """Where ``flags`` is true, followed by any number of copies of its last position."""
        rows = flags.shape[0]
        found = self.xp.searchsorted(self.prefix_sums(flags)[1:], self.arange(rows) + 1)
        return self.clip(found, 0, rows - 1)

    def count_positions(self, positions: Array) -> int:
        """How many of these come before the copies that pad them. This waits for the device."""
        return int(self.xp.count_nonzero(positions < positions[-1])) + 1

    def repeated(self, counts: Array) -> Array:
        """Each position of the flattened counts, as often as it says. This waits for the device."""
        ends = self.prefix_sums(self.xp.reshape(counts, (-1,)))[1:]
        return self.xp.searchsorted(ends, self.arange(int(ends[-1])), side="right")

    def distinct(self, x: Array, keep: Array | None, most: float = inf) -> Array:
        """The sorted distinct values of the kept rows, on the host. Past ``most``, only some."""
        x = x if keep is None else x[self.xp.astype(keep, self.xp.bool)]
        return np.sort(self.to_host(self.xp.unique_values(x)))

    def distinct_of_each(
        self, arrays: Sequence[Array], keep: Array | None, most: float = inf
    ) -> list[Array]:
        return [self.distinct(x, keep, most) for x in arrays]

    def tallied(self, values: Array, flags: Array) -> tuple[Array, Array, Array] | None:
        """Fewer values and flags, and how many each stands for; None if that would save no time."""
        return None

    def weighted_totals(self, counts: Array, terms: Array) -> Array:
        """``counts @ terms.T``, but never in the reduced precision of a GPU's matrix units."""
        weights = self.xp.astype(counts, self.real)
        return self.total(weights[:, None, :] * terms[None, :, :], axis=-1)

    def random_counts(self, key: int, resamples: int, rows: int) -> Array:
        """For each resample, how often each row comes up in ``rows`` draws. ``key`` has 63 bits."""
        xp = self.xp
        place = xp.arange(resamples * rows, dtype=xp.int64, device=self.device)
        # The standard has no random numbers. This is SplitMix64, on signed integers that wrap.
        bits = place * (0x9E3779B97F4A7C15 - 2**64) + key
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))) * (factor - 2**64)
        drawn = ((bits >> 1) & (2**63 - 1)) % rows + place // rows * rows
        drawn = xp.astype(drawn, self.index, copy=False)
        counts = self.scatter_add(drawn, xp.ones_like(drawn), resamples * rows)
        return xp.reshape(counts, (resamples, rows))

    def append(self, buffer: Array, filled: Array, rows: Array, keep: Array) -> Array:
        """``buffer`` with the kept rows written from ``filled`` on, while they fit.

        On the host that is the very array, and elsewhere a copy.
        """
        xp = self.xp
        wanted = self.arange(buffer.shape[0]) - filled
        kept_so_far = self.prefix_sums(keep)[1:]
        new = (wanted >= 0) & (wanted < kept_so_far[-1])
        source = self.lookup(rows, xp.searchsorted(kept_so_far, wanted + 1))
        return xp.where(new if buffer.ndim == 1 else new[:, None], source, buffer)

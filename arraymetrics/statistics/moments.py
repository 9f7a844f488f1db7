"""Centred moments: means, and spreads about them, that survive cancellation.

Deviations are summed about a pivot near the mean, and corrected to the mean itself afterwards. The
same correction moves two sets of rows to their common mean when they are merged.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..backends import Backend, symbolic
from ..backends.program import MASK, NEEDED, Program
from ..backends.terms import REAL, Term
from .rows import Rows, Slot

_SAMPLE = 4096
_PLAIN_SAMPLE = 128  # Enough where values can be read, and no row counts more than another.
_TRIAL_SAMPLE = 2**16  # Enough to meet each of several thousand groups.
_LOSS = 64  # By how much the correction may shrink a float64 spread.


class Deviation(NamedTuple):
    value: Any
    centre: Any
    offset: Any
    """``value - centre``, which may be known better than either."""


Divergence = Callable[..., Any]
"""``divergence(xp, *deviations)``: a product of offsets, or any other Bregman divergence."""

Runner = Callable[[Backend, Mapping[str, Array]], tuple[list[Array], Array]]


class Centre(NamedTuple):
    """The mean of a term."""

    slot: Slot
    weight: Slot
    deviation: Deviation


class Spread(NamedTuple):
    """The weighted total divergence of terms from their means."""

    slot: Slot
    centres: tuple[Centre, ...]
    divergence: Divergence


def centre(rows: Rows, name: str, x: Term, residue: Term | None = None) -> Centre:
    """The mean of ``x + residue``."""

    def make() -> Centre:
        pivot = rows.graph.parameter(f"mean of {name}", REAL, rows.lead + x.shape)
        pivot = rows.of_own_group(pivot)
        value, offset = x, x - pivot
        if residue is not None:
            value, offset = value + residue, offset + residue
        slot = rows.sum(f"mean of {name}", offset, kind="mean")
        return Centre(slot, rows.weight_per(x.shape), Deviation(value, pivot, offset))

    return rows.once((Centre, name), make)


def spread(rows: Rows, name: str, divergence: Divergence, *centres: Centre) -> Slot:
    def make() -> Spread:
        term = divergence(symbolic, *(centre.deviation for centre in centres))
        return Spread(rows.sum(name, term, kind="spread"), centres, divergence)

    return rows.once((Spread, name), make).slot


def comoment(rows: Rows, a: Centre, b: Centre) -> Slot:
    """The weighted sum of products of deviations; of squares, if ``a`` is ``b``."""
    return spread(rows, f"products about {a.slot.name} and {b.slot.name}", _product, a, b)


def _product(xp: Namespace, a: Deviation, b: Deviation) -> Any:
    return a.offset * b.offset


def _ratio(xp: Namespace, numerator: Array, weight: Array) -> Array:
    return numerator / xp.where(weight > 0, weight, 1.0)


class Moments:
    """Runs a program that has centres, and merges their statistics."""

    def __init__(self, rows: Rows, program: Program) -> None:
        shared = rows.shared.values()
        self.centres = [x for x in shared if isinstance(x, Centre)]
        self.spreads = [x for x in shared if isinstance(x, Spread)]
        self._narrow = rows.narrow
        self._plain = rows.weight is None and rows.group is None and rows.cells is None
        slots = [slot for centre in self.centres for slot in (centre.slot, centre.weight)]
        self._centring = Program([s.reduction for s in slots if s.reduction], narrow=rows.narrow)
        self._origin = {c.slot.name: np.zeros(c.slot.shape)[()] for c in self.centres}
        self._sampled = sorted({"y_true", MASK, *self._centring.columns})
        self._few_rows = program.few_rows // prod(rows.lead)
        """Up to here, a first pass about zero is quicker than finding a pivot."""

    def run(
        self,
        backend: Backend,
        columns: Mapping[str, Array],
        run: Runner,
    ) -> tuple[list[Array], Array]:
        """The program's values, with each mean as a pair: a pivot and an offset from it."""
        if not backend.host:
            return self._run_blind(backend, columns, run)
        pivots: dict[str, Array] = self._origin
        rounding: Any = np.float64
        loss = _LOSS
        if columns["y_true"].shape[0] > self._few_rows:
            rounding, loss = (np.float32, 2) if self._narrow else (rounding, loss)
            size = _PLAIN_SAMPLE if self._plain and MASK not in columns else _SAMPLE
            pivots = self._recentred(backend, self._sample(backend, columns, size), pivots)
        for _ in range(3):
            if rounding is np.float32:  # As the terms will see them.
                pivots = {name: np.float64(np.float32(x)) for name, x in pivots.items()}
            values, fault = run(backend, {**columns, **pivots})
            about_pivots = [values[spread.slot.position] for spread in self.spreads]
            self.correct(backend, values, pivots)
            for fine in self._settled(values, about_pivots, loss):
                if not (fault or (fine.all() if fine.ndim else fine)):
                    break
            else:
                return values, fault
            pivots = {c.slot.name: sum(values[c.slot.position]) for c in self.centres}
        self._drop_noise(np, values, about_pivots, np.finfo(rounding).eps)
        return values, fault

    def _run_blind(
        self,
        backend: Backend,
        columns: Mapping[str, Array],
        run: Runner,
    ) -> tuple[list[Array], Array]:
        """Without reading values: two rounds give the correctly rounded mean, so that a constant
        has no spread at all. A sample will do if it cannot miss a group or all the weight, or if
        the device can tell for itself when it has, and go over the rows again."""
        plain = self._plain and MASK not in columns
        on_trial = backend.skips_passes and not plain
        sample = columns
        if plain or on_trial:
            sample = self._sample(backend, columns, _SAMPLE if plain else _TRIAL_SAMPLE)
        pivots = {c.slot.name: backend.zeros(c.slot.shape, backend.real) for c in self.centres}
        pivots = self._recentred(backend, sample, pivots)
        pivots = self._recentred(backend, sample if backend.bits == 64 else columns, pivots)
        values, fault = run(backend, {**columns, **pivots})
        for _ in range(2 if on_trial else 0):
            values, pivots = self._retried(backend, columns, run, values, pivots)
        about_pivots = [values[spread.slot.position] for spread in self.spreads]
        self.correct(backend, values, pivots)
        self._drop_noise(backend.xp, values, about_pivots, backend.xp.finfo(backend.real).eps)
        return values, fault

    def _retried(
        self,
        backend: Backend,
        columns: Mapping[str, Array],
        run: Runner,
        values: list[Array],
        pivots: Mapping[str, Array],
    ) -> tuple[list[Array], dict[str, Array]]:
        """Values about better pivots, from a pass that is skipped if these were good enough."""
        xp, corrected = backend.xp, list(values)
        self.correct(backend, corrected, pivots)
        about_pivots = [values[spread.slot.position] for spread in self.spreads]
        settled = self._settled(corrected, about_pivots, _LOSS)
        needed = xp.any(xp.concat([xp.reshape(~fine, (-1,)) for fine in settled]))
        moved = {}
        for slot, _, _ in self.centres:
            pivot, offset = corrected[slot.position]
            moved[slot.name] = xp.where(needed, pivot + offset, pivot)
        again, _ = run(backend, {**columns, **moved, NEEDED: needed})
        values = list(values)
        for slot in [x.slot for x in self.centres] + [x.slot for x in self.spreads]:
            values[slot.position] = xp.where(needed, again[slot.position], values[slot.position])
        return values, moved

    def _sample(
        self, backend: Backend, columns: Mapping[str, Array], size: int
    ) -> Mapping[str, Array]:
        sample = dict(columns)
        for name in self._sampled:
            if name in columns:
                sample[name] = backend.sample(columns[name], size)
        return sample

    def _recentred(
        self, backend: Backend, columns: Mapping[str, Array], pivots: Mapping[str, Array]
    ) -> dict[str, Array]:
        xp = backend.xp
        results, _ = backend.run(self._centring, {**columns, **pivots})
        moved = {}
        for centre, total, weight in zip(self.centres, results[::2], results[1::2], strict=True):
            weight = weight if backend.host else xp.astype(weight, backend.real)
            weight = weight[..., None] if 0 < weight.ndim < total.ndim else weight
            moved[centre.slot.name] = pivots[centre.slot.name] + _ratio(xp, total, weight)
        return moved

    def correct(self, backend: Backend, values: list[Array], pivots: Mapping[str, Array]) -> None:
        """Moves the spreads, in place, from the pivots to the means."""
        xp, means, weights = backend.xp, {}, {}
        for slot, weight_slot, _ in self.centres:
            weight, pivot = values[weight_slot.position], pivots[slot.name]
            weight = weight if backend.host else xp.astype(weight, backend.real)
            offset = _ratio(xp, values[slot.position], weight)
            values[slot.position] = pivot, offset
            means[slot.name], weights[slot.name] = Deviation(pivot + offset, pivot, offset), weight
        for slot, centres, divergence in self.spreads:
            weight = weights[centres[0].slot.name]
            excess = weight * divergence(xp, *[means[centre.slot.name] for centre in centres])
            values[slot.position] = values[slot.position] - xp.where(weight > 0, excess, weight)

    def _settled(
        self, values: list[Array], about_pivots: Sequence[Array], loss: int
    ) -> list[Array]:
        """For each spread of a single term: where the correction cancelled few enough digits."""
        return [
            before - loss * values[slot.position] <= 0
            for (slot, centres, _), before in zip(self.spreads, about_pivots, strict=True)
            if centres[0] is centres[-1]
        ]

    def _drop_noise(
        self, xp: Namespace, values: list[Array], about_pivots: Sequence[Array], eps: float
    ) -> None:
        for spread, before in zip(self.spreads, about_pivots, strict=True):
            after = values[spread.slot.position]
            noise = xp.abs(after) < 8 * eps * xp.abs(before)
            values[spread.slot.position] = xp.where(noise, xp.zeros_like(after), after)

    def merge(
        self, xp: Namespace, a: Callable[[Slot], Array], b: Callable[[Slot], Array]
    ) -> dict[str, tuple[Array, Array]]:
        """For each slot, two (high, low) pairs whose sum is its merged value."""
        addends, moves = {}, {}
        for slot, weight, _ in self.centres:
            mean_a, mean_b = a(slot), b(slot)
            weight_a, weight_b = a(weight)[0, ...], b(weight)[0, ...]
            weight_a, weight_b = weight_a + a(weight)[1, ...], weight_b + b(weight)[1, ...]
            gap = (mean_b[0, ...] - mean_a[0, ...]) + (mean_b[1, ...] - mean_a[1, ...])
            from_a = gap * _ratio(xp, weight_b, weight_a + weight_b)
            from_b = -gap * _ratio(xp, weight_a, weight_a + weight_b)
            # Starting from the heavier side keeps the step, and so its rounding error, small.
            start = xp.where(weight_a >= weight_b, mean_a, mean_b)
            step = xp.where(weight_a >= weight_b, from_a, from_b)
            addends[slot.name] = start, xp.stack([step, xp.zeros_like(step)])
            mean = start[0, ...] + (start[1, ...] + step)
            moves[slot.name] = (
                (weight_a, Deviation(mean_a[0, ...] + mean_a[1, ...], mean, -from_a)),
                (weight_b, Deviation(mean_b[0, ...] + mean_b[1, ...], mean, -from_b)),
            )
        for slot, centres, divergence in self.spreads:
            low = b(slot)[1, ...]
            for side in zip(*(moves[centre.slot.name] for centre in centres), strict=True):
                weight_of_side = side[0][0]
                gain = weight_of_side * divergence(xp, *(deviation for _, deviation in side))
                low = xp.where(weight_of_side > 0, low + gain, low)
            addends[slot.name] = a(slot), xp.stack([b(slot)[0, ...], low])
        return addends

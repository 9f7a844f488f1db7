"""Runs a program that has centred moments, about shifts that are near enough to the means."""

from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from .._typing import Array, Namespace
from ..backends import Backend
from ..graph.program import MASK, NEEDED, Program
from .moments import Moments, per_weight
from .rows import Rows

_SAMPLE = 4096
_PLAIN_SAMPLE = 128  # Enough where values can be read, and no row counts more than another.
_TRIAL_SAMPLE = 2**16  # Enough to meet each of several thousand groups.
_LOSS, _NARROW_LOSS = 64, 2  # By how much the correction may shrink a float64 or float32 spread.

Runner = Callable[[Backend, Mapping[str, Array]], tuple[list[Array], Array]]


class Shifts:
    def __init__(self, rows: Rows, moments: Moments, program: Program) -> None:
        self._moments, self._centres, self._spreads = moments, moments.centres, moments.spreads
        self._narrow, self._anchor = rows.narrow, program.anchor
        self._plain = rows.weight is None and rows.group is None and rows.cells is None
        statistics = [
            statistic for centre in self._centres for statistic in (centre.statistic, centre.weight)
        ]
        reductions = [statistic.reduction for statistic in statistics if statistic.reduction]
        self._centring = Program(reductions, narrow=rows.narrow, anchor=program.anchor)
        self._shapes = {
            x: c.statistic.shape for c in self._centres for x in (c.statistic.name, c.rest) if x
        }
        self._origin = {name: np.zeros(shape)[()] for name, shape in self._shapes.items()}
        self._guessable = all(spread.quadratic for spread in self._spreads)
        self._sampled = sorted({program.anchor, MASK, *self._centring.columns})
        self._few_rows = program.few_rows // prod(rows.group_shape)
        """Up to here, a first pass about zero is quicker than finding a shift."""

    def run(
        self, backend: Backend, columns: Mapping[str, Array], run: Runner
    ) -> tuple[list[Array], Array]:
        """The program's values, with each mean as a pair: a shift and an offset from it."""
        if not backend.host:
            return self._run_blind(backend, columns, run)
        shifts: dict[str, Array] = self._origin
        many_rows = columns[self._anchor].shape[0] > self._few_rows
        if many_rows or not self._guessable:
            size = _PLAIN_SAMPLE if self._plain and MASK not in columns else _SAMPLE
            shifts = self._recentred(backend, self._sample(backend, columns, size), shifts)
        narrow = self._narrow and many_rows
        for _ in range(3):
            if narrow:  # As the terms will see them.
                shifts = {name: np.float64(np.float32(x)) for name, x in shifts.items()}
            values, fault = run(backend, {**columns, **shifts})
            about_shifts = self._about_shifts(values)
            self._moments.correct(backend, values, shifts)
            for fine in self._settled(values, about_shifts, _NARROW_LOSS if narrow else _LOSS):
                if not (fault or (fine.all() if fine.ndim else fine)):
                    break
            else:
                return values, fault
            shifts = self._at_means(backend, values)
        self._drop_noise(np, values, about_shifts, 2.0**-23 if narrow else 2.0**-52)
        return values, fault

    def _run_blind(
        self, backend: Backend, columns: Mapping[str, Array], run: Runner
    ) -> tuple[list[Array], Array]:
        """Without reading values: two rounds give the correctly rounded mean, so that a constant
        has no spread at all. A sample will do if it cannot miss a group or all the weight, or if
        the device can tell for itself when it has, and go over the rows again."""
        plain = self._plain and MASK not in columns
        on_trial = backend.skips_passes and not plain
        sample = columns
        if plain or on_trial:
            sample = self._sample(backend, columns, _SAMPLE if plain else _TRIAL_SAMPLE)
        shifts = {name: backend.zeros(shape, backend.real) for name, shape in self._shapes.items()}
        shifts = self._recentred(backend, sample, shifts)
        shifts = self._recentred(backend, sample if backend.bits == 64 else columns, shifts)
        values, fault = run(backend, {**columns, **shifts})
        for _ in range(2 if on_trial else 0):
            values, shifts = self._retried(backend, columns, run, values, shifts)
        about_shifts = self._about_shifts(values)
        self._moments.correct(backend, values, shifts)
        self._drop_noise(backend.xp, values, about_shifts, backend.xp.finfo(backend.real).eps)
        return values, fault

    def _retried(
        self,
        backend: Backend,
        columns: Mapping[str, Array],
        run: Runner,
        values: list[Array],
        shifts: Mapping[str, Array],
    ) -> tuple[list[Array], dict[str, Array]]:
        """Values about better shifts, from a pass that is skipped if these were good enough."""
        xp, corrected = backend.xp, list(values)
        self._moments.correct(backend, corrected, shifts)
        about_shifts = self._about_shifts(values)
        settled = self._settled(corrected, about_shifts, _LOSS)
        needed = xp.any(xp.concat([xp.reshape(~fine, (-1,)) for fine in settled]))
        means = self._at_means(backend, corrected)
        moved = {name: xp.where(needed, mean, shifts[name]) for name, mean in means.items()}
        again, _ = run(backend, {**columns, **moved, NEEDED: needed})
        values = list(values)
        for statistic in [x.statistic for x in self._centres] + [
            x.statistic for x in self._spreads
        ]:
            values[statistic.position] = xp.where(
                needed, again[statistic.position], values[statistic.position]
            )
        return values, moved

    def _sample(
        self, backend: Backend, columns: Mapping[str, Array], size: int
    ) -> Mapping[str, Array]:
        if not self._guessable:
            return columns
        sample = dict(columns)
        for name in self._sampled:
            if name in columns:
                sample[name] = backend.sample(columns[name], size)
        return sample

    def _recentred(
        self, backend: Backend, columns: Mapping[str, Array], shifts: Mapping[str, Array]
    ) -> dict[str, Array]:
        xp = backend.xp
        results, _ = backend.run(self._centring, {**columns, **shifts})
        moved: dict[str, Array] = {}
        for centre, total, weight in zip(self._centres, results[::2], results[1::2], strict=True):
            weight = weight if backend.host else xp.astype(weight, backend.real)
            weight = weight[..., None] if 0 < weight.ndim < total.ndim else weight
            mean = centre.from_shift(shifts, per_weight(xp, total, weight))
            moved |= centre.shifts(backend, *mean)
        return moved

    def _at_means(self, backend: Backend, corrected: list[Array]) -> dict[str, Array]:
        shifts: dict[str, Array] = {}
        for centre in self._centres:
            shifts |= centre.shifts(backend, *corrected[centre.statistic.position])
        return shifts

    def _settled(
        self, values: list[Array], about_shifts: Sequence[Array], loss: int
    ) -> list[Array]:
        """For each spread of a single term: where the correction cancelled few enough digits."""
        return [
            before - loss * values[statistic.position] <= 0
            for (statistic, centres, *_), before in zip(self._spreads, about_shifts, strict=True)
            if centres[0] is centres[-1]
        ]

    def _drop_noise(
        self, xp: Namespace, values: list[Array], about_shifts: Sequence[Array], eps: float
    ) -> None:
        for spread, before in zip(self._spreads, about_shifts, strict=True):
            after = values[spread.statistic.position]
            noise = xp.abs(after) < 8 * eps * xp.abs(before)
            values[spread.statistic.position] = xp.where(noise, xp.zeros_like(after), after)

    def _about_shifts(self, values: list[Array]) -> list[Array]:
        return [values[spread.statistic.position] for spread in self._spreads]

"""Runs a program that has central moments, about shifts that are near enough to the means."""

from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from .._typing import Array, Namespace
from ..backends import NUMPY, Backend
from ..backends.base import Columns
from ..graph.program import MASK, NEEDED, Program
from .moments import CentralMoment, Deviation, Mean, Move
from .rows import Rows

_SAMPLE = 4096
_PLAIN_SAMPLE = 128  # Enough where values can be read, and no row counts more than another.
_TRIAL_SAMPLE = 2**16  # Enough to meet each of several thousand groups.
_LOSS, _NARROW_LOSS = 64, 2  # By how much the correction may shrink a float64 or float32 moment.

Runner = Callable[[Backend, Columns], tuple[list[Array], Array]]


class Shifts:
    def __init__(self, rows: Rows, program: Program) -> None:
        statistics = rows.statistics.values()
        self.means = [x for x in statistics if isinstance(x, Mean)]
        self._moments = [x for x in statistics if isinstance(x, CentralMoment)]
        self._narrow, self._anchor = rows.narrow, program.anchor
        self._plain = rows.weight is None and rows.group is None and rows.cells is None
        reductions = [x.reduction for mean in self.means for x in (mean, mean.weight)]
        self._centring = Program(
            list(filter(None, reductions)), narrow=rows.narrow, anchor=program.anchor
        )
        self._shapes = {x: mean.shape for mean in self.means for x in (mean.name, mean.rest) if x}
        self._origin = {name: np.zeros(shape)[()] for name, shape in self._shapes.items()}
        self._guessable = all(moment.quadratic for moment in self._moments)
        self._few_rows = program.few_rows // prod(rows.group_shape)
        """Up to here, a first pass about zero is quicker than finding a shift."""

    def run(self, backend: Backend, columns: Columns, run: Runner) -> tuple[list[Array], Array]:
        """The program's values, with each mean as a pair: a shift and an offset from it."""
        if not backend.host:
            return self._run_without_reading(backend, columns, run)
        shifts: dict[str, Array] = self._origin
        many_rows = columns[self._anchor].shape[0] > self._few_rows
        if many_rows or not self._guessable:
            size = _PLAIN_SAMPLE if self._plain and MASK not in columns else _SAMPLE
            shifts = self._recentred(backend, self._sample(backend, columns, size), shifts)
        narrow = self._narrow and many_rows
        for _ in range(3):
            if narrow:  # As the terms will see them.
                shifts = {name: np.float64(np.float32(x)) for name, x in shifts.items()}
            values, error_code = run(backend, {**columns, **shifts})
            about_shifts = self._correct(backend, values, shifts)
            loss = _NARROW_LOSS if narrow else _LOSS
            if error_code or all(map(NUMPY.always, self._accurate(values, about_shifts, loss))):
                return values, error_code
            shifts = self.at_means(backend, values)
        self._drop_noise(np, values, about_shifts, 2.0**-23 if narrow else 2.0**-52)
        return values, error_code

    def at_means(self, backend: Backend, values: Sequence[Array]) -> dict[str, Array]:
        """The shifts that lie on these values' means."""
        shifts: dict[str, Array] = {}
        for mean in self.means:
            x = values[mean.position]
            shifts |= mean.shifts(backend, *(x if isinstance(x, tuple) else (x, 0.0)))
        return shifts

    def corrected(self, values: list[Array], shifts: Mapping[str, Array]) -> bool:
        """Moves host values, in place, from the shifts to the means. False if digits were lost."""
        about_shifts = self._correct(NUMPY, values, shifts)
        return all(map(NUMPY.always, self._accurate(values, about_shifts, _LOSS)))

    def _run_without_reading(
        self, backend: Backend, columns: Columns, run: Runner
    ) -> tuple[list[Array], Array]:
        """Two rounds give the correctly rounded mean, so that a constant has no variance at all.

        A sample will do if it cannot miss a group or all the weight, or if the device can tell for
        itself when it has, and go over the rows again.
        """
        plain = self._plain and MASK not in columns
        on_trial = backend.skips_passes and not plain
        sample = columns
        if plain or on_trial:
            sample = self._sample(backend, columns, _SAMPLE if plain else _TRIAL_SAMPLE)
        shifts = {name: backend.zeros(shape, backend.real) for name, shape in self._shapes.items()}
        shifts = self._recentred(backend, sample, shifts)
        shifts = self._recentred(backend, sample if backend.bits == 64 else columns, shifts)
        values, error_code = run(backend, {**columns, **shifts})
        for _ in range(2 if on_trial else 0):
            values, shifts = self._retried(backend, columns, run, values, shifts)
        about_shifts = self._correct(backend, values, shifts)
        self._drop_noise(backend.xp, values, about_shifts, backend.xp.finfo(backend.real).eps)
        return values, error_code

    def _retried(
        self,
        backend: Backend,
        columns: Columns,
        run: Runner,
        values: list[Array],
        shifts: Mapping[str, Array],
    ) -> tuple[list[Array], dict[str, Array]]:
        """Values about better shifts, from a pass that is skipped if these were good enough."""
        xp, corrected = backend.xp, list(values)
        accurate = self._accurate(corrected, self._correct(backend, corrected, shifts), _LOSS)
        needed = xp.any(xp.concat([xp.reshape(~x, (-1,)) for x in accurate]))
        means = self.at_means(backend, corrected)
        moved = {name: xp.where(needed, mean, shifts[name]) for name, mean in means.items()}
        again, _ = run(backend, {**columns, **moved, NEEDED: needed})
        values = list(values)
        for at in (statistic.position for statistic in (*self.means, *self._moments)):
            values[at] = xp.where(needed, again[at], values[at])
        return values, moved

    def _sample(self, backend: Backend, columns: Columns, size: int) -> Columns:
        if not self._guessable:
            return columns
        of_rows = self._centring.per_row(columns)
        return {**columns, **{name: backend.sample(x, size) for name, x in of_rows.items()}}

    def _recentred(
        self, backend: Backend, columns: Columns, shifts: Mapping[str, Array]
    ) -> dict[str, Array]:
        results, _ = backend.run(self._centring, {**columns, **shifts})
        moved: dict[str, Array] = {}
        for mean, total, weight in zip(self.means, results[::2], results[1::2], strict=True):
            offset = mean.offset(backend, total, weight)
            moved |= mean.shifts(backend, *mean.from_shift(shifts, offset))
        return moved

    def _correct(
        self, backend: Backend, values: list[Array], shifts: Mapping[str, Array]
    ) -> list[Array]:
        """Moves the values, in place, from the shifts to the means. Gives the former moments."""
        moves, about_shifts = {}, []
        for mean in self.means:
            weight, shift = backend.as_real(values[mean.weight.position]), shifts[mean.name]
            offset = mean.offset(backend, values[mean.position], weight)
            values[mean.position] = mean.from_shift(shifts, offset)
            moves[mean] = Move(weight, Deviation(shift + offset, shift, offset))
        for moment in self._moments:
            about_shifts.append(values[moment.position])
            excess = moment.excess(backend.xp, [moves[mean] for mean in moment.means])
            values[moment.position] = about_shifts[-1] - excess
        return about_shifts

    def _accurate(
        self, values: list[Array], about_shifts: Sequence[Array], loss: int
    ) -> list[Array]:
        """For each moment of a single term: where the correction cancelled few enough digits."""
        return [
            before - loss * values[moment.position] <= 0
            for moment, before in zip(self._moments, about_shifts, strict=True)
            if moment.means[0] is moment.means[-1]
        ]

    def _drop_noise(
        self, xp: Namespace, values: list[Array], about_shifts: Sequence[Array], eps: float
    ) -> None:
        for moment, before in zip(self._moments, about_shifts, strict=True):
            after = values[moment.position]
            noise = xp.abs(after) < 8 * eps * xp.abs(before)
            values[moment.position] = xp.where(noise, xp.zeros_like(after), after)

"""Computes all the statistics that some metrics have declared: of the rows, or of resamples."""

from collections.abc import Container, Hashable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..backends.base import Columns
from ..graph.program import Program, key_of
from ..inputs.columns import flattened
from .all_rows import AllRows, Units
from .rows import Rows
from .shifts import Shifts
from .statistic import Statistic


class Prepared(NamedTuple):
    """What is the same in every resample. The data rows lie along the last axis."""

    terms: list[Array | None]
    """For each reduction of the program, like ``bins``."""
    bins: list[Array | None]
    of_order: list[Any]


class Reducer:
    """Statistics with equal reductions share one, and all the reductions share one program."""

    def __init__(
        self, rows: Rows, *, returns_rows: bool = False, left_out: Container[Statistic] = ()
    ) -> None:
        self._rows, self._schema = rows, rows.schema
        statistics = [x for x in rows.statistics.values() if x not in left_out]
        owners: dict[Hashable, Statistic] = {}
        for x in sorted(statistics, key=lambda x: bool(x.reduction and x.reduction.unless)):
            owners.setdefault(key_of(x.reduction), x)
        owners.pop(None, None)
        options: dict[str, Any] = {"narrow": rows.narrow, "anchor": rows.schema.anchor}
        reductions = [x.reduction for x in owners.values() if x.reduction]
        self.program = Program(reductions, list(rows.checks.values()), **options)
        self._checks = Program([], self.program.checks, **options)
        self.shifts = Shifts(rows, self.program)

        place = {key: at for at, key in enumerate(owners)}
        self._sources = [0] * rows.size
        for x in statistics:
            self._sources[x.position] = place.get(key_of(x.reduction), 0)
        self._incomplete = [
            x for x in statistics if not x.reduction or x.reduction.shape != x.shape
        ]
        # The others serve only checks, which all the rows have passed before they are resampled.
        self._resampled = [x for x in owners.values() if x.reduction and not x.reduction.unless]
        self._needs_all_rows = bool(rows.of_order) or returns_rows
        self._adds_columns = any(x.adds_columns for x in rows.of_order)

    def reduce(
        self, backend: Backend, arrays: Mapping[str, Array]
    ) -> tuple[list[Array], Array, AllRows | None]:
        """Every statistic's value, the error code, and the rows if formulas need them."""
        if not self._needs_all_rows:
            columns = flattened(backend, self._schema, arrays, in_blocks=True)
            return *backend.fused(Reducer.mergeable, self, columns), None
        shape = tuple(arrays[self._schema.row_source].shape)
        all_rows = self._all_rows(backend, flattened(backend, self._schema, arrays), shape)
        if self._adds_columns and backend.host:  # Bad values could make a sort raise.
            _, error_code = backend.run(self._checks, all_rows.columns)
            if error_code:
                return [], error_code, None
        for statistic in self._rows.of_order:
            statistic.add_columns(all_rows)
        values, error_code = backend.fused(Reducer.mergeable, self, all_rows.columns)
        for statistic in () if backend.always(error_code) else self._rows.of_order:
            statistic.measure(all_rows, values)
        return values, error_code, all_rows

    def mergeable(self, backend: Backend, columns: Columns) -> tuple[list[Array], Array]:
        """The values of the statistics that come from the program, and the error code."""
        if self.shifts.means:
            return self.shifts.run(backend, columns, self._run)
        return self._run(backend, columns)

    def _run(self, backend: Backend, columns: Columns) -> tuple[list[Array], Array]:
        results, error_code = backend.run(self.program, columns)
        values = [results[source] if results else None for source in self._sources]
        for statistic in self._incomplete:
            result = values[statistic.position] if statistic.reduction else None
            values[statistic.position] = statistic.filled_in(backend, result)
        return values, error_code

    def _all_rows(self, backend: Backend, columns: Columns, shape: tuple[int, ...]) -> AllRows:
        return AllRows(backend, columns, self._rows.group, self._rows.group_shape, shape)

    # Resamples

    @property
    def reweights(self) -> bool:
        """Whether a resample's statistics follow from how often it has each row."""
        return not self._adds_columns or self._rows.units is not None

    def units(self, backend: Backend, columns: Columns) -> Columns:
        """What a resample draws from: the rows, or for each query a row with its values."""
        if self._rows.units is None:
            return columns
        all_rows = self._all_rows(backend, columns, ())
        for statistic in self._rows.of_order:
            statistic.add_columns(all_rows)
        (chosen,) = backend.xp.nonzero(*all_rows.values(self._rows.units))
        return {name: backend.lookup(x, chosen) for name, x in all_rows.columns.items()}

    def entries_per_resample(self, rows: int) -> int:
        """Of the largest array that one resample needs."""
        program = self.program
        terms = [x for r in program.reductions for x in (r.value, r.index) if x is not None]
        terms += [term for term in program.terms if not self.reweights and term.op == "column"]
        widths = [prod(term.shape) for term in terms] + [x.width for x in self._rows.of_order]
        return max(max(widths, default=1) * rows, *(r.size for r in program.reductions))

    def prepare(self, backend: Backend, columns: Columns) -> Prepared:
        """Computes and sorts the terms. The columns are flat, unmasked, and include any shifts."""
        xp, rows = backend.xp, columns[self._schema.anchor].shape[0]
        all_rows = self._all_rows(backend, columns, (rows,))
        reductions = filter(None, (x.reduction for x in self._resampled))
        arrays = all_rows.values(*(term for r in reductions for term in (r.value, r.index)))
        return Prepared(
            [None if x is None else _by_column(backend, x) for x in arrays[::2]],
            [None if x is None else xp.reshape(x, (rows, -1)).T for x in arrays[1::2]],
            [statistic.prepare(all_rows) for statistic in self._rows.of_order],
        )

    def pools_cheaply(self, rows: int, units: int) -> bool:
        """Whether the totals of so many units are fewer than the terms of the rows."""
        sizes = (r.size * units for r in self.program.reductions if r.index is not None)
        return self.reweights and sum(sizes) <= min(4 * rows, 2**24)

    def pool(self, backend: Backend, prepared: Prepared, units: Units) -> Prepared:
        """On the host, with each unit of rows as one row."""
        ids = backend.asarray(units.of_row, backend.index)

        def pooled(at: int) -> Array:
            terms, bins = prepared.terms[at], prepared.bins[at]
            if terms is None and bins is None:
                return backend.asarray(
                    np.bincount(units.of_row, minlength=units.number)[None] * 1.0
                )
            return self._resampled[at].pooled(backend, ids, units.number, terms, bins)

        terms = backend.fetch(backend.map(pooled, range(len(self._resampled))))
        of_order = zip(self._rows.of_order, prepared.of_order, strict=True)
        return Prepared(
            terms, [None] * len(terms), [x.pool(backend, y, units) for x, y in of_order]
        )

    def resample(self, backend: Backend, counts: Array, prepared: Prepared) -> list[Array]:
        """Every statistic, still about the shifts, for each row of ``counts``."""
        results = {
            key_of(statistic.reduction): statistic.resampled(backend, counts, *arrays)
            for statistic, *arrays in zip(self._resampled, *prepared[:2], strict=True)
        }
        values: list[Array] = [None] * self._rows.size
        for x in self._rows.statistics.values():
            result = results.get(key_of(x.reduction))
            values[x.position] = x.filled_in(backend, result, (counts.shape[0],))
        for statistic, ready in zip(self._rows.of_order, prepared.of_order, strict=True):
            statistic.resample(backend, counts, ready, values)
        return values


def _by_column(backend: Backend, x: Array) -> Array:
    """A term's values as floats, with each column contiguous and the rows along the last axis."""
    xp, rows = backend.xp, x.shape[0]
    flat = xp.reshape(xp.reshape(xp.astype(x, backend.real, copy=False), (rows, -1)).T, (-1,))
    return xp.reshape(flat, (-1, rows))

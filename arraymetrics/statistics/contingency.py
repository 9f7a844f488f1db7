"""How the rows fall into the classes of one labelling and the clusters of another.

A few of each make a table, which streams. With more, the rows are sorted, and each is told the
sizes of its cell, class and cluster. Either way, a score is a sum over the rows.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Namespace
from ..graph import symbolic
from ..graph.terms import REAL, Term
from ..inputs.errors import Cause
from .all_rows import AllRows
from .chance import expected_information
from .derived import derived, value_of
from .labels import position_among
from .rows import Rows
from .runs import dense_ids
from .statistic import Statistic
from .values import Formula, StatisticValues, nonzero

_MOST_CELLS = 2**22  # Of all groups together. Beyond, sorting the rows is quicker.
_SIDES = ("y_true", "y_pred")


class Sizes(NamedTuple):
    """The weight of a row's cell, of its class, of its cluster, and of all the rows."""

    cell: Any
    true: Any
    predicted: Any
    total: Any


OfRow = Callable[[Namespace, Sizes], Any]


def classes_of_sides(rows: Rows) -> Sequence[Sequence[int]] | None:
    """None if they are too many to list, or cannot be looked for."""
    options, found = rows.schema.task.options, rows.schema.found
    if rows.shape:
        raise ValueError(
            f"a labelling has one label for each row, but y_true has {rows.shape[0]} entries in "
            "each. Take the argmax of one-hot rows; for ids of this shape, pass num_classes="
        )
    if options.labels is not None:
        return [rows.classes.codes(options.labels)] * 2
    if options.num_classes is not None:
        if rows.schema.names is not None:
            raise ValueError("num_classes= needs integer ids, but the labels are text")
        return [range(options.num_classes)] * 2
    return found if found and all(found) else None


def require_classes(rows: Rows) -> Sequence[Sequence[int]]:
    if (sides := classes_of_sides(rows)) is None and not rows.schema.shows_all_rows:
        raise ValueError(
            "the clusters cannot be discovered under a trace or in a stream. Encode both sides as "
            "ids below num_classes=; or, if they are of one type, list all as the set's labels="
        )
    return sides or [(0,), (0,)]


def table_of(rows: Rows, sides: Sequence[Sequence[int]]) -> Statistic:
    """Classes down, clusters across."""
    y, p = positions_of_sides(rows, sides)
    return rows.histogram("contingency table", y * len(sides[1]) + p, tuple(map(len, sides)))


def positions_of_sides(rows: Rows, sides: Sequence[Sequence[int]] | None) -> list[Term]:
    labels = [rows.label(name) for name in _SIDES]
    if sides is None:
        return labels
    return [position_among(rows, *x) for x in zip(labels, sides, _SIDES, strict=True)]


class Table:
    def __init__(self, rows: Rows, sides: Sequence[Sequence[int]]) -> None:
        self._rows, self._table = rows, table_of(rows, sides)

    def sum(self, of_row: OfRow) -> Formula:
        def formula(stats: StatisticValues) -> Array:
            weights, sizes = self._cells(stats)
            return stats.xp.sum(weights * of_row(stats.xp, sizes), -1)

        return formula

    def count(self, of_row: OfRow) -> Formula:
        """As ``sum``, in integers if the weights are whole and no product can overflow."""
        in_floats = self.sum(of_row)

        def formula(stats: StatisticValues) -> Array:
            if stats.fractional or not stats.backend.always(self._rows.total_weight(stats) < 3e9):
                return in_floats(stats)
            weights, sizes = self._cells(stats)
            whole = Sizes._make(np.int64(x) for x in sizes)
            return stats.xp.sum(np.int64(weights) * of_row(stats.xp, whole), -1)

        return formula

    def information_by_chance(self) -> Formula:
        def are_fractional(stats: StatisticValues) -> Array:
            return stats.xp.any(stats.xp.concat(self._margins(stats), axis=-1) % 1 != 0)

        def formula(stats: StatisticValues) -> Array:
            true, predicted = self._margins(stats)
            return stats.backend.computed_on_host(
                _by_chance, (*true.shape[:-1], 2), true, predicted
            )

        self._rows.refuse(
            are_fractional, "sample_weight", Cause.FRACTIONAL_WEIGHTS, once=_by_chance
        )
        return formula

    def _margins(self, stats: StatisticValues) -> list[Array]:
        return [stats.xp.sum(self._table(stats), axis) for axis in (-1, -2)]

    def _cells(self, stats: StatisticValues) -> tuple[Array, Sizes]:
        """Along the last axis. An empty one, if it cannot be left out, has harmless sizes."""
        if self._table not in stats.memo:
            xp, table, (true, predicted) = stats.xp, self._table(stats), self._margins(stats)
            weights = xp.reshape(table, (*table.shape[:-2], -1))
            places = stats.backend.rows_to_keep(weights != 0) if weights.ndim == 1 else None
            places = xp.arange(weights.shape[-1]) if places is None else places
            weights, (row, column) = weights[..., places], divmod(places, table.shape[-1])
            # Each side's own total, of which a lone class is then exactly the whole.
            total = xp.where(xp.sum(true > 0, -1) == 1, xp.sum(true, -1), xp.sum(predicted, -1))
            sizes = weights, true[..., row], predicted[..., column], total[..., None]
            stats.memo[self._table] = (
                weights,
                Sizes._make(xp.where(weights > 0, x, 1.0) for x in sizes),
            )
        return stats.memo[self._table]


class SortedRows:
    def __init__(self, rows: Rows, sides: Sequence[Sequence[int]] | None) -> None:
        self._rows, self._labels = rows, positions_of_sides(rows, sides)
        self._sizes = Sizes._make(derived(rows, self._size, (x,), REAL) for x in range(4))

    def sum(self, of_row: OfRow) -> Formula:
        return self._rows.sum(f"{of_row.__name__} of each row", of_row(symbolic, self._sizes))

    def count(self, of_row: OfRow) -> Formula:
        in_floats = self.sum(of_row)

        def formula(stats: StatisticValues) -> Array:
            is_exact = stats.backend.always(
                self._rows.total_weight(stats) < 2.0 ** (13 * self._rows.schema.bits // 32)
            )
            return (
                np.int64(in_floats(stats))
                if is_exact and not stats.fractional
                else in_floats(stats)
            )

        return formula

    def information_by_chance(self) -> Formula:
        rows, (_, true, predicted, _) = self._rows, self._sizes
        is_fractional = (symbolic.ceil(true) != true) | (symbolic.ceil(predicted) != predicted)
        count = rows.sum("rows in clusters of fractional weight", is_fractional)
        rows.refuse(lambda x: count(x) > 0, "sample_weight", Cause.FRACTIONAL_WEIGHTS, once=count)
        return value_of(
            rows, derived(rows, self._by_chance, (), REAL, (*rows.group_shape, 2), per_row=False)
        )

    def _parts(self, all_rows: AllRows) -> list[tuple[Array, Array]]:
        """For cells, classes, clusters and groups: which one each row is in, and their weights."""

        def make() -> list[tuple[Array, Array]]:
            backend, xp = all_rows.backend, all_rows.backend.xp
            (((y, p), weight, group, groups),) = all_rows.pieces(
                tuple(self._labels), self._rows.weight
            )
            weight = xp.astype(xp.ones_like(y) if weight is None else weight, backend.real)
            true, predicted = (dense_ids(backend, x, group, groups) for x in (y, p))
            whole = backend.zeros(y.shape, backend.index) if group is None else group, groups
            parts = dense_ids(backend, predicted[0], *true), true, predicted, whole
            return [(ids, backend.scatter_add(ids, weight, number)) for ids, number in parts]

        return all_rows.once(self, make)

    def _size(self, all_rows: AllRows, which: int) -> Array:
        backend, (ids, weights) = all_rows.backend, self._parts(all_rows)[which]
        return backend.lookup(nonzero(backend.xp, weights), ids)

    def _by_chance(self, all_rows: AllRows) -> Array:
        backend, (_, true, predicted, (group, _)) = all_rows.backend, self._parts(all_rows)
        shape, arrays = all_rows.group_shape, []
        for ids, weights in (true, predicted):
            arrays += [weights, backend.scatter_max(ids, group, weights.shape[0], 0)]
        return backend.computed_on_host(
            lambda *x: _by_chance_in_groups(shape, *x), (*shape, 2), *arrays
        )


def contingency(rows: Rows) -> Table | SortedRows:
    def make() -> Table | SortedRows:
        sides = classes_of_sides(rows)
        if rows.schema.mode == "stream":
            return Table(rows, require_classes(rows))
        if sides is not None and prod([*map(len, sides), *rows.group_shape]) <= _MOST_CELLS:
            return Table(rows, sides)
        return SortedRows(rows, sides)

    return rows.once(contingency, make)


def _by_chance(true: Array, predicted: Array) -> Array:
    """From the sizes along the last axes."""
    pairs = zip(*(x.reshape(-1, x.shape[-1]) for x in (true, predicted)), strict=True)
    return np.reshape([expected_information(*pair) for pair in pairs], (*true.shape[:-1], 2))


def _by_chance_in_groups(shape: tuple[int, ...], *arrays: Array) -> Array:
    """From the classes' sizes and their groups, and then the clusters'."""
    sides = []
    for sizes, groups in (arrays[:2], arrays[2:]):
        sizes, groups = sizes[sizes > 0], groups[sizes > 0]
        sides.append(np.split(sizes, groups.searchsorted(np.arange(1, prod(shape)))))
    return np.reshape(
        [expected_information(*pair) for pair in zip(*sides, strict=True)], (*shape, 2)
    )

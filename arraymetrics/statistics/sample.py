"""All the rows at once, for statistics that must sort them and so cannot be merged."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from .._typing import Array
from ..backends import Backend
from ..graph.program import MASK
from ..graph.terms import Term
from ..inputs.lazy import whole
from .rows import Rows
from .values import Formula

Memo = TypeVar("Memo")

_LONG_COLUMN = 2**12  # From here on, the host is quicker to sort each column on its own.


class Segmented(NamedTuple):
    """Flat arrays, in which each pair of a group and a column is one segment."""

    arrays: tuple[Array, ...]
    weight: Array | None
    """Zero for masked entries; booleans if there are no other weights; None if all count alike."""
    segments: Array | None
    number: int
    """Of segments."""


class AllRows:
    """The columns of a one-shot call."""

    def __init__(
        self, backend: Backend, columns: Mapping[str, Array], rows: Rows, shape: tuple[int, ...]
    ) -> None:
        self.backend, self.rows = backend, rows
        columns = {name: whole(x) for name, x in columns.items()}
        self.given, self.shape = columns, shape
        """The columns with their masked rows, and the shape that ``y_true`` came in."""
        self.columns, self.keep = dict(columns), None
        self._memo: dict[Hashable, Any] = {}
        if MASK in columns:
            self.keep = backend.xp.astype(columns[MASK], backend.xp.bool, copy=False)
            if backend.host and len(kept := backend.positions(self.keep)):
                # A mask of numbers stays, to be checked.
                names = [n for n, x in columns.items() if n != MASK or x is not self.keep]
                self.columns = {name: columns[name].take(kept, 0) for name in names}
                self.keep = None

    def once(self, key: Hashable, make: Callable[[], Memo]) -> Memo:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def values(self, *terms: Term | None) -> list[Array]:
        wanted = [term for term in terms if term is not None]
        values = iter(self.backend.evaluate(wanted, self.columns))
        return [None if term is None else next(values) for term in terms]

    def pieces(
        self, terms: tuple[Term, ...], weight: Term | None, *, pooled: bool = False
    ) -> list[Segmented]:
        """The terms, cut into long columns or in one piece. ``pooled`` ignores the columns."""
        xp, shape = self.backend.xp, terms[0].shape
        group, weights, *arrays = self.values(self.rows.group, weight, *terms)
        groups = sum(self.rows.group_shape) or 1
        if self.keep is not None:
            keep = self.keep[:, None] if shape else self.keep
            weights = keep if weights is None else xp.where(keep, weights, xp.zeros_like(weights))
        if not shape:
            return [Segmented(tuple(arrays), weights, group, groups)]
        full = arrays[0].shape
        *arrays, weights = (
            None if x is None else xp.broadcast_to(x, full) for x in (*arrays, weights)
        )
        if self.backend.host and full[0] >= _LONG_COLUMN and not pooled:
            of_columns = zip(*(x.T for x in arrays), strict=True)
            weighed = zip(of_columns, repeat(None) if weights is None else weights.T, strict=False)
            return [Segmented(column, weight, group, groups) for column, weight in weighed]
        segments = None if group is None else group[:, None]
        if not pooled:
            first = self.backend.arange(shape[0])[None, :] * groups
            segments, groups = first if segments is None else first + segments, groups * shape[0]
        *arrays, weights, segments = (
            None if x is None else xp.reshape(xp.broadcast_to(x, full).T, (-1,))
            for x in (*arrays, weights, segments)
        )
        return [Segmented(tuple(arrays), weights, segments, groups)]

    def per_segment(self, results: list[Array], shape: tuple[int, ...]) -> Array:
        """One result for each segment of each piece, as groups by columns."""
        xp, group_shape = self.backend.xp, self.rows.group_shape
        if not shape:
            return results[0]
        by_column = xp.reshape(
            xp.concat([xp.reshape(x, (-1,)) for x in results]), shape + group_shape
        )
        return by_column.T if group_shape else by_column

    def per_row(self, results: list[Array], shape: tuple[int, ...]) -> Array:
        """One result for each entry of each piece, as rows by columns."""
        xp = self.backend.xp
        return xp.reshape(xp.concat(results), (*shape, -1)).T if shape else results[0]


class Derived(NamedTuple):
    """A column or parameter that depends on all the rows, such as each row's rank."""

    name: str
    compute: Callable[[AllRows], Array]
    position: int | None
    """Where formulas find a parameter."""


def derived(
    rows: Rows,
    function: Callable[..., Array],
    args: tuple[Any, ...],
    dtype: str,
    shape: tuple[int, ...] = (),
    *,
    per_row: bool = True,
) -> Term:
    """A term for ``function(sample, *args)``, which is computed before the pass over the rows."""
    assert rows.schema.mode != "stream", "a metric that needs all rows must say that it keeps them"
    key = (function, *(id(arg) if isinstance(arg, Term) else arg for arg in args))

    def make() -> Derived:
        position = None if per_row else rows.reserve()
        return Derived(f"derived {len(rows.shared)}", lambda x: function(x, *args), position)

    name = rows.once(key, make).name
    return (rows.graph.column if per_row else rows.graph.parameter)(name, dtype, shape)


def value_of(rows: Rows, parameter: Term) -> Formula:
    """Reads a derived parameter."""
    found = (x for x in rows.shared.values() if isinstance(x, Derived))
    (position,) = (x.position for x in found if x.name == parameter.args[0])
    assert position is not None
    return lambda totals: totals.values[position]

"""Flat rows that belong to queries. A query that spans groups is a separate one in each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._typing import Array
from ..graph.terms import BOOL, REAL, Term
from ..inputs.errors import Cause
from ..inputs.queries import NO_QUERY
from ..inputs.schema import QUERIES
from .all_rows import AllRows
from .derived import derived
from .rows import Rows
from .runs import dense_ids


class Numbered(NamedTuple):
    ids: Array
    """Of each row's query."""
    number: int
    """Of queries. Where shapes are fixed, some of them have no rows."""
    kept: Array | None
    """Which rows are neither masked nor without weight; None if all."""
    example: Array
    """For each query, one more than the position of a kept row; 0 if it has none."""


class Queries:
    """Gives terms in which every row holds a value of its whole query."""

    def __init__(self, rows: Rows) -> None:
        if rows.column(QUERIES).dtype == "int64":
            rows.require_within(
                rows.label(QUERIES), NO_QUERY + 1, -NO_QUERY - 1, QUERIES, Cause.NOT_FINITE
            )
        is_float = "float" in rows.column(QUERIES).dtype
        self._rows, self._keys = rows, rows.exact(QUERIES) if is_float else rows.label(QUERIES)
        self.is_first = rows.units = derived(rows, self._is_example, (), BOOL)
        """True in one row of each query."""

    def each(self, function: Callable[..., Array], *args: Any) -> Term:
        """``function(all_rows, numbered, *args)`` gives a float for each query."""
        return derived(self._rows, self._in_each_row, (function, *args), REAL)

    def require_one_weight_each(self) -> None:
        rows, weight = self._rows, self._rows.weight
        if weight is not None:
            differs = (weight > 0) & (weight != self.each(_of_example, weight))
            count = rows.sum("rows whose weight is not their query's", differs, weighted=False)
            rows.refuse(lambda x: count(x) > 0, "sample_weight", Cause.QUERY_WEIGHTS, once=count)

    def _numbered(self, all_rows: AllRows) -> Numbered:
        def number() -> Numbered:
            backend, xp, kept = all_rows.backend, all_rows.backend.xp, all_rows.keep
            keys, group, weight = all_rows.values(self._keys, all_rows.group, self._rows.weight)
            ids, count = dense_ids(backend, keys, group, sum(all_rows.group_shape) or 1)
            if weight is not None and not backend.always(weight):
                kept = weight > 0 if kept is None else kept & (weight > 0)
            places = backend.arange(ids.shape[0]) + 1
            places = places if kept is None else xp.where(kept, places, xp.zeros_like(places))
            example = xp.astype(backend.scatter_max(ids, places, count, 0), backend.index)
            return Numbered(ids, count, kept, example)

        return all_rows.once(self, number)

    def _is_example(self, all_rows: AllRows) -> Array:
        backend, (ids, _, _, example) = all_rows.backend, self._numbered(all_rows)
        return backend.lookup(example, ids) == backend.arange(ids.shape[0]) + 1

    def _in_each_row(self, all_rows: AllRows, function: Callable[..., Array], *args: Any) -> Array:
        numbered = self._numbered(all_rows)
        return all_rows.backend.lookup(function(all_rows, numbered, *args), numbered.ids)


def queries_of(rows: Rows) -> Queries:
    return rows.once(Queries, lambda: Queries(rows))


def _of_example(all_rows: AllRows, queries: Numbered, x: Term) -> Array:
    return all_rows.backend.lookup(all_rows.values(x)[0], queries.example - 1)

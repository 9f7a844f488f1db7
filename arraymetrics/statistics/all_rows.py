"""All the rows at once, for statistics that must sort them and so cannot be merged."""

from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

from .._typing import Array
from ..backends import Backend
from ..graph.program import MASK
from ..graph.terms import Shape, Term
from ..inputs.lazy import whole

Memo = TypeVar("Memo")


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
        self,
        backend: Backend,
        columns: Mapping[str, Array],
        group: Term | None,
        group_shape: Shape,
        shape: Shape,
    ) -> None:
        self.backend, self.group, self.group_shape = backend, group, group_shape
        columns = {name: whole(x) for name, x in columns.items()}
        self.given, self.shape = columns, shape
        """The columns with their masked rows, and the shape that ``y_true`` came in."""
        self.columns, self.keep = dict(columns), None
        self._memo: dict[Hashable, Any] = {}
        if MASK in columns:
            self.keep = backend.xp.astype(columns[MASK], backend.xp.bool, copy=False)
            if (kept := backend.rows_to_keep(self.keep)) is not None:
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
        group, weights, *arrays = self.values(self.group, weight, *terms)
        groups = sum(self.group_shape) or 1
        if self.keep is not None:
            keep = self.keep[:, None] if shape else self.keep
            weights = keep if weights is None else xp.where(keep, weights, xp.zeros_like(weights))
        if not shape:
            return [Segmented(tuple(arrays), weights, group, groups)]
        full = arrays[0].shape
        *arrays, weights = (
            None if x is None else xp.broadcast_to(x, full) for x in (*arrays, weights)
        )
        if full[0] >= self.backend.long_column and not pooled:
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

    def is_unsegmented(self, shape: Shape) -> bool:
        """Whether terms with a result of this shape come in pieces that have no segments."""
        return self.group is None and (not shape or self.length >= self.backend.long_column)

    @property
    def length(self) -> int:
        return self.columns["y_true"].shape[0]

    def per_segment(self, results: list[Array], shape: tuple[int, ...]) -> Array:
        """One result for each segment of each piece, as groups by columns."""
        xp, group_shape = self.backend.xp, self.group_shape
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


class Units(NamedTuple):
    """Sets of rows that are resampled together. The ids are on the host."""

    of_row: Array
    number: int
    of_data: int
    """How many of them are the data. Only resamples have the others."""


class OrderStatistic:
    """Depends on the order of all the rows. It cannot be merged, so a stream keeps the rows."""

    adds_columns = False
    """If so, it cannot be reweighted either, and each resample's rows are gathered."""
    width = 1
    """How many entries of each row it sorts."""

    def add_columns(self, all_rows: AllRows) -> None:
        """Before the pass over the rows: adds the columns that terms read from it."""

    def measure(self, all_rows: AllRows, values: list[Array]) -> None:
        """After the pass: writes its values at the positions that it reserved."""

    def prepare(self, all_rows: AllRows) -> Any:
        """Arrays that are the same in every resample, such as the order of the rows."""

    def pool(self, backend: Backend, prepared: Any, units: Units) -> Any:
        """What ``resample`` needs, on the host, if its counts are for these units of rows."""

    def resample(self, backend: Backend, counts: Array, prepared: Any, values: list[Array]) -> None:
        """As ``measure``, for each row of ``counts``."""

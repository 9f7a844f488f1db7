"""Centred moments: means, and spreads about them, that survive cancellation.

Deviations are summed about a shift near the mean, and corrected to the mean itself afterwards. The
same correction moves two sets of rows to their common mean when they are merged.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._typing import Array, Namespace
from ..backends import Backend
from ..graph import symbolic
from ..graph.terms import REAL, Shape, Term
from .rows import Rows, Statistic


class Deviation(NamedTuple):
    value: Any
    centre: Any
    offset: Any
    """``value - centre``, which may be known better than either."""


Divergence = Callable[..., Any]
"""``divergence(xp, *deviations)``: a product of offsets, or any other Bregman divergence."""


class Centre(NamedTuple):
    """The mean of a term."""

    statistic: Statistic
    weight: Statistic
    deviation: Deviation
    rest: str | None
    """For integers too long for a float: the parameter with what the shift leaves of the mean."""

    def shifts(self, backend: Backend, start: Array, step: Array) -> dict[str, Array]:
        """The parameters that put the shift at ``start + step``."""
        if self.rest is None:
            return {self.statistic.name: start + step}
        shift = backend.opaque(start + step)
        return {
            self.statistic.name: shift,
            self.rest: backend.xp.ceil((start - shift) + step - 0.5),
        }

    def from_shift(self, shifts: Mapping[str, Array], offset: Array) -> tuple[Array, Array]:
        """The point that is so far from the shift, as a large and a small number."""
        return shifts[self.statistic.name], offset if self.rest is None else shifts[
            self.rest
        ] + offset


class Spread(NamedTuple):
    """The weighted total divergence of terms from their means."""

    statistic: Statistic
    centres: tuple[Centre, ...]
    divergence: Divergence
    quadratic: bool
    """If not, the divergence may be undefined about a shift that is far from the mean."""


def centre(
    rows: Rows, name: str, x: Term, residue: Term | None = None, *, pooled: bool = False
) -> Centre:
    """The mean of ``x + residue``, in each column or, if ``pooled``, in all of them together."""
    shape = () if pooled else x.shape

    def parameter(name: str) -> Term:
        own = rows.of_own_group(rows.graph.parameter(name, REAL, rows.group_shape + shape))
        return own[..., None] if x.shape != shape and rows.group_shape else own

    def make() -> Centre:
        shift, rest = parameter(f"mean of {name}"), None
        value, offset = x, x - shift
        if residue is not None:
            rest = f"rest of the mean of {name}"
            value, offset = value + residue, offset + (residue - parameter(rest))
        weight = rows.weight_per(shape)
        if x.shape != shape:
            weight = rows.sum(f"entries of {name}", _pooled(rows, (x == x) | (x != x), shape))
        statistic = rows.sum(f"mean of {name}", _pooled(rows, offset, shape), kind="mean")
        return Centre(statistic, weight, Deviation(value, shift, offset), rest)

    return rows.once((Centre, name), make)


def spread(
    rows: Rows, name: str, divergence: Divergence, *centres: Centre, quadratic: bool = True
) -> Statistic:
    def make() -> Spread:
        term = divergence(symbolic, *(centre.deviation for centre in centres))
        if isinstance(term, Term):
            term = _pooled(rows, term, centres[0].statistic.shape[len(rows.group_shape) :])
        return Spread(rows.sum(name, term, kind="spread"), centres, divergence, quadratic)

    return rows.once((Spread, name), make).statistic


def _pooled(rows: Rows, x: Term, shape: Shape) -> Term:
    """Added up within each row, unless it has this shape already."""
    return x if x.shape == shape else symbolic.sum(rows.in_cells(x.astype(REAL), 0.0), axis=-1)


def comoment(rows: Rows, a: Centre, b: Centre) -> Statistic:
    """The weighted sum of products of deviations; of squares, if ``a`` is ``b``."""
    return spread(rows, f"products about {a.statistic.name} and {b.statistic.name}", _product, a, b)


def _product(xp: Namespace, a: Deviation, b: Deviation) -> Any:
    return a.offset * b.offset


def per_weight(xp: Namespace, total: Array, weight: Array) -> Array:
    return total / xp.where(weight > 0, weight, 1.0)


class Moments:
    """The centres and spreads that some metrics have asked for."""

    def __init__(self, rows: Rows) -> None:
        shared = rows.shared.values()
        self.centres = [x for x in shared if isinstance(x, Centre)]
        self.spreads = [x for x in shared if isinstance(x, Spread)]

    def correct(self, backend: Backend, values: list[Array], shifts: Mapping[str, Array]) -> None:
        """Moves the spreads, in place, from the shifts to the means."""
        xp, means, weights = backend.xp, {}, {}
        for centre in self.centres:
            statistic = centre.statistic
            weight, shift = values[centre.weight.position], shifts[statistic.name]
            weight = weight if backend.host else xp.astype(weight, backend.real)
            offset = per_weight(xp, values[statistic.position], weight)
            values[statistic.position] = centre.from_shift(shifts, offset)
            means[statistic.name] = Deviation._make((shift + offset, shift, offset))
            weights[statistic.name] = weight
        for statistic, centres, divergence, _ in self.spreads:
            weight = weights[centres[0].statistic.name]
            excess = weight * divergence(xp, *[means[centre.statistic.name] for centre in centres])
            values[statistic.position] = values[statistic.position] - xp.where(
                weight > 0, excess, weight
            )

    def merge(
        self, xp: Namespace, a: Callable[[Statistic], Array], b: Callable[[Statistic], Array]
    ) -> dict[str, tuple[Array, Array]]:
        """For each statistic, two (high, low) pairs whose sum is its merged value."""
        addends, moves = {}, {}
        for statistic, weight, *_ in self.centres:
            mean_a, mean_b = a(statistic), b(statistic)
            weight_a, weight_b = a(weight)[0, ...], b(weight)[0, ...]
            weight_a, weight_b = weight_a + a(weight)[1, ...], weight_b + b(weight)[1, ...]
            gap = (mean_b[0, ...] - mean_a[0, ...]) + (mean_b[1, ...] - mean_a[1, ...])
            from_a = gap * per_weight(xp, weight_b, weight_a + weight_b)
            from_b = -gap * per_weight(xp, weight_a, weight_a + weight_b)
            # Starting from the heavier side keeps the step, and so its rounding error, small.
            start = xp.where(weight_a >= weight_b, mean_a, mean_b)
            step = xp.where(weight_a >= weight_b, from_a, from_b)
            addends[statistic.name] = start, xp.stack([step, xp.zeros_like(step)])
            mean = start[0, ...] + (start[1, ...] + step)
            moves[statistic.name] = (
                (weight_a, Deviation(mean_a[0, ...] + mean_a[1, ...], mean, -from_a)),
                (weight_b, Deviation(mean_b[0, ...] + mean_b[1, ...], mean, -from_b)),
            )
        for statistic, centres, divergence, _ in self.spreads:
            low = b(statistic)[1, ...]
            for side in zip(*(moves[centre.statistic.name] for centre in centres), strict=True):
                weight_of_side = side[0][0]
                gain = weight_of_side * divergence(xp, *(deviation for _, deviation in side))
                low = xp.where(weight_of_side > 0, low + gain, low)
            addends[statistic.name] = a(statistic), xp.stack([b(statistic)[0, ...], low])
        return addends

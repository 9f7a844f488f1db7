"""Means, and central moments that survive cancellation.

Deviations are summed about a shift near the mean, and corrected to the mean itself afterwards. The
same correction moves two sets of rows to their common mean when they are merged.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

from .._typing import Array, Namespace
from ..backends import Backend
from ..graph import symbolic
from ..graph.terms import REAL, Shape, Term
from .rows import Rows
from .statistic import Addends, Merging, Pair, Statistic

# A mean as large as a timestamp needs its digits more than it needs to survive a cast to float32.
_FLOAT32_UP_TO = 2.0**32


class Deviation(NamedTuple):
    value: Any
    centre: Any
    offset: Any
    """``value - centre``, which may be known better than either."""


Divergence = Callable[..., Any]
"""``divergence(xp, *deviations)``: a product of offsets, or any other Bregman divergence."""


class Move(NamedTuple):
    """Some rows' weight, and how their mean deviates from another point."""

    weight: Array
    deviation: Deviation


@dataclass(frozen=True, eq=False)
class Mean(Statistic):
    """The pass over the rows gives the total deviation from a shift; a state holds the mean."""

    weight: Statistic
    deviation: Deviation
    rest: str | None
    """For integers too long for a float: the parameter with what the shift leaves of the mean."""

    section = 3
    float32_up_to = _FLOAT32_UP_TO

    def offset(self, backend: Backend, total: Array, weight: Array) -> Array:
        """How far the mean is from the shift that ``total`` was taken about."""
        weight = backend.as_real(weight)
        weight = weight[..., None] if 0 < weight.ndim < total.ndim else weight
        return total / backend.xp.where(weight > 0, weight, 1.0)

    def from_shift(self, shifts: Mapping[str, Array], offset: Array) -> tuple[Array, Array]:
        """The point that is so far from the shift, as a large and a small number."""
        return shifts[self.name], offset if self.rest is None else shifts[self.rest] + offset

    def shifts(self, backend: Backend, start: Array, step: Array) -> dict[str, Array]:
        """The parameters that put the shift at ``start + step``."""
        if self.rest is None:
            return {self.name: start + step}
        shift = backend.opaque(start + step)
        return {self.name: shift, self.rest: backend.xp.ceil((start - shift) + step - 0.5)}

    def merged(self, merging: Merging) -> tuple[Pair, Pair, tuple[Move, Move]]:
        """A start and a step that add up to the common mean, and each side's move there."""
        if (known := merging.memo.get(self)) is None:
            xp, (a, b) = merging.backend.xp, merging.sides(self)
            weight_a, weight_b = [high + low for high, low in merging.sides(self.weight)]
            total = xp.where(weight_a + weight_b > 0, weight_a + weight_b, 1.0)
            gap = (b[0] - a[0]) + (b[1] - a[1])
            from_a, from_b = gap * (weight_b / total), -gap * (weight_a / total)
            # Starting from the heavier side keeps the step, and so its rounding error, small.
            is_a = weight_a >= weight_b
            start = xp.where(is_a, a[0], b[0]), xp.where(is_a, a[1], b[1])
            step = xp.where(is_a, from_a, from_b)
            mean = start[0] + (start[1] + step)
            moves = (
                Move(weight_a, Deviation(a[0] + a[1], mean, -from_a)),
                Move(weight_b, Deviation(b[0] + b[1], mean, -from_b)),
            )
            known = merging.memo[self] = start, (step, xp.zeros_like(step)), moves
        return known

    @classmethod
    def addends(cls, merging: Merging, section: Sequence[Any], a: Array, b: Array) -> Addends:
        return _flat(merging, [mean.merged(merging)[:2] for mean in section])


@dataclass(frozen=True, eq=False)
class CentralMoment(Statistic):
    """The weighted total divergence of terms from their means."""

    means: tuple[Mean, ...]
    divergence: Divergence
    quadratic: bool
    """If not, the divergence may be undefined about a shift that is far from the mean."""

    section = 4
    float32_up_to = _FLOAT32_UP_TO
    is_divisor = True

    def excess(self, xp: Namespace, moves: Sequence[Move]) -> Array:
        """By how much it is greater about other points than about the means, a move for each."""
        weight = moves[0].weight
        excess = weight * self.divergence(xp, *[move.deviation for move in moves])
        return xp.where(weight > 0, excess, weight)

    def merged(self, merging: Merging) -> tuple[Pair, Pair]:
        a, (high, low) = merging.sides(self)
        for moves in zip(*[mean.merged(merging)[2] for mean in self.means], strict=True):
            low = low + self.excess(merging.backend.xp, moves)
        return a, (high, low)

    @classmethod
    def addends(cls, merging: Merging, section: Sequence[Any], a: Array, b: Array) -> Addends:
        return _flat(merging, [moment.merged(merging) for moment in section])


def _flat(merging: Merging, addends: Sequence[tuple[Pair, Pair]]) -> Addends:
    xp = merging.backend.xp
    firsts = [xp.reshape(xp.stack(x), (2, -1)) for x, _ in addends]
    return firsts, [xp.reshape(xp.stack(x), (2, -1)) for _, x in addends]


def mean(
    rows: Rows, name: str, x: Term, residue: Term | None = None, *, pooled: bool = False
) -> Mean:
    """Of ``x + residue``, in each column or, if ``pooled``, in all of them together."""
    shape = () if pooled else x.shape

    def parameter(name: str) -> Term:
        own = rows.of_own_group(rows.graph.parameter(name, REAL, rows.group_shape + shape))
        return own[..., None] if x.shape != shape and rows.group_shape else own

    shift, rest = parameter(f"mean of {name}"), None
    value, offset = x, x - shift
    if residue is not None:
        rest = f"rest of the mean of {name}"
        value, offset = value + residue, offset + (residue - parameter(rest))
    weight = rows.weight_per(shape)
    if x.shape != shape:
        weight = rows.sum(f"entries of {name}", _pooled(rows, (x == x) | (x != x), shape))
    kind = partial(Mean, weight=weight, deviation=Deviation(value, shift, offset), rest=rest)
    return cast(Mean, rows.sum(f"mean of {name}", _pooled(rows, offset, shape), kind=kind))


def central_moment(
    rows: Rows, name: str, divergence: Divergence, *means: Mean, quadratic: bool = True
) -> Statistic:
    term = divergence(symbolic, *(mean.deviation for mean in means))
    if isinstance(term, Term):
        term = _pooled(rows, term, means[0].shape[len(rows.group_shape) :])
    kind = partial(CentralMoment, means=means, divergence=divergence, quadratic=quadratic)
    return rows.sum(name, term, kind=kind)


def comoment(rows: Rows, a: Mean, b: Mean) -> Statistic:
    """The weighted sum of products of deviations; of squares, if ``a`` is ``b``."""
    return central_moment(rows, f"products about {a.name} and {b.name}", _product, a, b)


def _product(xp: Namespace, a: Deviation, b: Deviation) -> Any:
    return a.offset * b.offset


def _pooled(rows: Rows, x: Term, shape: Shape) -> Term:
    """Added up within each row, unless it has this shape already."""
    return x if x.shape == shape else symbolic.sum(rows.in_cells(x.astype(REAL), 0.0), axis=-1)

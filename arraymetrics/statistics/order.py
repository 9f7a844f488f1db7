"""Quantiles, ranks and other values that depend on all the rows of a group."""

from math import floor, fsum, inf

from .._typing import Array
from ..backends import Backend
from ..backends.primitives import Sorted
from ..graph.terms import INDEX, REAL, Term
from .all_rows import AllRows, Segmented
from .derived import derived
from .rows import Rows
from .runs import Runs, of_own_segment, segment_totals
from .values import nonzero

_SAMPLE = 8192
_MARGIN = 0.03  # Of the weight: five standard errors of a sample's median.


def _sorted_runs(
    backend: Backend, piece: Segmented, *carried: Array
) -> tuple[Sorted, Runs, Array, Array]:
    """The sorted piece, its runs, and the weight before and through each run."""
    weight = () if piece.weight is None else (piece.weight,)
    ordered = backend.sort(piece.arrays[0], (*carried, *weight), piece.segments, piece.number)
    runs = Runs(backend, ordered.values, ordered.segments, piece.number)
    return ordered, runs, *runs.running(ordered.carried[-1] if weight else None)


def _is_weighted(backend: Backend, piece: Segmented) -> bool:
    return piece.weight is not None and piece.weight.dtype != backend.xp.bool


def _quantile(backend: Backend, piece: Segmented, q: float) -> Array:
    """The value with a share ``q`` of the weight below it; midway, if that falls between two."""
    xp, (x,), rows = backend.xp, piece.arrays, piece.arrays[0].shape[0]
    if piece.weight is None and piece.segments is None:
        rank = floor(q * rows)
        between = rank == q * rows and rank > 0
        low, high = backend.neighbours(x, rank - between)
        low, high = xp.astype(low, backend.real), xp.astype(high, backend.real)
        return low / 2 + high / 2 if between else low
    before = after = 0.0
    if piece.segments is None and backend.host and rows > 8 * _SAMPLE:
        x, weights, before, after = _around(backend, x, piece.weight, q)
        piece = piece._replace(arrays=(x,), weight=weights)
    ordered, runs, _, through = _sorted_runs(backend, piece)
    x, below = xp.astype(runs.firsts(ordered.values), backend.real), before + through
    owners, none = runs.owners, backend.scalar(inf, backend.real)
    if owners is None:
        total = below[-1] + after
    else:
        total = backend.lookup(backend.scatter_max(owners, below, piece.number, 0), owners)

    def first(reached: Array) -> Array:
        candidates = xp.where(reached, x, none)
        if owners is None:
            return xp.min(candidates)
        return -backend.scatter_max(owners, -candidates, piece.number, -inf)

    # Weights such as 0.1 + 0.2 against 0.3 are meant to balance.
    slack = total * (2 * xp.finfo(backend.real).eps if _is_weighted(backend, piece) else 0)
    low, high = first((below >= q * total - slack) & (below > 0)), first(below > q * total + slack)
    middle = low / 2 + xp.where(high < inf, high, low) / 2
    return xp.where(low < inf, middle, xp.zeros_like(low))


def _around(
    backend: Backend, x: Array, weights: Array, q: float
) -> tuple[Array, Array, float, float]:
    """The values near a quantile, their weights, and the weight below and above them.

    A sample says where to look. If it was wrong, all the values are near.
    """
    xp = backend.xp
    sample, sampled = backend.sample(x, _SAMPLE), backend.sample(weights, _SAMPLE)
    sample, (sampled,), _ = backend.sort(sample, (sampled,))
    below = xp.cumulative_sum(xp.astype(sampled, backend.real))
    ends = xp.searchsorted(below, xp.asarray([q - _MARGIN, q + _MARGIN]) * below[-1])
    low, high = backend.lookup(sample, ends)

    def look(rows: slice) -> tuple[Array, Array]:
        reached, passed = (x[rows] >= low) | (q <= _MARGIN), (x[rows] > high) & (q < 1 - _MARGIN)
        side = xp.astype(reached, xp.uint8) + passed
        totals = backend.scatter_add(xp.astype(side, backend.index), weights[rows], 3)
        return totals, backend.positions(side == 1) + rows.start

    totals, near = zip(*backend.map(look, backend.blocks(x.shape[0])), strict=True)
    before, within, after = map(fsum, zip(*totals, strict=True))
    total = (before + within + after) * (1 - 1e-9)
    if before > q * total or after > (1 - q) * total:
        return x, weights, 0.0, 0.0
    rows = xp.concat(near)
    return x[rows], weights[rows], before, after


def _quantiles(all_rows: AllRows, x: Term, weight: Term | None, q: float) -> Array:
    backend, pieces = all_rows.backend, all_rows.pieces((x,), weight)
    quantiles = backend.map(lambda piece: _quantile(backend, piece, q), pieces)
    return all_rows.per_segment(quantiles, x.shape)


def quantile(rows: Rows, x: Term, q: float) -> Term:
    """A parameter: the weighted quantile of ``x``, in each group."""
    return derived(
        rows,
        _quantiles,
        (x, rows.weight_of(x.shape), q),
        REAL,
        rows.group_shape + x.shape,
        per_row=False,
    )


def _midranks(backend: Backend, piece: Segmented) -> Array:
    origins = backend.arange(piece.arrays[0].shape[0])
    ordered, runs, before, through = _sorted_runs(backend, piece, origins)
    middles = (before + through) / 2
    if _is_weighted(backend, piece):  # Or their squares, weighted again, could overflow or vanish.
        totals = segment_totals(backend, piece.weight, piece.segments, piece.number)
        middles = middles / of_own_segment(backend, backend.power_of_two_above(totals), runs.owners)
    in_order = backend.lookup(middles, runs.numbers())
    return backend.unsort(in_order, ordered.carried[0])


def _ranks(all_rows: AllRows, x: Term, weight: Term | None) -> Array:
    backend, pieces = all_rows.backend, all_rows.pieces((x,), weight)
    return all_rows.per_row(backend.map(lambda piece: _midranks(backend, piece), pieces), x.shape)


def ranks(rows: Rows, x: Term) -> Term:
    """A term for the weight below each value in its group, plus half the weight tied with it.

    Weights are scaled by a power of two, so that those of a group sum to about 1.
    """
    return derived(rows, _ranks, (x, rows.weight_of(x.shape)), REAL, x.shape)


def _cut_points(all_rows: AllRows, x: Term, weight: Term | None, parts: int) -> Array:
    backend, xp = all_rows.backend, all_rows.backend.xp
    (piece,) = all_rows.pieces((x,), weight)
    ordered, runs, _, below = _sorted_runs(backend, piece)
    one_row = backend.scalar(1, backend.real)
    if piece.weight is not None and _is_weighted(backend, piece):
        one_row = xp.min(xp.where(piece.weight > 0, xp.minimum(piece.weight, one_row), one_row))
    places = xp.astype(backend.arange(parts)[1:], backend.real) * (below[-1] - one_row) / parts
    cuts = backend.lookup(runs.firsts(ordered.values), xp.searchsorted(below, places, side="right"))
    return xp.concat([cuts, backend.asarray([inf], cuts.dtype)])


def cut_points(rows: Rows, x: Term, parts: int) -> Term:
    """A parameter: the highest value in each part of equal weight; infinity for the last."""
    return derived(rows, _cut_points, (x, rows.weight, parts), REAL, (parts,), per_row=False)


def _balanced_weights(all_rows: AllRows, column: Term, weights: Term | None, classes: int) -> Array:
    backend, xp = all_rows.backend, all_rows.backend.xp
    (((index,), weight, groups, count),) = all_rows.pieces((column,), weights)
    weight = xp.astype(xp.ones_like(index) if weight is None else weight, backend.real)
    index = index if groups is None else groups * classes + index
    index = backend.clip(index, 0, count * classes - 1)
    totals = backend.scatter_add(index, weight, count * classes)
    return weight / backend.lookup(nonzero(xp, totals), index)


def balanced_weights(rows: Rows, column: Term, classes: int) -> Term:
    """A term for each row's weight as a share of that of its class, within its group."""
    return derived(rows, _balanced_weights, (column.astype(INDEX), rows.weight, classes), REAL)

"""Running totals, quantiles and ranks of sorted, weighted, segmented values."""

from math import floor, inf

from .._typing import Array
from ..backends import Backend
from ..backends.terms import INDEX, REAL, Term
from .rows import Rows
from .sample import Sample, Segmented, derived


def segment_totals(backend: Backend, x: Array, segments: Array | None, count: int) -> Array:
    """The total of weights, or of booleans, in each segment; a scalar if there are no segments."""
    xp = backend.xp
    if x.dtype == xp.bool and not backend.host:
        x = xp.astype(x, backend.index)
    total = (
        backend.total(x, axis=0) if segments is None else backend.scatter_add(segments, x, count)
    )
    return xp.astype(total, backend.real, copy=False)


def spread_over(backend: Backend, per_segment: Array, segments: Array | None) -> Array:
    return per_segment if segments is None else backend.lookup(per_segment, segments)


def running_totals(
    backend: Backend, weights: Array, segments: Array | None, count: int, at: Array | None = None
) -> Array:
    """The weight up to and including each position of ``at``, from the start of its segment."""
    xp = backend.xp
    owners = segments if segments is None or at is None else backend.lookup(segments, at)
    starts = None if segments is None else xp.searchsorted(segments, backend.arange(count))

    def running(integers: Array) -> Array:
        sums = backend.prefix_sums(integers)  # If they wrap around, differences are still exact.
        upto = sums[1:] if at is None else backend.lookup(sums[1:], at)
        if starts is not None:
            upto = upto - backend.lookup(backend.lookup(sums, starts), owners)
        return xp.astype(upto, backend.real)

    if weights.dtype == xp.bool:
        return running(weights)
    unit = backend.power_of_two_above(segment_totals(backend, weights, segments, count))
    limbs = backend.limbs(weights / spread_over(backend, unit, segments), weights.shape[0])
    return sum(running(limb) * scale for limb, scale in limbs) * spread_over(backend, unit, owners)


def last_of_ties(backend: Backend, values: Array, segments: Array | None) -> Array:
    """Whether each sorted value is the last of those equal to it in its segment."""
    changes = values[1:] != values[:-1]
    if segments is not None:
        changes = changes | (segments[1:] != segments[:-1])
    return backend.xp.concat([changes, ~backend.zeros((1,), changes.dtype)])


def preceding(backend: Backend, running: Array, segments: Array | None) -> Array:
    """Running totals one step earlier: zero at the start of each segment."""
    xp, earlier = backend.xp, running[:-1]
    if segments is not None:
        earlier = earlier * xp.astype(segments[1:] == segments[:-1], running.dtype)
    return xp.concat([backend.zeros((1,), running.dtype), earlier])


def _weights(backend: Backend, carried: tuple[Array, ...], rows: int) -> Array:
    return carried[-1] if carried else ~backend.zeros((rows,), backend.xp.bool)


def _quantile(backend: Backend, piece: Segmented, q: float) -> Array:
    """The value with a share ``q`` of the weight below it; midway, if that falls between two."""
    xp, (x,), rows = backend.xp, piece.arrays, piece.arrays[0].shape[0]
    if piece.weight is None and piece.segments is None:
        rank = floor(q * rows)
        between = rank == q * rows and rank > 0
        low, high = backend.neighbours(x, rank - between)
        low, high = xp.astype(low, backend.real), xp.astype(high, backend.real)
        return low / 2 + high / 2 if between else low
    weight = () if piece.weight is None else (piece.weight,)
    x, weight, segments = backend.sort(x, weight, piece.segments, piece.number)
    weights, x = _weights(backend, weight, rows), xp.astype(x, backend.real)
    below = running_totals(backend, weights, segments, piece.number)
    total = spread_over(backend, segment_totals(backend, weights, segments, piece.number), segments)
    # Weights such as 0.1 + 0.2 against 0.3 are meant to balance.
    slack = total * (0 if weights.dtype == xp.bool else 2 * xp.finfo(backend.real).eps)
    segments = backend.zeros((rows,), backend.index) if segments is None else segments

    def first(reached: Array) -> Array:
        candidates = xp.where(reached, -x, backend.scalar(-inf, backend.real))
        return -backend.scatter_max(segments, candidates, piece.number, -inf)

    low, high = first((below >= q * total - slack) & (below > 0)), first(below > q * total + slack)
    middle = low / 2 + xp.where(high < inf, high, low) / 2
    return xp.where(low < inf, middle, xp.zeros_like(low))


def _quantiles(sample: Sample, x: Term, q: float) -> Array:
    backend, pieces = sample.backend, sample.pieces((x,), sample.rows.weight_of(x.shape))
    return sample.per_segment(
        backend.map(lambda piece: _quantile(backend, piece, q), pieces), x.shape
    )


def quantile(rows: Rows, x: Term, q: float) -> Term:
    """A parameter: the weighted quantile of ``x``, in each group."""
    return derived(rows, _quantiles, (x, q), REAL, rows.lead + x.shape, per_row=False)


def _midranks(backend: Backend, piece: Segmented) -> Array:
    xp, (x,), rows = backend.xp, piece.arrays, piece.arrays[0].shape[0]
    weight = () if piece.weight is None else (piece.weight,)
    x, carried, segments = backend.sort(
        x, (backend.arange(rows), *weight), piece.segments, piece.number
    )
    last = last_of_ties(backend, x, segments)
    ends = backend.positions(last)
    through = running_totals(
        backend, _weights(backend, carried[1:], rows), segments, piece.number, ends
    )
    owners = None if segments is None else backend.lookup(segments, ends)
    middle = (through + preceding(backend, through, owners)) / 2
    ranks = xp.take(middle, backend.prefix_sums(last)[:-1])
    return backend.unsort(ranks, carried[0])


def _ranks(sample: Sample, x: Term) -> Array:
    backend, pieces = sample.backend, sample.pieces((x,), sample.rows.weight_of(x.shape))
    return sample.per_row(backend.map(lambda piece: _midranks(backend, piece), pieces), x.shape)


def ranks(rows: Rows, x: Term) -> Term:
    """A term for the weight below each value in its group, plus half the weight tied with it."""
    return derived(rows, _ranks, (x,), REAL, x.shape)


def _cut_points(sample: Sample, x: Term, parts: int) -> Array:
    backend, xp = sample.backend, sample.backend.xp
    (((values,), weight, _, _),) = sample.pieces((x,), sample.rows.weight)
    values, carried, _ = backend.sort(values, () if weight is None else (weight,))
    weights = _weights(backend, carried, values.shape[0])
    below, one_row = running_totals(backend, weights, None, 1), backend.scalar(1, backend.real)
    if weights.dtype != xp.bool:
        one_row = xp.min(xp.where(weights > 0, xp.minimum(weights, one_row), one_row))
    places = xp.astype(backend.arange(parts)[1:], backend.real) * (below[-1] - one_row) / parts
    cuts = backend.lookup(values, xp.searchsorted(below, places, side="right"))
    return xp.concat([cuts, backend.asarray([inf], cuts.dtype)])


def cut_points(rows: Rows, x: Term, parts: int) -> Term:
    """A parameter: the highest value in each part of equal weight; infinity for the last."""
    return derived(rows, _cut_points, (x, parts), REAL, (parts,), per_row=False)


def _balanced_weights(sample: Sample, column: Term, classes: int) -> Array:
    backend = sample.backend
    (((index,), weight, groups, count),) = sample.pieces((column,), sample.rows.weight)
    weight = backend.xp.astype(
        _weights(backend, () if weight is None else (weight,), index.shape[0]), backend.real
    )
    index = backend.clip(
        index if groups is None else groups * classes + index, 0, count * classes - 1
    )
    totals = backend.scatter_add(index, weight, count * classes)
    return weight / backend.lookup(totals + backend.xp.astype(totals == 0, backend.real), index)


def balanced_weights(rows: Rows, column: Term, classes: int) -> Term:
    """A term for each row's weight as a share of that of its class, within its group."""
    return derived(rows, _balanced_weights, (column.astype(INDEX), classes), REAL)

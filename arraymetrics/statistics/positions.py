"""The positions of ranked lists, where tied documents stand in every order with equal chance."""

from collections.abc import Callable
from typing import NamedTuple

from .._typing import Array
from ..backends import Backend
from .runs import Runs
from .values import nonzero


class Positions(NamedTuple):
    """Floats that broadcast to an entry for each position. With ties they are flat."""

    rank: Array
    """From 1."""
    offset: Array
    """How many positions of its tie come before it."""
    tied: Array
    """How many documents its tie has."""
    gain: Array
    """Of all those together; for flags of relevance, how many are relevant."""
    gain_above: Array
    """How many relevant documents stand above the tie. Zero if the gains are not flags."""


Measure = Callable[[Backend, Positions, int], Array]
"""What each position adds to its query's value, given how long a list can be. Zero without gain."""


class SortedLists(NamedTuple):
    """The documents of ``number`` queries, one query after another, from the highest score down."""

    scores: Array
    gains: Array
    """Flags or floats; zero for a document that is not retrieved."""
    retrieved: Array | None
    """None if no other document ties with a retrieved one."""
    queries: Array
    number: int


class Cut(NamedTuple):
    """Of lists that were cut to a length: the whole of the tie that each one ends in."""

    length: int
    tied: Array | None = None
    """None, like ``gain``, if no tie goes on past the cut."""
    gain: Array | None = None


def totals(
    backend: Backend, measure: Measure, lists: SortedLists, k: int, cut: Cut | None = None
) -> Array:
    """For each query, the sum of a measure over its first ``k`` positions."""
    xp, (scores, gains, retrieved, queries, number) = backend.xp, lists
    runs = Runs(backend, scores, queries, number)
    run, (above, through) = runs.numbers(), runs.running(None)
    tied = through - above if retrieved is None else _within(runs.running(retrieved))
    if gains.dtype == xp.bool:
        gain_above, gain = (ends := runs.running(gains))[0], _within(ends)
    else:
        gain_above = xp.zeros_like(tied)
        gain = backend.scatter_add(run, xp.astype(gains, backend.real), tied.shape[0])
    if cut is not None and cut.tied is not None:
        is_last = through == cut.length
        tied = xp.where(is_last, backend.lookup(cut.tied, runs.owners), tied)
        gain = xp.where(is_last, backend.lookup(cut.gain, runs.owners), gain)

    place = backend.rows_to_keep(backend.lookup((gain != 0) & (above < k), run))
    if place is None:
        place = backend.arange(scores.shape[0])
    else:  # No other position adds anything.
        run, queries = backend.lookup(run, place), backend.lookup(queries, place)
    offset = xp.astype(place - backend.lookup(runs.edges, run), backend.real)
    above, tied, gain, gain_above = (
        backend.lookup(x, run) for x in (above, tied, gain, gain_above)
    )
    terms = _counted(
        backend, measure, Positions(above + offset + 1, offset, tied, gain, gain_above), k
    )
    if cut is not None and terms.shape[0] == number * cut.length:
        return backend.total(xp.reshape(terms, (number, cut.length)), axis=-1)
    return backend.scatter_add(queries, terms, number)


def totals_without_ties(backend: Backend, measure: Measure, gains: Array) -> Array:
    """As ``totals``, of gains that have a row for each query, in the order of the ranks."""
    xp, k = backend.xp, gains.shape[1]
    gain, above = xp.astype(gains, backend.real, copy=False), backend.scalar(0, backend.real)
    if gains.dtype == xp.bool:
        above = xp.cumulative_sum(gain, axis=-1) - gain
    rank, zero = xp.astype(backend.arange(k) + 1, backend.real), backend.zeros((1,), backend.real)
    return backend.total(measure(backend, Positions(rank, zero, zero + 1, gain, above), k), axis=-1)


def total_of_tie(
    backend: Backend, measure: Measure, above: Array, tied: Array, relevant: Array, most: int
) -> Array:
    """For each query, the sum of a measure over the first tie that has a relevant document."""
    xp = backend.xp
    length = max(backend.highest(tied, most), 1)
    offset = xp.astype(backend.arange(length), backend.real)[None, :]
    fields = above[:, None] + offset + 1, offset, tied[:, None], relevant[:, None], 0 * offset
    positions = Positions._make(xp.reshape(x, (-1,)) for x in xp.broadcast_arrays(*fields))
    return backend.total(xp.reshape(_counted(backend, measure, positions, most), (-1, length)), -1)


def _within(ends: tuple[Array, Array]) -> Array:
    return ends[1] - ends[0]


def _counted(backend: Backend, measure: Measure, at: Positions, k: int) -> Array:
    terms = measure(backend, at._replace(tied=nonzero(backend.xp, at.tied)), k)
    return backend.xp.where((at.offset < at.tied) & (at.rank <= k), terms, 0.0)


def first_relevant(backend: Backend, at: Positions, k: int) -> Array:
    """The chance that each position holds its query's first relevant document."""
    xp = backend.xp
    is_first = (at.gain_above == 0) & (at.gain > 0)
    left = xp.where(at.offset < at.tied, at.tied - at.offset, 1.0)
    # The chance that the position before holds none, if no earlier one does.
    missed = xp.where(at.offset > 0, backend.clip(left + 1 - at.gain, 0, xp.inf) / (left + 1), 1.0)
    reach, step = backend.highest(xp.where(is_first, at.offset, 0.0), k), 1
    while step < min(reach, k, missed.shape[0]):  # Products within ties, over doubling spans.
        earlier = xp.concat([missed[:step], missed[:-step]])
        missed, step = xp.where(at.offset >= step, missed * earlier, missed), 2 * step
    return xp.where(is_first, missed * at.gain / left, 0.0)

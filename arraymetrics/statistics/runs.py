"""Runs of equal values in sorted, segmented arrays, and the weight that comes before each."""

from .._typing import Array
from ..backends import Backend


def segment_totals(
    backend: Backend, x: Array, segments: Array | None, count: int, *, are_sorted: bool = False
) -> Array:
    """The total of weights, or of booleans, in each segment; a scalar if there are no segments."""
    x = backend.as_countable(x)
    add = backend.scatter_add_sorted if are_sorted else backend.scatter_add
    return backend.as_real(backend.total(x, 0) if segments is None else add(segments, x, count))


def of_own_segment(backend: Backend, per_segment: Array, segments: Array | None) -> Array:
    return per_segment if segments is None else backend.lookup(per_segment, segments)


class Runs:
    """Run ``i`` is ``edges[i]:edges[i + 1]``. Where shapes are fixed, empty runs pad the end."""

    def __init__(
        self, backend: Backend, values: Array, segments: Array | None = None, count: int = 1
    ) -> None:
        self._backend, self._segments, self._count = backend, segments, count
        changes = backend.changes(values)
        if segments is not None:
            changes = changes | (segments[1:] != segments[:-1])
        end = ~backend.zeros((1,), changes.dtype)
        self._is_edge = backend.xp.concat([end, changes, end])
        self.edges = backend.positions(self._is_edge)
        self.owners = None if segments is None else self.firsts(segments)
        """The segment of each run."""

    def firsts(self, x: Array) -> Array:
        """The first entry of each run."""
        return self._backend.lookup(x, self.edges[:-1])

    def numbers(self) -> Array:
        """The run that each entry is in."""
        return self._backend.prefix_sums(self._is_edge[1:])[:-1]

    def running(self, weights: Array | None) -> tuple[Array, Array]:
        """The weight in its segment before each run, and through it. None counts the entries."""
        backend, segments = self._backend, self._segments
        if weights is None or weights.dtype == backend.xp.bool:
            totals = self._running_integers(weights)
        else:
            whole = segment_totals(backend, weights, segments, self._count, are_sorted=True)
            unit = backend.power_of_two_above(whole)
            limbs = backend.limbs(
                weights / of_own_segment(backend, unit, segments), weights.shape[0]
            )
            totals = sum(self._running_integers(limb) * scale for limb, scale in limbs)
            totals = totals * of_own_segment(backend, unit, self.owners)
        return (totals[:-1], totals[1:]) if segments is None else (totals[0, :], totals[1, :])

    def _running_integers(self, x: Array | None) -> Array:
        backend, xp = self._backend, self._backend.xp
        sums = None if x is None else backend.prefix_sums(x)

        def up_to(positions: Array) -> Array:
            return positions if sums is None else backend.lookup(sums, positions)

        totals = up_to(self.edges)
        if self._segments is not None:  # Even if the sums wrap around, their differences are exact.
            origins = up_to(xp.searchsorted(self._segments, backend.arange(self._count)))
            totals = xp.stack([totals[:-1], totals[1:]]) - backend.lookup(origins, self.owners)
        return xp.astype(totals, backend.real)


def dense_ids(
    backend: Backend, keys: Array, segments: Array | None, count: int
) -> tuple[Array, int]:
    """Numbers the distinct pairs of a segment and a key, in order. Gives a bound on the ids too."""
    if segments is None and backend.always(keys[1:] >= keys[:-1]):
        runs = Runs(backend, keys)
        return runs.numbers(), runs.edges.shape[0] - 1
    keys, (origins,), segments = backend.sort(
        keys, (backend.arange(keys.shape[0]),), segments, count
    )
    runs = Runs(backend, keys, segments, count)
    return backend.unsort(runs.numbers(), origins), runs.edges.shape[0] - 1

"""The distinct values of long arrays, found a block at a time."""

import numpy as np

from ..._typing import Array
from .sorting import sortable
from .threads import parallel_map, slices

_BLOCK = 2**17
_SAMPLE = 4096


def distinct(x: Array, keep: Array | None, most: float) -> Array:
    def of_rows(rows: slice) -> Array:
        return _distinct(x[rows] if keep is None else x[rows].compress(keep[rows]))

    if len(x) <= _BLOCK:
        return of_rows(slice(None))
    found = x[:0]
    for span in slices(len(x), 8 * _BLOCK):
        more = parallel_map(of_rows, slices(span.stop, _BLOCK, span.start))
        found = _distinct(np.concatenate([found, *more], dtype=x.dtype, casting="unsafe"))
        if len(found) > most:
            break
    return found


def _distinct(x: Array) -> Array:
    """Small labels are ticked off in a table."""
    if x.dtype.kind in "biu" and len(x) and x.item(x.argmin()) >= 0:
        highest = x.item(x.argmax())
        if highest <= 8 * len(x) + 4096:
            seen = np.zeros(highest + 1, bool)
            seen[x.astype(np.intp, copy=False)] = True
            return seen.nonzero()[0]
    if x.dtype.kind not in "iu" or not len(x):
        return np.unique(x)
    x = np.sort(x)  # Of many distinct integers, many times quicker than the hashing in np.unique.
    return x[np.append(True, x[1:] != x[:-1])]


def tallied(values: Array, flags: Array) -> tuple[Array, Array, Array] | None:
    """Blocks sort quickly in the cache, and leave little if a sample shows that ties abound."""
    if len(values) < _BLOCK:
        return None
    sample = sortable(values[:: len(values) // _SAMPLE | 1])
    if 2 * len(np.unique(sample)) > len(sample):
        return None

    def of_rows(rows: slice) -> tuple[Array, Array, Array]:
        block = sortable(values[rows])
        levels, counts = np.unique(block, return_counts=True)
        chosen = block.take(flags[rows].nonzero()[0], mode="wrap")
        flagged, flagged_counts = np.unique(chosen, return_counts=True)
        counts[levels.searchsorted(flagged)] -= flagged_counts
        is_flagged = np.arange(len(levels) + len(flagged)) >= len(levels)
        return np.append(levels, flagged), is_flagged, np.append(counts, flagged_counts)

    parts = parallel_map(of_rows, slices(len(values), 2 * _BLOCK))
    levels, is_flagged, counts = map(np.concatenate, zip(*parts, strict=True))
    return levels, is_flagged, counts.astype(np.float64)

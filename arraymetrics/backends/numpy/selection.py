"""The highest values of each row, without sorting the rest.

NumPy's ``partition`` is vectorised, and several times faster than its ``argpartition``.
"""

import numpy as np

from ..._typing import Array
from .sorting import sortable


def top_values(x: Array, count: int) -> Array:
    start = x.shape[1] - count
    return np.sort(np.partition(sortable(x), start)[:, start:])[:, ::-1]


def top(x: Array, count: int) -> Array:
    x, (rows, width) = np.ascontiguousarray(sortable(x)), x.shape
    if 4 * count > width:
        return x.argsort()[:, ::-1][:, :count]
    last = np.partition(x, width - count)[:, width - count, None]
    chosen = ~(x < last)  # With any NaN, so that no row has too few.
    places = np.flatnonzero(chosen)
    if len(places) > rows * count:  # Only some of the values that tie at the cut fit.
        row = places // width
        is_tied = ~(x.take(places) > last[row, 0])
        spare = np.bincount(row, minlength=rows) - count
        tied_so_far = np.cumsum(is_tied)
        tied_through_row = np.cumsum(np.bincount(row[is_tied], minlength=rows))
        places = places[~is_tied | (tied_so_far <= (tied_through_row - spare)[row])]
    table = places.reshape(rows, count)
    return np.take_along_axis(table, x.take(table).argsort()[:, ::-1], 1) % width

"""Totals and counts of one block of rows, over all of them or in bins, accurate in float64."""

from math import prod

import numpy as np

from ..._typing import Array
from ...graph.terms import Shape
from .operations import within

CHUNK = 512
"""A float32 dot product of this length is good to 3e-7 at worst."""

_LONGEST_DOT = 8192  # BLAS starts its own threads for longer ones.
_FLOAT64 = np.dtype(np.float64)
_ONES = np.ones(_LONGEST_DOT)
_SINGLE_ONES = np.ones(CHUNK, np.float32)
_SHORT_ROW = 64  # NumPy is slow to add up rows that are shorter than this.


def _by_column(x: Array) -> bool:
    return bool(x.strides[0] == x.itemsize)


def count(x: Array) -> Array:
    """How many rows are true."""
    if x.ndim == 1:
        return np.float64(np.count_nonzero(x))
    if len(x) <= 1024:
        return np.add.reduce(x, 0, _FLOAT64)
    if _by_column(x):
        return np.array([np.count_nonzero(column) for column in x.T], np.float64)
    return _folded(x.view(np.uint8), None, 254)


def total(x: Array, y: Array | None = None) -> Array:
    """The sum over rows of ``x``, or of ``x * y``."""
    if x.ndim == 2:
        return _column_totals(x, y)
    rows, single = len(x), x.itemsize == 4
    if rows <= _LONGEST_DOT and not single:
        return x.dot(_ONES[:rows] if y is None else y)
    ones = _SINGLE_ONES if single else _ONES[:CHUNK]
    chunks, rest = divmod(rows, CHUNK)
    tail = float(np.vecdot(x[-rest:], ones[:rest] if y is None else y[-rest:])) if rest else 0.0
    a = x[: chunks * CHUNK].reshape(chunks, CHUNK)
    b = ones if y is None else a if y is x else y[: chunks * CHUNK].reshape(chunks, CHUNK)
    if chunks <= 64:
        return np.float64(sum(np.vecdot(a, b).tolist(), tail))
    return np.add.reduce(np.vecdot(a, b), 0, _FLOAT64) + tail


def row_dot(x: Array, y: Array) -> Array:
    """The sum of ``x * y`` within each row."""
    rows, width = x.shape
    if width <= CHUNK:
        return np.vecdot(x, y)
    whole = width - width % CHUNK
    chunks = np.vecdot(*(z[:, :whole].reshape(rows, -1, CHUNK) for z in (x, y)))
    rest = np.vecdot(x[:, whole:], y[:, whole:])
    return (np.add.reduce(chunks, -1, _FLOAT64) + rest).astype(x.dtype)


def _column_totals(x: Array, y: Array | None) -> Array:
    rows, width = x.shape
    if x.itemsize == 8 and rows <= 1024 and width < _SHORT_ROW:
        return np.vecdot(x.T, _ONES[:rows] if y is None else y.T)
    if not (_by_column(x) and (y is None or _by_column(y))):
        totals = _folded(x, y, 16)
        if y is None or x.itemsize == 8 or within(np.abs(totals), rows * 2.0**-126, 2.0**1023):
            return totals
        return _folded(x * y, None, 16)  # Unlike einsum, this reports overflow and underflow.
    ones = _SINGLE_ONES if x.itemsize == 4 else _ONES[:CHUNK]
    chunks, whole = rows // CHUNK, rows - rows % CHUNK
    a = x.T[:, :whole].reshape(width, chunks, CHUNK)
    b = ones if y is None else y.T[:, :whole].reshape(y.shape[1], chunks, CHUNK)
    rest = np.vecdot(x.T[:, whole:], ones[: rows - whole] if y is None else y.T[:, whole:])
    return np.add.reduce(np.vecdot(a, b), -1, _FLOAT64) + rest


def _folded(x: Array, y: Array | None, folds: int) -> Array:
    """Column totals in C order. Folding the rows onto each other keeps the inner loops long, and
    each total in the terms' own dtype short."""
    if y is not None and y.shape != x.shape:
        x, y = x * y, None
    rows, width = x.shape
    part = -(-rows // folds)
    whole = rows - rows % part
    a = x[:whole].reshape(-1, part * width)
    if y is None:
        folded = np.add.reduce(a, 0, x.dtype).reshape(part, width)
    else:
        folded = np.einsum("ij,ij->j", a, y[:whole].reshape(a.shape)).reshape(part, width)
    if whole < rows:
        folded[: rows - whole] += x[whole:] if y is None else x[whole:] * y[whole:]
    if part <= 16 or (part <= 1024 and width >= _SHORT_ROW):
        return np.add.reduce(folded, 0, _FLOAT64)
    return _column_totals(folded.astype(_FLOAT64, copy=False), None)


def largest(x: Array) -> Array:
    return np.maximum.reduce(x, 0).astype(np.float64)


def _flattened(index: Array, x: Array) -> tuple[Array, Array]:
    if index.ndim == 1:
        return index, x
    order = "F" if index.flags.f_contiguous else "C"
    x = np.broadcast_to(x.reshape(len(x), -1), index.shape)
    return index.ravel(order), x.ravel(order)


def histogram(index: Array, shape: Shape) -> Array:
    """How many entries go to each bin, as integers."""
    index, size = index.ravel("K"), prod(shape)
    if size <= 9 and len(index) > _LONGEST_DOT:
        counts = [np.count_nonzero(index == at) for at in range(1, size)]
        return np.array([len(index) - sum(counts), *counts]).reshape(shape)
    if size > 256 or len(index) <= max(2 * size * size, _LONGEST_DOT):
        return np.bincount(index, minlength=size).reshape(shape)
    # Counting is the slow step, so entries are counted two at a time.
    half = len(index) // 2
    pairs = index[:half].astype(np.uint16)
    pairs *= size
    pairs += index[half : 2 * half].astype(np.uint16)
    table = np.bincount(pairs, minlength=size * size).reshape(size, size)
    totals = np.add.reduce(table, 0) + np.add.reduce(table, 1)
    totals[index[-1]] += len(index) % 2
    return totals.reshape(shape)


def scatter_add(index: Array, x: Array, shape: Shape) -> Array:
    index, x = _flattened(index, x)
    bins = np.zeros(prod(shape))
    if x.dtype == _FLOAT64 and len(x) > 2**15:
        # So many additions in a row could drift by over 1e-12. Their upper halves add exactly.
        upper = (x.view(np.int64) & -(2**26)).view(np.float64)
        np.add.at(bins, index, upper)
        finite = np.isfinite(bins)
        lower = np.bincount(index, np.subtract(x, upper, out=upper), len(bins))
        return np.add(bins, lower, out=bins, where=finite).reshape(shape)
    np.add.at(bins, index, x.astype(_FLOAT64, copy=False))
    return bins.reshape(shape)


def scatter_max(index: Array, x: Array, shape: Shape, initial: float = 0) -> Array:
    result = np.full(shape, initial, x.dtype)
    np.maximum.at(result.reshape(-1), *_flattened(index, x))
    return result.astype(np.float64)

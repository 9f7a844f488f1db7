"""The fastest accurate way that NumPy has to do each operation on one block of rows."""

from math import prod

import numpy as np

from ..._typing import Array
from ..terms import Shape

NARROW_ROW = 32
"""Rows up to this wide are transposed, because NumPy is slow along short axes."""

_CHUNK = 512  # A float32 dot product of this length is good to 3e-7 at worst.
_LONGEST_DOT = 8192  # BLAS starts its own threads for longer ones.
_ONES = {dtype: np.ones(_LONGEST_DOT, dtype) for dtype in map(np.dtype, "fd")}
_UNSIGNED = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_FLOAT64 = np.dtype(np.float64)


def arranged(x: Array) -> Array:
    """A block of a two-dimensional input, laid out for work within or across its rows."""
    return np.asarray(x, order="F" if x.shape[1] <= NARROW_ROW else "C")


def unless_narrow(x: Array) -> Array:
    """The same, for work that only combines the rows with a parameter for each column."""
    return np.asfortranarray(x) if x.shape[1] <= NARROW_ROW else x


def _by_column(x: Array) -> bool:
    return bool(x.strides[0] == x.itemsize)


def within(x: Array, low: float, high: float) -> bool:
    """Whether all of ``x`` is in ``[low, high]``. NaN is not."""
    if low == 0 and x.dtype in _UNSIGNED and high < 1 << 8 * x.itemsize - 1:
        x, low = x.view(_UNSIGNED[x.dtype]), -1  # Negative numbers become large.
    bounded_below = low < 0 and x.dtype.kind == "u"
    if x.size <= _LONGEST_DOT:  # argmin is quicker to call than min, but copies read-only arrays.
        return (bounded_below or x.item(x.argmin()) >= low) and x.item(x.argmax()) <= high
    if not (bounded_below or np.minimum.reduce(x, None).item() >= low):
        return False
    return high == np.inf or np.maximum.reduce(x, None).item() <= high


def count(x: Array) -> Array:
    if x.ndim == 1:
        return np.float64(np.count_nonzero(x))
    if _by_column(x) and len(x) > 1024:
        return np.array([np.count_nonzero(column) for column in x.T], np.float64)
    return _folded(x.view(np.uint8), None, 255) if len(x) > 1024 else np.add.reduce(x, 0, _FLOAT64)


def total(x: Array, y: Array | None = None) -> Array:
    """The sum over rows of ``x``, or of ``x * y``, in float64."""
    rows = len(x)
    if x.ndim == 1 and rows <= _LONGEST_DOT and x.itemsize == 8:
        return x.dot(_ONES[_FLOAT64][:rows] if y is None else y)
    if x.ndim == 2 and rows <= 1024 and x.itemsize == 8:
        return np.vecdot(x.T, _ONES[_FLOAT64][:rows] if y is None else y.T)
    if x.ndim == 2 and not (_by_column(x) and (y is None or _by_column(y))):
        return _folded(x, y, 16)
    ones, chunks, whole = _ONES[x.dtype], rows // _CHUNK, rows - rows % _CHUNK
    if x.ndim == 1:
        a = x[:whole].reshape(chunks, _CHUNK)
        b = ones[:_CHUNK] if y is None else a if y is x else y[:whole].reshape(chunks, _CHUNK)
        rest = x[whole:].dot(ones[: rows - whole] if y is None else y[whole:])
        return total(np.vecdot(a, b).astype(_FLOAT64, copy=False)) + rest
    a = x.T[:, :whole].reshape(x.shape[1], chunks, _CHUNK)
    b = ones[:_CHUNK] if y is None else y.T[:, :whole].reshape(y.shape[1], chunks, _CHUNK)
    rest = np.vecdot(x.T[:, whole:], ones[: rows - whole] if y is None else y.T[:, whole:])
    return np.add.reduce(np.vecdot(a, b), -1, _FLOAT64) + rest


def _folded(x: Array, y: Array | None, folds: int) -> Array:
    """Column totals in C order. Folding the rows onto each other keeps the inner loops long, and
    each float32 total short."""
    if y is not None and y.shape != x.shape:
        x, y = x * y, None
    whole = len(x) - len(x) % folds
    rest = np.add.reduce(x[whole:] if y is None else x[whole:] * y[whole:], 0, _FLOAT64)
    if not whole:
        return rest
    a = x[:whole].reshape(folds, -1)
    if y is None:
        folded = np.add.reduce(a, 0, x.dtype)
    else:
        folded = np.einsum("ij,ij->j", a, y[:whole].reshape(folds, -1))
    return _folded(folded.astype(_FLOAT64, copy=False).reshape(-1, x.shape[1]), None, 64) + rest


def largest(x: Array) -> Array:
    return np.maximum.reduce(x, 0).astype(np.float64)


def _flattened(index: Array, x: Array) -> tuple[Array, Array]:
    if index.ndim == 1:
        return index, x
    order = "F" if index.flags.f_contiguous else "C"
    x = np.broadcast_to(x.reshape(len(x), -1), index.shape)
    return index.ravel(order), x.ravel(order)


def histogram(index: Array, shape: Shape) -> Array:
    index, size = index.ravel("K"), prod(shape)
    if len(index) <= _LONGEST_DOT and size <= _LONGEST_DOT:
        return np.bincount(index, minlength=size).astype(np.float64).reshape(shape)
    if size > 128 or len(index) < 2 * size * size:
        counts = np.zeros(shape)
        np.add.at(counts.reshape(-1), index.astype(np.intp, copy=False), 1.0)
        return counts
    # Counting is the slow step, so entries are counted two at a time.
    half = len(index) // 2
    pairs = index[:half] * np.uint16(size)
    pairs += index[half : 2 * half]
    table = np.zeros((size, size), np.intp)
    np.add.at(table.reshape(-1), pairs.astype(np.intp), 1)
    counts = np.add.reduce(table, 0) + np.add.reduce(table, 1)
    counts[index[-1]] += len(index) % 2
    return counts.astype(np.float64).reshape(shape)


def scatter_add(index: Array, x: Array, shape: Shape) -> Array:
    result = np.zeros(shape)
    bins = result.reshape(-1)
    index, x = _flattened(index, x)
    if x.dtype == _FLOAT64 and len(x) > 2**15:
        # So many additions in a row could drift by over 1e-12. Their upper halves add exactly.
        upper = (x.view(np.int64) & -(2**26)).view(np.float64)
        bins += np.bincount(index, np.fmin(x - upper, np.abs(x)), len(bins))  # inf stays inf.
        x = upper
    bins += np.bincount(index, x, len(bins))
    return result


def scatter_max(index: Array, x: Array, shape: Shape, initial: float = 0) -> Array:
    result = np.full(shape, initial, x.dtype)
    np.maximum.at(result.reshape(-1), *_flattened(index, x))
    return result.astype(np.float64)


def row_sum(x: Array) -> Array:
    if x.dtype != np.bool_:
        return np.add.reduce(x, -1)
    return np.add.reduce(x.view(np.uint8), -1, np.min_scalar_type(x.shape[1])).astype(np.intp)


def row_argmax(x: Array) -> Array:
    width = x.shape[1]
    if width > NARROW_ROW or len(x) < 1024:
        return x.argmax(-1)
    # NaN is never less, so rows that hold one give column 0; they are reported by a check.
    top = ~(x < np.maximum.reduce(x, -1, keepdims=True))
    countdown = np.arange(width - 1, -1, -1, dtype=np.uint8)
    return (width - 1 - np.maximum.reduce(top.view(np.uint8) * countdown, -1)).astype(np.intp)


def _offsets(x: Array, index: Array) -> Array:
    rows, width = x.shape
    if x.flags.c_contiguous:
        return np.arange(0, rows * width, width) + index
    return np.arange(rows) + index * rows


def pick(x: Array, index: Array) -> Array:
    return x.ravel("K").take(_offsets(x, index), mode="clip")


def replace(x: Array, index: Array, value: float) -> Array:
    x = x.copy("K")
    x.ravel("K").put(_offsets(x, index), value, mode="clip")
    return x


def lookup(table: Array, index: Array) -> Array:
    if index.ndim == 2 and index.flags.f_contiguous:
        return table.take(index.T, mode="clip").T
    found = table.take(index, 0, mode="clip")
    return arranged(found) if table.ndim == 2 else found


def integer_part(x: Array, part: str) -> Array:
    low_bits = x.dtype.type(0xFFF)
    return (x & (low_bits if part == "low" else ~low_bits)).astype(np.float64)


def float_bits(x: Array) -> Array:
    return x.astype(np.float32, copy=False).view(np.int32).astype(np.intp)


def where(condition: Array, x: Array, y: Array) -> Array:
    """Selects by masking bits: ``np.where`` is several times slower if it cannot guess right."""
    if condition.size < 4096 or x.dtype.itemsize < 4:
        return np.where(condition, x, y)
    bits = f"i{x.dtype.itemsize}"
    chosen = (x.view(bits) ^ y.view(bits)) & np.negative(condition.view(np.int8), dtype=bits)
    return np.bitwise_xor(chosen, y.view(bits), out=chosen).view(x.dtype)


def at_least(x: Array, low: float, out: Array | None = None) -> Array:
    """NumPy vectorises ``clip`` against scalars, but not ``maximum``."""
    return np.maximum(x, low, out=out) if x.size < 4096 else x.clip(low, np.inf, out)


def at_most(x: Array, high: float, out: Array | None = None) -> Array:
    return np.minimum(x, high, out=out) if x.size < 4096 else x.clip(-np.inf, high, out)

"""The fastest way that NumPy has to do each operation on the terms of one block of rows."""

import numpy as np

from ..._typing import Array

NARROW_ROW = 32
"""Rows up to this wide are transposed, because NumPy is slow along short axes."""

_UNSIGNED = {np.dtype(f"i{size}"): np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_SIGNED = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}


def arranged(x: Array) -> Array:
    """A block of a two-dimensional input, laid out for work within or across its rows."""
    return np.asarray(x, order="F" if x.shape[1] <= NARROW_ROW else "C")


def workspace(count: int, rows: int, real: type) -> Array:
    """Room for several temporaries, each a whole number of cache lines from the first."""
    return np.empty((count, rows + -rows % 16), real)[:, :rows]


def cast(x: Array, out: Array) -> Array:
    np.copyto(out, x, "unsafe")
    return out


def within(x: Array, low: float, high: float) -> bool:
    """Whether all of ``x`` is in ``[low, high]``. NaN is not."""
    if low == 0 and x.dtype in _UNSIGNED and high < 1 << 8 * x.itemsize - 1:
        x, low = x.view(_UNSIGNED[x.dtype]), -1  # Negative numbers become large.
    unbounded = high == np.inf
    bounded_below = (low < 0 and x.dtype.kind == "u") or (low == -np.inf and not unbounded)
    if x.size <= 8192 or (x.size <= 2**15 and x.flags.carray):
        # argmin is quicker to call than min, but copies arrays that are read-only or strided.
        above = bounded_below or x.item(x.argmin()) >= low
        return above and (unbounded or x.item(x.argmax()) <= high)
    above = bounded_below or np.minimum.reduce(x, None).item() >= low
    return above and (unbounded or np.maximum.reduce(x, None).item() <= high)


def all_bits(flags: Array, real: type) -> Array:
    """Integers as wide as ``real``, with every bit set where the flag is."""
    return np.negative(flags.view(np.int8)).astype(_SIGNED[np.dtype(real).itemsize])


def blank(x: Array, bits: Array, out: Array | None = None) -> Array:
    """Zero where ``bits`` is, even for NaN."""
    out = None if out is None else out.view(bits.dtype)
    return np.bitwise_and(x.view(bits.dtype), bits, out=out).view(x.dtype)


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


def doubted(x: Array, condition: Array) -> Array:
    if condition.any():
        raise FloatingPointError
    return x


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

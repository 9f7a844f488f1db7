"""The rows that a stream keeps for exact ranks and medians: in growing chunks, or in one buffer."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend
from ..graph.program import MASK
from ..inputs.batch import Batch
from ..inputs.columns import flattened
from ..inputs.errors import Cause, error_for
from ..inputs.limits import MOST_KEPT_ENTRIES
from ..inputs.schema import CELLS, CLUSTERS
from ..inputs.transfer import fitted, moved, needs_float64

Chunk: TypeAlias = Mapping[str, Array]
"""Data arguments with one axis of rows. A buffer is a chunk that also has ``_FILLED``."""

Chunks: TypeAlias = tuple[Chunk, ...]

_FILLED = "filled"
"""How many rows a buffer holds, or one more than its capacity if it has overflowed."""

_WEIGHT = "sample_weight"
_JOINED_AT_ONCE = 16
_MOST_ROWS_TO_REJOIN = 2**22

_newest: WeakValueDictionary[int, Array] = WeakValueDictionary()
"""The counts of the host buffers that nothing has been appended to since.

A buffer reads only its first rows. So one successor may write after those, in the same memory, and
a stream takes linear time although each of its states stays as it was.
"""


def empty_buffer(batch: Batch, predictions: Sequence[str], capacity: int) -> Chunk:
    """It has room for weights and, if rows have several outputs, for masks of them."""
    output_backend, beside = batch.output_backend, list(batch.arrays.values())
    widest = max(prod(column.shape) for column in batch.schema.columns)
    if capacity * widest > MOST_KEPT_ENTRIES:
        raise ValueError(
            f"capacity={capacity:,} rows of {widest:,} entries is past the limit of "
            f"{MOST_KEPT_ENTRIES:,} entries. Lower it, or use bins="
        )
    buffer = {
        _FILLED: np.zeros((), np.int32),
        _WEIGHT: np.zeros(capacity, f"float{output_backend.bits}"),
    }
    for name, dtype, width in batch.schema.columns:
        if name in ("y_true", *predictions, "groups", CLUSTERS):
            buffer[name] = np.zeros((capacity, *width), _roomy(dtype, output_backend.bits))
    if buffer["y_true"].ndim == 2:
        buffer[MASK] = np.zeros(buffer["y_true"].shape, bool)
    return {name: output_backend.adopt(x, beside) for name, x in buffer.items()}


def chunk_of(batch: Batch, predictions: Sequence[str]) -> Chunk:
    """A copy of what the kept metrics need from a batch, on the backend that does the work."""
    backend, names = batch.backend, batch.schema.names
    columns = flattened(backend, batch.schema, batch.arrays)
    chunk = {
        n: columns[n] for n in ("y_true", *predictions, _WEIGHT, "groups", CLUSTERS) if n in columns
    }
    if CELLS in columns or (MASK in columns and not backend.host):
        chunk[MASK] = backend.xp.astype(columns.get(CELLS, columns[MASK]), backend.xp.bool)
    if backend.host and MASK in columns:
        kept = columns[MASK].nonzero()[0]
        chunk = {name: x[kept] for name, x in chunk.items()}
    else:
        chunk = {name: backend.copy(x) for name, x in chunk.items()}
    if names is not None and not _rows(chunk):
        return chunk
    if names is not None:
        if chunk["y_true"].dtype.kind == "f" and np.isnan(chunk["y_true"]).any():
            raise error_for(Cause.NOT_FINITE.at("y_true"))
        chunk["y_true"] = np.array(names)[chunk["y_true"].astype(np.intp)]
    return chunk


def extended(output_backend: Backend, chunks: Chunks, more: Chunks) -> Chunks:
    if _is_buffer(chunks):
        backend, (buffer, chunk) = _at_work(output_backend, (*chunks, *more))
        filled = chunks[0][_FILLED]
        if backend.host and _newest.pop(id(filled), None) is not filled:
            buffer = {name: x.copy() for name, x in buffer.items()}
        result = stored(output_backend, backend.call(_appended, None, buffer, chunk))
        if output_backend.mutable:
            _newest[id(result[_FILLED])] = result[_FILLED]
        return (result,)
    for chunk in more:
        chunks = _grown(output_backend, chunks, chunk)
    return chunks


def all_reduced(output_backend: Backend, chunks: Chunks, axis_name: Any) -> Chunks:
    """The rows of every device on an axis."""
    stacks = [
        {n: output_backend.gather_shards(x, axis_name) for n, x in chunk.items()}
        for chunk in chunks
    ]
    if _is_buffer(chunks):
        return (output_backend.fold(partial(_appended, None, output_backend), stacks[0]),)
    return tuple({n: x.reshape(-1, *x.shape[2:]) for n, x in stack.items()} for stack in stacks)


def contents(output_backend: Backend, chunks: Chunks, *, trim: bool) -> Chunk | None:
    """All the rows, if any. On a device, spare room is masked unless it must be trimmed away."""
    if not chunks:
        return None
    chunk = (
        _used(output_backend, chunks, trim)
        if _is_buffer(chunks)
        else joined(output_backend, chunks)
    )
    return chunk if _rows(chunk) else None


def check_capacity(chunks: Chunks) -> None:
    """Raises if the chunks are a buffer that has overflowed."""
    if _is_buffer(chunks):
        _length(chunks[0])


def stored(output_backend: Backend, chunk: Chunk) -> Chunk:
    """The chunk as part of a state. What 32 bits would round stays on the host."""
    if output_backend is NUMPY:
        return chunk

    def there(name: str, x: Array) -> Array:
        if not isinstance(x, np.ndarray | np.generic) or _stays_on_host(output_backend, name, x):
            return x
        return output_backend.adopt(fitted(name, x, output_backend))

    return {name: there(name, x) for name, x in chunk.items()}


def _stays_on_host(output_backend: Backend, name: str, x: Array) -> bool:
    return output_backend.bits == 32 and not output_backend.traced and needs_float64(name, x)


def without_spare_rows(chunk: Chunk) -> Chunk:
    """A host chunk; if it is a buffer, with zeros where it may hold the rows of a later state."""
    if _FILLED not in chunk:
        return chunk
    cleared = {name: x.copy() for name, x in chunk.items()}
    for name in cleared.keys() - {_FILLED}:
        cleared[name][int(chunk[_FILLED]) :] = 0
    return cleared


def joined(output_backend: Backend, chunks: Sequence[Chunk]) -> Chunk:
    backend, chunks = _at_work(output_backend, chunks)
    return chunks[0] if len(chunks) == 1 else backend.call(_concatenated, None, chunks)


def _at_work(output_backend: Backend, chunks: Sequence[Chunk]) -> tuple[Backend, list[Chunk]]:
    """The backend that is quickest for these chunks, and the chunks on it."""
    columns = (column for chunk in chunks for column in chunk.items())
    on_host = output_backend.shares_host_memory or any(
        _stays_on_host(output_backend, *x) for x in columns
    )
    backend = NUMPY if on_host else output_backend

    def there(name: str, x: Array) -> Array:
        if backend is not NUMPY:
            return moved(name, x, output_backend)
        return x if isinstance(x, np.ndarray) else output_backend.to_host(x)

    return backend, [{name: there(name, x) for name, x in chunk.items()} for chunk in chunks]


# Growing chunks


def _grown(output_backend: Backend, chunks: Chunks, new: Chunk) -> Chunks:
    """Small chunks of like size are joined, so that each row is copied only a few times."""
    if chunks and _rows(new) and _widths(new) != _widths(chunks[0]):
        raise ValueError(
            f"the state has kept rows of {_widths(chunks[0])} and cannot add {_widths(new)}; "
            "pass the same arguments, of the same widths, in every batch"
        )
    if _rows(new):
        chunks += (stored(output_backend, new),)
    while len(chunks) >= _JOINED_AT_ONCE:
        earlier, latest = chunks[:-_JOINED_AT_ONCE], chunks[-_JOINED_AT_ONCE:]
        oldest, *others = map(_rows, latest)
        if oldest > _MOST_ROWS_TO_REJOIN or 2 * oldest > sum(others):
            break
        chunks = (*earlier, stored(output_backend, joined(output_backend, latest)))
    return chunks


def _concatenated(_: None, backend: Backend, chunks: Sequence[Chunk]) -> Chunk:
    xp, result = backend.xp, {}
    for name in dict.fromkeys(name for chunk in chunks for name in chunk):
        width = max(tuple(chunk[name].shape[1:]) for chunk in chunks if name in chunk)
        parts = [_column(backend, chunk, name, width) for chunk in chunks]
        result[name] = xp.concat(_in_one_dtype(backend, name, parts))
    return result


# A buffer


def _is_buffer(chunks: Chunks) -> bool:
    return bool(chunks) and _FILLED in chunks[0]


def _appended(_: None, backend: Backend, buffer: Chunk, chunk: Chunk) -> Chunk:
    """The buffer with the rows of a chunk, or of another buffer, added."""
    if _widths(chunk) != _widths(buffer):
        raise ValueError(f"the state has room for {_widths(buffer)}, not for {_widths(chunk)}")
    xp = backend.xp
    filled = xp.astype(buffer[_FILLED], backend.index)
    if _FILLED in chunk:
        added = xp.astype(chunk[_FILLED], backend.index)
        keep = backend.arange(_rows(chunk)) < added
    else:
        keep = _column(backend, chunk, MASK, tuple(buffer["y_true"].shape[1:]))
        keep = keep if keep.ndim == 1 else xp.any(keep, axis=-1)
        added = xp.sum(xp.astype(keep, backend.index))
    result = {
        _FILLED: xp.asarray(backend.clip(filled + added, 0, _rows(buffer) + 1), dtype=xp.int32)
    }
    for name, room in buffer.items():
        if name != _FILLED:
            new = _column(backend, chunk, name, tuple(room.shape[1:]))
            room, new = _in_one_dtype(backend, name, [room, new])
            result[name] = backend.append(room, filled, new, keep)
    return result


def _length(buffer: Chunk) -> int:
    """How many rows it holds. This waits for the device."""
    filled, capacity = int(buffer[_FILLED]), _rows(buffer)
    if filled > capacity:
        raise ValueError(
            f"the stream had more rows than its capacity={capacity:,}. Raise capacity=; or, for "
            "AUC and average precision, use bins= for a state of fixed size"
        )
    return filled


def _used(output_backend: Backend, chunks: Chunks, trim: bool) -> Chunk:
    backend, (buffer,) = _at_work(output_backend, chunks)
    if backend.traced or not (backend.host or trim):
        return backend.call(_masked, None, buffer)
    filled = _length(buffer)
    chunk = {name: x[:filled, ...] for name, x in buffer.items() if name != _FILLED}
    idle = [name for name in (_WEIGHT, MASK) if backend.host and np.all(chunk.get(name) == 1)]
    return {name: x for name, x in chunk.items() if name not in idle}


def _masked(_: None, backend: Backend, buffer: Chunk) -> Chunk:
    """Overflow makes the weights NaN, which no metric lets pass."""
    chunk, weights, capacity = dict(buffer), buffer[_WEIGHT], _rows(buffer)
    filled = backend.xp.astype(chunk.pop(_FILLED), backend.index)
    used = backend.arange(capacity) < filled
    chunk[MASK] = chunk[MASK] & used[:, None] if MASK in chunk else used
    spoilt = backend.scalar(np.nan, weights.dtype)
    chunk[_WEIGHT] = backend.xp.where(filled > capacity, spoilt, weights)
    return chunk


# Columns


def _rows(chunk: Chunk) -> int:
    return chunk["y_true"].shape[0]


def _widths(chunk: Chunk) -> dict[str, tuple[int, ...]]:
    names = sorted(chunk.keys() - {MASK, _WEIGHT, _FILLED})
    return {name: tuple(chunk[name].shape[1:]) for name in names}


def _column(backend: Backend, chunk: Chunk, name: str, width: tuple[int, ...]) -> Array:
    """A column of this width. Missing weights and masks are ones."""
    x = chunk[name] if name in chunk else backend.scalar(True, backend.xp.bool)
    x = x[:, None] if x.ndim == 1 and width else x
    shape = (_rows(chunk), *width)
    return x if x.shape == shape else backend.xp.broadcast_to(x, shape)


def _roomy(dtype: str, bits: int) -> str:
    """The backend's widest dtype that holds every value of this one."""
    if "float" in dtype:
        return f"float{bits}"
    return dtype if dtype == f"uint{bits}" else f"int{bits}"


def _in_one_dtype(backend: Backend, name: str, arrays: Sequence[Array]) -> list[Array]:
    """Columns of different batches, ready to be joined without changing any value."""
    xp, names = backend.xp, [backend.dtype_name(x) for x in arrays]
    if len(set(names)) == 1 or (backend.host and any(x.dtype.kind in "OUS" for x in arrays)):
        return list(arrays)
    dtypes = list(dict.fromkeys(_roomy(x, backend.bits) for x in names))
    if len(dtypes) == 1 or name == _WEIGHT:
        dtype = getattr(xp, dtypes[0]) if len(dtypes) == 1 else backend.real
        return [xp.astype(x, dtype, copy=False) for x in arrays]
    if not backend.host:  # An integer that has been rounded becomes NaN, which no metric lets pass.
        return [_as_exact_floats(backend, x) for x in arrays]
    dtypes.sort(key=lambda x: x != "float64")  # Once a buffer holds floats, it need not be read.
    for dtype in (*dtypes, "int64", "uint64"):
        cast = [x.astype(dtype, copy=False) for x in arrays]
        if all(map(_is_same, arrays, cast)):
            return cast
    raise ValueError(
        f"{name} has had the dtypes {' and '.join(dtypes)} in different batches, and none holds "
        "all of its values exactly. Give every batch the same dtype"
    )


def _is_same(x: Array, cast: Array) -> bool:
    if x is cast:
        return True
    return np.array_equal(x, cast.astype(x.dtype), equal_nan=True) and ((x < 0) == (cast < 0)).all()


def _as_exact_floats(backend: Backend, x: Array) -> Array:
    xp, floats = backend.xp, backend.xp.astype(x, backend.real, copy=False)
    if "int" not in backend.dtype_name(x):
        return floats
    return xp.where(xp.astype(floats, x.dtype) == x, floats, backend.scalar(np.nan, backend.real))

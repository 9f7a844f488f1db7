"""The rows that a stream keeps for exact ranks and medians: in growing chunks, or in a buffer."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend
from ..backends.program import MASK
from ..inputs.batch import Batch, moved
from ..inputs.faults import Cause, error_for
from ..inputs.layout import CELLS, flattened

Chunk: TypeAlias = Mapping[str, Array]
"""Data arguments with one axis of rows."""

FILLED = "filled"
"""In a buffer: how many rows it holds, or one more than its capacity if it has overflowed."""

_WEIGHT = "sample_weight"
_JOINED = 16
_LARGE = 2**22


def chunk_of(batch: Batch, predictions: Sequence[str]) -> Chunk:
    """A copy of what the kept metrics need from a batch, on the backend that does the work."""
    backend, names = batch.backend, batch.layout.names
    columns = flattened(backend.xp, batch.layout, batch.arrays)
    chunk = {n: columns[n] for n in ("y_true", *predictions, _WEIGHT, "groups") if n in columns}
    if CELLS in columns or (MASK in columns and not backend.host):
        chunk[MASK] = backend.xp.astype(columns.get(CELLS, columns[MASK]), backend.xp.bool)
    if backend.host and MASK in columns:
        kept = columns[MASK].nonzero()[0]
        chunk = {name: x[kept] for name, x in chunk.items()}
    else:
        chunk = {name: backend.copy(x) for name, x in chunk.items()}
    if names is not None:
        if chunk["y_true"].dtype.kind == "f" and np.isnan(chunk["y_true"]).any():
            raise error_for(Cause.NOT_FINITE.at("y_true"))
        chunk["y_true"] = np.array(names)[chunk["y_true"].astype(np.intp)]
    return chunk


def working_copy(home: Backend, chunk: Chunk) -> tuple[Backend, Chunk]:
    """The chunk where it is quickest to work on."""
    if home.shares_host_memory:
        return NUMPY, {
            n: x if isinstance(x, np.ndarray) else home.to_host(x) for n, x in chunk.items()
        }
    return home, chunk if home is NUMPY else {n: moved(n, x, home) for n, x in chunk.items()}


def stored(home: Backend, chunk: Chunk) -> Chunk:
    if home is NUMPY:
        return chunk
    return {
        name: home.adopt(moved(name, x, home)) if isinstance(x, np.ndarray | np.generic) else x
        for name, x in chunk.items()
    }


def grown(home: Backend, chunks: tuple[Chunk, ...], new: Sequence[Chunk]) -> tuple[Chunk, ...]:
    """More chunks. Small ones of like size are joined, so each row is copied only a few times."""
    for chunk in new:
        if chunks and _widths(chunk) != _widths(chunks[0]):
            raise ValueError(
                f"the state has kept rows of {_widths(chunks[0])} and cannot add {_widths(chunk)}; "
                "pass the same arguments, of the same widths, in every batch"
            )
        chunks += (stored(home, chunk),) if chunk["y_true"].shape[0] else ()
        while len(chunks) >= _JOINED:
            oldest, *others = (chunk["y_true"].shape[0] for chunk in chunks[-_JOINED:])
            if oldest > _LARGE or 2 * oldest > sum(others):
                break
            chunks = (*chunks[:-_JOINED], stored(home, joined(home, chunks[-_JOINED:])[1]))
    return chunks


def _widths(chunk: Chunk) -> dict[str, tuple[int, ...]]:
    return {
        n: tuple(x.shape[1:]) for n, x in sorted(chunk.items()) if n not in (MASK, _WEIGHT, FILLED)
    }


def joined(home: Backend, chunks: Sequence[Chunk]) -> tuple[Backend, Chunk]:
    backends, chunks = zip(*(working_copy(home, chunk) for chunk in chunks), strict=True)
    backend: Backend = backends[0]
    return backend, chunks[0] if len(chunks) == 1 else backend.call(_concatenated, None, chunks)


def _concatenated(_: None, backend: Backend, chunks: Sequence[Chunk]) -> Chunk:
    xp, result = backend.xp, {}
    for name in dict.fromkeys(name for chunk in chunks for name in chunk):
        width = max(tuple(chunk[name].shape[1:]) for chunk in chunks if name in chunk)
        parts = [_column(backend, chunk, name, width) for chunk in chunks]
        if not backend.host:
            dtype = _common_dtype(backend, parts)
            parts = [xp.astype(x, dtype, copy=False) for x in parts]
        result[name] = xp.concat(parts)
    return result


def _column(backend: Backend, chunk: Chunk, name: str, width: tuple[int, ...]) -> Array:
    """A column of this width. Missing weights and masks are ones."""
    x = chunk[name] if name in chunk else backend.scalar(True, backend.xp.bool)
    x = x[:, None] if x.ndim == 1 and width else x
    return backend.xp.broadcast_to(x, (chunk["y_true"].shape[0], *width))


def _roomy(dtype: str, bits: int) -> str:
    """The backend's widest dtype that holds every value of this one."""
    return dtype if dtype == f"uint{bits}" else f"{'float' if 'float' in dtype else 'int'}{bits}"


def _common_dtype(backend: Backend, arrays: Sequence[Array]) -> Any:
    if len({x.dtype for x in arrays}) == 1:
        return arrays[0].dtype
    dtypes = {_roomy(backend.dtype_name(x), backend.bits) for x in arrays}
    return getattr(backend.xp, dtypes.pop()) if len(dtypes) == 1 else backend.real


def empty_buffer(home: Backend, batch: Batch, predictions: Sequence[str], capacity: int) -> Chunk:
    """Host arrays with room for weights and, if rows have several outputs, for masks of them."""
    buffer = {FILLED: np.zeros((), np.int32), _WEIGHT: np.zeros(capacity, f"float{home.bits}")}
    for name, dtype, width in batch.layout.columns:
        if name in ("y_true", *predictions, "groups"):
            buffer[name] = np.zeros((capacity, *width), _roomy(dtype, home.bits))
    if buffer["y_true"].ndim == 2:
        buffer[MASK] = np.zeros(buffer["y_true"].shape, bool)
    return buffer


def appended(_: None, backend: Backend, buffer: Chunk, chunk: Chunk) -> Chunk:
    """The buffer with the rows of a chunk, or of another buffer, added."""
    if _widths(chunk) != _widths(buffer):
        raise ValueError(f"the state has room for {_widths(buffer)}, not for {_widths(chunk)}")
    xp, capacity, rows = backend.xp, buffer["y_true"].shape[0], chunk["y_true"].shape[0]
    filled = xp.astype(buffer[FILLED], backend.index)
    if FILLED in chunk:
        added = xp.astype(chunk[FILLED], backend.index)
        keep = backend.arange(rows) < added
    else:
        keep = _column(backend, chunk, MASK, tuple(buffer["y_true"].shape[1:]))
        keep = keep if keep.ndim == 1 else xp.any(keep, axis=-1)
        added = xp.sum(xp.astype(keep, backend.index))
    result = {FILLED: xp.astype(backend.clip(filled + added, 0, capacity + 1), xp.int32)}
    for name, room in buffer.items():
        if name != FILLED:
            new = _column(backend, chunk, name, tuple(room.shape[1:]))
            room = xp.astype(room, _common_dtype(backend, [room, new]), copy=False)
            result[name] = backend.append(room, filled, xp.astype(new, room.dtype), keep)
    return result


def length(buffer: Chunk) -> int:
    """How many rows a buffer holds. This waits for the device."""
    filled, capacity = int(buffer[FILLED]), buffer["y_true"].shape[0]
    if filled > capacity:
        raise ValueError(
            f"the stream had more rows than its capacity={capacity:,}. Raise capacity=, or use "
            "bins= for a state of fixed size"
        )
    return filled


def contents(home: Backend, buffer: Chunk, *, trim: bool) -> Chunk:
    """The rows in a buffer. On a device, spare room is masked unless it must be trimmed away."""
    backend, buffer = working_copy(home, buffer)
    if backend.traced or not (backend.host or trim):
        return backend.call(_masked, None, buffer)
    filled = length(buffer)
    chunk = {name: x[:filled, ...] for name, x in buffer.items() if name != FILLED}
    idle = [name for name in (_WEIGHT, MASK) if backend.host and np.all(chunk.get(name) == 1)]
    return {name: x for name, x in chunk.items() if name not in idle}


def _masked(_: None, backend: Backend, buffer: Chunk) -> Chunk:
    """Overflow makes the weights NaN, which no metric lets pass."""
    chunk, weights = dict(buffer), buffer[_WEIGHT]
    filled = backend.xp.astype(chunk.pop(FILLED), backend.index)
    used, spoilt = backend.arange(weights.shape[0]) < filled, backend.scalar(np.nan, weights.dtype)
    chunk[MASK] = chunk[MASK] & used[:, None] if MASK in chunk else used
    chunk[_WEIGHT] = backend.xp.where(filled > weights.shape[0], spoilt, weights)
    return chunk

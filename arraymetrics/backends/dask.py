"""Dask arrays: a program runs on each chunk where it lives, and the results merge in a tree."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._typing import Array
from ..graph.program import Program
from . import backend_of as backend_of_chunk
from .base import Backend, Columns, Value
from .numpy import NUMPY, NumPyBackend

_FAN_IN = 8


class DaskBackend(NumPyBackend):
    lazy = True
    updates_sparsely = False
    reads_blocks = False

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if hasattr(x, "to_dask_array"):
            x = x.astype(np.float64) if _has_nullable_numbers(x) else x
            return x.to_dask_array(lengths=True)
        if not isinstance(x, da.Array):
            return np.asarray(x, dtype)
        if isinstance(x._meta, np.ma.MaskedArray):
            raise TypeError("pass a masked Dask array as its data and mask=~getmaskarray(x)")
        return x.copy().compute_chunk_sizes() if np.isnan(x.size) else x

    def gathered(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return dask.compute(dict(arrays))[0]

    def sample(self, x: Array, size: int) -> Array:
        return x[:size]  # A stride would read every chunk.

    def random_ids(self, key: int, shape: tuple[int, ...], count: int) -> Array:
        return da.random.default_rng(key).integers(count, size=shape, dtype=np.int32)

    def map_chunks(self, function: Callable[[Array], Array], x: Array) -> Array:
        return x.map_blocks(function, dtype=np.float64) if isinstance(x, da.Array) else function(x)

    def reduce_chunks(
        self,
        function: Callable[[Columns], Value],
        merge: Callable[[Sequence[Value]], Value],
        columns: Columns,
    ) -> Value:
        lazy = [x for x in columns.values() if isinstance(x, da.Array)]
        if not lazy:
            return function(columns)
        rows = max(lazy, key=lambda x: x.nbytes).chunks[0]
        chunks = [_chunks(x, rows) for x in columns.values()]
        task = dask.delayed(function, pure=False)
        parts = [
            task(dict(zip(columns, chunk, strict=True)))
            for length, *chunk in zip(rows, *chunks, strict=True)
            if length
        ]
        while len(parts) > 1:
            groups = (parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN))
            parts = list(map(dask.delayed(merge, pure=False), groups))
        return parts[0].compute()

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        parameters = {t.args[0]: columns[t.args[0]] for t in program.terms if t.op == "parameter"}
        operations = [*(reduction.op for reduction in program.reductions), "max"]
        run, merge = partial(_run, program, parameters), partial(_merged, operations)
        *results, error_code = self.reduce_chunks(run, merge, program.per_row(columns))
        return results, error_code

    def distinct(self, x: Array, keep: Array | None, most: float = inf) -> Array:
        columns = {"x": x} if keep is None else {"x": x, "keep": keep}
        return self.reduce_chunks(_distinct, _union, columns)


def _has_nullable_numbers(frame: Any) -> bool:
    """Such a dataframe or series would become an array of objects."""
    dtypes = frame.dtypes if frame.ndim == 2 else [frame.dtype]
    numeric = all(dtype.kind in "biuf" for dtype in dtypes)
    return numeric and not all(isinstance(dtype, np.dtype) for dtype in dtypes)


def _chunks(x: Array, rows: tuple[int, ...]) -> Any:
    """Delayed pieces of whole rows, of these lengths."""
    shape = (rows, *x.shape[1:])
    x = x.rechunk(shape) if isinstance(x, da.Array) else da.from_array(x, shape, name=False)
    return x.to_delayed(optimize_graph=False).ravel()


@np.errstate(all="ignore")
def _run(program: Program, parameters: Columns, chunk: Columns) -> list[Array]:
    backend = backend_of_chunk(chunk)
    columns = {name: backend.asarray(x) for name, x in {**chunk, **parameters}.items()}
    with backend.active():
        results, error_code = backend.run(program, columns)
    return backend.fetch([*results, error_code])


def _merged(operations: Sequence[str], parts: Sequence[list[Array]]) -> list[Array]:
    ufuncs = {"add": np.add, "max": np.maximum}
    return [ufuncs[op].reduce(values) for op, *values in zip(operations, *parts, strict=True)]


def _distinct(chunk: Columns) -> Array:
    backend = backend_of_chunk(chunk)
    with backend.active():
        return backend.distinct(chunk["x"], chunk.get("keep"))


def _union(parts: Sequence[Array]) -> Array:
    return np.unique(np.concatenate([x for x in parts if len(x)] or parts))


_DASK = DaskBackend(NUMPY.xp, "cpu")


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    return _DASK

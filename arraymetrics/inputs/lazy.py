"""Large host inputs that would take a copy to become a column, copied a block at a time instead."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from .._typing import Array
from ..backends.numpy.threads import parallel_map, slices

LARGE = 2**20
"""Elements, up to which a whole copy is made."""

_BLOCK = 2**16


class LazyRows:
    """Stands for a NumPy array. A slice of its rows is a real one."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self[:]

    def take(self, rows: Array, axis: int) -> Array:
        return self[rows]


class SparseRows(LazyRows):
    """A sparse matrix."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape, self.dtype = matrix.tocsr(), matrix.shape, matrix.dtype

    def __getitem__(self, rows: Any) -> Array:
        return self._matrix[rows].toarray()

    def take(self, rows: Array, axis: int) -> "SparseRows":
        return SparseRows(self._matrix[rows])


class MappedRows(LazyRows):
    """A function of each row of some arrays. If it is ``elementwise``, they may be reshaped."""

    def __init__(
        self, function: Callable[..., Array], *arrays: Array, elementwise: bool = False
    ) -> None:
        self.function, self.arrays, self.elementwise = function, arrays, elementwise
        first = self[:1]
        self.shape, self.dtype = (len(arrays[0]), *first.shape[1:]), first.dtype

    def __getitem__(self, rows: Any) -> Array:
        return self.function(*(x[rows] for x in self.arrays))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """In blocks, whose temporaries stay in the cache."""
        result = np.empty(self.shape, self.dtype)
        blocks = slices(len(self), max(_BLOCK // prod(self.shape[1:]), 1))
        parallel_map(lambda rows: result.__setitem__(rows, self[rows]), blocks)
        return result


class FlatRows(LazyRows):
    """An array whose leading axes of rows cannot be viewed as one, such as ``logits[:, :-1]``."""

    def __init__(self, x: Array, axes: int) -> None:
        self._x, self._axes, self.dtype = x, axes, x.dtype
        self.shape = (prod(x.shape[:axes]), *x.shape[axes:])

    def __getitem__(self, key: Any) -> Array:
        start, stop, step = (key[0] if isinstance(key, tuple) else key).indices(len(self))
        if step == 1 and start < stop:
            return _between(self._x, self._axes, start, stop)
        return self._x[np.unravel_index(np.arange(start, stop, step), self._x.shape[: self._axes])]


def mapped(function: Callable[[Array], Array], x: Array) -> Array:
    """An elementwise function of an array, which is put off if the array is large."""
    return MappedRows(function, x, elementwise=True) if prod(x.shape) > LARGE else function(x)


def whole(x: Array) -> Array:
    return np.asarray(x) if isinstance(x, LazyRows) else x


def _between(x: Array, axes: int, start: int, stop: int) -> Array:
    if axes == 1:
        return x[start:stop]
    inner = prod(x.shape[1:axes])
    first, last = -(-start // inner), stop // inner  # The entries of axis 0 that are wanted whole.
    if first > last:
        return _between(x[last], axes - 1, start - last * inner, stop - last * inner)
    parts = [x[first:last].reshape(-1, *x.shape[axes:])]
    if start % inner:
        parts.insert(0, _between(x[first - 1], axes - 1, start % inner, inner))
    if stop % inner:
        parts.append(_between(x[last], axes - 1, 0, stop % inner))
    return np.concatenate(parts)


def rows_of(x: Array, axes: int, shape: tuple[int, ...]) -> Array:
    """``x`` with its leading axes as one, as a view if that is possible."""
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return FlatRows(x.reshape(*x.shape[:axes], *shape[1:]), axes)

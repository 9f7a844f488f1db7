"""Large host inputs that would take a copy to become a column, copied a block at a time instead."""

from math import prod
from typing import Any

import numpy as np

from .._typing import Array

LARGE = 2**20
"""Elements, up to which a whole copy is made."""


class SparseRows:
    """A sparse matrix."""

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self._matrix, self.shape, self.dtype = matrix.tocsr(), matrix.shape, matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        return self._matrix[rows].toarray()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self._matrix.toarray()

    def take(self, rows: Array, axis: int) -> "SparseRows":
        return SparseRows(self._matrix[rows])


class FlatRows:
    """An array whose leading axes of rows cannot be viewed as one, such as ``logits[:, :-1]``."""

    def __init__(self, x: Array, axes: int) -> None:
        self._x, self._axes, self.dtype = x, axes, x.dtype
        self.shape = (prod(x.shape[:axes]), *x.shape[axes:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        start, stop, step = (key[0] if isinstance(key, tuple) else key).indices(len(self))
        if step == 1 and start < stop:
            return _between(self._x, self._axes, start, stop)
        return self._x[np.unravel_index(np.arange(start, stop, step), self._x.shape[: self._axes])]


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

"""NumPy, less the Python wrappers that cost more than the arithmetic on a few numbers."""

from collections.abc import Sequence
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._typing import Array


def _where(condition: Any, x: Any, y: Any) -> Array:
    if type(condition) is np.bool_ and type(x) is not np.ndarray and type(y) is not np.ndarray:
        chosen = x if condition else y
        return chosen if type(chosen) is np.float64 else np.float64(chosen)
    return np.where(condition, x, y)


def _sum(x: Array, axis: Any = None, *, keepdims: Any = False) -> Array:
    return np.add.reduce(x, axis, keepdims=keepdims)


def _cumulative_sum(x: Array, *, axis: int = 0, include_initial: bool = False) -> Array:
    if not include_initial or axis != -1:
        return np.cumulative_sum(x, axis=axis, include_initial=include_initial)
    sums = np.zeros((*x.shape[:-1], x.shape[-1] + 1), x.dtype)
    np.add.accumulate(x, -1, out=sums[..., 1:])
    return sums


def _broadcast_to(x: Array, shape: tuple[int, ...]) -> Array:
    if prod(shape) > 4096:
        return np.broadcast_to(x, shape)
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return np.array(arrays) if axis == 0 else np.stack(arrays, axis)


NAMESPACE = SimpleNamespace(**vars(np))
vars(NAMESPACE).update(
    where=_where,
    flip=lambda x, axis=None: x[..., ::-1] if axis == -1 else np.flip(x, axis),
    sum=_sum,
    stack=_stack,
    zeros_like=lambda x: np.zeros(x.shape, x.dtype),
    broadcast_to=_broadcast_to,
    cumulative_sum=_cumulative_sum,
    any=lambda x, axis=None, keepdims=False: x.any(axis, keepdims=keepdims),
    astype=lambda x, dtype, copy=True: x.astype(dtype, copy=copy),
    reshape=lambda x, shape: x.reshape(shape),
)

"""NumPy, less the Python wrappers that cost more than the arithmetic on a few numbers."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ..._typing import Array


def _where(condition: Any, x: Any, y: Any) -> Array:
    if type(condition) is np.bool_ and type(x) is not np.ndarray and type(y) is not np.ndarray:
        return np.float64(x if condition else y)
    return np.where(condition, x, y)


def _sum(x: Array, axis: Any = None, *, keepdims: Any = False) -> Array:
    return np.add.reduce(x, axis, keepdims=keepdims)


def _cumulative_sum(x: Array, *, axis: int = 0, include_initial: bool = False) -> Array:
    if not include_initial or axis != -1:
        return np.cumulative_sum(x, axis=axis, include_initial=include_initial)
    sums = np.zeros((*x.shape[:-1], x.shape[-1] + 1), x.dtype)
    np.add.accumulate(x, -1, out=sums[..., 1:])
    return sums


NAMESPACE = SimpleNamespace(**vars(np))
vars(NAMESPACE).update(
    where=_where,
    sum=_sum,
    cumulative_sum=_cumulative_sum,
    any=lambda x, axis=None: x.any(axis),
    astype=lambda x, dtype, copy=True: x.astype(dtype, copy=copy),
    reshape=lambda x, shape: x.reshape(shape),
)

"""CuPy's Array API, with the two functions replaced that would break a promise."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
from array_api_compat import cupy as compat

from ..._typing import Array
from .launch import fixed


def _astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """CuPy widens a subnormal float32 to zero, which would tie distinct scores."""
    if dtype != np.float64 or x.dtype.name not in ("float32", "bfloat16"):
        return x.astype(dtype, copy=copy)
    wide = cupy.ndarray(x.shape, np.float64)
    fixed("widen", 2).over(x.size, 0, x.astype(np.float32, copy=False).ravel(), wide.ravel())
    return wide


def _concat(arrays: Sequence[Array], axis: int = 0) -> Array:
    """To join more than eight arrays CuPy uploads their addresses, which a graph cannot capture."""
    while len(arrays) > 8:
        arrays = [cupy.concatenate(arrays[at : at + 8], axis) for at in range(0, len(arrays), 8)]
    return cupy.concatenate(arrays, axis)


NAMESPACE = SimpleNamespace(**vars(compat) | {"astype": _astype, "concat": _concat})

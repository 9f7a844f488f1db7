"""Reduces several integer arrays in one pass, which XLA does only if they are one operation.

Such a variadic reduction also fuses with whatever computes its operands, where a plain one has them
stored first. Of floats it is slow, and drifts.
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._typing import Array
from . import meshes

_STRIPS = 16
_LONG = 2**16


def reduced(wanted: Sequence[tuple[str, Array]]) -> list[Array]:
    """The "add" or the "max", over the rows, of each of some non-negative arrays of one shape."""
    ops, operands = zip(*wanted, strict=True)
    if meshes.is_partitioned(operands):  # The partitioner would gather the operands.
        return [x.sum(0) if op == "add" else x.max(0) for op, x in wanted]
    if len(wanted) == 1:  # Zeros make it variadic, as long as their result is used.
        result, zero = reduced([*wanted, ("max", jnp.zeros_like(operands[0]))])
        return [result + zero]
    combine, zeros = _each(ops), [x.dtype.type(0) for x in operands]

    def along(arrays: Sequence[Array], axis: int) -> list[Array]:
        return list(lax.reduce(list(arrays), zeros, combine, (axis,)))

    rows, *width = operands[0].shape
    if operands[0].size <= _LONG or rows < _STRIPS or not meshes.on_one_cpu(operands):
        return along(operands, 0)
    whole = rows - rows % _STRIPS  # One result gets one thread, so reduce strips side by side.
    strips = [x[:whole].reshape(_STRIPS, -1, *width) for x in operands]
    results = along(along(strips, 1), 0)
    return combine(results, along([x[whole:] for x in operands], 0)) if whole < rows else results


def extremes(x: Array) -> tuple[Array, Array]:
    if not meshes.on_one_cpu(x):
        return x.min(), x.max()
    bounds = np.iinfo(x.dtype)
    initial = [x.dtype.type(bounds.max), x.dtype.type(bounds.min)]
    least, greatest = lax.reduce([x, x], initial, _each(["min", "max"]), (0,))
    return least, greatest


def _each(ops: Sequence[str]) -> Callable[[Sequence[Array], Sequence[Array]], list[Array]]:
    """Combines two lists of arrays, each pair by its own operation."""
    functions = [getattr(lax, op) for op in ops]
    return lambda left, right: [f(a, b) for f, a, b in zip(functions, left, right, strict=True)]

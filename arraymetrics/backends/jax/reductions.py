"""Reductions that XLA runs in few passes, and that stay accurate in float32."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ..._typing import Array
from ..interpreter import Interpreter
from ..portable import Backend, Columns
from ..program import Check, Program, Reduction
from ..terms import REAL

_FEW_ROWS = 4096  # Up to here, a branch costs more than the checks that it would skip.
_SCATTER_ROWS = 2**22  # A plain float32 sum of this many terms is still within a factor of 2.


def run(backend: Backend, program: Program, columns: Columns) -> tuple[list[Array], Array]:
    value = Interpreter(backend, columns)
    eager_checks = len(columns["y_true"]) <= _FEW_ROWS or not program.diagnostic
    checks = program.checks if eager_checks else program.routine
    fused = [reduction for reduction in program.reductions if _is_integer_scalar(reduction)]
    counts, fault = _fused_integers(fused, checks, value)
    done = dict(zip(fused, counts, strict=True))
    results = [done[r] if r in done else backend.reduce(r, value) for r in program.reductions]
    if eager_checks:
        return results, fault
    suspect = fault > 0
    for position in program.witnesses:
        suspect |= ~jnp.isfinite(results[position]).all()

    def diagnose() -> Array:
        # A new interpreter recomputes the terms, which XLA would otherwise store for this branch.
        found = backend.fault(program.diagnostic, Interpreter(backend, lax.stop_gradient(columns)))
        return jnp.maximum(fault, found) * suspect

    return results, lax.cond(suspect, diagnose, lambda: fault * suspect)


def _is_integer_scalar(reduction: Reduction) -> bool:
    term = reduction.value
    return term is not None and term.dtype != REAL and not reduction.shape


def _fused_integers(
    reductions: Sequence[Reduction], checks: Sequence[Check], value: Interpreter
) -> tuple[Sequence[Array], Array]:
    """One variadic reduction, which reads its inputs once. For floats it is slow and drifts."""
    backend = value.backend
    operands = [
        value.kept(value(r.value)).astype(backend.index) for r in reductions if r.value is not None
    ]
    combine = [lax.add if reduction.op == "add" else lax.max for reduction in reductions]
    fault = backend.fault([check for check in checks if check.value.shape], value)
    codes = [value.violations(check) * check.fault for check in checks if not check.value.shape]
    if codes:
        operands.append(reduce(jnp.maximum, codes).astype(backend.index))
        combine.append(lax.max)
    if not operands:
        return [], fault

    def step(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        return [f(a, b) for f, a, b in zip(combine, left, right, strict=True)]

    if (
        jax.sharding.get_abstract_mesh().auto_axes
        or jax.typeof(operands[0]).sharding.mesh.auto_axes
    ):
        # The partitioner gathers the operands of a variadic reduction onto every device.
        results = [
            x.sum() if f is lax.add else x.max() for f, x in zip(combine, operands, strict=True)
        ]
    else:
        results = lax.reduce(operands, [backend.index(0)] * len(operands), step, (0,))
    return results[: len(reductions)], jnp.maximum(fault, results[-1]) if codes else fault


def total(x: Array, axis: int) -> Array:
    if x.dtype != jnp.float32 or axis != 0 or not 32 < len(x) <= 2**15:
        return x.sum(axis)
    # XLA adds a short float32 array in long runs, which can drift by 1e-6.
    padded = jnp.pad(x, [(0, -len(x) % 16)] + [(0, 0)] * (x.ndim - 1))
    return total(padded.reshape(16, -1, *x.shape[1:]).sum(0), 0)


def scatter_add(backend: Backend, index: Array, x: Array, size: int) -> Array:
    if x.dtype == backend.index:
        return _plain_scatter(index, x, size)
    if size <= 4 or size * len(x) <= 2**15:
        return total(jnp.where(index[:, None] == jnp.arange(size), x[:, None], 0), 0)
    parts = [slice(start, start + _SCATTER_ROWS) for start in range(0, len(x), _SCATTER_ROWS)]
    return jnp.stack([_exact_scatter(backend, size, index[p], x[p]) for p in parts]).sum(0)


def _plain_scatter(index: Array, x: Array, size: int) -> Array:
    return jnp.zeros(size, x.dtype).at[index].add(x, mode="promise_in_bounds")


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _exact_scatter(backend: Backend, size: int, index: Array, x: Array) -> Array:
    """A scatter adds one term at a time, so floats drift. Integers do not."""
    rough = _plain_scatter(index, jnp.abs(x), size)
    unit = backend.power_of_two_above(2 * rough)
    result = jnp.zeros_like(rough)
    for limb, scale in backend.limbs(x / unit[index], len(x)):
        result += _plain_scatter(index, limb, size).astype(x.dtype) * scale
    return jnp.where(jnp.isfinite(rough), result * unit, rough)


@_exact_scatter.defjvp
def _exact_scatter_jvp(backend: Backend, size: int, primals: Any, tangents: Any) -> Any:
    return _exact_scatter(backend, size, *primals), _plain_scatter(primals[0], tangents[1], size)

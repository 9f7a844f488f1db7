"""Runs a program in few passes over memory, whatever XLA would make of it unaided."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._typing import Array
from ..interpreter import Interpreter
from ..portable import Backend, Columns
from ..program import MASK, Check, Program, Reduction
from ..terms import REAL
from . import meshes

_FEW_ROWS = 4096  # Up to here, a branch costs more than the checks that it would skip.
_BLOCK_ELEMENTS = 2**21
_STRIPS = 16

Outcome = tuple[list[Array], Array]


def run(backend: Backend, program: Program, columns: Columns) -> Outcome:
    block_rows = max(_BLOCK_ELEMENTS // program.width, *(r.size for r in program.reductions), 1)
    if len(columns["y_true"]) >= 2 * block_rows and _on_one_cpu(columns):
        return _in_blocks(backend, program, block_rows, dict(columns))
    return _at_once(backend, program, columns)


def _on_one_cpu(arrays: Any) -> bool:
    return jax.default_backend() == "cpu" and not meshes.is_partitioned(arrays)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _in_blocks(backend: Backend, program: Program, size: int, columns: Columns) -> Outcome:
    """On the CPU, XLA stores every term that is used twice. In blocks, they stay in the cache."""
    per_row = {n: x for n, x in columns.items() if n in ("y_true", MASK, *program.columns)}
    blocks, rest = divmod(len(columns["y_true"]), size)

    def of_block(number: Array) -> Outcome:
        # Without the barrier, a bfloat16 input is widened whole, ahead of the loop.
        rows, number = lax.optimization_barrier((per_row, number))
        block = {n: lax.dynamic_slice_in_dim(x, number * size, size) for n, x in rows.items()}
        return _at_once(backend, program, {**columns, **block})

    parts = lax.map(of_block, jnp.arange(blocks))
    if rest:
        last = _at_once(backend, program, {**columns, **{n: x[-rest:] for n, x in per_row.items()}})
        parts = jax.tree.map(lambda a, b: jnp.concat([a, b[None]]), parts, last)
    pairs = zip(program.reductions, parts[0], strict=True)
    return [backend.total(x, 0) if r.op == "add" else x.max(0) for r, x in pairs], parts[1].max()


@_in_blocks.defjvp
def _in_blocks_jvp(backend: Backend, program: Program, _: int, primals: Any, tangents: Any) -> Any:
    """The gradient of a loop over slices would copy the whole input for each one."""
    return jax.jvp(partial(_at_once, backend, program), primals, tangents)


def _at_once(backend: Backend, program: Program, columns: Columns) -> Outcome:
    value = Interpreter(backend, columns)
    check_all = len(columns["y_true"]) <= _FEW_ROWS or not program.diagnostic
    fused = [
        r
        for r in program.reductions
        if r.value is not None and r.value.dtype != REAL and not r.shape
    ]
    counts, fault = _fused_integers(fused, program.checks if check_all else program.routine, value)
    done = dict(zip(fused, counts, strict=True))
    results = [done[r] if r in done else backend.reduce(r, value) for r in program.reductions]
    if check_all:
        return results, fault
    suspect = fault > 0
    for position in program.witnesses:
        suspect |= ~jnp.isfinite(results[position]).all()

    def diagnose() -> Array:
        # A new interpreter recomputes the terms, which XLA would otherwise store for this branch.
        found = backend.fault(program.diagnostic, Interpreter(backend, lax.stop_gradient(columns)))
        return jnp.maximum(fault, found) * suspect

    return results, lax.cond(suspect, diagnose, lambda: fault * suspect)


def _fused_integers(
    reductions: Sequence[Reduction], checks: Sequence[Check], value: Interpreter
) -> Outcome:
    """Counts, maxima and checks of single values, reading their inputs once between them."""
    backend = value.backend
    operands = [value.kept(value(r.value)) for r in reductions if r.value is not None]
    ops = [reduction.op for reduction in reductions]
    fault = backend.fault([check for check in checks if check.value.shape], value)
    codes = [value.violations(check) * check.fault for check in checks if not check.value.shape]
    if not operands and not codes:
        return [], fault
    # With no check, zeros still make the reduction variadic, which XLA fuses with its inputs.
    operands.append(reduce(jnp.maximum, codes) if codes else jnp.zeros_like(operands[0]))
    *results, worst = _reduce_together([x.astype(backend.index) for x in operands], [*ops, "max"])
    return results, jnp.maximum(fault, worst)


def _reduce_together(operands: list[Array], ops: Sequence[str]) -> list[Array]:
    """A variadic reduction of non-negative integers. Of floats it is slow, and drifts."""

    def step(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        return [getattr(lax, op)(a, b) for op, a, b in zip(ops, left, right, strict=True)]

    def along(arrays: list[Array], axis: int) -> list[Array]:
        return list(lax.reduce(arrays, [x.dtype.type(0) for x in arrays], step, (axis,)))

    if meshes.is_partitioned(operands):  # The partitioner would gather the operands.
        return [x.sum() if op == "add" else x.max() for op, x in zip(ops, operands, strict=True)]
    rows = len(operands[0])
    if rows <= _FEW_ROWS * _STRIPS or not _on_one_cpu(operands):
        return along(operands, 0)
    whole = rows - rows % _STRIPS  # One result gets one thread, so reduce strips side by side.
    results = along(along([x[:whole].reshape(_STRIPS, -1) for x in operands], 1), 0)
    return step(results, along([x[whole:] for x in operands], 0)) if whole < rows else results


def extremes(x: Array) -> tuple[Array, Array]:
    """Of integers, as one variadic reduction: many times quicker on the CPU than two plain ones."""
    if not _on_one_cpu(x):
        return x.min(), x.max()
    bounds = np.iinfo(x.dtype)
    initial = x.dtype.type(bounds.max), x.dtype.type(bounds.min)
    return lax.reduce(
        (x, x), initial, lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1])), (0,)
    )

"""Runs a program in few passes over memory, whatever XLA would make of it unaided."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ..._typing import Array
from ...graph.program import Check, Parts, Program, Reduction
from ...graph.terms import REAL
from ..base import Backend, Columns
from ..interpreter import Interpreter
from . import integers, meshes
from .columns import ColumnByColumn
from .settings import usual_promotion

_FEW_ROWS = 4096  # Up to here, skipping checks and unrolling rows cost more than they save.
_BLOCK_ELEMENTS = 2**20

Outcome = tuple[list[Array], Array]


def run(backend: Backend, program: Program, columns: Columns) -> Outcome:
    if program.parts is not None and len(columns[program.anchor]) > _FEW_ROWS:
        return _in_parts(backend, program.parts, columns)
    block_rows = max(_BLOCK_ELEMENTS // program.width, *(r.size for r in program.reductions), 1)
    if len(columns[program.anchor]) >= 2 * block_rows and meshes.on_one_cpu(columns):
        return _in_blocks(backend, program, block_rows, dict(columns))
    return _at_once(backend, program, columns)


def _in_parts(backend: Backend, parts: Parts, columns: Columns) -> Outcome:
    results, error_code = run(backend, parts.usual, columns)
    needed = reduce(jnp.logical_or, ((results[at] < level).any() for at, level in parts.floors))

    def rare() -> list[Array]:
        found, _ = run(backend, parts.rare, lax.stop_gradient(columns))
        return [x.astype(backend.real) * needed for x in found]

    def zeros() -> list[Array]:  # By way of the flag, they vary over a mesh as the others do.
        return [jnp.zeros(r.shape, backend.real) * needed for r in parts.rare.reductions]

    return results + lax.cond(needed, rare, zeros), error_code


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _in_blocks(backend: Backend, program: Program, size: int, columns: Columns) -> Outcome:
    """On the CPU, XLA stores every term that is used twice. In blocks, they stay in the cache."""
    per_row = program.per_row(columns)
    blocks, rest = divmod(len(columns[program.anchor]), size)

    def of_block(number: Array) -> Outcome:
        # Without the barrier, a bfloat16 input is widened whole, ahead of the loop.
        rows, number = lax.optimization_barrier((per_row, number))
        block = {n: lax.dynamic_slice_in_dim(x, number * size, size) for n, x in rows.items()}
        return _at_once(backend, program, {**columns, **block})

    stacked = lax.map(of_block, jnp.arange(blocks))
    if rest:
        tail = {name: x[-rest:] for name, x in per_row.items()}
        last = _at_once(backend, program, {**columns, **tail})
        stacked = jax.tree.map(lambda a, b: jnp.concat([a, b[None]]), stacked, last)
    results, error_codes = stacked
    pairs = zip(program.reductions, results, strict=True)
    return [backend.total(x, 0) if r.op == "add" else x.max(0) for r, x in pairs], error_codes.max()


@_in_blocks.defjvp
@usual_promotion()
def _in_blocks_jvp(backend: Backend, program: Program, _: int, primals: Any, tangents: Any) -> Any:
    """The gradient of a loop over slices would copy the whole input for each one."""
    return jax.jvp(partial(_at_once, backend, program), primals, tangents)


def _at_once(backend: Backend, program: Program, columns: Columns) -> Outcome:
    few_rows = len(columns[program.anchor]) <= _FEW_ROWS
    interpreter = Interpreter if few_rows or not meshes.on_one_cpu(columns) else ColumnByColumn
    value, check_all = (
        interpreter(backend, columns, program.anchor),
        few_rows or not program.diagnostic,
    )
    checks = program.checks if check_all else program.routine
    counts, error_code = _counts_and_error_code(program.reductions, checks, value)
    results = [counts[r] if r in counts else backend.reduce(r, value) for r in program.reductions]
    if check_all:
        return results, error_code
    suspect = error_code > 0
    for position in program.witnesses:
        suspect |= ~jnp.isfinite(results[position]).all()

    def diagnose() -> Array:
        # A new interpreter recomputes the terms, which XLA would otherwise store for this branch.
        found = backend.error_code(
            program.diagnostic, Interpreter(backend, lax.stop_gradient(columns))
        )
        return jnp.maximum(error_code, found) * suspect

    return results, lax.cond(suspect, diagnose, lambda: error_code * suspect)


def _counts_and_error_code(
    reductions: Sequence[Reduction], checks: Sequence[Check], value: Interpreter
) -> tuple[dict[Reduction, Array], Array]:
    """The checks, and the reductions of integers without bins, in one pass for each shape."""
    index = value.backend.index
    terms = {
        r: r.value
        for r in reductions
        if r.value is not None and r.value.dtype != REAL and r.index is None
    }
    counts: dict[Reduction, Array] = {}
    error_code = jnp.zeros((), index)
    for shape in sorted({r.shape for r in terms} | {check.value.shape for check in checks}):
        alike = [r for r in terms if r.shape == shape]
        operands = [(r.op, value.kept(value(terms[r])).astype(index)) for r in alike]
        if codes := [value.violations(c) * c.error_code for c in checks if c.value.shape == shape]:
            worst = reduce(jnp.maximum, codes).astype(index)
            operands.append(("max", worst if alike else worst.ravel()))
        results = integers.reduced(operands)
        if codes:
            error_code = jnp.maximum(error_code, results.pop().max())
        counts.update(zip(alike, results, strict=True))
    return counts, error_code

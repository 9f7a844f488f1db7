"""The compiled engine: each program becomes one pass of generated Python, which Numba compiles.

It stands in for a few methods of the NumPy backend, which does whatever it declines.
"""

from functools import cache
from typing import Any

import numba
import numpy as np

from ..._typing import Array
from ...graph.program import Program
from ..base import Columns
from ..numpy.sorting import sort_in_place, sortable
from ..numpy.threads import parallel_map, slices
from .compiler import array_type, compiled
from .programs import CompiledProgram, can_compile

_KEYS_IN_A_SPAN = 2**16


class NumbaEngine:
    def run(self, program: Program, columns: Columns) -> list[Array] | None:
        if self not in program.compiled:
            program.compiled[self] = CompiledProgram(program) if can_compile(program) else None
        return (function := program.compiled[self]) and function(columns)

    def sorted_apart(self, values: Array, flags: Array) -> tuple[Array, Array] | None:
        if (values := sortable(values)).dtype.kind != "f":
            return None
        bits = np.require(values, requirements=["C", "A"]).view(f"u{values.itemsize}")
        keys = np.empty_like(bits)
        count = _split(keys.dtype)(bits, np.ascontiguousarray(flags), keys)
        sort_in_place(keys[:count], keys[count:])
        return keys[:count], keys[count:]

    def searched(self, table: Array, keys: Array, side: str) -> Array:
        counts = np.empty(len(keys), np.int32 if len(table) < 2**31 else np.int64)
        merge = _merge(keys.dtype, counts.dtype)

        def of_span(span: slice) -> None:
            some = keys[span]
            starts = table.searchsorted(some[len(some) // 4 * np.arange(4)], side)
            merge(table, some, starts, side == "right", counts[span])

        parallel_map(of_span, slices(len(keys), _KEYS_IN_A_SPAN))
        return counts


@cache
def _split(dtype: Any) -> Any:
    signature = (array_type(dtype), array_type(np.bool_), array_type(dtype, readonly=False))
    return compiled("def kernel(bits, flags, keys): return split(bits, flags, keys)", signature)


@cache
def _merge(dtype: Any, counts: Any) -> Any:
    keys, arguments = array_type(dtype), "table, keys, starts, inclusive, counts"
    signature = (keys, keys, array_type(np.int64), numba.boolean)
    source = f"def kernel({arguments}): merge({arguments})"
    return compiled(source, (*signature, array_type(counts, readonly=False)))


ENGINE = NumbaEngine()

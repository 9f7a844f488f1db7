"""Runs a program's compiled kernels on blocks of rows, on several threads, in bounded memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import compress
from math import ceil, inf, isfinite
from typing import Any

import numba
import numpy as np

from ..._typing import Array
from ...graph.program import MASK, Program, Reduction
from ...graph.terms import in_order
from ..base import Columns
from ..numpy.blocks import combined
from ..numpy.halves import from_bfloat16
from ..numpy.threads import parallel_map, slices
from .compiler import array_type, compiled
from .expressions import is_compilable
from .loops import kind_of
from .source import Output, Source

_ARRAYS = {np.ndarray}
_BRIEF = 2**21  # Operations. Fewer are done before a second thread has woken up.
_SPAN_ENTRIES = 2**19
_COPIED_ENTRIES = 2**18  # At once, on each thread, of a column that is not an array.
_COPYING_THREADS = 4
_MOST_SPANS = 128
_RESULT_BYTES = 16 * 2**20  # Of all spans together.
_MOST_CANCELLATION = 1000  # In a shortcut. It leaves a few roundings at under 1e-6 and 1e-12.


def can_compile(program: Program) -> bool:
    terms = (x for r in _with_shortcuts(program) for x in (r.value, r.index) if x is not None)
    return all(map(is_compilable, in_order([*terms, *(x.value for x in program.routine)])))


def _with_shortcuts(program: Program) -> list[Reduction]:
    """The reductions, in their rough forms; and then the scale of each of those."""
    rough = [replace(r, value=r.shortcut.rough) if r.shortcut else r for r in program.reductions]
    return rough + [replace(r, value=r.shortcut.scale) for r in program.reductions if r.shortcut]


class CompiledProgram:
    """Gives the results; or None, for NumPy to find out what is wrong, or to take more care."""

    def __init__(self, program: Program) -> None:
        self._program, self._reductions = program, _with_shortcuts(program)
        terms = (x for r in self._reductions for x in (r.value, r.index) if x is not None)
        read = [x.args[0] for x in in_order([*terms, *program.terms]) if x.op == "column"]
        self._names = list(dict.fromkeys([program.anchor, *read]))
        self._masked_names = list(dict.fromkeys([*self._names, MASK]))
        self._kernels: dict[tuple[Any, ...], _Kernel] = {}
        self._rough = [at for at, r in enumerate(program.reductions) if r.shortcut]
        size = 16 * sum(r.size for r in self._reductions)
        self._most_spans = max(min(_RESULT_BYTES // (size + 1), _MOST_SPANS), 1)
        # Each span pays for all the bins.
        self._span_rows = max(_SPAN_ENTRIES, size // 8) // program.width or 1

    def __call__(self, columns: Columns) -> list[Array] | None:
        names = self._masked_names if MASK in columns else self._names
        arrays = [columns[name] for name in names]
        kernel: _Kernel | None
        try:
            kernel = self._kernels[tuple([(x.dtype, x.flags.num) for x in arrays])]
        except (KeyError, AttributeError):  # A first call; or a column that is made in blocks.
            kernel = self._kernel(names, arrays) if set(map(type, arrays)) == _ARRAYS else None
        if kernel is None or (rows := len(arrays[0])) > kernel.few_rows:
            results = self._in_spans(names, arrays, columns, None if kernel else _COPYING_THREADS)
        else:
            out = kernel.empty()
            results = kernel.results(out) if kernel.add(out, arrays, columns, 0, rows) else None
        return None if results is None else self._checked(results)

    def _in_spans(
        self, names: list[str], arrays: list[Array], columns: Columns, threads: int | None
    ) -> list[Array] | None:
        rows = len(arrays[0])
        count = min(2 * ceil(rows / (2 * self._span_rows)), self._most_spans)
        spans = slices(rows, ceil(rows / count)) if rows else []
        failed: list[slice] = []

        def of_span(span: slice) -> list[Array] | None:
            results = None if failed else self._of_span(names, arrays, columns, span)
            failed.extend([span] * (results is None))
            return results

        parts: list[Any] = parallel_map(of_span, spans, threads)
        if failed or not parts:
            return None
        return reduce(lambda a, b: list(map(combined, self._reductions, a, b)), parts)

    def _of_span(
        self, names: list[str], arrays: list[Array], columns: Columns, span: slice
    ) -> list[Array] | None:
        in_place = [_bits(x) for x in arrays]
        is_whole = all(isinstance(x, np.ndarray) for x in in_place)
        step = span.stop if is_whole else max(_COPIED_ENTRIES // self._program.width, 1)
        bfloat16 = tuple([x is not y for x, y in zip(arrays, in_place, strict=True)])
        out = kernel = None
        for rows in slices(span.stop, step, span.start):
            # A slice of column-major rows would be strided, and take a slower kernel.
            block = in_place if is_whole else [np.asarray(x[rows]) for x in in_place]
            ends = (rows.start, rows.stop) if is_whole else (0, len(block[0]))
            if (kernel := self._kernel(names, block, bfloat16)) is None:
                return None
            out = kernel.empty() if out is None else out
            if not kernel.add(out, block, columns, *ends):
                return None
        return None if kernel is None else kernel.results(out)

    def _kernel(
        self, names: list[str], arrays: list[Array], bfloat16: tuple[bool, ...] = ()
    ) -> "_Kernel | None":
        key = (*[(x.dtype, x.flags.num) for x in arrays], *bfloat16 * any(bfloat16))
        if key not in self._kernels and all(x.flags.aligned and x.dtype.isnative for x in arrays):
            dtypes = {name: x.dtype.name for name, x in zip(names, arrays, strict=True)}
            dtypes |= dict.fromkeys(compress(names, bfloat16), "bfloat16")
            self._kernels[key] = _Kernel(self._program, self._reductions, dtypes, arrays)
        return self._kernels.get(key)

    def _checked(self, results: list[Array]) -> list[Array] | None:
        for at in self._program.witnesses:
            if not isfinite(np.add.reduce(x, None) if (x := results[at]).ndim else x):
                return None
        for at in reversed(self._rough):
            most = _MOST_CANCELLATION * results[at]
            if not ((results.pop() <= most) & (most < inf)).all():
                return None
        return results


def _bits(x: Array) -> Array:
    """The integers that a bfloat16 tensor came as; or the column itself."""
    return x.arrays[0] if getattr(x, "function", None) is from_bfloat16 else x


class _Kernel:
    """A program, compiled for arrays of these dtypes and layouts."""

    def __init__(
        self,
        program: Program,
        reductions: list[Reduction],
        dtypes: dict[str, str],
        arrays: list[Array],
    ) -> None:
        layouts = [
            "C" if x.flags.c_contiguous else "F" if x.flags.f_contiguous else "A" for x in arrays
        ]
        source = Source(program, reductions, dtypes, column_major="F" in layouts)
        self._tile = source.tile
        self._constants, self._size = tuple(source.constants.values()), source.size
        self._outputs = list(zip(reductions, source.outputs, strict=True))
        self._has_counts = any(x.is_counts for x in source.outputs)
        self._maxima = [
            (slice(x.start, x.start + r.size), r.identity) for r, x in self._outputs if r.identity
        ]
        self._are_scalars = all(not r.shape and not x.has_errors for r, x in self._outputs)
        self._halves = [at for at, x in enumerate(dtypes.values()) if x.endswith("float16")]
        self._parameters = [(x.args[0], _converter(x)) for x in source.parameters]
        self.few_rows = _BRIEF // (source.cost + 1)

        def of_constant(x: Any) -> Any:
            if isinstance(x, np.ndarray):
                return array_type(x.dtype)
            return numba.from_dtype(np.dtype(type(x)))

        columns = (
            array_type(np.uint16 if at in self._halves else x.dtype, x.ndim, layout)
            for at, (x, layout) in enumerate(zip(arrays, layouts, strict=True))
        )
        examples = (convert(np.zeros(())) for _, convert in self._parameters)
        outputs = (array_type(x, readonly=False) for x in (np.float64, np.int64))
        signature = (*[numba.int64] * 3, *outputs, *map(of_constant, self._constants))
        self._function = compiled(
            source.text(), (*signature, *columns, *map(of_constant, examples))
        )

    def empty(self) -> Array:
        out = np.zeros(self._size)
        for span, lowest in self._maxima:
            out[span] = lowest
        return out

    def add(self, out: Array, arrays: list[Array], columns: Columns, begin: int, end: int) -> bool:
        arrays = arrays.copy()
        for at in self._halves:
            arrays[at] = arrays[at].view(np.uint16)
        counts = out.view(np.int64) if self._has_counts else _NO_COUNTS
        for name, convert in self._parameters:
            arrays.append(convert(columns[name]))
        return self._function(begin, end, self._tile, out, counts, *self._constants, *arrays)

    def results(self, out: Array) -> list[Array]:
        if self._are_scalars:
            return [out[at] for at in range(self._size)]
        return [_result(out, reduction, output) for reduction, output in self._outputs]


_NO_COUNTS = np.zeros(0, np.int64)


def _converter(parameter: Any) -> Callable[[Any], Any]:
    kind = kind_of(parameter)
    if parameter.shape:
        return lambda x: np.asarray(x, kind).ravel()
    return {"float64": float, "bool_": bool}.get(kind, int)


def _result(out: Array, reduction: Reduction, output: Output) -> Array:
    start, has_errors, is_counts = output
    if not reduction.shape and not has_errors:
        return out[start]
    stop = start + reduction.size
    x = out[start:stop].view(np.int64) if is_counts else out[start:stop]
    if has_errors:
        np.add(x, out[stop : stop + len(x)], out=x, where=np.isfinite(x))
    return x.reshape(reduction.shape)[()]

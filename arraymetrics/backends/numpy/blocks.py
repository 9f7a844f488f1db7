"""Runs programs on cache-sized blocks of rows, on several threads, in bounded memory."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

import numpy as np

from ..._typing import Array
from ..interpreter import Interpreter
from ..portable import Backend, Columns
from ..program import MASK, Program
from ..terms import Term, in_order
from .kernels import Kernel, mapping_kernel, reducing_kernel
from .threads import parallel_map, slices

_BLOCK_BYTES = 2**20  # Of one temporary. With much less, threads queue for the interpreter lock.
_SCRATCH_BYTES = 24 * 2**20  # Of all threads together.
_FEW_ELEMENTS = 4096  # Up to here float32 saves no time.
_MOST_SPANS = 128

# glibc returns freed memory to the system, to be faulted in again for the next block, until it has
# once seen an allocation this large come and go. The pages are never touched.
np.empty(2**23, np.uint8)

Outcome = tuple[list[Array], Any]


def _block(columns: Columns, names: Sequence[str], rows: slice) -> dict[str, Array]:
    block = dict(columns)
    for name in names:
        x = columns[name][rows]
        block[name] = x if x.ndim > 1 or x.strides[0] == x.itemsize else x.copy()
    return block


class BlockedProgram:
    """A program, compiled for NumPy. Blocks are cut and added up alike for any thread count."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self._program, self._backend = program, backend
        self._names = program.columns
        self._wide = reducing_kernel(program, np.float64, backend, rough=True)
        self._combine = [np.add if r.op == "add" else np.maximum for r in program.reductions]
        self._result_size = sum(reduction.size for reduction in program.reductions)
        self._has_shortcuts = any(reduction.shortcut for reduction in program.reductions)
        width = program.width
        kernel = self._narrow if program.narrow else self._wide
        self._few_rows = _FEW_ELEMENTS // width
        # Every block pays for a full set of bins, so it should have about as many rows as that.
        bins = max((r.size for r in program.reductions if r.index is not None), default=0)
        self._block_rows = max(_BLOCK_BYTES // kernel.row_bytes, bins // width, 1)
        self._threads = max(_SCRATCH_BYTES // (self._block_rows * kernel.peak_row_bytes), 1)

    @cached_property
    def _narrow(self) -> Kernel:
        kernel = reducing_kernel(self._program, np.float32, self._backend, rough=True)
        watched = np.errstate(over="raise", under="raise")(kernel.function)
        return kernel._replace(function=watched)

    @cached_property
    def _exact(self) -> Kernel:
        return reducing_kernel(self._program, np.float64, self._backend, rough=False)

    def __call__(self, columns: Columns) -> Outcome:
        rows = len(columns["y_true"])
        if rows <= self._few_rows and MASK not in columns:
            return self._reduce(self._wide, columns, rows)
        kernel = self._first_choice(columns) if rows > self._few_rows else self._wide
        if rows <= self._block_rows:
            return self._reduce_block(kernel, columns, slice(0, rows))
        blocks = 2 * ceil(rows / (2 * self._block_rows))  # Of one size, to share out evenly.
        block_rows = ceil(rows / blocks)
        spans = max(min(_MOST_SPANS, _SCRATCH_BYTES // (32 * self._result_size + 1)), 2)
        faulty: list[int] = []

        def reduce_span(span: slice) -> Outcome:
            outcome = None
            for block in slices(span.stop, block_rows, span.start):
                # A fault further up settles the matter, whatever this span holds.
                if faulty and min(faulty) < block.start:
                    break
                outcome = self._merged(outcome, self._reduce_block(kernel, columns, block))
                if outcome[1]:
                    faulty.append(block.start)
            return outcome or ([], 0)

        work = slices(rows, block_rows * ceil(blocks / spans))
        outcome, *others = parallel_map(reduce_span, work, self._threads)
        for other in others:
            outcome = self._merged(outcome, other)
        return outcome

    def _merged(self, first: Outcome | None, second: Outcome) -> Outcome:
        if first is None or first[1] or second[1]:
            return first if first and first[1] else second
        pairs = zip(self._combine, first[0], second[0], strict=True)
        return [a + b if combine is np.add else combine(a, b) for combine, a, b in pairs], 0

    def _first_choice(self, columns: Columns) -> Kernel:
        """Float32 if it will do. The first rows show whether a shortcut is likely to fail in it."""
        if self._program.narrow and self._has_shortcuts:
            head = slice(0, self._few_rows)
            try:
                self._narrow.function(_block(columns, self._names, head), head.stop)
            except FloatingPointError:
                return self._wide
        return self._narrow if self._program.narrow else self._wide

    def _reduce_block(self, kernel: Kernel, columns: Columns, span: slice) -> Outcome:
        block, rows = _block(columns, self._names, span), span.stop - span.start
        if MASK in columns:
            kept = columns[MASK][span].astype(bool, copy=False).nonzero()[0]
            if not len(kept):
                return self._zeros(), 0
            block.update((name, block[name].take(kept, 0)) for name in self._names)
            rows = len(kept)
            if MASK not in self._names:
                del block[MASK]
        return self._reduce(kernel, block, rows)

    def _reduce(self, kernel: Kernel, block: Columns, rows: int) -> Outcome:
        try:
            results, proven = kernel.function(block, rows)
        except FloatingPointError:  # A term was beyond the range of float32, or a shortcut failed.
            return self._reduce(self._exact if kernel is self._wide else self._wide, block, rows)
        return (results, 0) if proven else self._diagnose(results, block)

    def _diagnose(self, results: list[Array], block: Columns) -> Outcome:
        fault = int(self._backend.fault(self._program.checks, Interpreter(self._backend, block)))
        return (self._zeros(), fault) if fault else (results, 0)

    def _zeros(self) -> list[Array]:
        return [np.zeros(reduction.shape)[()] for reduction in self._program.reductions]


def evaluate(backend: Backend, terms: tuple[Term, ...], columns: Columns) -> list[Array]:
    """Each term's value for every row. An input that is asked for as it is, is not copied."""
    kernel, names, block_rows = _mapping(backend, terms)
    rows = len(columns["y_true"])
    if rows <= block_rows:
        return kernel.function(columns, rows)
    computed = tuple(term for term in terms if term.op != "column")
    kernel, names, _ = _mapping(backend, computed)
    first = kernel.function(_block(columns, names, slice(0, 1)), 1)
    results = [np.empty((rows, *x.shape[1:]), x.dtype, order="F") for x in first]

    def fill(span: slice) -> None:
        block = kernel.function(_block(columns, names, span), span.stop - span.start)
        for result, x in zip(results, block, strict=True):
            result[span] = x

    parallel_map(fill, slices(rows, block_rows) if computed else [])
    values = dict(zip(computed, results, strict=True))
    return [values[x] if x in values else np.asarray(columns[x.args[0]]) for x in terms]


@lru_cache(maxsize=256)
def _mapping(backend: Backend, terms: tuple[Term, ...]) -> tuple[Kernel, list[str], int]:
    ordered, kernel = list(in_order(terms)), mapping_kernel(terms, backend)
    names = [term.args[0] for term in ordered if term.op == "column"]
    return kernel, names, max(_BLOCK_BYTES // kernel.row_bytes, 1)

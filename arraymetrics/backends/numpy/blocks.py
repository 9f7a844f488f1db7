"""Runs programs on cache-sized blocks of rows, on several threads, in bounded memory."""

from functools import reduce
from math import ceil

import numpy as np

from ..._cache import cached
from ..._typing import Array
from ...graph.program import MASK, Program, Reduction
from ...graph.terms import Term, in_order
from ..base import Backend, Columns
from .attempts import Attempts, Outcome, block_of
from .kernels import mapping_kernel
from .source import Kernel
from .sums import CHUNK
from .threads import parallel_map, slices

_BLOCK_BYTES = 2**20  # Of one temporary. With less, threads queue for the interpreter lock.
_BRIEF_BYTES = 6 * 2**20  # Of all passes. For less, a second thread wakes up too late to help.
_SCRATCH_BYTES = 24 * 2**20  # Of all threads together.
_MOST_SPANS = 128
_USEFUL_THREADS = 6  # Blocks are lengthened only as far as leaves room for so many.


class BlockedProgram:
    """A program, compiled for NumPy. Blocks are cut and added up alike for any thread count."""

    def __init__(self, program: Program, backend: Backend) -> None:
        self._program, self._attempts = program, Attempts(program, backend)
        result_bytes = 8 * sum(reduction.size for reduction in program.reductions)
        self._least_rows = 1
        self._most_spans = max(min(_MOST_SPANS, _SCRATCH_BYTES // (16 * result_bytes + 1)), 2)
        bins = max((r.size for r in program.reductions if r.index is not None), default=0)
        if 8 * bins > 2 * _BLOCK_BYTES:
            # Each block pays for all the bins, and threads would evict each other's from the cache.
            self._least_rows, self._most_spans = max(bins // program.width, 1), 1
        # A span holds its results so far, those of a block, and a temporary of their size.
        self._scratch_bytes = max(
            _SCRATCH_BYTES - 3 * self._most_spans * result_bytes, _SCRATCH_BYTES // 4
        )

    def __call__(self, columns: Columns) -> Outcome:
        attempts, rows = self._attempts, len(columns[self._program.anchor])
        if rows <= self._program.few_rows and MASK not in columns:
            return attempts.on_block(attempts.wide, columns, rows)
        kernel = attempts.first_choice(columns, rows)
        size = rows * kernel.row_bytes
        brief = size <= _BLOCK_BYTES or size * kernel.passes <= _BRIEF_BYTES
        if brief or rows <= self._least_rows:
            return attempts.on_span(kernel, columns, slice(0, rows))
        row_bytes = kernel.peak_row_bytes
        if MASK in columns:  # The kept rows' numbers, and a copy of each column.
            row_bytes += 8 + sum(columns[name].dtype.itemsize for name in self._program.columns)
        room = self._scratch_bytes // row_bytes
        blocks = _cut(rows, max(_longest_block(kernel, rows, room), self._least_rows))
        return self._in_parallel(kernel, columns, blocks, room)

    def _in_parallel(
        self, kernel: Kernel, columns: Columns, blocks: list[slice], room: int
    ) -> Outcome:
        """On as many threads as there is ``room`` for, in rows."""
        failed: list[int] = []

        def of_block(block: slice) -> Outcome:
            if failed and min(failed) < block.start:  # An earlier block has an error to report.
                return [], 1
            outcome = self._attempts.on_span(kernel, columns, block)
            if outcome[1]:
                failed.append(block.start)
            return outcome

        def of_span(span: slice) -> Outcome:
            return reduce(self._merged, map(of_block, blocks[span]))

        spans = slices(len(blocks), ceil(len(blocks) / self._most_spans))
        threads = max(room // blocks[0].stop, 2)
        return reduce(self._merged, parallel_map(of_span, spans, threads))

    def _merged(self, first: Outcome, second: Outcome) -> Outcome:
        if first[1] or second[1]:
            return first if first[1] else second
        return list(map(_combined, self._program.reductions, first[0], second[0])), 0


def _combined(reduction: Reduction, a: Array, b: Array) -> Array:
    if reduction.op == "max":
        return np.maximum(a, b)
    return np.add(a, b, out=a) if a.ndim and a.dtype == b.dtype else a + b


def _longest_block(kernel: Kernel, rows: int, room: int) -> int:
    """Twice the usual length is quicker, if all the threads that have work then fit in the room."""
    usual = max(_BLOCK_BYTES // kernel.row_bytes, 1)
    threads = min(ceil(rows / (2 * usual)), _USEFUL_THREADS)
    return min(max(room // threads, usual), 2 * usual, room // 2)


def _cut(rows: int, longest: int) -> list[slice]:
    """An even number of blocks, of whole chunks if they are long."""
    length = ceil(rows / (2 * ceil(rows / (2 * longest))))
    return slices(rows, length + -length % CHUNK if length > 16 * CHUNK else length)


def evaluate(backend: Backend, terms: tuple[Term, ...], columns: Columns) -> list[Array]:
    """Each term's value for every row. An input that is asked for as it is, is not copied."""
    kernel, names, block_rows = _mapping(backend, terms)
    rows = len(columns[names[0]])
    if rows <= block_rows:
        return kernel.function(columns, rows)
    computed = tuple(term for term in terms if term.op != "column")
    kernel, names, _ = _mapping(backend, computed)
    first = kernel.function(block_of(columns, names, slice(0, 1)), 1)
    results = [np.empty((rows, *x.shape[1:]), x.dtype, order="F") for x in first]

    def fill(span: slice) -> None:
        block = kernel.function(block_of(columns, names, span), span.stop - span.start)
        for result, x in zip(results, block, strict=True):
            result[span] = x

    parallel_map(fill, slices(rows, block_rows) if computed else [])
    values = dict(zip(computed, results, strict=True))
    return [values[x] if x in values else np.asarray(columns[x.args[0]]) for x in terms]


@cached
def _mapping(backend: Backend, terms: tuple[Term, ...]) -> tuple[Kernel, list[str], int]:
    ordered, kernel = list(in_order(terms)), mapping_kernel(terms, backend)
    names = [term.args[0] for term in ordered if term.op == "column"]
    return kernel, names, max(_BLOCK_BYTES // kernel.row_bytes, 1)

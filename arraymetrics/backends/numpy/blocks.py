"""Runs programs on cache-sized blocks of rows, on several threads, in bounded memory."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from ..._typing import Array
from ..interpreter import Interpreter
from ..portable import Backend, Columns
from ..program import MASK, Program
from ..terms import Term, in_order
from .blanking import KEEP, blanked
from .kernels import mapping_kernel, reducing_kernel
from .source import Kernel
from .sums import CHUNK
from .threads import parallel_map, slices

_BLOCK_BYTES = 2**21  # Of one temporary. With much less, threads queue for the interpreter lock.
_HEAD_START_BYTES = 2**21  # What the calling thread gets through while another wakes up.
_SCRATCH_BYTES = 24 * 2**20  # Of all threads together.
_MOST_SPANS = 128

# glibc returns freed memory to the system, to be faulted in again for the next block, until it has
# once seen an allocation this large come and go. The pages are never touched.
np.empty(2**24, np.uint8)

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
        self._result_size = sum(reduction.size for reduction in program.reductions)
        self._has_shortcuts = any(reduction.shortcut for reduction in program.reductions)
        self._few_rows = program.few_rows
        # Every block pays for a full set of bins, so it should have about as many rows as that.
        bins = max((r.size for r in program.reductions if r.index is not None), default=0)
        self._least_rows = max(bins // program.width, 1)

    @cached_property
    def _narrow(self) -> Kernel:
        kernel = reducing_kernel(self._program, np.float32, self._backend, rough=True)
        watched = np.errstate(over="raise", under="raise")(kernel.function)
        return kernel._replace(function=watched)

    @cached_property
    def _exact(self) -> Kernel:
        return reducing_kernel(self._program, np.float64, self._backend, rough=False)

    @cached_property
    def _blanked(self) -> "BlockedProgram | None":
        program = blanked(self._program)
        return None if program is None else BlockedProgram(program, self._backend)

    def __call__(self, columns: Columns) -> Outcome:
        rows = len(columns["y_true"])
        if rows <= self._few_rows:
            if MASK not in columns:
                return self._reduce(self._wide, columns, rows)
            return self._reduce_block(self._wide, columns, slice(0, rows))
        kernel = self._first_choice(columns)
        size = rows * kernel.row_bytes
        brief = 2 * size <= _BLOCK_BYTES or size * kernel.passes <= 3 * _HEAD_START_BYTES
        if brief or rows <= self._least_rows:
            return self._reduce_block(kernel, columns, slice(0, rows))
        blocks = self._blocks(kernel, rows)
        faulty: list[int] = []

        def reduce_span(span: Sequence[slice]) -> Outcome:
            outcome = None
            for block in span:
                # A fault further up settles the matter, whatever this span holds.
                if faulty and min(faulty) < block.start:
                    break
                outcome = self._merged(outcome, self._reduce_block(kernel, columns, block))
                if outcome[1]:
                    faulty.append(block.start)
            return outcome or ([], 0)

        most = max(min(_MOST_SPANS, _SCRATCH_BYTES // (32 * self._result_size + 1)), 2)
        spans = [blocks[span] for span in slices(len(blocks), ceil(len(blocks) / most))]
        threads = max(_SCRATCH_BYTES // (blocks[0].stop * kernel.peak_row_bytes), 2)
        outcome, *others = parallel_map(reduce_span, spans, threads)
        for other in others:
            outcome = self._merged(outcome, other)
        return outcome

    def _blocks(self, kernel: Kernel, rows: int) -> list[slice]:
        """An even number. The caller takes the first, which is longer, so that it ends last."""
        longest = max(_BLOCK_BYTES // kernel.row_bytes, self._least_rows)
        head_start = min(_HEAD_START_BYTES // (kernel.row_bytes * kernel.passes), rows // 3)
        count = 2 * ceil((rows - head_start) / (2 * longest))
        length = ceil((rows - head_start) / count)
        length -= length % CHUNK if length > CHUNK * count * 16 else 0
        cuts = range(rows - length * (count - 1), rows, length)
        return [slice(*ends) for ends in pairwise([0, *(x for x in cuts if x > 0), rows])]

    def _merged(self, first: Outcome | None, second: Outcome) -> Outcome:
        if first is None or first[1] or second[1]:
            return first if first and first[1] else second
        parts = zip(self._program.reductions, first[0], second[0], strict=True)
        return [a + b if r.op == "add" else np.maximum(a, b) for r, a, b in parts], 0

    def _first_choice(self, columns: Columns) -> Kernel:
        """Float32 if it will do. The first rows show whether a shortcut is likely to fail in it."""
        if not self._program.narrow:
            return self._wide
        if self._has_shortcuts and len(columns["y_true"]) > 8 * self._few_rows:
            head = slice(0, self._few_rows)
            try:
                self._narrow.function(_block(columns, self._names, head), head.stop)
            except FloatingPointError:
                return self._wide
        return self._narrow

    def _reduce_block(self, kernel: Kernel, columns: Columns, span: slice) -> Outcome:
        block, rows = _block(columns, self._names, span), span.stop - span.start
        if MASK in columns:
            keep = columns[MASK][span].astype(bool, copy=False)
            if rows > self._few_rows and (results := self._in_place(kernel, block, keep)):
                return results, 0
            kept = keep.nonzero()[0]
            if not len(kept):
                return self._zeros(), 0
            block.update((name, block[name].take(kept, 0, mode="wrap")) for name in self._names)
            rows = len(kept)
            if MASK not in self._names:
                del block[MASK]
        return self._reduce(kernel, block, rows)

    def _in_place(self, kernel: Kernel, block: Columns, keep: Array) -> list[Array] | None:
        """The results without gathering the kept rows, if the masked ones do not get in the way."""
        if self._blanked is None or 4 * np.count_nonzero(keep) < len(keep):
            return None
        kernel = self._blanked._wide if kernel is self._wide else self._blanked._narrow
        try:
            results, proven = kernel.function({**block, KEEP: keep}, len(keep))
        except FloatingPointError:
            return None
        return results if proven else None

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
    return kernel, names, max(_BLOCK_BYTES // (2 * kernel.row_bytes), 1)

"""Reduces one block of rows in the cheapest way that turns out to be right.

Float32 is tried before float64, a shortcut before the exact term, and blanking the masked rows
before gathering the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._cache import lazy_property
from ..._typing import Array
from ...graph.program import MASK, Program
from ..base import Backend, Columns
from ..interpreter import Interpreter
from .blanking import KEEP, blanked
from .kernels import reducing_kernel
from .source import Kernel
from .threads import slices

Outcome = tuple[list[Array], Any]
"""The result of each reduction, and the highest error code or 0."""


def block_of(columns: Columns, names: Sequence[str], rows: slice) -> dict[str, Array]:
    block = dict(columns)
    for name in names:
        x = columns[name][rows]
        block[name] = x if x.ndim > 1 or x.strides[0] == x.itemsize else x.copy()
    return block


class Attempts:
    def __init__(self, program: Program, backend: Backend) -> None:
        self._program, self._backend, self._names = program, backend, program.columns
        self._has_shortcuts = any(reduction.shortcut for reduction in program.reductions)
        self.wide = reducing_kernel(program, np.float64, backend, rough=True)

    @lazy_property
    def narrow(self) -> Kernel:
        kernel = reducing_kernel(self._program, np.float32, self._backend, rough=True)
        watched = np.errstate(over="raise", under="raise")(kernel.function)
        return kernel._replace(function=watched)

    @lazy_property
    def _exact(self) -> Kernel:
        return reducing_kernel(self._program, np.float64, self._backend, rough=False)

    @lazy_property
    def _blanked(self) -> "Attempts | None":
        program = blanked(self._program)
        return None if program is None else Attempts(program, self._backend)

    def first_choice(self, columns: Columns, rows: int) -> Kernel:
        """Float32 if it will do. The first rows show whether a shortcut is likely to fail in it."""
        few_rows = self._program.few_rows
        if rows <= few_rows or not self._program.narrow:
            return self.wide
        if self._has_shortcuts and rows > 8 * few_rows > 0:
            try:
                self.narrow.function(block_of(columns, self._names, slice(few_rows)), few_rows)
            except FloatingPointError:
                return self.wide
        return self.narrow

    def on_span(self, kernel: Kernel, columns: Columns, span: slice) -> Outcome:
        block, rows = block_of(columns, self._names, span), span.stop - span.start
        if MASK not in columns:
            return self.on_block(kernel, block, rows)
        keep = columns[MASK][span].astype(bool, copy=False)
        if rows > self._program.few_rows and (results := self._blanking(kernel, block, keep)):
            return results, 0
        kept = keep.nonzero()[0]
        if not len(kept):
            return self._of_no_rows(), 0
        block.update((name, block[name].take(kept, 0, mode="wrap")) for name in self._names)
        if MASK not in self._names:
            del block[MASK]
        return self.on_block(kernel, block, len(kept))

    def on_block(self, kernel: Kernel, block: Columns, rows: int) -> Outcome:
        """For rows that are all kept."""
        try:
            results, proven = kernel.function(block, rows)
        except FloatingPointError:  # A term was beyond the range of float32, or a shortcut failed.
            return self.on_block(self._exact if kernel is self.wide else self.wide, block, rows)
        if proven:
            return results, 0
        # The interpreter keeps every term, so it gets few rows at a time.
        pieces = slices(rows, 8 * max(self._program.few_rows, 1))
        error_code = max(self._error_code(block_of(block, self._names, piece)) for piece in pieces)
        return (self._of_no_rows(), error_code) if error_code else (results, 0)

    def _error_code(self, block: Columns) -> int:
        return int(
            self._backend.error_code(self._program.checks, Interpreter(self._backend, block))
        )

    def _blanking(self, kernel: Kernel, block: Columns, keep: Array) -> list[Array] | None:
        """None if most rows are masked, or if they get in the way."""
        if 4 * (kept := int(np.count_nonzero(keep))) < len(keep):
            return None
        if self._blanked is None:
            return self._counting_zeros(kernel, block, keep, len(keep) - kept)
        kernel = self._blanked.wide if kernel is self.wide else self._blanked.narrow
        try:
            results, proven = kernel.function({**block, KEEP: keep}, len(keep))
        except FloatingPointError:
            return None
        return results if proven else None

    def _counting_zeros(
        self, kernel: Kernel, block: Columns, keep: Array, masked: int
    ) -> list[Array] | None:
        """For counts of labels: masked rows become zeros, whose counts are then taken off again."""
        columns = {name: block[name] for name in self._names}
        are_counts = all(r.op == "add" and r.value is None for r in self._program.reductions)
        if MASK in columns or not are_counts:
            return None
        if any(x.dtype.kind not in "iu" or x.ndim > 1 for x in columns.values()):
            return None
        zeros = {name: np.zeros(1, x.dtype) for name, x in columns.items()}
        of_zero, is_label = kernel.function({**block, **zeros}, 1)
        if not is_label:
            return None
        zeroed = {name: x * keep for name, x in columns.items()}
        results, proven = kernel.function({**block, **zeroed}, len(keep))
        return [x - masked * y for x, y in zip(results, of_zero, strict=True)] if proven else None

    def _of_no_rows(self) -> list[Array]:
        return [np.full(r.shape, r.identity, np.float64)[()] for r in self._program.reductions]

"""The steps of a recording. Each is given the arrays so far, and appends those that it makes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import cupy
import numpy as np

from ..._typing import Array
from ...graph.terms import INDEX, Shape, Term
from ..base import Backend
from ..interpreter import Interpreter
from . import deferred
from .deferred import Deferred
from .expressions import Scope, Stored, Unit
from .launch import BLOCK, MOST_BLOCKS, fixed, generated
from .placement import Placement
from .rows import RowKernel

Step = Callable[[list[Array]], None]

FEW_PARTIALS = 32
"""Up to here, whoever reads a result combines its partials, which saves a launch."""

# No float accumulator then takes enough additions to drift by 1e-12, and no counter can wrap.
_MOST_ROWS_OF_A_BLOCK = 2**16
_MANY_ENTRIES = 1024
_FLOAT64 = np.dtype(np.float64)


def reducing(kernels: Sequence[RowKernel], placed: Placement, length: Stored) -> Step:
    """Appends the partials and the global bins."""
    block, tile = kernels[0].geometry.block, kernels[0].geometry.tile
    launches = [(rows.kernel, [x.slot for x in rows.inputs]) for rows in kernels]
    entries, words = placed.partials, placed.global_words
    # Every block clears and writes out all its bins.
    most = MOST_BLOCKS // 3 if entries > _MANY_ENTRIES else MOST_BLOCKS

    def step(arrays: list[Array]) -> None:
        count = arrays[length.slot].shape[0]
        blocks = max(min(-(-count // tile), most), -(-count // _MOST_ROWS_OF_A_BLOCK), 1)
        partials = cupy.ndarray((entries, blocks), _FLOAT64)
        bins = cupy.zeros(words, _FLOAT64) if words else partials
        if words > placed.global_sums:
            bins[placed.global_sums :].fill(-np.inf)
        for kernel, slots in launches:
            kernel((blocks,), block, count, 0, [partials, bins, *[arrays[slot] for slot in slots]])
        arrays += (combined(partials, placed.sums) if blocks > FEW_PARTIALS else partials, bins)

    return step


def combined(partials: Array, sums: int, shares: int = 1) -> Array:
    """So many ``shares`` of each row: the sum for the first rows, the maximum for the others."""
    entries, count = partials.shape
    result = cupy.ndarray((entries, shares), _FLOAT64)
    fixed("partials", 2, block=BLOCK)((entries, shares), BLOCK, count, sums, [partials, result])
    return result


def mapping(rows: RowKernel, outputs: Sequence[tuple[Shape, str]], length: Stored) -> Step:
    """Appends an array for each output, of which the shape of a row and the dtype are given."""
    kernel, block, tile = rows.kernel, rows.geometry.block, rows.geometry.tile

    def step(arrays: list[Array]) -> None:
        count = arrays[length.slot].shape[0]
        results = [cupy.ndarray((count, *shape), dtype) for shape, dtype in outputs]
        blocks = max(min(-(-count // tile), MOST_BLOCKS), 1)
        kernel((blocks,), block, count, 0, results + [arrays[x.slot] for x in rows.inputs])
        arrays += results

    return step


def storing(values: Sequence[Deferred]) -> Step:
    """Appends each deferred array, computed, in float64. They are views of a single buffer."""
    whole = deferred.concat([deferred.reshape(x, (-1,)) for x in values])
    stretches = list(pairwise([*whole.cuts, whole.size]))
    unit = Unit(outputs=1)
    cases = list(_cases(unit, whole, stretches))
    kernel = generated("pointwise", unit.arrays, {"cases": cases})
    longest = max(stop - start for start, stop in stretches)
    block = 32 if longest <= 32 else BLOCK
    grid = (min(-(-longest // block), MOST_BLOCKS), len(stretches))
    slots, shapes = [x.slot for x in unit.inputs], [x.shape for x in values]
    spans = [slice(*ends) for ends in pairwise([0, *accumulate(x.size for x in values)])]
    shape = shapes[0] if len(shapes) == 1 else (whole.size,)

    def step(arrays: list[Array]) -> None:
        result = cupy.ndarray(shape, _FLOAT64)
        kernel(grid, block, longest, 0, [result, *[arrays[slot] for slot in slots]])
        if len(shapes) == 1:
            arrays.append(result)
        else:
            arrays += [result[span].reshape(own) for span, own in zip(spans, shapes, strict=True)]

    return step


def _cases(unit: Unit, whole: Deferred, stretches: Sequence[tuple[int, int]]) -> Iterator[str]:
    """The lines of the ``switch`` in ``pointwise.cu``."""
    index = whole.graph.term("index", (), INDEX, ())
    for number, (start, stop) in enumerate(stretches):
        scope = Scope(unit, {})
        value = scope.value(whole.element(start, index, start))
        yield f"case {number}: if (i < {stop - start}) {{"
        yield from (f"    {line}" for line in scope.lines)
        yield f"    result[{start} + i] = {value};"
        yield "} break;"


def sampling(backend: Backend, column: Stored, size: int) -> Step:
    """Appends a view of some of the rows."""
    return lambda arrays: arrays.append(backend.sample(arrays[column.slot], size))


def interpreting(
    backend: Backend, terms: Sequence[Term], dtypes: Sequence[str], columns: Mapping[str, Stored]
) -> Step:
    """Appends the values of terms that no kernel can compute, from the portable path."""

    @cache
    def table(constant: Term) -> Array:
        # It is waited for, once, because later calls may use it on another stream.
        return cupy.array(constant.args[0], blocking=True)

    class WithResidentTables(Interpreter):
        def __call__(self, term: Term) -> Any:
            return table(term) if term.op == "constant" else super().__call__(term)

    def step(arrays: list[Array]) -> None:
        value = WithResidentTables(backend, {name: arrays[x.slot] for name, x in columns.items()})
        for term, dtype in zip(terms, dtypes, strict=True):
            arrays.append(value(term).astype(dtype, copy=False))

    return step

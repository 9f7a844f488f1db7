"""Records a function of programs and their results once, as a few launches to be replayed.

A recording depends on dtypes and on what the function computes. It does not depend on the number
of rows or on strides, beyond what ``Layout`` says, nor on the device or the stream.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..._typing import Array
from ...graph.program import MASK, NEEDED, Program, Reduction
from ...graph.terms import BOOL, INDEX, LABEL, REAL, Graph, Shape, Term, first_column
from ..base import Backend, Columns
from . import deferred, rows, steps
from .deferred import Deferred
from .expressions import Stored, expressible
from .placement import Place

MANY_ROWS = 2**20
"""Fewer rows than this stay in the device's cache, so reading them again costs almost nothing."""
MANY_ENTRIES = 2**18
"""With fewer, even slow float64 takes less time than a second launch."""

# CuPy's own kernels go on from these, and do little with half precision.
_STORED_AS = {
    REAL: "float64",
    INDEX: "int64",
    LABEL: "int64",
    "float16": "float32",
    "bfloat16": "float32",
}


class Layout(NamedTuple):
    """What a recording may count on, of the columns that it is replayed with."""

    many_rows: bool = False
    many_entries: bool = False
    is_dense: bool = False
    """Whether the last axis of each is contiguous. Of few entries, that is not asked."""


def layout_of(arrays: Sequence[Array]) -> Layout:
    if all(x.size <= MANY_ENTRIES for x in arrays):
        return _SMALL
    arrays = [x for x in arrays if x.ndim]
    is_dense = all(x.strides[-1] == x.itemsize for x in arrays)
    return Layout(any(x.shape[0] > MANY_ROWS for x in arrays), True, is_dense)


_SMALL = Layout()


class Recording:
    """``function(plan, backend, columns, *statistics)``, for columns of these dtypes."""

    def __init__(
        self,
        backend: Backend,
        function: Callable[..., Any],
        plan: Any,
        dtypes: Mapping[str, Any],
        shapes: Sequence[Shape],
        layout: Layout,
    ) -> None:
        recorder = _Recorder(backend, layout)
        columns = {
            name: recorder.reserve(str(x))[0]._replace(step=x.itemsize if layout.is_dense else None)
            for name, x in dtypes.items()
        }
        statistics = [recorder.given(shape) for shape in shapes]
        result = function(plan, recorder, columns, *statistics)
        stored = recorder.store([x for x in _leaves(result) if isinstance(x, Deferred)])
        self._steps, self._result = recorder.steps, _picker(result, stored)

    def __call__(self, arrays: list[Array]) -> Any:
        """``arrays`` are the columns, and then the statistics, contiguous and in float64."""
        for step in self._steps:
            step(arrays)
        return self._result(arrays)


def _leaves(tree: Any) -> Iterator[Any]:
    if type(tree) in (list, tuple):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield tree


def _picker(tree: Any, stored: Mapping[Deferred, Stored]) -> Callable[[list[Array]], Any]:
    """Builds lists and tuples like these from the arrays of a replay."""
    if type(tree) in (list, tuple):
        kind, branches = type(tree), [_picker(branch, stored) for branch in tree]
        return lambda arrays: kind([branch(arrays) for branch in branches])
    slot = (stored[tree] if isinstance(tree, Deferred) else tree).slot
    return lambda arrays: arrays[slot]


class _Recorder(Backend):
    """Columns are ``Stored`` here, and can only be sampled or given to a program."""

    def __init__(self, backend: Backend, layout: Layout) -> None:
        dtypes = {"bool": BOOL, "int64": INDEX, "float64": REAL, "float32": "float32"}
        own = {"any": self._any, "finfo": lambda _: np.finfo(np.float64)}
        super().__init__(SimpleNamespace(**deferred.FUNCTIONS, **dtypes, **own), None)
        self.skips_passes, self._tries_float32 = layout.many_rows, layout.many_entries
        self.steps: list[steps.Step] = []
        self._backend, self._graph, self._slots = backend, Graph(), 0

    def reserve(self, *dtypes: str) -> list[Stored]:
        first, self._slots = self._slots, self._slots + len(dtypes)
        return [Stored(slot, dtype) for slot, dtype in enumerate(dtypes, first)]

    def _then(self, step: steps.Step, *dtypes: str) -> list[Stored]:
        self.steps.append(step)
        return self.reserve(*dtypes)

    def given(self, shape: Shape) -> Deferred:
        (stored,) = self.reserve("float64")
        return deferred.leaf(self._graph, shape, lambda i: self._element(stored, "float64", i))

    def store(self, values: Sequence[Deferred]) -> dict[Deferred, Stored]:
        values = list(dict.fromkeys(values))
        if not values:
            return {}
        stored = self._then(steps.storing(values), *["float64"] * len(values))
        return dict(zip(values, stored, strict=True))

    def zeros(self, shape: Shape, dtype: Any) -> Deferred:
        return deferred.full(self._graph, shape, 0, dtype)

    def sample(self, x: Stored, size: int) -> Stored:
        return self._then(steps.sampling(self._backend, x, size), x.dtype)[0]

    def evaluate(self, terms: Sequence[Term], columns: Columns) -> list[Array]:
        dtypes = [_STORED_AS.get(term.dtype, term.dtype) for term in terms]
        kernel = rows.mapping_kernel(terms, dtypes, self._sources(terms, columns))
        outputs = [(term.shape, dtype) for term, dtype in zip(terms, dtypes, strict=True)]
        return self._then(steps.mapping(kernel, outputs, columns[first_column(terms)]), *dtypes)

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        reductions = list(dict.fromkeys(program.reductions))
        sources = self._sources(rows.roots_of(reductions, program.checks), columns)
        narrow = self._tries_float32 and NEEDED not in columns and program.narrow
        kernels, placed = rows.reducing_kernels(reductions, program.checks, sources, narrow=narrow)
        step = steps.reducing(kernels, placed, columns[program.anchor])
        partials, bins = self._then(step, "float64", "float64")
        *results, error_code = (
            self._result(reduction, place, bins if place.is_global else partials)
            for reduction, place in zip([*reductions, rows.ERROR_CODE], placed.places, strict=True)
        )
        return [results[reductions.index(r)] for r in program.reductions], error_code

    def _sources(self, roots: Sequence[Term], columns: Columns) -> rows.Sources:
        terms = list(rows.reached(roots))
        leaves = {x: columns[x.args[0]] for x in terms if x.op in ("column", "parameter")}
        later = {term: x for term, x in leaves.items() if isinstance(x, Deferred)}
        inlined = {term: x.first for term, x in later.items() if x.size == 1}
        computed = self.store([x for x in later.values() if x.size > 1])
        stored = {term: computed.get(x, x) for term, x in leaves.items() if term not in inlined}
        if opaque := [term for term in terms if not expressible(term)]:
            given = {name: x for name, x in columns.items() if isinstance(x, Stored)}
            dtypes = [_STORED_AS.get(term.dtype, term.dtype) for term in opaque]
            step = steps.interpreting(self._backend, opaque, dtypes, given)
            stored.update(zip(opaque, self._then(step, *dtypes), strict=True))
        needed = columns[NEEDED].first if NEEDED in columns else None
        return rows.Sources(stored, inlined, columns.get(MASK), needed)

    def _element(self, stored: Stored, dtype: str, index: Term) -> Term:
        return self._graph.term("element", (stored, dtype, index), REAL, ())

    def _result(self, reduction: Reduction, place: Place, stored: Stored) -> Deferred:
        def term_at(index: Term) -> Term:
            if place.kind == "GlobalSums":
                words = (index * 2 + (place.first + word) for word in (0, 1))
                total, errors = (self._element(stored, "float64", word) for word in words)
                return total + errors
            index = index + place.first
            if place.is_global:
                dtype = "int64" if place.kind == "GlobalCounts" else "float64"
                return self._element(stored, dtype, index)
            return self._graph.term("folded", (stored, reduction.op.title(), index), REAL, ())

        return deferred.leaf(self._graph, reduction.shape, term_at)

    def _any(self, flags: Deferred) -> Deferred:
        if flags.size == 1:
            return deferred.reshape(flags, ())
        (column,) = self.store([deferred.reshape(flags, (-1,))]).values()
        largest = Reduction("max", Graph().column("flags", REAL, ()), None, ())
        return self.run(Program([largest]), {"flags": column})[0][0] > 0

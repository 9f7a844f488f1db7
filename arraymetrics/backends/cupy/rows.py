"""Writes the functions that ``rows.cu`` calls, for a program or for terms that are to be stored."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...graph.program import Check, Reduction
from ...graph.terms import BOOL, Term
from .expressions import (
    ACROSS_ROW,
    STORAGE,
    Scope,
    Stored,
    Unit,
    c_type,
    expressible,
    literal,
    read,
    width,
)
from .launch import Kernel, generated
from .placement import STEPS, Geometry, Place, Placement, counts, geometry, placement

ERROR_CODE = Reduction("max", None, None, ())
"""Stands for the highest error code, which is kept like a reduction."""

_PARTS = ("row_fields", "shared_fields", "fields", "start", "load", "finish")


class Sources(NamedTuple):
    """Where a kernel finds what it does not compute."""

    stored: Mapping[Term, Stored]
    inlined: Mapping[Term, Term]
    """Parameters of one element, as terms of earlier results. That saves a launch to store them."""
    mask: Stored | None
    needed: Term | None


class RowKernel(NamedTuple):
    """Its arrays are its outputs, and then its inputs."""

    kernel: Kernel
    geometry: Geometry
    inputs: list[Stored]


class _Sink(NamedTuple):
    """Something that is done with the values of terms, for each row or each entry of one."""

    terms: Sequence[Term | float]
    statement: Callable[..., str]
    """Given the names of the values. ``inside``, ``step`` and ``j`` say which entry they are of."""

    @property
    def width(self) -> int:
        return max((width(x) for x in self.terms if isinstance(x, Term)), default=1)


def reached(roots: Sequence[Term], seen: set[Term] | None = None) -> Iterator[Term]:
    """As ``in_order``, but without what only an inexpressible term is computed from."""
    seen = set() if seen is None else seen
    for term in roots:
        if term not in seen:
            seen.add(term)
            yield from reached(term.operands if expressible(term) else [], seen)
            yield term


def roots_of(reductions: Sequence[Reduction], checks: Sequence[Check]) -> list[Term]:
    roots = [x for r in reductions for x in (r.value, r.index) if x is not None]
    return roots + [check.value for check in checks]


def reducing_kernel(
    reductions: Sequence[Reduction], checks: Sequence[Check], sources: Sources
) -> tuple[RowKernel, Placement]:
    """The outputs are the partials and the global bins. The last place is ``ERROR_CODE``."""
    roots = roots_of(reductions, checks)
    writer = _Writer(roots, sources, 2, reductions)
    placed = placement([*reductions, ERROR_CODE], writer.geometry)
    *places, last = placed.places
    sinks = [writer.accumulated(r, place) for r, place in zip(reductions, places, strict=True)]
    writer.add("finish", f"InRegisters<Max, int, 1, {last.first}> error_code;")
    sinks += map(writer.checked, checks)
    writer.add("finish", "error_code.finish(args.arrays[0]);")
    return writer.kernel(sinks, reduces=True), placed


def mapping_kernel(terms: Sequence[Term], dtypes: Sequence[str], sources: Sources) -> RowKernel:
    """The outputs are the values of the terms, in these dtypes, with zeros in masked rows."""

    def stored(number: int) -> _Sink:
        dtype, address = dtypes[number], f"args.arrays[{number}].at(row.number, j)"
        narrowed = "to_float32" if dtype == "float32" else f"({STORAGE[dtype]})"

        def statement(x: str) -> str:
            return f"if (row.exists && inside) write({address}, {narrowed}(row.keep ? {x} : 0));"

        return _Sink([terms[number]], statement)

    writer = _Writer(terms, sources, len(terms), ())
    return writer.kernel([stored(number) for number in range(len(terms))], reduces=False)


def _passes(check: Check, x: str) -> str:
    if check.bounds is None:
        return f"fabs({x}) < infinity()"
    if check.value.dtype == BOOL:
        return f"{x} == {literal(bool(check.bounds[0]))}"
    return f"{x} >= {literal(check.bounds[0])} && {x} <= {literal(check.bounds[1])}"


def _shuffled_type(term: Term) -> str:
    """What a row is reduced in. Threads cannot exchange booleans."""
    return c_type(term.args[0].dtype).replace("bool", "int")


class _Writer:
    """Fills in the blanks of ``rows.cu``."""

    def __init__(
        self,
        roots: Sequence[Term],
        sources: Sources,
        outputs: int,
        reductions: Sequence[Reduction],
    ) -> None:
        self._terms, self._sources, self._unit = list(reached(roots)), sources, Unit(outputs)
        self._across = [term for term in self._terms if term.op in ACROSS_ROW]
        looped = [*roots, *(term.args[0] for term in self._across)]
        self.geometry = geometry(max(map(width, looped), default=1), reductions)
        self._parts: dict[str, list[str]] = {part: [] for part in _PARTS}

    def add(self, part: str, *lines: str) -> None:
        self._parts[part] += lines

    def accumulated(self, reduction: Reduction, place: Place) -> _Sink:
        name, size = self._unit.fresh("total"), reduction.size
        if place.is_global:
            put = f"{place.kind}::put(args.arrays[1].data + {8 * place.first}LL, "
        else:
            if place.kind == "InRegisters":
                types = f"{reduction.op.title()}, {'i64' if counts(reduction) else 'double'}"
                self.add("fields", f"InRegisters<{types}, {size}, {place.first}> {name};")
            else:
                self.add("shared_fields", f"{place.kind}<{size}, {place.first}> {name};")
                name = f"shared.{name}"
                self.add("start", f"clear<{reduction.op.title()}>({name}.bins);")
            self.add("finish", f"{name}.finish(args.arrays[0]);")
            put = f"{name}.put("

        def statement(x: str, index: str | None = None) -> str:
            own = "step" if place.kind == "InRegisters" else "j"
            entry = own if index is None else f"clipped({index}, {size})"
            return f"{put}row.keep && inside, {entry}, {x});"

        value = True if reduction.value is None else reduction.value
        return _Sink([value] if reduction.index is None else [value, reduction.index], statement)

    def checked(self, check: Check) -> _Sink:
        name = self._unit.fresh("failed")
        self.add("fields", f"bool {name} = false;")
        self.add("finish", f"error_code.put({name}, 0, {check.error_code});")
        return _Sink([check.value], lambda x: f"{name} |= row.keep & !({_passes(check, x)});")

    def kernel(self, sinks: Sequence[_Sink], *, reduces: bool) -> RowKernel:
        visit = Scope(self._unit, self._sources.stored)
        self._start(visit)
        self._load(visit)
        self._visit(visit, sinks)
        blanks = {"visit": visit.lines, "tables": self._unit.tables, "reduces": reduces}
        blanks |= {**self._parts, **self.geometry._asdict()}
        kernel = generated("rows", self._unit.arrays, blanks)
        return RowKernel(kernel, self.geometry, self._unit.inputs)

    def _start(self, visit: Scope) -> None:
        """What is the same for all rows is read once."""
        start = Scope(self._unit, self._sources.stored)
        for term in self._terms:
            if term.op == "parameter" and width(term) == 1:
                name, x = self._unit.fresh("p"), start.value(self._sources.inlined.get(term, term))
                self.add("fields", f"{c_type(term.dtype)} {name};")
                start.lines.append(f"{name} = {x};")
                visit.know(term, name)
        if self._sources.needed is not None:
            start.lines.append(f"needed = {start.value(self._sources.needed)};")
        self.add("start", *start.lines)

    def _load(self, visit: Scope) -> None:
        def loaded(stored: Stored) -> str:
            return read(stored.dtype, f"{self._unit.array(stored)}.at(row.number)")

        if self._sources.mask is not None:
            self.add("load", f"row.keep &= {loaded(self._sources.mask)} != 0;")
        for term in self._terms:
            if term in self._sources.stored and term.op != "parameter" and width(term) == 1:
                name = self._unit.fresh("x")
                self.add("row_fields", f"{c_type(term.dtype)} {name};")
                self.add("load", f"row.{name} = {loaded(self._sources.stored[term])};")
                visit.know(term, f"row.{name}")

    def _visit(self, visit: Scope, sinks: Sequence[_Sink]) -> None:
        """A row is gone over again only for what needs a reduction of it, such as its maximum."""
        depth: dict[Term, int] = {}
        for term in self._terms:
            inner = max((depth.get(x, 0) for x in term.operands), default=0)
            depth[term] = inner + (term.op in ACROSS_ROW) if expressible(term) else 0
        loops: dict[tuple[int, int], tuple[list[Term], list[_Sink]]] = defaultdict(lambda: ([], []))
        for term in self._across:
            loops[depth[term] - 1, width(term.args[0])][0].append(term)
        for sink in sinks:
            if sink.width > 1:
                after = max(depth[x] for x in sink.terms if isinstance(x, Term))
                loops[after, sink.width][1].append(sink)
        for key in sorted(loops):
            self._loop(visit, *key, *loops[key])
        visit.lines += ["[[maybe_unused]] const int step = 0, j = 0, inside = lane == 0;"]
        for sink in sinks:
            if sink.width == 1:
                visit.lines.append(sink.statement(*map(visit.value, sink.terms)))

    def _loop(
        self, visit: Scope, depth: int, columns: int, across: Sequence[Term], sinks: Sequence[_Sink]
    ) -> None:
        """Once over a row's columns: some reductions within the row, and some sinks."""
        loop, names = visit.loop(), {term: self._unit.fresh("across") for term in across}
        for term, name in names.items():
            visit.lines.append(f"{ACROSS_ROW[term.op].format(_shuffled_type(term))} {name};")
            loop.lines.append(f"{name}.put(step, inside, j, {loop.value(term.args[0], 'j')});")
        for sink in sinks:
            loop.lines.append(sink.statement(*(loop.value(x, "j") for x in sink.terms)))
        visit.lines += [
            # The first time over a row comes from memory, and wants more loads in flight.
            f"#pragma unroll {STEPS if depth else 2 * STEPS}",
            f"for (int step = 0; step < {-(-columns // self.geometry.lanes)}; ++step) {{",
            f"    const bool inside = step * LANES + lane < {columns};",
            f"    const int j = inside ? step * LANES + lane : {columns - 1};",
            *(f"    {line}" for line in loop.lines),
            "}",
        ]
        for term, name in names.items():
            visit.know(term, visit.declare(term.dtype, f"{name}.result()"))

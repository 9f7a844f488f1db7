"""Writes the functions that ``rows.cu`` calls, for a program or for terms that are to be stored."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...graph.program import Check, Narrow, Reduction
from ...graph.terms import BOOL, Term
from .expressions import (
    ACROSS_ROW,
    STORAGE,
    Scope,
    Stored,
    Unit,
    expressible,
    float32_literal,
    literal,
    read,
    width,
)
from .launch import Kernel, generated
from .placement import STEPS, Geometry, Place, Placement, counts, geometry, placement
from .precision import narrow_terms

ERROR_CODE = Reduction("max", None, None, ())
"""Stands for the highest error code, which is kept like a reduction."""

_PARTS = ("row_fields", "shared_fields", "fields", "start", "load", "end_tile", "finish")
_LONGEST_UNROLLED = 16  # Steps over a row. Up to here, its entries stay in registers.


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


def reducing_kernels(
    reductions: Sequence[Reduction], checks: Sequence[Check], sources: Sources, *, narrow: Narrow
) -> tuple[list[RowKernel], Placement]:
    """To be launched in turn, on the same partials and global bins, which are their outputs.

    The last place is ``ERROR_CODE``. If float32 is tried first, any code there says that a block
    must go again. What it had added to global bins could not be taken back.
    """
    terms = list(reached(roots := roots_of(reductions, checks)))
    shape = _geometry(roots, terms, reductions)
    placed = placement([*reductions, ERROR_CODE], shape)
    *places, last = placed.places

    def kernel(in_float32: frozenset[Term], redo_flag: int = -1) -> RowKernel:
        writer = _Writer(terms, sources, Unit(2, in_float32), shape)
        sinks = [writer.accumulated(r, place) for r, place in zip(reductions, places, strict=True)]
        writer.add("finish", f"InRegisters<Max, int, 1, {last.first}> error_code;")
        sinks += map(writer.checked, checks)
        if in_float32:
            sinks.append(writer.flagged("lost", 1))
        writer.add("finish", "error_code.finish(args.arrays[0]);")
        return writer.kernel(sinks, reduces=True, redo_flag=redo_flag)

    dtypes = {term: x.dtype for term, x in sources.stored.items()}
    if narrow and not placed.global_words and (in_float32 := narrow_terms(terms, dtypes, narrow)):
        return [kernel(in_float32), kernel(frozenset(), last.first)], placed
    return [kernel(frozenset())], placed


def mapping_kernel(terms: Sequence[Term], dtypes: Sequence[str], sources: Sources) -> RowKernel:
    """The outputs are the values of the terms, in these dtypes, with zeros in masked rows."""

    def stored(number: int) -> _Sink:
        dtype, address = dtypes[number], f"args.arrays[{number}].at(row.number, j)"
        narrowed = "to_float32" if dtype == "float32" else f"({STORAGE[dtype]})"

        def statement(x: str) -> str:
            return f"if (row.exists && inside) write({address}, {narrowed}(row.keep ? {x} : 0));"

        return _Sink([terms[number]], statement)

    needed = list(reached(terms))
    writer = _Writer(needed, sources, Unit(len(terms)), _geometry(terms, needed, ()))
    return writer.kernel([stored(number) for number in range(len(terms))], reduces=False)


def _geometry(
    roots: Sequence[Term], terms: Sequence[Term], reductions: Sequence[Reduction]
) -> Geometry:
    looped = [*roots, *(term.args[0] for term in terms if term.op in ACROSS_ROW)]
    return geometry(max(map(width, looped), default=1), reductions)


def _passes(check: Check, x: str, narrow: bool) -> str:
    if check.bounds is None:
        return f"!is_huge({x})" if narrow else f"fabs({x}) < infinity()"
    low, high = check.bounds
    if check.value.dtype == BOOL:
        return f"{x} == {literal(bool(low))}"
    if narrow:
        return f"{x} >= {float32_literal(low, True)} && {x} <= {float32_literal(high, False)}"
    return f"{x} >= {literal(low)} && {x} <= {literal(high)}"


class _Writer:
    """Fills in the blanks of ``rows.cu``."""

    def __init__(self, terms: list[Term], sources: Sources, unit: Unit, shape: Geometry) -> None:
        self._terms, self._sources, self._unit, self.geometry = terms, sources, unit, shape
        self._across = [term for term in terms if term.op in ACROSS_ROW]
        self._parts: dict[str, list[str]] = {part: [] for part in _PARTS}

    def add(self, part: str, *lines: str) -> None:
        self._parts[part] += lines

    def accumulated(self, reduction: Reduction, place: Place) -> _Sink:
        name, size = self._unit.fresh("total"), reduction.size
        narrow = reduction.value in self._unit.narrow and not counts(reduction)
        if place.is_global:
            put = f"{place.kind}::put(args.arrays[1].data + {8 * place.first}LL, "
        else:
            if place.kind == "InRegisters" and narrow and reduction.op == "add":
                self.add("fields", f"Float32Sums<{size}, {place.first}> {name};")
                self.add("end_tile", f"{name}.end_tile();")
            elif place.kind == "InRegisters":
                kind = "i64" if counts(reduction) else "float" if narrow else "double"
                types = f"{reduction.op.title()}, {kind}"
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
            return f"{put}row.keep && inside, {entry}, {x});" + f" lost |= is_huge({x});" * narrow

        value = True if reduction.value is None else reduction.value
        return _Sink([value] if reduction.index is None else [value, reduction.index], statement)

    def checked(self, check: Check) -> _Sink:
        narrow = check.value in self._unit.narrow
        if self._unit.narrow:  # The kernel that follows will find out which check it was.
            return _Sink([check.value], lambda x: f"lost |= !({_passes(check, x, narrow)});")
        name = self._flag(check.error_code)
        return _Sink(
            [check.value], lambda x: f"{name} |= row.keep & !({_passes(check, x, False)});"
        )

    def flagged(self, condition: str, error_code: int) -> _Sink:
        name = self._flag(error_code)
        return _Sink([], lambda: f"{name} |= row.keep & {condition};")

    def _flag(self, error_code: int) -> str:
        name = self._unit.fresh("failed")
        self.add("fields", f"bool {name} = false;")
        self.add("finish", f"error_code.put({name}, 0, {error_code});")
        return name

    def kernel(self, sinks: Sequence[_Sink], *, reduces: bool, redo_flag: int = -1) -> RowKernel:
        visit = Scope(self._unit, self._sources.stored)
        visit.lines += ["bool lost = false;"] if self._unit.narrow else []
        self._start(visit)
        self._load(visit)
        self._visit(visit, sinks)
        blanks = {"visit": visit.lines, "tables": self._unit.tables, "reduces": reduces}
        blanks["least_blocks"] = ", 1" if self.geometry.lanes > 1 and not self._unit.narrow else ""
        blanks |= {"redo_flag": redo_flag, **self._parts, **self.geometry._asdict()}
        kernel = generated("rows", self._unit.arrays, blanks)
        return RowKernel(kernel, self.geometry, self._unit.inputs)

    def _start(self, visit: Scope) -> None:
        """What is the same for all rows is read once."""
        start = Scope(self._unit, self._sources.stored)
        for term in self._terms:
            if term.op == "parameter" and width(term) == 1:
                name, x = self._unit.fresh("p"), start.value(self._sources.inlined.get(term, term))
                self.add("fields", f"{self._unit.c_type(term)} {name};")
                start.lines.append(f"{name} = {x};")
                visit.know(term, name)
        if self._sources.needed is not None:
            start.lines.append(f"needed = {start.value(self._sources.needed)};")
        self.add("start", *start.lines)

    def _load(self, visit: Scope) -> None:
        unit, stored, mask = self._unit, self._sources.stored, self._sources.mask
        if mask is not None:
            keep = read(mask.dtype, f"{unit.array(mask)}.at(row.number)")
            self.add("load", f"row.keep &= {keep} != 0;")
        for term in self._terms:
            if term in stored and term.op != "parameter" and width(term) == 1:
                name = unit.fresh("x")
                self.add("row_fields", f"{unit.c_type(term)} {name};")
                self.add("load", f"row.{name} = {unit.read(term, stored[term], 'row.number')};")
                visit.know(term, f"row.{name}")
                visit.watch(term, f"row.{name}")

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
        steps = -(-columns // self.geometry.lanes)
        for term, name in names.items():
            kind = self._unit.c_type(term.args[0]).replace("bool", "int")  # For exchanges.
            is_long = term.op == "sum" and kind == "float" and steps > _LONGEST_UNROLLED
            struct = "LongRowSum" if is_long else ACROSS_ROW[term.op].format(kind)
            visit.lines.append(f"{struct} {name};")
            loop.lines.append(f"{name}.put(step, inside, j, {loop.value(term.args[0], 'j')});")
        for sink in sinks:
            loop.lines.append(sink.statement(*(loop.value(x, "j") for x in sink.terms)))
        # The first time over a row comes from memory, and wants more loads in flight.
        unroll = _LONGEST_UNROLLED if self._unit.narrow else STEPS if depth else 2 * STEPS
        visit.lines += [
            f"#pragma unroll {unroll}",
            f"for (int step = 0; step < {steps}; ++step) {{",
            f"    const bool inside = step * LANES + lane < {columns};",
            f"    const int j = inside ? step * LANES + lane : {columns - 1};",
            *(f"    {line}" for line in loop.lines),
            "}",
        ]
        for term, name in names.items():
            visit.know(term, visit.declare(self._unit.c_type(term), f"{name}.result()"))

"""Decides how the threads of a block share rows, and where they keep each reduction."""

from collections.abc import Sequence
from typing import NamedTuple

from ...graph.program import Reduction
from ...graph.terms import BOOL
from .launch import BLOCK

SHARED_BYTES = 44 * 1024
"""For bins. With its other needs, a block stays within the 48 KiB that every card gives it."""

STEPS = 4
"""How many columns of a row one thread takes, if it keeps a total for each."""

_STEPS_OTHERWISE = 12  # Fewer threads to a row repeat less of the work that is done once for it.

_MOST_LANES = 512
_WIDEST_FOR_A_WARP = 2048


class Geometry(NamedTuple):
    block: int
    lanes: int
    """Threads to a row."""
    unroll: int
    """Rows that each of them loads at once."""

    @property
    def tile(self) -> int:
        """Rows that a block takes at once."""
        return self.block // self.lanes * self.unroll


def geometry(width: int, reductions: Sequence[Reduction]) -> Geometry:
    """For rows of this width. Every thread gets several independent loads to have in flight."""
    if width == 1:
        return Geometry(BLOCK, 1, 4)
    by_column = not reductions or any(r.index is None and r.shape for r in reductions)
    steps = STEPS if by_column else _STEPS_OTHERWISE
    lanes = min(1 << ((width - 1) // steps).bit_length(), _MOST_LANES)
    # A warp reduces a row without barriers, but totals for each column want the registers of more.
    if width <= _WIDEST_FOR_A_WARP and not (by_column and reductions):
        lanes = min(lanes, 32)
    return Geometry(lanes if lanes > 32 else BLOCK, lanes, 1)


class Place(NamedTuple):
    kind: str
    """The name of a struct in ``accumulators.cuh`` or ``global_bins.cuh``."""
    first: int
    """Its first entry among the partials, or its first word among the global bins."""

    @property
    def is_global(self) -> bool:
        return self.kind.startswith("Global")


class Placement(NamedTuple):
    places: list[Place]
    sums: int
    """Entries of the partials that are added. Maxima follow them."""
    partials: int
    global_words: int
    global_sums: int
    """Words of the global bins that are added to. Maxima follow them."""


def counts(reduction: Reduction) -> bool:
    return reduction.op == "add" and (reduction.value is None or reduction.value.dtype == BOOL)


def placement(reductions: Sequence[Reduction], shape: Geometry) -> Placement:
    kinds = _kinds(reductions, shape)
    places, sums, partials, words, global_sums = {}, 0, 0, 0, 0
    for reduction in sorted(reductions, key=lambda r: r.op == "max"):
        kind = kinds[reduction]
        if kind.startswith("Global"):
            places[reduction] = Place(kind, words)
            words += reduction.size * (2 if kind == "GlobalSums" else 1)
            global_sums = words if reduction.op == "add" else global_sums
        else:
            places[reduction] = Place(kind, partials)
            partials += reduction.size
            sums = partials if reduction.op == "add" else sums
    return Placement(
        [places[reduction] for reduction in reductions], sums, partials, words, global_sums
    )


def _kinds(reductions: Sequence[Reduction], shape: Geometry) -> dict[Reduction, str]:
    """Registers if possible, then shared memory, smallest first, and then global memory."""
    kinds, free, warps = {}, SHARED_BYTES, shape.block // 32
    by_size = sorted(reductions, key=lambda r: r.size)
    for reduction in by_size:
        if reduction.index is None and reduction.size <= STEPS * shape.lanes:
            kinds[reduction] = "InRegisters"
            continue
        if reduction.op == "max":
            shared, otherwise, bin_bytes = "SharedMaxima", "GlobalMaxima", 8
        elif counts(reduction):
            shared, otherwise, bin_bytes = "SharedCounts", "GlobalCounts", 4
        else:
            shared, otherwise, bin_bytes = "WarpSums", "GlobalSums", 8 * warps
        needed = bin_bytes * reduction.size + 4  # It may have to be padded.
        if needed <= free:
            kinds[reduction], free = shared, free - needed
        else:
            kinds[reduction] = otherwise
    for reduction in by_size:
        more = 8 * (shape.block - warps) * reduction.size
        if kinds[reduction] == "WarpSums" and more <= free:
            kinds[reduction], free = "ThreadSums", free - more
    return kinds

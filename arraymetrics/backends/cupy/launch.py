"""Fills in the CUDA templates, and launches them on the current device and stream."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import Template
from struct import Struct
from textwrap import indent

import cupy
import numpy as np

from ..._cache import cached
from ..._typing import Array

BLOCK = 256

MOST_BLOCKS = 12 * 132
"""Whole waves on the 132 multiprocessors of an H100, whether 1, 2, 3, 4 or 6 blocks fit on each.

It is the same on every card, so that sums are too.
"""

# A fused multiply-add would change which bin a value on an edge falls in.
OPTIONS = ("--std=c++17", "--fmad=false")


class Kernel:
    """A kernel whose one argument is the ``Arguments`` of ``arrays.cuh``."""

    def __init__(self, name: str, source: str, arrays: int) -> None:
        self._raw = cupy.RawKernel(source, f"arraymetrics_{name}", OPTIONS)
        layout = Struct(f"{2 + 3 * arrays}q")
        self._pack, self._dtype = layout.pack, np.dtype(f"V{layout.size}")

    def __call__(
        self,
        grid: tuple[int, ...],
        block: int,
        length: int,
        extent: int,
        arrays: Sequence[Array],
    ) -> None:
        words = [length, extent]
        for x in arrays:
            words += (x.data.ptr, *x.strides, 0, 0)[:3]
        # CuPy passes a NumPy array of one element by value.
        self._raw(grid, (block,), (np.frombuffer(self._pack(*words), self._dtype),))

    def over(self, length: int, extent: int, *arrays: Array, each: int = 1) -> None:
        """Launch with a thread for ``each`` so many of ``length`` elements, or for more."""
        if blocks := min(-(-length // (BLOCK * each)), 4 * MOST_BLOCKS):
            self((blocks,), BLOCK, length, extent, arrays)


def generated(name: str, arrays: int, blanks: Mapping[str, object]) -> Kernel:
    """A template with its blanks filled in. A list fills a blank with lines of code."""
    text = _template(name)
    filled = {"arrays": str(arrays)}
    for blank, x in blanks.items():
        if isinstance(x, list):
            margin = re.findall(rf"^( *)\${blank}$", text, re.MULTILINE)[0]
            filled[blank] = indent("\n".join(x), margin).lstrip()
        else:
            filled[blank] = str(x).lower() if isinstance(x, bool) else str(x)
    return _kernel(name, Template(text).substitute(filled), arrays)


@cache
def fixed(name: str, arrays: int, **blanks: object) -> Kernel:
    """A template whose blanks are a few types and numbers."""
    return generated(name, arrays, blanks)


_kernel = cached(Kernel)


@cache
def _template(name: str) -> str:
    # Headers are pasted in: they have blanks too, and CuPy's cache on disk is keyed by this text.
    folder = files(__package__) / "cuda"
    text = (folder / f"{name}.cu").read_text()
    return re.sub(r'#include "(.+)"', lambda match: (folder / match[1]).read_text(), text)

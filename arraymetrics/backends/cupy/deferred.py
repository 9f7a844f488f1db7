"""Small arrays that are not computed, but remember how each of their elements would be.

Code that corrects, packs and merges statistics runs on these unchanged, and one kernel then does
all of its arithmetic. Slicing, reshaping and joining only shift flat indices, so an array is a few
stretches, within each of which every element is the same term of its index.
"""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, product
from math import prod
from typing import Any

import numpy as np

from ...graph import symbolic
from ...graph.terms import INDEX, REAL, Graph, Shape, Term

Element = Callable[[int, Term, int], Term]
"""``element(example, base, offset)``: the term at the flat index ``base + offset``, which is in the
same stretch as the index ``example``."""


def _operator(function: Callable[..., Term], *, reflected: bool = False) -> Callable[..., Deferred]:
    if reflected:
        return lambda self, other: pointwise(function, other, self)
    return lambda self, *others: pointwise(function, self, *others)


class Deferred:
    __array_ufunc__ = None  # NumPy scalars defer to the reflected operators.

    def __init__(self, graph: Graph, shape: Shape, element: Element, cuts: Iterable[int] = ()):
        self.graph, self.shape, self.ndim, self.size = graph, shape, len(shape), prod(shape)
        self.element: Element = cache(element)
        self.cuts = sorted({0, *cuts} - {self.size})
        """Where each stretch starts."""

    @property
    def first(self) -> Term:
        return self.element(0, self.graph.term("literal", (0,), INDEX, ()), 0)

    @property
    def dtype(self) -> str:
        return self.first.dtype

    def __getitem__(self, key: Any) -> Deferred:
        """Integers, slices without a step, None and an ellipsis."""
        shape, ranges = _selection(self.shape, key if isinstance(key, tuple) else (key,))
        cut = [axis for axis, chosen in enumerate(ranges) if len(chosen) < self.shape[axis]]
        if not cut:
            return reshape(self, shape)
        strides = [prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        last, inner = ranges[cut[-1]], strides[cut[-1]]
        starts = (
            sum(map(operator.mul, (*outer, last.start), strides))
            for outer in product(*ranges[: cut[-1]])
        )
        return _spliced(shape, [(self, start, len(last) * inner) for start in starts])

    def __bool__(self) -> bool:
        raise TypeError("a statistic has no value while it is being recorded; use xp.where")

    __neg__, __invert__ = _operator(operator.neg), _operator(operator.invert)
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, reflected=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, reflected=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)
    __pow__ = _operator(operator.pow)
    __and__, __or__ = _operator(operator.and_), _operator(operator.or_)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__ = _operator(operator.eq)  # type: ignore[assignment]
    __ne__ = _operator(operator.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__


def _selection(shape: Shape, key: tuple[Any, ...]) -> tuple[Shape, list[range]]:
    """The shape that indexing gives, and what it takes from each axis."""
    at = key.index(...) if ... in key else len(key)
    named = sum(item is not None and item is not ... for item in key)
    key = (*key[:at], *[slice(None)] * (len(shape) - named), *key[at + 1 :])
    axes, sizes, ranges = iter(shape), [], []
    for item in key:
        if item is None:
            sizes.append(1)
        elif isinstance(chosen := range(next(axes))[item], int):
            ranges.append(range(chosen, chosen + 1))
        else:
            assert chosen.step == 1
            sizes.append(len(chosen))
            ranges.append(chosen)
    return tuple(sizes), ranges


def leaf(graph: Graph, shape: Shape, term_at: Callable[[Term], Term]) -> Deferred:
    """An array whose elements are one term of their flat index."""

    def element(_: int, base: Term, offset: int) -> Term:
        return term_at(base + offset if offset else base)

    return Deferred(graph, shape, element)


def full(graph: Graph, shape: Shape, value: float, dtype: str) -> Deferred:
    return leaf(graph, shape, lambda _: graph.term("literal", (value,), dtype, ()))


def pointwise(function: Callable[..., Term], *operands: Any) -> Deferred:
    shape = np.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Deferred)))
    spread = [broadcast_to(x, shape) if isinstance(x, Deferred) else x for x in operands]
    arrays = [x for x in spread if isinstance(x, Deferred)]

    def element(*at: Any) -> Term:
        return function(*(x.element(*at) if isinstance(x, Deferred) else x for x in spread))

    return Deferred(arrays[0].graph, shape, element, (cut for x in arrays for cut in x.cuts))


def _spliced(shape: Shape, pieces: Sequence[tuple[Deferred, int, int]]) -> Deferred:
    """Pieces of flattened arrays, each given by its start and its length, one after another."""
    starts = [0, *accumulate(length for _, _, length in pieces)]

    def element(example: int, base: Term, offset: int) -> Term:
        number = bisect_right(starts, example) - 1
        source, start, _ = pieces[number]
        shift = start - starts[number]
        return source.element(example + shift, base, offset + shift)

    inherited = (
        at + cut - start
        for at, (source, start, length) in zip(starts, pieces, strict=False)
        for cut in source.cuts
        if start < cut < start + length
    )
    return Deferred(pieces[0][0].graph, shape, element, (*starts, *inherited))


def reshape(x: Deferred, shape: Shape) -> Deferred:
    shape = tuple(x.size // -prod(shape) if size < 0 else size for size in shape)
    return Deferred(x.graph, shape, x.element, x.cuts)


def broadcast_to(x: Deferred, shape: Shape) -> Deferred:
    """Along leading axes, along trailing ones, or both."""
    if x.size == prod(shape):
        return reshape(x, shape)
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    own = [axis for axis, size in enumerate(padded) if size > 1]
    start, stop = (own[0], own[-1] + 1) if own else (0, 0)
    assert padded[start:stop] == shape[start:stop]
    each = prod(shape[stop:])

    def element(example: int, base: Term, offset: int) -> Term:
        index = x.graph.term("quotient", (base + offset, each), INDEX, ())
        return x.element(example // each, index, 0)

    cuts = (cut * each for cut in x.cuts)
    repeated = x if each == 1 else Deferred(x.graph, (x.size * each,), element, cuts)
    return _spliced(shape, [(repeated, 0, repeated.size)] * prod(shape[:start]))


def concat(arrays: Sequence[Deferred], axis: int = 0) -> Deferred:
    shape = list(arrays[0].shape)
    shape[axis], outer = sum(x.shape[axis] for x in arrays), prod(shape[:axis])
    pieces = [(x, n * x.size // outer, x.size // outer) for n in range(outer) for x in arrays]
    return _spliced(tuple(shape), pieces)


def stack(arrays: Sequence[Deferred]) -> Deferred:
    return concat([x[None] for x in arrays])


def astype(x: Deferred, dtype: str, *, copy: bool = True) -> Deferred:
    if dtype == "float32":
        return pointwise(lambda term: x.graph.term("to_float32", (term,), REAL, ()), x)
    return pointwise(lambda term: term.astype(dtype), x)


def _lifted(name: str) -> Callable[..., Deferred]:
    return lambda *operands: pointwise(getattr(symbolic, name), *operands)


_POINTWISE = "abs ceil exp expm1 isfinite log log1p maximum minimum where"
FUNCTIONS: dict[str, Callable[..., Deferred]] = {
    **{name: _lifted(name) for name in _POINTWISE.split()},
    **{f.__name__: f for f in (astype, broadcast_to, concat, reshape, stack)},
    "zeros_like": lambda x: full(x.graph, x.shape, 0, x.dtype),
}
"""The part of the Array API that these arrays have."""

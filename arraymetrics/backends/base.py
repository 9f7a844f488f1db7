"""How any Array API library runs programs. Tuned backends override parts of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import Any, TypeVar

from .._typing import Array
from ..graph.program import Check, Program, Reduction
from ..graph.terms import Term
from .interpreter import Interpreter
from .primitives import Primitives

Item = TypeVar("Item")
Value = TypeVar("Value")
Columns = Mapping[str, Array]

_ANYWHERE = nullcontext()


class Backend(Primitives):
    """The primitives, and ways of running terms and programs with them."""

    host = False
    """Whether values can be read without waiting for a device."""
    traced = False
    """Whether values cannot be read at all."""
    lazy = False
    """Whether the rows lie elsewhere, in chunks, and may be more than fit in memory."""
    shares_host_memory = False
    """Whether NumPy can work on these arrays in place, through ``to_host``."""
    mutable = False
    """Whether writing to what ``to_host`` gave changes the array itself."""
    skips_passes = False
    """Whether a pass that the device finds is not ``NEEDED`` costs much less than one that is."""
    reads_blocks = False
    """Whether programs read their columns a block of rows at a time, by slicing them."""
    updates_sparsely = False
    """Whether it has ``written`` and ``added``, and gains by them over a merge of whole states."""
    long_column = inf
    """From this many rows on, columns are quicker to sort one by one than all together."""
    working_set = 2**25
    """How many entries to work on at once: enough to fill a device, or few enough for a cache."""
    tile = 2**28
    """As ``working_set``, for work that goes over a dozen temporaries again and again."""

    def active(self) -> AbstractContextManager[Any]:
        """A context for working on these arrays, if the library has a current device."""
        return _ANYWHERE

    def call(self, function: Callable[..., Value], plan: Any, *arrays: Any) -> Value:
        """``function(plan, self, *arrays)``, compiled once per plan where that is possible."""
        return function(plan, self, *arrays)

    def fused(
        self, function: Callable[..., Value], plan: Any, columns: Columns, *statistics: Array
    ) -> Value:
        """``function(plan, self, columns, *statistics)``, in few launches where those are costly.

        The function may sample the columns and run programs on them. With the results, and with
        the statistics, it may only slice, join and do elementwise arithmetic.
        """
        return function(plan, self, columns, *statistics)

    def sorts_apart(self, entries: int) -> bool:
        """Whether ``sorted_apart`` is quicker than a ``sort`` and the passes that follow it."""
        return False

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        return [function(item) for item in items]

    def blocks(self, length: int) -> list[slice]:
        """Pieces of an array to work on separately."""
        return [slice(0, length)]

    def spans(self, ordered: Array) -> list[slice]:
        """Pieces of a sorted array to work on separately. Equal values stay together."""
        return [slice(0, ordered.shape[0])]

    def bfloat16_bits(self, x: Array) -> Array | None:
        """As NumPy's uint16, if ``to_host`` would have to make a float32 copy of all of it."""
        return None

    def for_gradients(self, arrays: Sequence[Any]) -> Backend | None:
        """The backend that records derivatives, if this one does not and any are wanted."""
        return None

    def with_gradient(self, value: Array, source: Array) -> Array:
        """``value``, with the derivatives of an equal result from ``for_gradients``."""
        raise NotImplementedError

    def opaque(self, x: Array) -> Array:
        """``x``, hidden from compilers that would simplify rounding errors away."""
        return x

    def without_gradient(self, x: Array) -> Array:
        return x

    def fold(self, function: Callable[[Value, Value], Value], stacked: Value) -> Value:
        """``function`` folded over the leading axis of what ``gather_shards`` gave."""
        raise NotImplementedError

    def unless_needless(self, needed: Array, function: Callable[[Array], Array], x: Array) -> Array:
        """``function(x)``; or ``x``, if it takes no wait to see that this is not ``needed``."""
        return x if self.never(needed) else function(x)

    def written(self, x: Array, key: Any, values: Array) -> Array:
        """``x`` after ``x[key] = values``. That is the very array, if it can be changed."""
        x[key] = values
        return x

    def added(self, x: Array, key: tuple[int, Array], values: Array) -> Array:
        """As ``written``, but adds to one row, and as often as a column is named."""
        raise NotImplementedError

    def placed_like(self, x: Array, other: Array) -> Array:
        """A result of ``call``, divided between devices as another array of its shape is."""
        return x

    def on_one_device(self, x: Array) -> Array:
        return x

    def gather_shards(self, x: Array, axis_name: Any) -> Array:
        """Every device's ``x``, stacked."""
        raise TypeError("all_reduce works inside jax.shard_map or jax.pmap; elsewhere use merge")

    def evaluate(self, terms: Sequence[Term], columns: Columns) -> list[Array]:
        """Each term's value for every row. Masked rows hold arbitrary values."""
        value = Interpreter(self, columns)
        return [value(term) for term in terms]

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        """The result of each reduction, and the highest code among the failed checks, or 0."""
        value = Interpreter(self, columns, program.anchor)
        results = [self.reduce(reduction, value) for reduction in program.reductions]
        return results, self.error_code(program.checks, value)

    def reduce(self, reduction: Reduction, value: Interpreter) -> Array:
        if reduction.index is not None:
            index, x = self.entries(reduction, value)
            if reduction.op == "add":
                bins = self.scatter_add(index, x, reduction.size)
            else:
                bins = self.scatter_max(index, x, reduction.size, reduction.identity)
            return self.xp.reshape(bins, reduction.shape)
        if reduction.value is None and value.keep is None:
            return self.scalar(value.columns[value.anchor].shape[0], self.index)
        x = self._operand(reduction, value)
        return self.total(x, axis=0) if reduction.op == "add" else self.largest(x, axis=0)

    def entries(self, reduction: Reduction, value: Interpreter) -> tuple[Array, Array]:
        """Of a reduction within bins: each entry's bin and its value, flat."""
        assert reduction.index is not None
        xp, index, x = self.xp, value(reduction.index), self._operand(reduction, value)
        x = x[:, None] if 0 < x.ndim < index.ndim else x
        index, x = (xp.reshape(y, (-1,)) for y in xp.broadcast_arrays(index, x))
        return self.clip(index, 0, reduction.size - 1), x

    def _operand(self, reduction: Reduction, value: Interpreter) -> Array:
        if reduction.value is not None:
            x = value.kept(value(reduction.value), reduction.identity)
        else:
            x = self.scalar(1, self.index) if value.keep is None else value.keep
        return self.xp.astype(x, self.index) if x.dtype == self.xp.bool else x

    def error_code(self, checks: Sequence[Check], value: Interpreter) -> Array:
        xp, worst = self.xp, self.zeros((), self.index)
        for check in checks:
            failed = xp.astype(xp.any(value.violations(check)), self.index)
            worst = xp.maximum(worst, failed * check.error_code)
        return worst

"""Works across short rows one column at a time, which XLA on the CPU fuses into a single loop."""

from functools import reduce

import jax.numpy as jnp

from ..._typing import Array
from ...graph.terms import Term
from ..interpreter import Interpreter

_WIDEST = 32
_COMBINE = {"sum": jnp.add, "max": jnp.maximum, "min": jnp.minimum, "any": jnp.logical_or}


class ColumnByColumn(Interpreter):
    def _compute(self, term: Term) -> Array:
        if term.op not in (*_COMBINE, "pick") or term.args[0].shape[0] > _WIDEST:
            return super()._compute(term)
        columns = jnp.unstack(self(term.args[0]), axis=-1)
        if term.op in _COMBINE:
            dtype = self._dtypes.get(term.dtype, columns[0].dtype)
            return reduce(_COMBINE[term.op], (x.astype(dtype) for x in columns))
        index, picked = self(term.args[1]), columns[0]
        for number, x in enumerate(columns[1:], 1):
            picked = jnp.where(index >= number, x, picked)
        return picked

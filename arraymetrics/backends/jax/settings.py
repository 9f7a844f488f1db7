"""The caller's settings of JAX that are about the caller's own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import jax
import numpy as np

from ..._typing import Array


@contextmanager
def usual_promotion() -> Iterator[None]:
    """Formulas mix dtypes and ranks as NumPy does, however strictly the caller's code is held."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@contextmanager
def eagerly() -> Iterator[None]:
    """For work that must read values, and is done one operation at a time, with Python numbers."""
    # Under jax.set_mesh, every operation would want all the devices of the mesh.
    with usual_promotion(), jax.transfer_guard("allow"):
        if jax.sharding.get_abstract_mesh().empty or inside_a_trace():
            yield
        else:
            with jax.set_mesh(None):
                yield


def inside_a_trace() -> bool:
    """Arrays that a traced function closes over are concrete; what it computes from them is not."""
    return isinstance(jax.device_put(_any_array()), jax.core.Tracer)


@cache
def _any_array() -> Array:
    with jax.ensure_compile_time_eval():
        return jax.device_put(np.zeros((), np.float32))

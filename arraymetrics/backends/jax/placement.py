"""Where the results of concrete arrays belong, and how they get there from the host."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from ..._typing import Array
from ..numpy import NUMPY

_ALIGNMENT = 64


class Placement(NamedTuple):
    sharding: Any
    """For results: a device, a whole mesh, or None if no array is committed to either."""
    on_one_cpu: bool


def of(arrays: Iterable[Array]) -> Placement:
    return _placement(*[(x.sharding, getattr(x, "committed", True)) for x in arrays])


@lru_cache(maxsize=256)
def _placement(*arrays: tuple[Any, bool]) -> Placement:
    located = [(sharding, committed) for sharding, committed in arrays if _names_devices(sharding)]
    devices = {device for sharding, _ in located for device in sharding.device_set}
    on_one_cpu = len(devices) <= 1 and all(device.platform == "cpu" for device in devices)
    chosen = [sharding for sharding, committed in located if committed]
    for sharding in chosen:
        if isinstance(sharding, NamedSharding):
            return Placement(NamedSharding(sharding.mesh, PartitionSpec()), on_one_cpu)
    return Placement(chosen[0] if chosen else None, on_one_cpu)


def _names_devices(sharding: Any) -> bool:
    """What ``eval_shape`` gives may not."""
    return sharding is not None and not isinstance(getattr(sharding, "mesh", None), AbstractMesh)


def put(x: Array, sharding: Any) -> Array:
    if sharding is None and isinstance(x, jax.Array):
        return x
    if sharding is None or sharding.is_fully_addressable:
        return jax.device_put(x, sharding)
    # device_put would wait for every other process, to compare its copy.
    return jax.make_array_from_callback(x.shape, sharding, lambda _: x)


def aligned(x: Array) -> Array:
    """A copy that a CPU device takes over as it is. Any other array is converted, then copied."""
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    memory = np.empty(x.size * dtype.itemsize + _ALIGNMENT, np.uint8)
    result = np.ndarray(x.shape, dtype, memory, offset=-memory.ctypes.data % _ALIGNMENT)
    NUMPY.map(lambda rows: np.copyto(result[rows], x[rows], "unsafe"), NUMPY.blocks(len(x)))
    return result

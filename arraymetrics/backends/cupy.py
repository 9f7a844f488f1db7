"""CuPy arrays, on the portable primitives."""

from collections.abc import Mapping
from functools import cache

from array_api_compat import cupy as xp

from .._typing import Array
from . import common_device
from .portable import Backend


class CuPyBackend(Backend):
    def to_host(self, x: Array) -> Array:
        return x.get()


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    return _backend(common_device(arrays).id)


@cache
def _backend(device: int) -> Backend:
    return CuPyBackend(xp, xp.cuda.Device(device))

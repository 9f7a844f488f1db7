"""Backends: the primitives that the standard lacks, and the ways of running them.

A library is only imported once the caller has passed one of its arrays.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any, cast

import array_api_compat
import numpy as np

from .._typing import Array, Namespace
from .base import Backend
from .numpy import NUMPY

__all__ = ["NUMPY", "Backend", "backend_of", "backend_of_namespace", "library_of"]

_TUNED = ("jax", "cupy", "torch", "dask")


def library_of(x: Any) -> str | None:
    """The array library that an object belongs to, or None for data on the host."""
    return _library_of(cast(type, type(x)))


@cache
def _library_of(kind: type) -> str | None:
    if issubclass(kind, np.ndarray | np.generic):
        return None
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0].removesuffix("lib")  # Arrays are in jaxlib.
        if package in _TUNED:
            return package
    return kind.__module__.partition(".")[0] if hasattr(kind, "__array_namespace__") else None


def backend_of(named: Mapping[str, Any]) -> Backend:
    """The backend that results belong on, given the arguments of a call."""
    libraries = {name: library for name, x in named.items() if (library := library_of(x))}
    if not libraries:
        return NUMPY
    (first, library), *others = libraries.items()
    for name, other in others:
        if other != library:
            raise TypeError(
                f"{first} is a {library} array but {name} is a {other} array; "
                "convert one of them, or pass it as a NumPy array"
            )
    arrays = {name: named[name] for name in libraries}
    if library in _TUNED:
        return import_module(f".{library}", __name__).backend_of(arrays)
    return _portable(array_api_compat.array_namespace(arrays[first]), common_device(arrays))


def backend_of_namespace(xp: Namespace) -> Backend:
    """For where that library now puts new arrays."""
    is_jax = xp.__name__.startswith("jax")
    with import_module("jax").transfer_guard("allow") if is_jax else nullcontext():
        return backend_of({"xp": xp.zeros(1)})


def common_device(arrays: Mapping[str, Array]) -> Any:
    (first, device), *others = ((name, x.device) for name, x in arrays.items())
    for name, other in others:
        if other != device:
            raise ValueError(f"{first} is on {device} but {name} is on {other}; move one of them")
    return device


@cache
def _portable(xp: Namespace, device: Any) -> Backend:
    return Backend(xp, device)

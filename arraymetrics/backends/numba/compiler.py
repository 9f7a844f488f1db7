"""Compiles generated source, and keeps the machine code in the user's cache folder.

Numba caches only functions that are in a file. Each file here has a name that is the hash of all
that its code depends on, and one signature, so that processes which race write the same thing.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from tempfile import NamedTemporaryFile
from threading import Lock
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_HEAD = """\
from math import inf, nan

import numpy as np
from numpy import bool_, float32, float64, int32, int64, uint32, uint64

from arraymetrics.backends.numba.functions import *
from arraymetrics.backends.numba.sorting_loops import *

"""

# A fork waits for any compilation, whose locks the child could otherwise never take.
_compiling = Lock()
if hasattr(os, "register_at_fork"):
    release = _compiling.release
    os.register_at_fork(before=_compiling.acquire, after_in_parent=release, after_in_child=release)


class _Cache(FunctionCache):  # type: ignore[misc]
    """What ``cache=True`` sets up, except that loading does not first import all of the compiler.

    That takes longer than the rest of a process's way to its first value.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def array_type(dtype: Any, ndim: int = 1, layout: str = "C", *, readonly: bool = True) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), ndim, layout, readonly=readonly)


@cache
def compiled(source: str, signature: tuple[Any, ...]) -> Callable[..., Any]:
    """The function ``kernel`` of this source. It does not check the types of its arguments."""
    text = f"# {signature}\n{_HEAD}\n{source}\n"
    name = "arraymetrics_kernel_" + sha256((_helpers() + text).encode()).hexdigest()[:32]
    with _compiling:
        folder = user_cache_path("arraymetrics", appauthor=False) / "kernels"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (path := folder / f"{name}.py").exists():
            with NamedTemporaryFile("w", dir=folder, delete=False) as file:
                file.write(text)
            os.replace(file.name, path)
        module = sys.modules[name] = ModuleType(name)
        exec(compile(text, path, "exec"), vars(module))
        kernel = numba.jit(module.kernel, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        kernel._cache = _Cache(module.kernel)
        return kernel.compile(signature)


@cache
def _helpers() -> str:
    """Numba would not notice that a function which a kernel calls has changed."""
    return "".join(
        (files(__package__) / x).read_text() for x in ("functions.py", "sorting_loops.py")
    )

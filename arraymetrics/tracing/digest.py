"""Recognises a function that is called and not traced, so that a saved state can."""

import dis
import inspect
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

_NAMING = ("BINARY_OP", "COMPARE_OP", "LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD")
_LOADING_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


def digest(function: Callable[..., Any], *, with_values: bool = False) -> str:
    """Of the names, operators and constants in its code, which Python's versions compile alike.

    ``with_values`` adds those that it closes over, has as defaults, or was given by ``partial``.
    """
    values: list[Any] = []
    while isinstance(function, partial):
        values += [*function.args, *function.keywords.items()]
        function = function.func
    function = inspect.unwrap(function)
    parts: list[Any] = []
    for x in dis.get_instructions(function) if hasattr(function, "__code__") else ():
        if x.opname.startswith("LOAD_FAST"):  # Newer versions load two at once.
            parts += x.argval if isinstance(x.argval, tuple) else [x.argval]
        elif x.opname in _NAMING and x.argrepr != "[]":
            parts.append(x.argrepr if x.opname == "BINARY_OP" else x.argval)
        elif x.opname in _LOADING_CONSTANTS and _is_numeric(x.argval):
            parts.append(x.argval)
    if with_values:
        values += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
        values += getattr(function, "__defaults__", None) or ()
        parts += [getattr(function, "__name__", ""), *map(_described, values)]
    return sha256(repr(parts).encode()).hexdigest()[:8]


def _is_numeric(constant: Any) -> bool:
    return all(
        isinstance(x, int | float)
        for x in (constant if isinstance(constant, tuple) else [constant])
    )


def _described(value: Any) -> Any:
    """Without any address in memory."""
    if isinstance(value, tuple | list):
        return list(map(_described, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if callable(value):
        return digest(value), getattr(value, "__name__", "")
    return value if isinstance(value, str | int | float | None) else type(value).__name__

"""Recognises a function that is called and not traced, so that a saved state can."""

import dis
import inspect
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any

_NAMING = ("BINARY_OP", "COMPARE_OP", "LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD")
_LOADING_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


def digest(function: Callable[..., Any]) -> str:
    """Of the names, operators and constants in its code, which Python's versions compile alike."""
    while isinstance(function, partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    parts = [
        x.argrepr if x.opname == "BINARY_OP" else x.argval
        for x in (dis.get_instructions(code) if code else ())
        if (x.opname in _NAMING and x.argrepr != "[]")
        or (x.opname in _LOADING_CONSTANTS and isinstance(x.argval, int | float))
    ]
    return sha256(repr(parts).encode()).hexdigest()[:8]

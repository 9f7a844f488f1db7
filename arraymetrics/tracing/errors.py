"""Errors for code that cannot be traced."""

import os
import sys
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("numpy", "array_api_compat", "jax", "torch")
)


class TracingError(TypeError, ValueError):
    """A metric's function does something that one pass over the rows cannot."""


def cannot(problem: str, instead: str) -> TracingError:
    """It starts with the line of the metric's own function that is running."""
    frame: Any = sys._getframe(1)
    while frame.f_back and _is_internal(frame.f_code.co_filename):
        frame = frame.f_back
    where = f"{frame.f_code.co_filename}, line {frame.f_lineno}, in {frame.f_code.co_name}"
    return TracingError(f"{where}: {problem}. {instead}")


def _is_internal(path: str) -> bool:
    return path.startswith(_PACKAGE + "tracing") or any(x in path for x in _LIBRARIES)

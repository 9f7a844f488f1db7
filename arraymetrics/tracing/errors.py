"""Errors for code that cannot be traced."""

import os
import sys
from traceback import extract_tb
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("numpy", "array_api_compat", "jax", "torch")
)
USE_XP = "Use xp = array_namespace(...) from array_api_compat, and call the function from xp"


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


def from_another_library(error: Exception) -> TracingError:
    """For a function, such as one of JAX's, that has refused a symbolic array."""
    frames = [x for x in extract_tb(error.__traceback__) if not _is_internal(x.filename)]
    where = "".join(f"{x.filename}, line {x.lineno}, in {x.name}: " for x in frames[:1])
    return TracingError(f"{where}this function cannot take a traced array. {USE_XP}")

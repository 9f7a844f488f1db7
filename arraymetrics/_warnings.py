"""Warnings, raised at the caller's line."""

import os
import sys
import warnings
from functools import cache
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep


class UndefinedMetricWarning(UserWarning):
    """A metric has no natural value for this input, such as precision with nothing predicted."""


@cache
def _also(other: type[Warning]) -> type[Warning]:
    return type("UndefinedMetricWarning", (UndefinedMetricWarning, other), {"__module__": __name__})


def warn(message: str, category: type[Warning] = UndefinedMetricWarning) -> None:
    """Warn at the caller's line. Filters for scikit-learn's warning of this name also apply."""
    if category is UndefinedMetricWarning and "sklearn.exceptions" in sys.modules:
        category = _also(sys.modules["sklearn.exceptions"].UndefinedMetricWarning)
    frame: Any = sys._getframe()
    level = outermost = 1
    while frame := frame.f_back:
        level += 1
        outermost = level if frame.f_code.co_filename.startswith(_PACKAGE) else outermost
    warnings.warn(message, category, stacklevel=outermost + 1)

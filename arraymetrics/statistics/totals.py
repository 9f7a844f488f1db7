"""What a formula is given: the values of the statistics, and a way to warn."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from .._typing import Array, Namespace
from ..backends import Backend
from ..backends.numpy import FORMULA_NAMESPACE

if TYPE_CHECKING:
    from .sample import Sample

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]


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


class Totals:
    """The statistics of some rows. With groups, every value has a leading axis of groups."""

    __slots__ = ("backend", "fractional", "live", "parts", "sample", "values", "xp")

    def __init__(
        self,
        backend: Backend,
        values: Sequence[Array],
        fractional: bool,
        sample: Sample | None = None,
        parts: Sequence[tuple[Array, ...]] | None = None,
    ) -> None:
        self.backend = backend
        self.xp: Namespace = FORMULA_NAMESPACE if backend.host else backend.xp
        self.values = values
        self.fractional = fractional
        """Whether counts were weighted by floats."""
        self.sample = sample
        self.parts = parts
        """In 32 bits: for each value, addends that together keep a count exact."""
        self.live: Array | None = None
        """Which groups have any rows, unless all are known to."""

    @property
    def rows(self) -> Sample:
        """The rows themselves, which only curves and per-row results are given."""
        assert self.sample is not None
        return self.sample

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        """Warn if values are concrete and the condition holds anywhere that there are rows."""
        if not self.backend.host:
            return
        if self.live is not None:
            condition = (self.xp.asarray(condition).T & self.live).T
        if condition.any() if getattr(condition, "ndim", 0) else condition:
            warn(message, category)

    def divide(self, numerator: Array, denominator: Array, otherwise: Any) -> Array:
        """The quotient, or ``otherwise`` where the denominator is zero."""
        xp, zero = self.xp, denominator == 0
        if not self.backend.host:  # An infinity that is not selected still spoils the gradient.
            denominator = xp.where(zero, 1.0, denominator)
        return xp.where(zero, otherwise, numerator / denominator)


Formula: TypeAlias = Callable[[Totals], Any]
"""Turns the statistics into a value. A statistic is itself the formula that reads it."""

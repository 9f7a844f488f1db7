"""What a formula is given: the values of the statistics, and a way to warn."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._typing import Array, Namespace
from .._warnings import UndefinedMetricWarning, warn
from ..backends import NUMPY, Backend
from .all_rows import AllRows


class StatisticValues:
    """The statistics of some rows. With groups, every value has a leading axis of groups.

    Here they may be traced: nothing is read, so nothing is warned of, and gradients stay finite.
    """

    __slots__ = ("all_rows", "backend", "fractional", "live", "memo", "parts", "values", "xp")

    warns = False
    """Whether anything comes of ``advise``, for a condition that is costly to work out."""

    def __init__(
        self,
        values: Sequence[Array],
        fractional: bool,
        all_rows: AllRows | None = None,
        backend: Backend = NUMPY,
        parts: Sequence[tuple[Array, ...]] | None = None,
    ) -> None:
        self.backend = backend
        self.xp: Namespace = backend.xp
        self.values = values
        self.fractional = fractional
        """Whether counts were weighted by floats."""
        self.all_rows = all_rows
        self.parts = parts
        """In 32 bits: for each value, addends that together keep a count exact."""
        self.live: Array | None = None
        """Which groups have any rows, unless all are known to."""
        self.memo: dict[Hashable, Any] = {}
        """What one formula has worked out, for others that need it too."""

    @property
    def rows(self) -> AllRows:
        """The rows themselves, which only curves and per-row results are given."""
        assert self.all_rows is not None
        return self.all_rows

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        """Warn, where that is possible, if the condition holds anywhere that there are rows."""

    def advise(self, condition: Array, message: str, category: type[Warning] = UserWarning) -> None:
        """Warn of something that leaves the value defined."""
        self.warn(condition, message, category)

    def constant(self, x: Any) -> Array:
        return self.backend.asarray(x, self.backend.real)

    def per_group(self, x: Array, like: Array) -> Array:
        """A number for each group, with axes added to broadcast against a value."""
        return self.xp.reshape(x, (*x.shape, *[1] * (like.ndim - x.ndim))) if x.ndim else x

    def root(self, x: Array) -> Array:
        """The square root, with a slope of 0 at 0, as that of ``abs`` is."""
        return self.xp.where(x == 0, 0.0, self.xp.where(x == 0, 1.0, x) ** 0.5)

    def within_one(self, x: Array) -> Array:
        """Undoes a rounding past -1 or 1, and leaves the derivatives alone."""
        return x + self.backend.without_gradient(self.backend.clip(x, -1.0, 1.0) - x)

    def divide(self, numerator: Array, denominator: Array, otherwise: Any) -> Array:
        """The quotient, or ``otherwise`` where the denominator is zero."""
        xp, zero = self.xp, denominator == 0
        # An infinity that is not selected would still spoil the gradient.
        return xp.where(zero, otherwise, numerator / xp.where(zero, 1.0, denominator))


class HostValues(StatisticValues):
    """Concrete values in NumPy, which can be warned of, and carry no gradient."""

    __slots__ = ()

    warns = True

    def warn(
        self, condition: Array, message: str, category: type[Warning] = UndefinedMetricWarning
    ) -> None:
        if self.live is not None:
            condition = (np.asarray(condition).T & self.live).T
        if not NUMPY.never(condition):
            warn(message, category)

    def constant(self, x: Any) -> Array:
        return np.float64(x)

    def root(self, x: Array) -> Array:
        return x**0.5

    def within_one(self, x: Array) -> Array:
        return np.maximum(np.minimum(x, 1.0), -1.0)

    def divide(self, numerator: Array, denominator: Array, otherwise: Any) -> Array:
        return self.xp.where(denominator == 0, otherwise, numerator / denominator)


Formula: TypeAlias = Callable[[StatisticValues], Any]
"""Turns the statistics into a value. A statistic is itself the formula that reads it."""


def nonzero(xp: Namespace, x: Array) -> Array:
    """1 in place of 0, to divide by where the numerator is then 0 too."""
    return x + xp.astype(x == 0, x.dtype) if getattr(x, "ndim", 0) else xp.where(x == 0, 1.0, x)

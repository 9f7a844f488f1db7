"""What a formula is given: the values of the statistics, and a way to warn."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._typing import Array, Namespace
from .._warnings import UndefinedMetricWarning, warn
from ..backends import Backend

if TYPE_CHECKING:
    from .sample import AllRows


class StatisticValues:
    """The statistics of some rows. With groups, every value has a leading axis of groups."""

    __slots__ = ("backend", "fractional", "live", "memo", "parts", "sample", "values", "xp")

    def __init__(
        self,
        backend: Backend,
        values: Sequence[Array],
        fractional: bool,
        sample: AllRows | None = None,
        parts: Sequence[tuple[Array, ...]] | None = None,
    ) -> None:
        self.backend = backend
        self.xp: Namespace = backend.xp
        self.values = values
        self.fractional = fractional
        """Whether counts were weighted by floats."""
        self.sample = sample
        self.parts = parts
        """In 32 bits: for each value, addends that together keep a count exact."""
        self.live: Array | None = None
        """Which groups have any rows, unless all are known to."""
        self.memo: dict[Hashable, Any] = {}
        """What one formula has worked out, for others that need it too."""

    @property
    def rows(self) -> AllRows:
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

    @property
    def warns(self) -> bool:
        """Whether anything comes of ``advise``, for a condition that is costly to work out."""
        return self.backend.host

    def advise(self, condition: Array, message: str, category: type[Warning] = UserWarning) -> None:
        """Warn of something that leaves the value defined."""
        self.warn(condition, message, category)

    def per_group(self, x: Array, like: Array) -> Array:
        """A number for each group, with axes added to broadcast against a value."""
        return self.xp.reshape(x, (*x.shape, *[1] * (like.ndim - x.ndim))) if x.ndim else x

    def root(self, x: Array) -> Array:
        """The square root, with a slope of 0 at 0, as that of ``abs`` is."""
        if self.backend.host:
            return x**0.5
        return self.xp.where(x == 0, 0.0, self.xp.where(x == 0, 1.0, x) ** 0.5)

    def within_one(self, x: Array) -> Array:
        """Undoes a rounding past -1 or 1, and leaves the derivatives alone."""
        if self.backend.host:
            return self.xp.maximum(self.xp.minimum(x, 1.0), -1.0)
        return x + self.backend.without_gradient(self.backend.clip(x, -1.0, 1.0) - x)

    def divide(self, numerator: Array, denominator: Array, otherwise: Any) -> Array:
        """The quotient, or ``otherwise`` where the denominator is zero."""
        xp, zero = self.xp, denominator == 0
        if not self.backend.host:  # An infinity that is not selected still spoils the gradient.
            denominator = xp.where(zero, 1.0, denominator)
        return xp.where(zero, otherwise, numerator / denominator)


Formula: TypeAlias = Callable[[StatisticValues], Any]
"""Turns the statistics into a value. A statistic is itself the formula that reads it."""


def nonzero(xp: Namespace, x: Array) -> Array:
    """1 in place of 0, to divide by where the numerator is then 0 too."""
    return x + xp.astype(x == 0, x.dtype) if x.ndim else xp.where(x == 0, 1.0, x)

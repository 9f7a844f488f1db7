"""The area under a curve of ranked scores: the weighted mean of a height over the positives.

Exact, binned and resampled rankings differ only in how they come by the steps of the curve.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

from .._typing import Array, Namespace
from .values import nonzero


class Steps(Protocol):
    """The weight of positives and negatives at or above each distinct score, highest first."""

    @property
    def gain(self) -> Array:
        """The weight of the positives at that score."""

    @property
    def tp(self) -> Array: ...

    @property
    def fp(self) -> Array: ...

    @property
    def fp_above(self) -> Array:
        """The weight of the negatives strictly above."""

    @property
    def negatives(self) -> Array:
        """The weight of all the negatives that the score competes with, or 1 if there are none."""


class StoredSteps(NamedTuple):
    gain: Array
    tp: Array
    fp: Array
    fp_above: Array
    negatives: Array


class Height(NamedTuple):
    """``function(xp, steps, *options)`` gives what a positive at each step contributes."""

    function: Callable[..., Array]
    options: tuple[Any, ...] = ()


def total_heights(
    xp: Namespace, steps: Steps, heights: Iterable[Height], total: Callable[[Array], Array]
) -> list[Array]:
    """The weight of the positives, then the sum of each height over them. These add over parts."""
    terms = (steps.gain * function(xp, steps, *options) for function, options in heights)
    return [total(steps.gain), *map(total, terms)]


def mean_heights(xp: Namespace, totals: Iterable[Array]) -> list[Array]:
    """From ``total_heights``. Each is 0 where there are no positives."""
    positives, *sums = totals
    return [x / nonzero(xp, positives) for x in sums]

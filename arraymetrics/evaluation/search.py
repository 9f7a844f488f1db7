"""Finds the constant that a metric likes best, by trying candidates. It knows no metric by name."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from math import inf
from typing import TypeAlias

import numpy as np

from .._typing import Array

Merit: TypeAlias = Callable[[Array], float]
"""Of a constant: higher is better, and minus infinity if the metric gives it no value."""

_MOST_OUTPUTS = 32  # Beyond this, all the outputs take the same quantile.
_MOST_CANDIDATES = 256
_FEW_ROWS = 4096  # These get a finer first grid, for metrics that have several local optima.
_HALVINGS = 20


def _is_better(merit: float, than: float) -> bool:
    """By more than rounding."""
    return merit > (than + 1e-13 * abs(than) if than > -inf else than)


def best_of(merit: Merit, candidates: Iterable[Array]) -> Array:
    """The first, unless a later one is better."""
    best, *others = candidates
    highest = merit(best) if others else -inf
    for candidate in others:
        if _is_better(value := merit(candidate), highest):
            best, highest = candidate, value
    return best


def commonest_first(frequencies: Array) -> Array:
    """The positions of the classes that are worth trying."""
    return np.argsort(-frequencies, kind="stable")[:_MOST_CANDIDATES]


def label_sets(frequencies: Array) -> Iterator[Array]:
    """The labels that most rows have; none; and then more and more of the commonest."""
    yield frequencies > 0.5
    yield frequencies > 1
    for least in np.unique(np.quantile(frequencies, np.linspace(0, 1, 33), method="lower"))[::-1]:
        yield frequencies >= least


def best_values(merit: Merit, mean: Array, truth: Array) -> Array:
    """A value for each entry of ``mean``. ``truth`` has rows of those, with NaN in masked cells."""
    if mean.size > _MOST_OUTPUTS:
        levels = np.nanquantile(truth, np.linspace(0.05, 0.95, 19), axis=0)
        return best_of(merit, [mean, *np.broadcast_to(levels, (len(levels), *mean.shape))])
    best, truth = np.array(mean), np.broadcast_to(truth, (len(truth), *mean.shape))

    def merit_at(output: tuple[int, ...], value: Array) -> float:
        candidate = best.copy()
        candidate[output] = value
        return merit(candidate)

    for output in np.ndindex(mean.shape):
        best[output] = _best_value(partial(merit_at, output), best[output], truth[:, *output])
    return best


def _best_value(merit: Merit, mean: Array, truth: Array) -> Array:
    """Narrows in on a place among the sorted values, which may lie between two of them."""
    are_whole, of_mean = mean.dtype.kind != "f", merit(mean)
    if not are_whole:
        sample = truth[:: len(truth) // _FEW_ROWS + 1]
        nudge = 1e-5 * np.append(sample[sample == sample], mean).std()
        if all(_is_better(of_mean, merit(mean + x)) for x in (nudge, -nudge)):
            return mean
    values = np.unique(truth[truth == truth])
    last = len(values) - 1

    def value_at(place: float) -> Array:
        below, share = values[int(place)], place % 1
        return below + share * (values[int(place) + 1] - below) if share else below

    merit_at = cache(lambda place: merit(value_at(place)))
    # Steps that are powers of two land on the values themselves, where a quantile's optimum is.
    step = 2.0 ** last.bit_length() / (128 if len(truth) <= _FEW_ROWS else 16)
    finest = 1 if are_whole else min(step / 2**_HALVINGS, 1)
    place = best_of(merit_at, [*np.arange(0, last, step := max(step, 1)), last])
    while step >= finest:
        place = best_of(merit_at, np.clip([place, place - step, place + step], 0, last))
        step /= 2
    if not are_whole:  # As a median does, take the middle of two values that tie.
        ends = [x for x in (place - 1, place + 1) if 0 <= x <= last]
        tied = (x for x in ends if not _is_better(merit_at(place), merit_at(x)))
        place = best_of(merit_at, [(place + next(tied, place)) / 2, place])
    if merit_at(place) == -inf or _is_better(of_mean, merit_at(place)):
        return mean
    return value_at(place)

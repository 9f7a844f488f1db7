"""Repairs that need no new model. If one helps, it shows what is wrong with the predictions.

All of it is on the host. Probabilities are tables with a column for each class.
"""

import numpy as np

from .._typing import Array

_MOST_OFFSETS = 256  # With more classes, only the slope is fitted.
_LEAST = 1e-7  # A probability of 0 must not decide a fit alone.


def as_table(probabilities: Array) -> Array:
    x = np.asarray(probabilities, np.float64)
    return x if x.ndim == 2 else np.stack([1 - x, x], axis=1)


def logarithms(source: str, x: Array) -> Array:
    """Of the probabilities, up to a constant in each row."""
    if source != "logits":
        return np.log(as_table(x).clip(_LEAST))
    x = np.float64(x if x.ndim == 2 else np.stack([np.zeros_like(x), x], axis=1)).clip(-1e30, 1e30)
    return (x - x.max(1, keepdims=True)).clip(np.log(_LEAST))


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - np.asfortranarray(logits).max(1, keepdims=True))
    return odds / (odds @ np.ones((odds.shape[1], 1)))


def recalibrated(logs: Array, truth: Array, weights: Array, in_first_half: Array) -> Array:
    """By a slope and an offset for each class, which each half of the rows fits for the other."""
    result = np.empty_like(logs)
    for half in (in_first_half, ~in_first_half):
        slope, offsets = _fitted(logs[~half], truth[~half], weights[~half] / weights.mean())
        result[half] = softmax(slope * logs[half] + offsets)
    return result


def _fitted(logs: Array, truth: Array, weights: Array) -> tuple[float, Array]:
    """Newton's method on the log loss. A weak pull towards no change keeps the answer finite."""
    classes, weights = logs.shape[1], weights[:, None]
    free = 1 + classes * (classes <= _MOST_OFFSETS)
    change, weighted_truth = np.zeros(1 + classes), weights * truth

    def tried(change: Array) -> tuple[Array, float]:
        p = softmax((1 + change[0]) * logs + change[1:])
        return p, change @ change / 2 - (weighted_truth * np.log(p.clip(1e-300))).sum()

    p, loss = tried(change)
    for _ in range(20):
        mass, centred = weights * p, logs - (p * logs) @ np.ones((classes, 1))
        errors, moments = mass - weighted_truth, mass * centred
        gradient = change + np.append((errors * logs).sum(), errors.sum(0))
        curvature = np.eye(free)
        curvature[0, 0] += (moments * centred).sum()
        if free > 1:
            curvature[0, 1:] = curvature[1:, 0] = moments.sum(0)
            curvature[1:, 1:] += np.diag(mass.sum(0)) - mass.T @ p
        step = np.pad(np.linalg.solve(curvature, gradient[:free]), (0, 1 + classes - free))
        if not step @ gradient > 0.1:  # What is left to gain is less than the noise of one row.
            break
        while (found := tried(change - step))[1] > loss:
            step /= 2
        change, (p, loss) = change - step, found
    return 1 + change[0], change[1:]

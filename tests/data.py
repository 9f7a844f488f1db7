"""Kinds of input. Each gives ``y_true`` and the predictions, for a generator and a row count."""

import numpy as np

CLASSES = 4
LABELS = 3


def _classes(rng, rows, count):
    """Every class occurs, early and late, so that any half of the rows has them all."""
    y = rng.integers(0, count, rows)
    y[:count], y[-count:] = np.arange(count), np.arange(count)
    return y


def _noisy(rng, y, count):
    return np.where(rng.random(y.shape) < 0.6, y, rng.integers(0, count, y.shape))


def _indicators(rng, rows):
    y = rng.integers(0, 2, (rows, LABELS))
    y[:2] = y[-2:] = [[0, 1, 0], [1, 0, 1]]
    return y


def values(rng, rows, shape=()):
    y = rng.normal(3, 2, (rows, *shape))
    return y, y + rng.normal(0.2, 1, y.shape)


def outputs(rng, rows):
    return values(rng, rows, (3,))


def amounts(rng, rows):
    y = rng.gamma(2, 2, rows) + 0.1
    return y, y * rng.lognormal(0, 0.4, rows)


def tallies(rng, rows):
    rate = rng.gamma(2, 1, rows) + 0.1
    return rng.poisson(rate), rate


def tied_values(rng, rows):
    return tuple(np.round(x) for x in values(rng, rows))


def binary(rng, rows):
    y = _classes(rng, rows, 2)
    return y, _noisy(rng, y, 2)


def multiclass(rng, rows, count=CLASSES):
    y = _classes(rng, rows, count)
    return y, _noisy(rng, y, count)


def many_classes(rng, rows):
    return multiclass(rng, rows, 40)


def multilabel(rng, rows):
    y = _indicators(rng, rows)
    return y, _noisy(rng, y, 2)


def probability(rng, rows):
    y = _classes(rng, rows, 2)
    return y, rng.beta(2 + y, 3 - y)


def class_probabilities(rng, rows, count=CLASSES):
    """Multiples of 1/64, which tie often and sum to exactly 1."""
    y = _classes(rng, rows, count)
    odds = rng.dirichlet(np.ones(count), rows) + 0.5 * np.eye(count)[y]
    return y, (1 + rng.multinomial(64 - count, odds / odds.sum(1, keepdims=True))) / 64


def two_probabilities(rng, rows):
    return class_probabilities(rng, rows, 2)


def one_hot(rng, rows):
    y, p = class_probabilities(rng, rows)
    return np.eye(CLASSES, dtype=int)[y], p


def soft_labels(rng, rows):
    """Multiples of 1/8, with zeros among them."""
    _, p = class_probabilities(rng, rows)
    return rng.multinomial(8, p) / 8, p


def label_probabilities(rng, rows):
    y = _indicators(rng, rows)
    return y, rng.beta(2 + y, 3 - y)


def score(rng, rows):
    y = _classes(rng, rows, 2)
    return y, np.round(rng.normal(y - 0.5), 1)


def class_scores(rng, rows):
    y = _classes(rng, rows, CLASSES)
    return y, np.round(rng.normal(np.eye(CLASSES)[y]) * 2) / 2


def label_scores(rng, rows):
    y = _indicators(rng, rows)
    return y, np.round(rng.normal(y) * 2) / 2


def mixed_label_scores(rng, rows):
    """Each row has a positive and a negative."""
    y, scores = label_scores(rng, rows)
    y[:, 0] = 1 - y[:, 1]
    return y, scores


def relevance(rng, rows):
    y = rng.integers(0, 4, (rows, 5)) * (rng.random((rows, 1)) < 0.9)
    return y, np.round(rng.normal(y))


CLASS_COUNTS = {binary: 2, multiclass: CLASSES, many_classes: 40}

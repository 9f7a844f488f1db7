"""Kinds of input. Each gives ``y_true`` and the predictions, for a generator and a row count.

A few give a third column, whose name is in ``THIRD_COLUMN``.
"""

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


def documents(rng, rows, shape=(12,)):
    """Scores of both signs that often tie, and documents that were not retrieved."""
    y = rng.integers(1, 4, (rows, *shape)) * (rng.random((rows, *shape)) < 0.25)
    scores = np.round(rng.normal(y / 2) * 2) / 2
    return y, np.where(rng.random(y.shape) < 0.15, -np.inf, scores)


def relevant_column(rng, rows):
    return class_scores(rng, rows)


def _queries(rng, rows):
    """Of 1 to 7 rows each, which lie anywhere. Their ids have gaps, and one is negative."""
    return 3 * rng.permutation(np.arange(rows).repeat(np.resize([5, 1, 7, 3], rows))[:rows]) - 2


def flat_documents(rng, rows):
    return *documents(rng, rows, ()), _queries(rng, rows)


def clicks(rng, rows):
    return *score(rng, rows), _queries(rng, rows)


def clusters(rng, rows):
    """The clusters follow the classes, under other numbers. Every one of each occurs."""
    y, p = multiclass(rng, rows)
    p[:CLASSES], p[-CLASSES:] = y[:CLASSES], y[-CLASSES:]
    return y, (p + 1) % CLASSES


def more_clusters(rng, rows):
    """Three classes, each split in two."""
    y = _classes(rng, rows, 3)
    return y, _noisy(rng, 2 * y + rng.integers(0, 2, rows), 6)


def grey_images(rng, rows, shape=(11, 12)):
    """Two windows of SSIM each, with their own brightness, contrast and noise."""
    level, contrast, noise = rng.uniform(0.05, 0.5, (3, rows, *[1] * len(shape)))
    y = level + contrast * rng.random((rows, *shape))
    return y, y + noise * rng.normal(0.1, 0.3, y.shape)


def colour_images(rng, rows):
    """Of 8 bits, with two channels last."""
    images = grey_images(rng, rows, (12, 11, 2))
    return tuple(np.uint8(255 * x.clip(0, 1)) for x in images)


def quantiles(rng, rows):
    y, p = values(rng, rows)
    return y, p[:, None] + [-1.3, 0, 0.7]


def scaled_values(rng, rows):
    return *values(rng, rows), rng.choice([0.25, 1.5, 7], rows)


def ensembles(rng, rows):
    y = rng.normal(3, 2, rows)
    return y, rng.normal(y[:, None] + 0.3, 1, (rows, 5))


def intervals(rng, rows):
    """In halves, so that some values lie on an end, and some intervals have no width."""
    y, lower = (np.round(2 * x) / 2 for x in values(rng, rows))
    return y, lower - 1, lower - 1 + rng.integers(0, 6, rows) / 2


CLASS_COUNTS = {
    binary: 2,
    multiclass: CLASSES,
    many_classes: 40,
    clusters: CLASSES,
    more_clusters: 6,
}
THIRD_COLUMN = {
    flat_documents: "queries",
    clicks: "queries",
    scaled_values: "scale",
    intervals: "upper",
}

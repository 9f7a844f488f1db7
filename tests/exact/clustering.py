"""Comparisons of two labellings, by visiting every pair of rows or from entropies."""

from fractions import Fraction
from itertools import product
from math import comb

from .arithmetic import log, quotient, split_by, to_the, total


def contingency_matrix(y, p, w):
    pairs, clusters = list(zip(y, p, strict=True)), sorted(set(p))
    return [[total((x == (a, b) for x in pairs), w) for b in clusters] for a in sorted(set(y))]


def pair_confusion_matrix(y, p, w):
    """A row's copies pair with each other. A weight of at most 1 makes no such pairs."""
    matrix = [[0, 0], [0, 0]]
    for i, j in product(range(len(y)), repeat=2):
        matrix[y[i] == y[j]][p[i] == p[j]] += w[i] * (max(w[i] - 1, 0) if i == j else w[j])
    return matrix


def rand_score(y, p, w):
    (tn, fp), (fn, tp) = pair_confusion_matrix(y, p, w)
    return quotient(tn + tp, tn + fp + fn + tp, 1)


def adjusted_rand_score(y, p, w):
    """As Hubert and Arabie (1985) write it."""
    (tn, fp), (fn, tp) = pair_confusion_matrix(y, p, w)
    chance = (tp + fn) * (tp + fp) / (tn + fp + fn + tp)
    return quotient(tp - chance, tp + (fn + fp) / 2 - chance, 1)


def fowlkes_mallows_score(y, p, w):
    (_, fp), (fn, tp) = pair_confusion_matrix(y, p, w)
    return quotient(tp, to_the((tp + fp) * (tp + fn), 0.5), 0)


def _sizes(labels, w):
    return [sum(weights) for (weights,) in split_by(labels, w)]


def _entropy(labels, w):
    return sum(size * log(sum(w) / size) for size in _sizes(labels, w)) / sum(w)


def mutual_info_score(y, p, w):
    return _entropy(y, w) + _entropy(p, w) - _entropy(list(zip(y, p, strict=True)), w)


def _average_entropy(y, p, w, method):
    a, b = _entropy(y, w), _entropy(p, w)
    means = {"arithmetic": (a + b) / 2, "geometric": to_the(a * b, 0.5)}
    return (means | {"min": min(a, b), "max": max(a, b)})[method]


def normalized_mutual_info_score(y, p, w, average_method="arithmetic"):
    return mutual_info_score(y, p, w) / _average_entropy(y, p, w, average_method)


def _information_by_chance(y, p, w):
    """When the rows are dealt at random, the size of each cell is hypergeometric."""
    n, information = int(sum(w)), 0
    for a, b in product(map(int, _sizes(y, w)), map(int, _sizes(p, w))):
        information += sum(
            comb(a, cell) * comb(n - a, b - cell) * cell * log(Fraction(n * cell, a * b))
            for cell in range(1, min(a, b) + 1)
        ) / (n * comb(n, b))
    return information


def adjusted_mutual_info_score(y, p, w, average_method="arithmetic"):
    chance, most = _information_by_chance(y, p, w), _average_entropy(y, p, w, average_method)
    return (mutual_info_score(y, p, w) - chance) / (most - chance)


def homogeneity_score(y, p, w):
    within = sum(sum(weights) * _entropy(a, weights) for a, weights in split_by(p, y, w)) / sum(w)
    return 1 - quotient(within, _entropy(y, w), 0)


def completeness_score(y, p, w):
    return homogeneity_score(p, y, w)


def homogeneity_completeness_v_measure(y, p, w, beta=1):
    h, c, beta = homogeneity_score(y, p, w), completeness_score(y, p, w), Fraction(beta)
    return h, c, quotient((1 + beta) * h * c, beta * h + c, 0)


def v_measure_score(y, p, w, beta=1):
    return homogeneity_completeness_v_measure(y, p, w, beta)[2]

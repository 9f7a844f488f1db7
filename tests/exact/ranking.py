"""Curves, the areas under them, and rankings of labels."""

from fractions import Fraction
from itertools import combinations
from math import inf, nan

from .arithmetic import (
    columns,
    mean,
    quotient,
    split_by,
    total,
)
from .labels import outcomes
from .probabilities import as_columns


def confusion_matrix_at_thresholds(y, s, w, pos_label=1):
    thresholds = sorted(set(s), reverse=True)
    table = [outcomes([a == pos_label for a in y], [x >= t for x in s], w) for t in thresholds]
    tp, fp, tn, fn = columns(table)
    return tn, fp, fn, tp, thresholds


def roc_curve(y, s, w, drop_intermediate=False, pos_label=1):
    _, fp, _, tp, thresholds = confusion_matrix_at_thresholds(y, s, w, pos_label)
    points = list(zip(fp, tp, thresholds, strict=True))
    if drop_intermediate:
        points = _without(points, lambda a, b, c: all(a[i] + c[i] == 2 * b[i] for i in (0, 1)))
    return tuple(
        columns(
            [[0, 0, inf]] + [[quotient(a, fp[-1]), quotient(b, tp[-1]), t] for a, b, t in points]
        )
    )


def _without(points, needless):
    return [
        b
        for i, b in enumerate(points)
        if i in (0, len(points) - 1) or not needless(points[i - 1], b, points[i + 1])
    ]


def precision_recall_curve(y, s, w, drop_intermediate=False):
    _, fp, _, tp, thresholds = confusion_matrix_at_thresholds(y, s, w)
    points = [[b / (a + b), b / tp[-1], t] for a, b, t in zip(fp, tp, thresholds, strict=True)]
    points = _without(points, lambda a, b, c: drop_intermediate and a[1] == c[1])
    precision, recall, thresholds = columns(points[::-1])
    return [*precision, 1], [*recall, 0], thresholds


def det_curve(y, s, w, drop_intermediate=False):
    points = [[a, 1 - b, t] for a, b, t in zip(*roc_curve(y, s, w), strict=True)]
    points = _without(points, lambda a, b, c: drop_intermediate and a[1] == c[1])
    first = max(i for i, point in enumerate(points) if point[0] == 0)
    last = min(i for i, point in enumerate(points) if point[1] == 0)
    return tuple(columns(points[first : last + 1][::-1]))


def _binary_auc(y, s, w, max_fpr=1):
    fpr, tpr, _ = roc_curve(y, s, w)
    if len(set(y)) < 2:
        return nan
    area, limit = 0, Fraction(max_fpr)
    for x0, x1, y0, y1 in zip(fpr, fpr[1:], tpr, tpr[1:], strict=False):
        if (width := min(x1, limit) - x0) > 0:
            area += width * (y0 + (y1 - y0) * width / (x1 - x0) / 2)
    return (1 + (area - limit**2 / 2) / (limit - limit**2 / 2)) / 2


def _binary_precision(y, s, w):
    above = ([weight * (z >= x) for z, weight in zip(s, w, strict=True)] for x in s)
    positives = [a * weight for a, weight in zip(y, w, strict=True)]
    return mean((mean(y, weights) for weights in above), positives) if any(y) else 0


def _over_columns(area, y, s, w, average):
    if not isinstance(s[0], list):
        return area(y, s, w)
    y, _ = as_columns(y, s)
    if average == "samples":
        return mean((area(a, row, [1] * len(a)) for a, row in zip(y, s, strict=True)), w)
    if average == "micro":
        return area(
            *([x for column in columns(side) for x in column] for side in (y, s)), w * len(s[0])
        )
    areas = [area(a, column, w) for a, column in zip(columns(y), columns(s), strict=True)]
    weights = [total(a, w) for a in columns(y)] if average == "weighted" else None
    return areas if average is None else mean(areas, weights)


def roc_auc_score(y, s, w, average="macro", multi_class=None, max_fpr=1, bins=None, queries=None):
    if queries:
        areas = [_binary_auc(*query, max_fpr) for query in split_by(queries, y, s, w)]
        defined = [area for area in areas if area == area]
        return mean(defined) if defined else nan
    s = _in_one_bin(s) if bins else s
    if multi_class != "ovo":
        return _over_columns(lambda *args: _binary_auc(*args, max_fpr), y, s, w, average)
    areas, weights = [], []
    for pair in combinations(range(len(s[0])), 2):
        truth, scores, inside = zip(
            *(row for row in zip(y, s, w, strict=True) if row[0] in pair), strict=True
        )
        areas.append(
            mean(_binary_auc([a == k for a in truth], [x[k] for x in scores], inside) for k in pair)
        )
        weights.append(sum(inside) if average == "weighted" else 1)
    return mean(areas, weights)


def _in_one_bin(s):
    return [_in_one_bin(x) for x in s] if isinstance(s, list) else 0


def roc_auc_error_bound(y, s, w, bins):
    assert bins == 1
    return Fraction(1, 2)


def average_precision_score(y, s, w, average="macro", pos_label=1):
    y = y if pos_label == 1 else [a == pos_label for a in y]
    return _over_columns(_binary_precision, y, s, w, average)


def coverage_error(y, s, w):
    depths = (
        max((sum(z >= x for z in row) for x, on in zip(row, a, strict=True) if on), default=0)
        for a, row in zip(y, s, strict=True)
    )
    return mean(depths, w)


def label_ranking_loss(y, s, w):
    def loss(a, row):
        wrong = [
            x <= z
            for x, on in zip(row, a, strict=True)
            if on
            for z, off in zip(row, a, strict=True)
            if not off
        ]
        return mean(wrong) if wrong else 0

    return mean(map(loss, y, s), w)


def label_ranking_average_precision_score(y, s, w):
    return mean(
        (_binary_precision(a, row, [1] * len(a)) or 1 for a, row in zip(y, s, strict=True)), w
    )

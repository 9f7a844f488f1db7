"""Metrics of predicted classes."""

from fractions import Fraction
from math import nan

from .arithmetic import (
    columns,
    covariance,
    mean,
    quotient,
    to_the,
    total,
)


def outcomes(truth, predicted, w):
    """tp, fp, tn, fn"""
    pairs = list(zip(truth, predicted, strict=True))
    return [total((pair == cell for pair in pairs), w) for cell in ((1, 1), (0, 1), (0, 0), (1, 0))]


def _per_class(y, p, w, labels=None):
    if isinstance(y[0], list):
        return [outcomes(columns(y)[j], columns(p)[j], w) for j in labels or range(len(y[0]))]
    return [
        outcomes([a == k for a in y], [b == k for b in p], w) for k in labels or sorted({*y, *p})
    ]


def _per_row(y, p, labels=None):
    chosen = labels or range(len(y[0]))
    return [
        outcomes([a[j] for j in chosen], [b[j] for j in chosen], [1] * len(chosen))
        for a, b in zip(y, p, strict=True)
    ]


def _ratio(fraction):
    def metric(y, p, w, average="binary", labels=None, pos_label=1, zero_division=0, **options):
        def divide(counts):
            return quotient(*fraction(*counts, **options), zero_division)

        table = _per_class(y, p, w, [pos_label] if average == "binary" else labels)
        if average in ("binary", "micro"):
            return divide([sum(x) for x in zip(*table, strict=True)])
        weights = [tp + fn if average == "weighted" else 1 for tp, _, _, fn in table]
        if average == "samples":
            table, weights = _per_row(y, p, labels), w
        scores = list(map(divide, table))
        defined = [(x, weight) for x, weight in zip(scores, weights, strict=True) if x == x]
        return scores if average is None else mean(*zip(*defined, strict=True)) if defined else nan

    return metric


def _f(tp, fp, tn, fn, beta=1):
    square = Fraction(beta) ** 2
    return (1 + square) * tp, (1 + square) * tp + square * fn + fp


precision_score = _ratio(lambda tp, fp, tn, fn: (tp, tp + fp))
recall_score = _ratio(lambda tp, fp, tn, fn: (tp, tp + fn))
specificity_score = _ratio(lambda tp, fp, tn, fn: (tn, tn + fp))
negative_predictive_value = _ratio(lambda tp, fp, tn, fn: (tn, tn + fn))
jaccard_score = _ratio(lambda tp, fp, tn, fn: (tp, tp + fp + fn))
f1_score = fbeta_score = _ratio(_f)


def precision_recall_fscore_support(y, p, w, average=None, **options):
    scores = (
        f(y, p, w, average=average, **options) for f in (precision_score, recall_score, f1_score)
    )
    support = [tp + fn for tp, _, _, fn in _per_class(y, p, w, options.get("labels"))]
    return *scores, None if average else support


def classification_report(y, p, w, output_dict, zero_division):
    headings = ("precision", "recall", "f1-score", "support")
    lines = zip(*precision_recall_fscore_support(y, p, w), strict=True)
    report = {
        str(k): dict(zip(headings, line, strict=True))
        for k, line in zip(sorted({*y, *p}), lines, strict=True)
    }
    for average in ("macro", "weighted"):
        line = (*precision_recall_fscore_support(y, p, w, average)[:3], sum(w))
        report[f"{average} avg"] = dict(zip(headings, line, strict=True))
    return report | {"accuracy": accuracy_score(y, p, w)}


def confusion_counts(y, p, w, average="auto", labels=None, pos_label=1):
    if average == "auto" and not isinstance(y[0], list) and len({*y, *p}) <= 2:
        return tuple(_per_class(y, p, w, [pos_label])[0])
    return tuple(
        map(sum if average == "micro" else list, zip(*_per_class(y, p, w, labels), strict=True))
    )


def multilabel_confusion_matrix(y, p, w, labels=None, samplewise=False):
    table = _per_class(y, p, w, labels)
    if samplewise:
        table = [[x * weight for x in row] for row, weight in zip(_per_row(y, p), w, strict=True)]
    return [[[tn, fp], [fn, tp]] for tp, fp, tn, fn in table]


def confusion_matrix(y, p, w, labels=None, normalize=None):
    classes, pairs = labels or sorted({*y, *p}), list(zip(y, p, strict=True))
    matrix = [[total((pair == (a, b) for pair in pairs), w) for b in classes] for a in classes]

    true, predicted = list(map(sum, matrix)), list(map(sum, columns(matrix)))
    everything = sum(true)

    def divisor(i, j):
        return {"true": true[i], "pred": predicted[j], "all": everything, None: 1}[normalize]

    return [
        [quotient(x, divisor(i, j), 0) for j, x in enumerate(row)] for i, row in enumerate(matrix)
    ]


def accuracy_score(y, p, w, normalize=True):
    return (mean if normalize else total)((a == b for a, b in zip(y, p, strict=True)), w)


def zero_one_loss(y, p, w, normalize=True):
    return (1 if normalize else sum(w)) - accuracy_score(y, p, w, normalize)


def hamming_loss(y, p, w):
    return mean(zero_one_loss(a, b, w) for a, b in zip(columns(y), columns(p), strict=True))


def balanced_accuracy_score(y, p, w, adjusted=False):
    score, chance = recall_score(y, p, w, "macro", sorted(set(y))), Fraction(1, len(set(y)))
    return (score - chance) / (1 - chance) if adjusted else score


def matthews_corrcoef(y, p, w):
    def across(a, b):
        return sum(covariance([x == k for x in a], [x == k for x in b], w) for k in {*y, *p})

    return quotient(across(y, p), to_the(across(y, y) * across(p, p), 0.5), 0)


def cohen_kappa_score(y, p, w, labels=None, weights=None):
    matrix, observed, expected = confusion_matrix(y, p, w, labels, "all"), 0, 0
    first, second = list(map(sum, matrix)), list(map(sum, columns(matrix)))
    for i, row in enumerate(matrix):
        for j, share in enumerate(row):
            cost = {None: i != j, "linear": abs(i - j), "quadratic": (i - j) ** 2}[weights]
            observed += cost * share
            expected += cost * first[i] * second[j]
    return 1 - quotient(observed, expected)


def class_likelihood_ratios(y, p, w, labels=(0, 1)):
    tp, fp, tn, fn = _per_class(y, p, w, labels)[1]
    return quotient(tp * (fp + tn), fp * (tp + fn)), quotient(fn * (fp + tn), tn * (tp + fn))

"""Metrics of probabilities and margins."""

from fractions import Fraction

from .arithmetic import (
    EPSILON,
    columns,
    exp,
    log,
    mean,
    to_the,
    total,
)
from .regression import mean_squared_error


def as_columns(y, p):
    """One-hot truth, and a prediction for each class."""
    p = p if isinstance(p[0], list) else [[1 - x, x] for x in p]
    return y if isinstance(y[0], list) else [[a == k for k in range(len(p[0]))] for a in y], p


def _of_each_label(loss, y, p, w):
    """The mean over the labels of a loss for two classes, whose truth may be soft."""
    pairs = (
        ([[1 - x, x] for x in column] for column in both)
        for both in zip(columns(y), columns(p), strict=True)
    )
    return mean(loss(*pair, w) for pair in pairs)


def log_loss(y, p, w, normalize=True, multilabel=False):
    if multilabel:
        return _of_each_label(log_loss, y, p, w)
    y, p = as_columns(y, p)
    losses = ([-log(min(max(x, EPSILON), 1 - EPSILON)) for x in row] for row in p)
    return (mean if normalize else total)(map(total, losses, y), w)


def kl_divergence(y, p, w, multilabel=False):
    if multilabel:
        return _of_each_label(kl_divergence, y, p, w)

    def divergence(truth, predicted):
        return sum(a * log(a / b) for a, b in zip(truth, predicted, strict=True) if a)

    return mean(map(divergence, *as_columns(y, p)), w)


def perplexity(y, p, w, multilabel=False):
    return exp(log_loss(y, p, w, multilabel=multilabel))


def brier_score_loss(y, p, w, scale_by_half="auto", pos_label=1, multilabel=False):
    if multilabel:
        return _of_each_label(brier_score_loss, y, p, w)
    y, p = as_columns(y if pos_label == 1 else [1 - a for a in y], p)
    halved = len(p[0]) == 2 if scale_by_half == "auto" else scale_by_half
    return mean_squared_error(y, p, w) * len(p[0]) / (1 + halved)


def _against_shares(loss):
    def metric(y, p, w, **options):
        y, p = as_columns(y, p)
        shares = [[mean(column, w) for column in columns(y)]] * len(y)
        return 1 - loss(y, p, w, **options) / loss(y, shares, w, **options)

    return metric


d2_log_loss_score, d2_brier_score = _against_shares(log_loss), _against_shares(brier_score_loss)


def _calibration_bins(y, p, w, edges):
    if isinstance(p[0], list):
        y, p = [row.index(max(row)) == a for a, row in zip(y, p, strict=True)], list(map(max, p))
    places = [sum(x > edge for edge in edges) for x in p]
    members = (
        [weight * (at == place) for at, weight in zip(places, w, strict=True)]
        for place in sorted(set(places))
    )
    return [(sum(inside), mean(y, inside), mean(p, inside)) for inside in members]


def calibration_curve(y, p, w, n_bins=5, strategy="uniform"):
    edges = [Fraction(i * (1 / n_bins)) for i in range(1, n_bins)]
    if strategy == "quantile":
        repeated = sorted(x for x, weight in zip(p, w, strict=True) for _ in range(int(weight)))
        edges = [repeated[i * (len(repeated) - 1) // n_bins] for i in range(1, n_bins)]
    return tuple(map(list, zip(*_calibration_bins(y, p, w, edges), strict=True)))[1:]


def calibration_error(y, p, w, n_bins=15, norm="l1"):
    bins = _calibration_bins(y, p, w, [Fraction(i * (1 / n_bins)) for i in range(1, n_bins)])
    weights, gaps = [size for size, _, _ in bins], [abs(a - b) for _, a, b in bins]
    l2 = to_the(mean((gap**2 for gap in gaps), weights), 0.5)
    return {"l1": mean(gaps, weights), "l2": l2, "max": max(gaps)}[norm]


def hinge_loss(y, s, w):
    def margin(a, row):
        if not isinstance(row, list):
            return row if a else -row
        return row[int(a)] - max(x for k, x in enumerate(row) if k != a)

    return mean((max(1 - margin(a, row), 0) for a, row in zip(y, s, strict=True)), w)


def top_k_accuracy_score(y, s, w, k=2, normalize=True):
    if isinstance(s[0], list):
        hits = (
            a in sorted(range(len(row)), key=row.__getitem__)[-k:]
            for a, row in zip(y, s, strict=True)
        )
    else:
        cut = Fraction(1, 2) if all(0 <= x <= 1 for x in s) else 0
        hits = (k > 1 or (x > cut) == a for a, x in zip(y, s, strict=True))
    return (mean if normalize else total)(hits, w)

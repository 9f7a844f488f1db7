"""Every metric from its definition, in exact fractions, with no thought for speed.

Arguments are nested lists of ``Fraction``. Logarithms and roots are good to 50 digits.
"""

from decimal import Context, Decimal
from fractions import Fraction
from itertools import combinations
from math import inf, nan

EPSILON = Fraction(1, 2**52)
_DIGITS = Context(prec=50)


def _decimal(x):
    x = Fraction(x)
    return _DIGITS.divide(Decimal(x.numerator), Decimal(x.denominator))


def log(x):
    return Fraction(_DIGITS.ln(_decimal(x)))


def exp(x):
    return Fraction(_DIGITS.exp(_decimal(x)))


def to_the(x, power):
    return Fraction(_DIGITS.power(_decimal(x), _decimal(power))) if x else Fraction(0)


def total(values, w):
    return sum((x * weight for x, weight in zip(values, w, strict=True)), Fraction(0))


def mean(values, w=None):
    values = list(values)
    w = [1] * len(values) if w is None else w
    return total(values, w) / sum(w)


def quotient(a, b, otherwise=nan):
    return Fraction(a) / b if b else otherwise


def columns(x):
    return [list(column) for column in zip(*x, strict=True)] if isinstance(x[0], list) else [x]


def quantile(values, w, q):
    pairs = sorted(zip(values, w, strict=True))
    below = [sum(weight for _, weight in pairs[: i + 1]) for i in range(len(pairs))]
    low = next(x for (x, _), b in zip(pairs, below, strict=True) if b >= q * sum(w))
    high = next((x for (x, _), b in zip(pairs, below, strict=True) if b > q * sum(w)), low)
    return (low + high) / 2


def covariance(a, b, w):
    mean_a, mean_b = mean(a, w), mean(b, w)
    return mean(((x - mean_a) * (z - mean_b) for x, z in zip(a, b, strict=True)), w)


# Regression


def _per_output(function):
    def metric(y, p, w, multioutput="uniform_average", **options):
        scores = [function(a, b, w, **options) for a, b in zip(columns(y), columns(p), strict=True)]
        if multioutput == "variance_weighted":
            spreads = [covariance(a, a, w) for a in columns(y)]
            return mean(scores, spreads if any(spreads) else None)
        weights = None if isinstance(multioutput, str) else multioutput
        return scores if multioutput == "raw_values" else mean(scores, weights)

    return metric


def _mean_loss(loss, root=False):
    def one(y, p, w, **options):
        value = mean((loss(a, b, **options) for a, b in zip(y, p, strict=True)), w)
        return to_the(value, 0.5) if root else value

    return _per_output(one)


def _pinball(y, p, alpha=0.5):
    return Fraction(alpha) * (y - p) if y >= p else (1 - Fraction(alpha)) * (p - y)


def _huber(y, p, delta=1):
    size, delta = abs(y - p), Fraction(delta)
    return size**2 / 2 if size <= delta else delta * (size - delta / 2)


def _tweedie(y, p, power=0):
    a = 2 - Fraction(power)
    if power == 0 or y == p:
        return (y - p) ** 2
    if power == 1:
        return 2 * ((y * log(y / p) if y else 0) - y + p)
    if power == 2:
        return 2 * (log(p / y) + y / p - 1)
    first = to_the(max(y, 0), a) / (a * (a - 1))
    return 2 * (first - y * to_the(p, a - 1) / (a - 1) + to_the(p, a) / a)


def _share(loss, null):
    return 1 - loss / null if null else Fraction(not loss)


mean_absolute_error = _mean_loss(lambda y, p: abs(y - p))
mean_squared_error = _mean_loss(lambda y, p: (y - p) ** 2)
root_mean_squared_error = _mean_loss(lambda y, p: (y - p) ** 2, root=True)
mean_squared_log_error = _mean_loss(lambda y, p: log((1 + y) / (1 + p)) ** 2)
root_mean_squared_log_error = _mean_loss(lambda y, p: log((1 + y) / (1 + p)) ** 2, root=True)
mean_absolute_percentage_error = _mean_loss(lambda y, p: abs(y - p) / max(abs(y), EPSILON))
symmetric_mean_absolute_percentage_error = _mean_loss(
    lambda y, p: quotient(2 * abs(y - p), abs(y) + abs(p), 0)
)
mean_pinball_loss = _mean_loss(_pinball)
huber_loss = _mean_loss(_huber)
mean_tweedie_deviance = _mean_loss(_tweedie)
mean_poisson_deviance = _mean_loss(lambda y, p: _tweedie(y, p, 1))
mean_gamma_deviance = _mean_loss(lambda y, p: _tweedie(y, p, 2))


def residuals(y, p, w):
    if isinstance(y[0], list):
        return [residuals(a, b, w) for a, b in zip(y, p, strict=True)]
    return [a - b for a, b in zip(y, p, strict=True)]


def max_error(y, p, w):
    return max(map(abs, residuals(y, p, w)))


@_per_output
def median_absolute_error(y, p, w):
    return quantile(list(map(abs, residuals(y, p, w))), w, Fraction(1, 2))


@_per_output
def r2_score(y, p, w):
    return _share(mean_squared_error(y, p, w), covariance(y, y, w))


def adjusted_r2_score(y, p, w, n_features, **options):
    return 1 - (1 - r2_score(y, p, w, **options)) * (sum(w) - 1) / (sum(w) - n_features - 1)


@_per_output
def explained_variance_score(y, p, w):
    errors = residuals(y, p, w)
    return _share(covariance(errors, errors, w), covariance(y, y, w))


def d2_tweedie_score(y, p, w, power=0):
    loss, null = (mean_tweedie_deviance(y, x, w, power=power) for x in (p, [mean(y, w)] * len(y)))
    return 1 - quotient(loss, null, inf if loss else nan)


@_per_output
def d2_pinball_score(y, p, w, alpha=0.5):
    constant = [quantile(y, w, Fraction(alpha))] * len(y)
    return _share(*(mean_pinball_loss(y, x, w, alpha=alpha) for x in (p, constant)))


d2_absolute_error_score = d2_pinball_score


@_per_output
def pearson_corrcoef(y, p, w):
    return quotient(covariance(y, p, w), to_the(covariance(y, y, w) * covariance(p, p, w), 0.5))


@_per_output
def spearman_corrcoef(y, p, w):
    ranks = (
        [total(((z < x) + Fraction(z == x, 2) for z in side), w) for x in side] for side in (y, p)
    )
    return pearson_corrcoef(*ranks, w)


# Labels


def _counts(truth, predicted, w):
    """tp, fp, tn, fn"""
    pairs = list(zip(truth, predicted, strict=True))
    return [total((pair == cell for pair in pairs), w) for cell in ((1, 1), (0, 1), (0, 0), (1, 0))]


def _per_class(y, p, w, labels=None):
    if isinstance(y[0], list):
        return [_counts(columns(y)[j], columns(p)[j], w) for j in labels or range(len(y[0]))]
    return [
        _counts([a == k for a in y], [b == k for b in p], w) for k in labels or sorted({*y, *p})
    ]


def _per_row(y, p, labels=None):
    chosen = labels or range(len(y[0]))
    return [
        _counts([a[j] for j in chosen], [b[j] for j in chosen], [1] * len(chosen))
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


# Probabilities and margins


def _as_columns(y, p):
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
    y, p = _as_columns(y, p)
    losses = ([-log(min(max(x, EPSILON), 1 - EPSILON)) for x in row] for row in p)
    return (mean if normalize else total)(map(total, losses, y), w)


def perplexity(y, p, w, multilabel=False):
    return exp(log_loss(y, p, w, multilabel=multilabel))


def brier_score_loss(y, p, w, scale_by_half="auto", pos_label=1, multilabel=False):
    if multilabel:
        return _of_each_label(brier_score_loss, y, p, w)
    y, p = _as_columns(y if pos_label == 1 else [1 - a for a in y], p)
    halved = len(p[0]) == 2 if scale_by_half == "auto" else scale_by_half
    return mean_squared_error(y, p, w) * len(p[0]) / (1 + halved)


def _against_shares(loss):
    def metric(y, p, w, **options):
        y, p = _as_columns(y, p)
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


# Ranking


def confusion_matrix_at_thresholds(y, s, w, pos_label=1):
    thresholds = sorted(set(s), reverse=True)
    table = [_counts([a == pos_label for a in y], [x >= t for x in s], w) for t in thresholds]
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
    y, _ = _as_columns(y, s)
    if average == "samples":
        return mean((area(a, row, [1] * len(a)) for a, row in zip(y, s, strict=True)), w)
    if average == "micro":
        return area(
            *([x for column in columns(side) for x in column] for side in (y, s)), w * len(s[0])
        )
    areas = [area(a, column, w) for a, column in zip(columns(y), columns(s), strict=True)]
    weights = [total(a, w) for a in columns(y)] if average == "weighted" else None
    return areas if average is None else mean(areas, weights)


def roc_auc_score(y, s, w, average="macro", multi_class=None, max_fpr=1, bins=None):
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


def _dcg(gains, row, k, log_base=2):
    by_rank = (mean(gains, [x == z for x in row]) for z in sorted(row, reverse=True)[:k])
    return sum(gain * log(log_base) / log(rank + 2) for rank, gain in enumerate(by_rank))


def dcg_score(y, s, w, k=None, log_base=2):
    return mean((_dcg(a, row, k, log_base) for a, row in zip(y, s, strict=True)), w)


def ndcg_score(y, s, w, k=None):
    return mean(
        (quotient(_dcg(a, row, k), _dcg(a, a, k), 0) for a, row in zip(y, s, strict=True)), w
    )

from functools import partial

import numpy as np
import pytest
import sklearn.metrics as sk

import arraymetrics as am
from arraymetrics.backends import NUMPY
from arraymetrics.core.outcomes import of_counts

from .. import data as d
from ..backends import assert_close
from ..cases import each_case
from .devices import on_device

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sample(weighted, dtype=np.float64):
    rng = np.random.default_rng(0)
    y, scores = d.score(rng, 60)
    return (
        y,
        (np.round(3 * scores) / 4).astype(dtype),
        rng.integers(0, 5, 60) / 4 if weighted else None,
    )


weights_or_not = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])


@weights_or_not
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("accuracy_score", None),
        ("balanced_accuracy_score", {"adjusted": True}),
        ("matthews_corrcoef", None),
        ("cohen_kappa_score", None),
        ("precision_score", {"pos_label": 0, "zero_division": 1}),
        ("fbeta_score", {"beta": 2}),
        ("f1_score", {"average": "macro"}),
        ("recall_score", {"average": None}),
        ("confusion_matrix", None),
        ("class_likelihood_ratios", None),
        ("precision_recall_fscore_support", None),
        ("mean_squared_error", None),
    ],
)
def test_metric_at_thresholds_is_scikit_learns(lib, name, params, weighted):
    y, scores, weights = sample(weighted, lib.float)
    options = {"sample_weight": weights, "metric_params": params}
    expected = sk.metric_at_thresholds(y, scores, getattr(sk, name), **options)
    actual = am.metric_at_thresholds(lib.array(y), lib.array(scores), getattr(am, name), **options)
    assert all(map(lib.owns, actual))
    assert_close(actual, expected, lib.tolerance)


@weights_or_not
@pytest.mark.parametrize("foreign", [False, True], ids=["ours", "foreign"])
def test_masked_rows_set_no_threshold(lib, foreign, weighted):
    y, scores, weights = sample(weighted, lib.float)
    options = {"metric_params": {"beta": 0.5}}
    expected = sk.metric_at_thresholds(y, scores, sk.fbeta_score, sample_weight=weights, **options)
    function = (lambda y, p, **more: am.fbeta_score(y, p, **more)) if foreign else am.fbeta_score
    padded = lib.array(np.r_[-100, y]), lib.array(np.r_[np.nan, scores])
    options |= {
        "mask": np.arange(61) > 0,
        "sample_weight": np.r_[-1, weights] if weighted else None,
    }
    actual = am.metric_at_thresholds(*padded, function, **options)
    assert all(map(lib.owns, actual))
    assert_close(actual, expected, lib.tolerance)


@pytest.mark.parametrize(
    "function", [sk.f1_score, lambda y, p: (sk.precision_score(y, p), sk.recall_score(y, p))]
)
def test_a_foreign_function_on_lists(function):
    y, scores, _ = sample(False)
    actual = am.metric_at_thresholds(y.tolist(), scores.tolist(), function)
    assert_close(actual, sk.metric_at_thresholds(y, scores, function), 1e-12)


@pytest.mark.parametrize("function", [am.accuracy_score, sk.accuracy_score])
@pytest.mark.parametrize("y", [[-1, 1, -1], [1, 2, 2], [0, 1, 2], ["a", "b", "a"]], ids=str)
def test_labels_other_than_0_and_1_are_refused(function, y):
    with pytest.raises(ValueError, match="y_true must hold 0 and 1"):
        am.metric_at_thresholds(y, [0.1, 0.2, 0.3], function)


def scores_two_labels(case):
    return case.kind is d.binary and case.result == "fixed"


@each_case(scores_two_labels)
@weights_or_not
def test_a_metric_of_counts_is_that_metric_of_rows(case, weighted):
    counts = np.array([[5, 2, 3, 7], [4, 0, 6, 0], [0, 3, 0, 2], [0, 0, 0, 4], [1, 0, 0, 1]])
    counts = counts / 4 if weighted else counts
    rows = {"y_true": np.array([0, 0, 1, 1]), "y_pred": np.array([0, 1, 0, 1]), "num_classes": 2}
    expected = [case(rows | {"sample_weight": x, "mask": x > 0}) for x in counts]
    actual = of_counts(NUMPY, case.metric, list(counts.T * 1.0), whole=not weighted)
    for values, wanted in zip(actual, expected, strict=True):
        wanted = [x for x in wanted if x is not None] if isinstance(wanted, tuple) else wanted
        np.testing.assert_allclose(values, wanted, rtol=1e-12)


def test_the_best_of_many_thresholds():
    y, scores = d.score(np.random.default_rng(0), 100_000)
    scores = scores + np.linspace(0, 0.01, len(y))
    precision, recall, thresholds = sk.precision_recall_curve(y, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    expected = tuple(x[f1.argmax()] for x in (thresholds, f1, precision, recall))
    assert_close(am.best_threshold(y, scores), expected, 1e-12)


def tried_one_by_one(y, scores, weights):
    """Thresholds from the highest down, the predictions at each, and a way to score them."""
    thresholds = np.r_[np.unique(scores if weights is None else scores[weights > 0])[::-1], np.inf]
    return thresholds, lambda f: np.array(
        [f(y, (scores >= t) * 1, sample_weight=weights) for t in thresholds]
    )


@weights_or_not
@pytest.mark.parametrize(
    ("metric", "sign"),
    [
        (am.f1_score, 1),
        (partial(am.fbeta_score, beta=3), 1),
        (am.matthews_corrcoef, 1),
        (am.balanced_accuracy_score, 1),
        (am.negative_predictive_value, 1),
        (am.zero_one_loss, -1),
    ],
)
def test_the_best_threshold_for_a_metric(lib, metric, sign, weighted):
    y, scores, weights = sample(weighted, lib.float)
    thresholds, each = tried_one_by_one(y, scores, weights)
    at = np.argmax(sign * each(metric).round(12))
    expected = [
        x[at] for x in (thresholds, *map(each, (metric, am.precision_score, am.recall_score)))
    ]
    result = am.best_threshold(
        lib.array(y), lib.array(scores), metric=metric, sample_weight=weights
    )
    assert all(map(lib.owns, result))
    assert_close(result, tuple(expected), lib.tolerance)


@weights_or_not
def test_costs_and_floors(lib, weighted):
    y, scores, weights = sample(weighted, lib.float)
    thresholds, each = tried_one_by_one(y, scores, weights)
    precision, recall, f1 = map(each, (am.precision_score, am.recall_score, am.f1_score))
    cost = each(
        lambda y, p, sample_weight: np.average((p > y) + 4 * (p < y), weights=sample_weight)
    )
    run = partial(am.best_threshold, lib.array(y), lib.array(scores), sample_weight=weights)
    for options, values, merit in [
        ({}, f1, f1),
        ({"fn_cost": 4}, cost, -cost),
        ({"fp_cost": 1, "fn_cost": 4, "min_precision": 0.8}, cost, -cost - 9 * (precision < 0.8)),
        ({"min_precision": 0.8}, recall, recall * (precision >= 0.8)),
        ({"min_recall": 0.9}, precision, precision * (recall >= 0.9)),
        ({"min_recall": 0.95, "metric": am.f1_score}, f1, f1 * (recall >= 0.95)),
    ]:
        at = merit.argmax()
        assert_close(run(**options)[:2], (thresholds[at], values[at]), lib.tolerance)


@pytest.mark.filterwarnings("error")
def test_it_may_be_best_to_predict_no_positives(lib):
    data = lib.array([0, 0, 0, 1]), lib.array([4, 3, 2, 1])
    assert_close(am.best_threshold(*data, fp_cost=10), (np.inf, 0.25, 0, 0), lib.tolerance)
    assert_close(am.best_threshold(*data, metric=am.precision_score)[:2], (1, 0.25), lib.tolerance)


@pytest.mark.backends("jax32")
def test_sharded_arrays(lib):
    y, scores = on_device(lib, [0, 1, 0, 1]), on_device(lib, [1.0, 3, 6, 9])
    with __import__("jax").set_mesh(y.sharding.mesh):
        result = am.best_threshold(y, scores)
    assert_close(result, (3, 0.8, 2 / 3, 1), lib.tolerance)


def test_text_labels_and_masks():
    y, scores = ["ham", "spam", None, "spam"], [0.1, 0.4, np.nan, 0.8]
    assert am.best_threshold(y, scores, pos_label="spam", mask=[1, 1, 0, 1]) == (0.4, 1, 1, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_precision": 0.9}, r"no threshold reaches min_precision=0.9; the most is 0.5"),
        ({"min_recall": 90}, "min_recall must be between"),
        ({"fp_cost": -1}, "fp_cost must be"),
        ({"fp_cost": 0, "fn_cost": 0}, "both 0"),
        ({"fp_cost": 1, "metric": am.f1_score}, "not both"),
        ({"metric": am.roc_auc_score}, "metric of labels"),
        ({"metric": sk.f1_score}, "metric_at_thresholds"),
        ({"metric": partial(am.f1_score, average=None)}, "single number"),
        ({"y_true": [0, 0, 0]}, "positives and negatives"),
        ({"y_true": ["a", "b", "a"]}, "pos_label="),
        ({"y_score": [0, np.nan, 1]}, "y_score holds missing"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        am.best_threshold(**{"y_true": [0, 1, 0], "y_score": [0.1, 0.2, 0.3]} | changes)

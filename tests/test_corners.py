"""Undefined and degenerate cases follow scikit-learn, in value and in whether they warn."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest
import scipy.special
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st

import arraymetrics as am

from . import data as d
from .backends import assert_close
from .cases import each_case

NAN = np.nan
PROBABILITIES = (
    d.probability,
    d.class_probabilities,
    d.two_probabilities,
    d.one_hot,
    d.soft_labels,
    d.label_probabilities,
)


def outcome(module, name, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = getattr(module, name)(*args, **options)
        except ValueError:
            return ValueError, False
    return value, any(w.category.__name__ == "UndefinedMetricWarning" for w in caught)


def assert_as_scikit_learn(name, *args, **options):
    (ours, we_warn), (theirs, they_warn) = (
        outcome(m, name, *args, **options) for m in (am, sklearn.metrics)
    )
    if ValueError in (type(x) is type and x for x in (ours, theirs)):
        assert ours is theirs
    else:
        assert_close(ours, theirs, 1e-12)
        assert we_warn or not they_warn


@st.composite
def tiny(draw, values, width=None):
    rows = draw(st.integers(1, 5))
    cell = (
        st.sampled_from(values)
        if width is None
        else st.lists(st.sampled_from(values), min_size=width, max_size=width)
    )
    y, p = (np.array(draw(st.lists(cell, min_size=rows, max_size=rows))) for _ in "yp")
    weights = st.lists(st.sampled_from([0.0, 0.5, 2.0]), min_size=rows, max_size=rows).filter(any)
    return y, p, draw(st.none() | weights.map(np.array))


@pytest.mark.parametrize(
    "name",
    [
        "precision_score",
        "recall_score",
        "f1_score",
        "jaccard_score",
        "precision_recall_fscore_support",
    ],
)
@pytest.mark.parametrize("average", ["binary", "micro", "macro", "weighted", "samples", None])
@settings(max_examples=40)
@given(
    rows=tiny([0, 1]) | tiny([1, 2, 5]) | tiny([0, 1], 3),
    labels=st.sampled_from([None, [1], [2, 0]]),
    fill=st.sampled_from(["warn", 1, NAN]),
)
def test_ratios(name, average, rows, labels, fill):
    y, p, weights = rows
    if average == "samples" and weights is not None:
        weights = weights + 1  # We do not warn of a row that has no weight.
    fill = 0 if name == "jaccard_score" and fill != fill else fill
    assert_as_scikit_learn(
        name, y, p, sample_weight=weights, average=average, labels=labels, zero_division=fill
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("confusion_matrix", {"normalize": "pred"}),
        ("confusion_matrix", {}),
        ("multilabel_confusion_matrix", {}),
        ("matthews_corrcoef", {}),
        ("balanced_accuracy_score", {}),
        ("cohen_kappa_score", {"replace_undefined_by": 0.5}),
        ("cohen_kappa_score", {"weights": "linear"}),
    ],
)
@settings(max_examples=60)
@given(rows=tiny([1, 2, 5]))
def test_tables(name, options, rows):
    assert_as_scikit_learn(name, *rows[:2], sample_weight=rows[2], **options)


@pytest.mark.parametrize(
    "name",
    ["r2_score", "explained_variance_score", "d2_absolute_error_score", "median_absolute_error"],
)
@settings(max_examples=80)
@given(
    rows=tiny([0.0, 1.0, 3.0]) | tiny([0.0, 2.0], 2),
    finite=st.booleans(),
    by_variance=st.booleans(),
)
def test_regression(name, rows, finite, by_variance):
    y, p, weights = rows
    options = {}
    if name in ("r2_score", "explained_variance_score"):
        weights = None if weights is None else np.sign(weights)  # Its weighted means would round.
        options = {
            "force_finite": finite,
            "multioutput": "variance_weighted" if by_variance else "uniform_average",
        }
    assert_as_scikit_learn(name, y, p, sample_weight=weights, **options)


@pytest.mark.parametrize(
    "name", ["roc_auc_score", "average_precision_score", "roc_curve", "precision_recall_curve"]
)
@settings(max_examples=60)
@given(rows=tiny([0, 1]))
def test_rankings(name, rows):
    assert_as_scikit_learn(name, rows[0], rows[1] / 2, sample_weight=rows[2])


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
@settings(max_examples=40)
@given(
    rows=tiny([0, 1], 3), average=st.sampled_from(["micro", "macro", "weighted", "samples", None])
)
def test_multilabel_rankings(name, rows, average):
    assert_as_scikit_learn(name, rows[0], rows[1] / 2, average=average)


def test_likelihood_ratios():
    for p, fill in itertools.product(
        itertools.product([0, 1], repeat=3), [NAN, 1.0, {"LR+": 9.0, "LR-": 0.5}]
    ):
        assert_as_scikit_learn("class_likelihood_ratios", [0, 1, 1], p, replace_undefined_by=fill)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"digits": 4, "target_names": ["a", "a name that is long", "c", "d"]},
        {"labels": [2, 0]},
        {"labels": [0, 1, 2, 3, 9]},
        {"sample_weight": np.arange(50) / 4},
        {"output_dict": True, "labels": [1]},
    ],
    ids=str,
)
def test_report(options):
    y, p = d.multiclass(np.random.default_rng(0), 50)
    assert_as_scikit_learn("classification_report", y, p, **options)


@pytest.mark.parametrize("form", [np.asarray, np.float64, np.bool_, np.array(["no", "yes"]).take])
def test_report_spells_labels_as_given(form):
    y, p = d.binary(np.random.default_rng(0), 20)
    assert_as_scikit_learn("classification_report", form(y), form(p))


def test_multilabel_report():
    assert_as_scikit_learn("classification_report", *d.multilabel(np.random.default_rng(0), 20))


@pytest.mark.parametrize("direction", [1, -1])
def test_auc(lib, direction):
    x, y = np.sort(np.random.default_rng(0).random((2, 70_000)).astype(lib.float))[:, ::direction]
    for way in lib.ways(am.auc):
        assert_close(
            way(lib.array(x), lib.array(y)),
            sklearn.metrics.auc(np.float64(x), np.float64(y)),
            lib.tolerance,
        )


@each_case(
    lambda case: (
        case.kind in PROBABILITIES and case.result == "fixed" and "calibration" not in case.name
    )
)
def test_logits_equal_their_probabilities(lib, case):
    y, p = case.data(np.float64).values()
    z = np.random.default_rng(0).normal(0, 2, p.shape).astype(lib.float)
    p = (
        scipy.special.expit(np.float64(z))
        if z.ndim == 1 or case.kind is d.label_probabilities
        else scipy.special.softmax(np.float64(z), 1)
    )
    for way in lib.ways(lambda y, z: case.function(y, logits=z)):
        assert_close(
            way(lib.array(y), lib.array(z)),
            case.function(y, p),
            lib.tolerance,
            bounded=case.bounded,
        )


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([[0, 1000]], 1000),
        ([[12, 0, -np.inf]], np.log1p(np.exp(-12))),
        ([-12], np.log1p(np.exp(-12))),
        ([-np.inf], 0),
        ([[-np.inf, 0]], np.inf),
    ],
)
def test_extreme_logits(lib, logits, expected):
    for way in lib.ways(lambda y, z: am.log_loss(y, logits=z)):
        assert_close(
            way(lib.array([0]), lib.array(logits, lib.float)),
            expected,
            lib.tolerance,
            bounded=False,
        )


@pytest.mark.parametrize("kind", [d.probability, d.class_probabilities, d.label_scores])
@pytest.mark.parametrize("argument", ["y_proba", "logits"])
def test_a_set_derives_labels(lib, kind, argument):
    y, p = kind(np.random.default_rng(0), 2000)
    p = np.clip(p, 1 / 128, 127 / 128).astype(lib.float)
    labels = p.argmax(1) if p.ndim > y.ndim else p > 0.5
    metrics = am.MetricSet([am.accuracy_score, partial(am.f1_score, average="macro")])
    given = {argument: p if argument == "y_proba" else np.log(p / (1 - p))}
    for way in lib.ways(metrics):
        assert_close(way(lib.array(y), **lib.arrays(given)), metrics(y, labels), lib.tolerance)


def test_a_set_names_derived_labels_after_the_classes():
    y, p = d.class_probabilities(np.random.default_rng(0), 50)
    words = np.array(["a", "b", "c", "d"])
    metrics = am.MetricSet([am.accuracy_score, partial(am.log_loss, labels=words)])
    expected = {"accuracy_score": np.mean(y == p.argmax(1)), "log_loss": am.log_loss(y, p)}
    state = None
    for rows in (slice(2), slice(2, None)):
        state = metrics.update(state, words[y[rows]], y_proba=p[rows])
    assert_close(metrics.compute(state), expected, 1e-12)
    assert_close(
        am.MetricSet([am.accuracy_score, am.log_loss])(words[y], y_proba=p), expected, 1e-12
    )


def test_probabilities_that_do_not_sum_to_one_warn():
    with pytest.warns(UserWarning, match="do not sum to one"):
        assert am.log_loss([0, 1], [[0.5, 0.9], [0.1, 0.5]]) == np.log(2)

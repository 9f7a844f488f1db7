"""Two labellings, against scikit-learn and against whole-number arithmetic."""

from fractions import Fraction
from functools import partial
from math import comb, log

import numpy as np
import pytest
from sklearn.metrics import cluster as sk

import arraymetrics as am

from ..backends import JAX, assert_close, to_numpy
from ..test_host import peak_memory
from .streams import cut, state_of, streamed

SCORES = [
    "rand_score",
    "adjusted_rand_score",
    "fowlkes_mallows_score",
    "mutual_info_score",
    "normalized_mutual_info_score",
    "adjusted_mutual_info_score",
    "homogeneity_score",
    "completeness_score",
    "v_measure_score",
]
NAMES = [*SCORES, "homogeneity_completeness_v_measure", "pair_confusion_matrix"]
FUNCTIONS = [getattr(am, name) for name in NAMES]
EVERY = am.MetricSet(FUNCTIONS)


def reference(true, predicted, names=NAMES):
    return {name: getattr(sk, name)(true, predicted) for name in names}


def related(rows=60, classes=4, clusters=6):
    rng = np.random.default_rng(0)
    true = rng.integers(0, classes, rows)
    return true, np.where(rng.random(rows) < 0.5, true, rng.integers(0, clusters, rows))


TRUE, PREDICTED = related()
ONE, SINGLETONS = np.zeros(60, int), np.arange(60)
LABELLINGS = {
    "related": (TRUE, PREDICTED),
    "renamed": (TRUE, 9 - 3 * TRUE),
    "independent": (SINGLETONS % 2, SINGLETONS % 3),
    "one cluster": (TRUE, ONE),
    "one class": (ONE, PREDICTED),
    "one of each": (ONE, ONE),
    "singletons": (TRUE, SINGLETONS),
    "singletons on both sides": (SINGLETONS, SINGLETONS[::-1]),
    "one against singletons": (ONE, SINGLETONS),
}


@pytest.mark.parametrize("labels", LABELLINGS.values(), ids=LABELLINGS)
def test_equals_scikit_learn(lib, labels):
    assert_close(EVERY(*map(lib.array, labels)), reference(*labels), lib.tolerance)
    table = am.contingency_matrix(*map(lib.array, labels))
    np.testing.assert_array_equal(to_numpy(table), sk.contingency_matrix(*labels), strict=False)


@pytest.mark.backends(*JAX)
@pytest.mark.parametrize("num_classes", [None, 60], ids=["sorted", "table"])
def test_equals_scikit_learn_under_jit(lib, num_classes):
    import jax

    metrics = am.MetricSet(FUNCTIONS, num_classes=num_classes)
    jitted = jax.jit(lambda true, predicted: metrics(true, predicted))
    for labels in LABELLINGS.values():
        assert_close(jitted(*map(lib.array, labels)), reference(*labels), lib.tolerance)


def test_a_single_row():
    assert_close(EVERY([3], [5]), reference([3], [5]), 0)


@pytest.mark.parametrize("method", ["min", "geometric", "arithmetic", "max"])
@pytest.mark.parametrize("name", ["normalized_mutual_info_score", "adjusted_mutual_info_score"])
def test_average_methods(name, method):
    ours, theirs = (getattr(x, name)(TRUE, PREDICTED, average_method=method) for x in (am, sk))
    assert_close(ours, theirs, 1e-12)


@pytest.mark.parametrize("beta", [0, 0.5, 3])
def test_beta(beta):
    ours, theirs = (x.v_measure_score(TRUE, PREDICTED, beta=beta) for x in (am, sk))
    assert_close(ours, theirs, 1e-12)


def test_the_two_sides_may_differ_in_type():
    import pandas as pd

    words = np.array(["pear", "fig", "10", "9", "apple", ""])
    kinds = [
        lambda x: words[x],
        lambda x: words[x].tolist(),
        lambda x: pd.Categorical(words[x]),
        lambda x: x * 10**17 - 1,
        lambda x: x.astype(np.uint8),
        lambda x: x * 2.0,
    ]
    expected = reference(TRUE, PREDICTED)
    for first in kinds:
        for second in kinds:
            labels = first(TRUE), second(PREDICTED)
            assert_close(EVERY(*labels), expected, 1e-12)
            assert_close(am.contingency_matrix(*labels), sk.contingency_matrix(*labels), 0)


def test_very_many_clusters(lib):
    labels = related(8000, 3000, 4000)
    names = [name for name in NAMES if name != "adjusted_mutual_info_score"]
    metrics = am.MetricSet([getattr(am, name) for name in names])
    assert_close(metrics(*map(lib.array, labels)), reference(*labels, names), lib.tolerance)


def test_adjusted_information_of_nearly_all_singletons(lib):
    """The information, its chance level and both entropies are all close to ``log(rows)``."""
    rows = 20_000
    true, predicted = np.arange(rows), np.arange(rows)
    true[:4], predicted[2:6] = 0, 2
    # Only the two clusters of four can share several rows, and here they share two.
    chance = sum(n * log(n) * comb(4, n) * comb(rows - 4, 4 - n) / comb(rows, 4) for n in (2, 3, 4))
    expected = (2 * log(2) - chance) / (4 * log(4) - chance)
    for call in lib.ways(am.adjusted_mutual_info_score):
        assert_close(call(lib.array(true), lib.array(predicted)), expected, lib.tolerance)


def test_sorted_rows_give_what_a_table_does(lib):
    """Declaring so many classes rules a table out."""
    weights, mask, groups = np.arange(60) % 4, np.arange(60) % 7 > 0, np.arange(60) % 3 // 2
    copies = [np.arange(60).repeat(weights * mask * (groups == x)) for x in (0, 1)]
    each = [reference(TRUE[rows], PREDICTED[rows], SCORES) for rows in copies]
    data = {"sample_weight": weights, "mask": mask, "groups": groups}
    data = lib.arrays(data | {"y_true": np.where(mask, TRUE, -1), "y_pred": PREDICTED})
    for classes in (6, 10**4):
        actual = am.MetricSet(FUNCTIONS[: len(SCORES)], num_classes=classes, num_groups=2)(**data)
        assert_close(actual, {name: [x[name] for x in each] for name in SCORES}, lib.tolerance)


def test_memory_follows_the_rows_and_not_the_table():
    rows = np.arange(100_000)
    assert peak_memory(am.adjusted_mutual_info_score, rows // 2, rows // 3) < 40e6
    table = am.contingency_matrix(rows // 2, rows // 3, sparse=True)
    assert (table != sk.contingency_matrix(rows // 2, rows // 3, sparse=True)).nnz == 0


def exact_pairs(table):
    table = np.array(table, object)
    total, together = table.sum(), (table**2).sum()
    fn, fp = ((table.sum(axis) ** 2).sum() - together for axis in (1, 0))
    return total**2 - together - fp - fn, fp, fn, together - total


def weighted_cells(table):
    true, predicted = np.indices(np.shape(table)).reshape(2, -1)
    return {"y_true": true, "y_pred": predicted, "sample_weight": np.ravel(table)}


def test_pair_counts_past_2_to_the_53_are_exact():
    table = [[900_000_001, 7, 300_000_003], [11, 1_100_000_009, 5]]
    actual = am.MetricSet([am.pair_confusion_matrix])(**weighted_cells(table))
    assert max(exact_pairs(table)) > 2**53
    assert tuple(actual["pair_confusion_matrix"].ravel().tolist()) == exact_pairs(table)


@pytest.mark.parametrize("num_classes", [3, 10**4], ids=["table", "sorted"])
@pytest.mark.parametrize(
    "table",
    [[[2**40, 7, 2**38], [11, 2**41, 5]], [[2**40, 1, 0], [2, 3, 1]]],
    ids=["balanced", "one giant"],
)
def test_pair_counts_past_2_to_the_63_do_not_wrap(table, num_classes):
    tn, fp, fn, tp = exact_pairs(table)
    adjusted = Fraction(2 * (tp * tn - fn * fp), (tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))
    expected = {
        "pair_confusion_matrix": np.array([[tn, fp], [fn, tp]], float),
        "rand_score": (tn + tp) / (tn + fp + fn + tp),
        "adjusted_rand_score": float(adjusted),
        "fowlkes_mallows_score": (tp**2 / ((tp + fp) * (tp + fn))) ** 0.5,
    }
    metrics = am.MetricSet([getattr(am, name) for name in expected], num_classes=num_classes)
    assert tp > 2**63
    assert_close(metrics(**weighted_cells(table)), expected, 1e-12, bounded=False)


def test_streams_of_declared_classes(lib, tmp_path):
    metrics = am.MetricSet(FUNCTIONS, num_classes=8)
    first, second = map(lib.arrays, cut({"y_true": TRUE, "y_pred": PREDICTED}, 3))
    metrics.save(state_of(metrics, first), tmp_path / "state")
    state = state_of(metrics, second, state=metrics.load(tmp_path / "state"))
    assert_close(metrics.compute(state), reference(TRUE, PREDICTED), lib.tolerance)


def test_ignore_index_leaves_out_true_noise_only():
    true, predicted = TRUE - 1, PREDICTED - 1
    expected = reference(true[true >= 0], predicted[true >= 0])
    assert_close(am.MetricSet(FUNCTIONS, ignore_index=-1)(true, predicted), expected, 1e-12)


@pytest.mark.parametrize("sparse", [False, True])
def test_mutual_information_of_a_given_table(sparse):
    table = am.contingency_matrix(TRUE, PREDICTED, sparse=sparse)
    actual = am.mutual_info_score(None, None, contingency=table)
    assert_close(actual, sk.mutual_info_score(TRUE, PREDICTED), 1e-12)


def test_options_of_the_table():
    for options in ({"eps": 0.5}, {"dtype": np.float32}, {"dtype": np.int16}):
        ours, theirs = (x.contingency_matrix(TRUE, PREDICTED, **options) for x in (am, sk))
        np.testing.assert_array_equal(ours, theirs, strict=True)


REFUSED = {
    "labels_true holds continuous": partial(am.rand_score, TRUE / 3, PREDICTED),
    "labels_pred holds missing": partial(am.rand_score, [0, 1], [0, np.nan]),
    "labels_pred has shape": partial(am.rand_score, TRUE, PREDICTED[:5]),
    "one label for each row": partial(am.rand_score, np.eye(3), np.eye(3)),
    "out of range": partial(am.rand_score, TRUE, PREDICTED, num_classes=4),
    "not a whole number": partial(
        am.adjusted_mutual_info_score, [0, 0, 1], [0, 1, 1], sample_weight=[0.5, 1, 1]
    ),
    "average_method must be": partial(am.adjusted_mutual_info_score, ONE, ONE, average_method=""),
    "beta must be": partial(am.v_measure_score, ONE, ONE, beta=-1),
    "eps must be None": partial(am.contingency_matrix, ONE, ONE, eps=1, sparse=True),
    "past the limit": partial(am.contingency_matrix, np.arange(10**5), np.arange(10**5)),
    "num_classes=": partial(streamed, EVERY, {"y_true": TRUE, "y_pred": PREDICTED}),
}


@pytest.mark.parametrize(("message", "call"), REFUSED.items(), ids=REFUSED)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call()

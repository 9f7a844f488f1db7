import re
from functools import partial

import numpy as np
import pytest
from array_api_compat import array_namespace
from sklearn.dummy import DummyClassifier, DummyRegressor

import arraymetrics as am
from arraymetrics.core.metric import definition_of

from .. import data as d
from ..backends import assert_close
from ..cases import ROWS, each_case, is_fixed
from .devices import on_device


def suits_a_dummy(case):
    is_soft = case.kind in (d.one_hot, d.soft_labels)
    return is_fixed(case) and case.reads != "columns" and not is_soft and "hinge" not in case.name


def dummy_predictions(case, train, weights):
    """For degrees of relevance, and for each pixel of an image, that is the mean."""
    features = np.zeros((ROWS, 1))
    if case.reads == "clusters" or case.kind is d.flat_documents:
        return np.zeros(ROWS, int)
    if case.reads == "values" or case.kind in (d.relevance, d.documents):
        dummy = DummyRegressor().fit(features, np.float64(train).reshape(ROWS, -1), weights)
        predicted = dummy.predict(features).reshape(train.shape)
        return np.tile(predicted[:, None], 3) if case.kind is d.quantiles else predicted
    dummy = DummyClassifier().fit(features, train, weights)
    predicted = (dummy.predict if case.argument == "y_pred" else dummy.predict_proba)(features)
    return np.stack(predicted, axis=1)[..., 1] if isinstance(predicted, list) else predicted


BEATS_THE_DUMMY = re.compile(
    "absolute|_log_error|huber|max_error|pinball|^precision_score|^recall_score|f1_|fbeta|jaccard"
    "|negative_predictive"
)


@each_case(lambda case: suits_a_dummy(case) and BEATS_THE_DUMMY.search(case.name))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_dummy_does_better_on_the_training_rows(lib, case):
    weights = np.random.default_rng(0).integers(1, 99, ROWS) / 4
    data = case.weighted(case.data(lib.float, seed=1), weights)
    y, others = data["y_true"], {n: x for n, x in data.items() if n not in case.names[:2]}
    run = partial(am.baseline, case.function, train_weight=weights, **others)
    best = run(y, y)
    assert_close(run(lib.array(y), lib.array(y)), best, lib.tolerance, bounded=case.bounded)
    usual = dummy_predictions(case, y, weights)
    rows = y[:9] if case.reads == "values" or y.ndim == 1 else ()
    sign = 1 if definition_of(case.function).best == "highest" else -1
    for constant in (usual, *(np.broadcast_to(x, usual.shape) for x in rows)):
        assert not sign * np.mean(best - case(data | {case.argument: constant})) < -1e-12


@am.metric(best="lowest")
def shortage(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    return xp.mean(xp.where(y_true > y_pred, 3 * (y_true - y_pred), y_pred - y_true))


def quantile(y, level):
    return np.quantile(y, level, axis=0, method="averaged_inverted_cdf")


@pytest.mark.parametrize("shape", [(40,), (101,), (101, 3)])
@pytest.mark.parametrize(
    ("metric", "fit"),
    [
        (am.mean_squared_error, partial(np.mean, axis=0)),
        (am.mean_absolute_error, partial(np.median, axis=0)),
        (partial(am.mean_pinball_loss, alpha=0.9), partial(quantile, level=0.9)),
        (shortage, partial(quantile, level=0.75)),
    ],
)
def test_the_constant_is_the_best_for_the_metric(lib, metric, fit, shape):
    train, test = np.random.default_rng(0).lognormal(size=(2, *shape)).astype(lib.float)
    expected = metric(test, np.broadcast_to(fit(np.float64(train)), shape))
    assert_close(am.baseline(metric, lib.array(train), lib.array(test)), expected, lib.tolerance)


def test_the_best_constant_may_lie_between_the_values():
    y = np.array([0, 0, 1, 100])
    assert am.baseline(am.mean_squared_log_error, y, y) == pytest.approx(np.log1p(y).var())
    assert am.baseline(am.max_error, y, y) == pytest.approx(50)


def test_a_quantile_is_found_beyond_many_zeros():
    y = np.append(np.zeros(850), np.arange(1, 152))
    loss = partial(am.mean_pinball_loss, alpha=0.9)
    assert am.baseline(loss, y, y) == loss(y, np.full(1001, quantile(y, 0.9)))


def test_a_metric_of_classes_may_prefer_a_rare_one(lib):
    y = np.arange(100) < 10
    assert_close(am.baseline(am.f1_score, lib.array(y), y), 2 / 11, lib.tolerance)
    table = np.stack([y, ~y], 1)
    actual = am.baseline([partial(am.f1_score, average="macro"), am.hamming_loss], table, table)
    assert list(actual.values()) == pytest.approx([(2 / 11 + 18 / 19) / 2, 0.1])
    assert am.baseline(am.hinge_loss, y, y) == pytest.approx(0.2)


@each_case(lambda case: suits_a_dummy(case) and not BEATS_THE_DUMMY.search(case.name))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_scores_what_a_dummy_predicts(lib, case):
    weights = np.random.default_rng(0).integers(1, 99, (2, ROWS)) / 4
    train, test = case.data(lib.float, seed=1)["y_true"], case.data(lib.float, seed=2)
    test = case.weighted(test, weights[1])
    expected = case(test | {case.argument: dummy_predictions(case, train, weights[0])})
    arrays = lib.array(train), lib.array(test["y_true"])
    others = {name: x for name, x in test.items() if name not in case.names[:2]}
    actual = am.baseline(case.function, *arrays, train_weight=weights[0], **others)
    assert_close(actual, expected, lib.tolerance, bounded=case.bounded)


@each_case(lambda case: case.reads == "columns")
def test_no_constant_stands_for_an_ensemble_or_an_interval(case):
    y = case.data(np.float64)["y_true"]
    with pytest.raises(ValueError, match="no constant suits it"):
        am.baseline(case.function, y, y)


def test_a_set_gives_a_dict_where_the_data_is(lib):
    y = [1, 1, 1, 0, 0] * 2
    metrics = am.MetricSet([am.accuracy_score, am.brier_score_loss, am.roc_auc_score])
    expected = dict(zip(metrics.metrics, (0.6, 0.24, 0.5), strict=True))
    for train, test in ((lib.array(y), y), (y, lib.array(y))):
        results = am.baseline(metrics, train, test)
        assert all(map(lib.owns, results.values()))
        assert_close(results, expected, lib.tolerance)
    assert_close(
        am.baseline(metrics, on_device(lib, y), on_device(lib, y)), expected, lib.tolerance
    )


def test_only_the_training_labels_are_fitted():
    assert am.baseline(am.accuracy_score, [0, 0, 1], [1, 1, 1, 0]) == 0.25
    assert am.baseline(am.r2_score, [0, 2], [0, 1, 2]) == 0
    assert am.baseline(am.r2_score, [1, 3], [0, 1, 2]) == -1.5


def test_the_mean_of_a_constant_is_that_constant(lib):
    y = lib.array(np.full(1001, 0.1))
    assert float(am.baseline(am.mean_absolute_error, y, y)) == 0


@pytest.mark.parametrize("outlier", [0, 1])
def test_the_mean_of_many_rows_counts_each(outlier):
    y = np.random.default_rng(0).normal(size=300_000)
    y[outlier] = 1e12
    assert am.baseline(am.root_mean_squared_error, y, [0]) == pytest.approx(y.mean(), rel=1e-12)
    assert am.baseline(am.mean_absolute_error, y, [0]) < 1
    y[outlier] = np.nan
    with pytest.raises(ValueError, match="y_train holds missing"):
        am.baseline(am.mean_absolute_error, y, [0])


def test_an_output_that_is_masked_throughout_has_no_mean(lib):
    y = lib.array([[1.0, 2], [3, 4]])
    with pytest.raises(ValueError, match="an output of y_train has no weight"):
        am.baseline(am.mean_squared_error, y, y, train_mask=[[True, False]] * 2)


def test_errors_name_the_training_weights():
    with pytest.raises(ValueError, match=r"^train_weight holds missing.*with train_mask="):
        am.baseline(am.r2_score, [1, 2], [1, 2], train_weight=[1, np.nan])


def test_labels_beyond_64_bits_may_occur_in_one_split_only():
    assert am.baseline(am.accuracy_score, [2**70, 1, 1], [1, 0]) == 0.5


def test_r2_is_never_above_zero():
    for y in np.random.default_rng(0).normal(5, 1, (50, 37)):
        assert -1e-12 < am.baseline(am.r2_score, y, y) <= 0


@pytest.mark.parametrize("names", [["a", "b", "c"], [3, 7, 20], [0, 1, 2]])
def test_a_class_may_be_missing_from_either_split(names):
    a, b, c = names
    assert am.baseline(am.log_loss, [a, b, c, c], [c, b]) == pytest.approx(np.log(8) / 2)
    assert am.baseline(am.brier_score_loss, [a, c], [b, b]) == 1.5
    assert am.baseline(am.accuracy_score, [c, c, a], [b, c]) == 0.5
    assert am.baseline(partial(am.brier_score_loss, labels=names), [a, c], [c, c]) == 0.5
    assert am.baseline(partial(am.recall_score, pos_label=c), [c, c, a], [a, c]) == 1


def test_masks_and_token_ids(lib):
    train, test = lib.array([[2, 2, 1], [1, 1, -100]]), lib.array([[1, -100], [2, 1]])
    masks = {"train_mask": train >= 0, "mask": test >= 0}
    actual = am.baseline([am.accuracy_score, am.perplexity], train, test, num_classes=5, **masks)
    expected = {"accuracy_score": 2 / 3, "perplexity": (0.6 * 0.6 * 0.4) ** (-1 / 3)}
    assert_close(actual, expected, lib.tolerance)


def test_masked_cells_are_not_fitted():
    train = np.array([[1, 10], [3, np.nan]])
    assert am.baseline(am.mean_squared_error, train, [[2, 12]], train_mask=~np.isnan(train)) == 2


@pytest.mark.parametrize(
    ("metric", "train", "test", "message"),
    [
        (am.r2_score, [1, np.nan], [1, 2], "y_train holds missing"),
        (am.r2_score, [1, 2], [1, np.inf], "y_test holds missing"),
        (am.r2_score, [1e308, 1e308], [1, 2], "too large to add up"),
        (am.r2_score, [], [1, 2], "y_train is empty"),
        (am.r2_score, [[1, 2]], [1, 2], "y_train has 2 outputs"),
        (am.r2_score, ["a", None], ["a", None], "y_train must hold numbers"),
        (am.mean_squared_log_error, [-3, -5], [1, 2], "constant fitted on y_train holds"),
        (am.r2_score, ["a"], ["a"], "y_train must hold numbers"),
        (am.f1_score, [0.5, 1], [0, 1], "y_train holds continuous"),
        (am.f1_score, ["a", None], ["a"], "y_train holds missing"),
        (am.accuracy_score, ["a"], [1], "mix text and numbers"),
        (partial(am.log_loss, labels=[0, 1]), [0, 2], [0, 1], "y_train holds a class"),
        (partial(am.log_loss, num_classes=2), [0, 2], [0, 1], "y_train holds a label"),
        (lambda y, p: 0, [0], [0], "not an arraymetrics metric"),
    ],
)
def test_bad_input(metric, train, test, message):
    with pytest.raises((TypeError, ValueError), match=message):
        am.baseline(metric, train, test)

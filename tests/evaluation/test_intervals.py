import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.stats
import sklearn.metrics

import arraymetrics as am

from .. import data as d
from ..backends import assert_close, to_numpy
from .devices import on_device

macro_f1 = partial(am.f1_score, average="macro")


def rng_of(seed=0):
    return np.random.default_rng(seed)


def normal_scores(rng, rows):
    y = rng.integers(0, 2, rows)
    return y, rng.normal(y)


def flipped(rng, rows):
    y = rng.integers(0, 2, rows)
    return y, y ^ (rng.random(rows) < 0.2)


def normal_errors(rng, rows):
    y = rng.normal(0, 2, rows)
    return y, y + rng.normal(size=rows)


POPULATIONS = {
    "accuracy": (am.accuracy_score, flipped, 0.8),
    "f1": (am.f1_score, flipped, 0.8),
    "mse": (am.mean_squared_error, normal_errors, 1.0),
    "r2": (am.r2_score, normal_errors, 0.75),
    "auc": (am.roc_auc_score, normal_scores, scipy.stats.norm.cdf(2**-0.5)),
}


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("name", POPULATIONS)
def test_intervals_cover_the_truth_95_times_in_100(name, method):
    (metric, sample, truth), rng = POPULATIONS[name], rng_of()
    results = [
        am.bootstrap(metric, *sample(rng, 200), n_resamples=500, method=method, seed=seed)
        for seed in range(400)
    ]
    # Three standard errors of 400 trials.
    assert np.mean([x.low <= truth <= x.high for x in results]) == pytest.approx(0.95, abs=0.033)


@pytest.mark.parametrize("name", ["accuracy", "mse", "auc"])
def test_equally_good_models_differ_5_times_in_100(name):
    metric, rng, p_values = POPULATIONS[name][0], rng_of(), []
    for seed in range(400):
        y = rng.integers(0, 2, 200)
        a, b = y + rng.normal(size=200) + rng.normal(size=(2, 200))
        a, b = (a > 0.5, b > 0.5) if name == "accuracy" else (a, b)
        p_values.append(am.compare(metric, y, a, b, n_resamples=500, seed=seed).p_value)
    assert np.mean(np.less(p_values, 0.05)) == pytest.approx(0.05, abs=0.033)


@pytest.mark.parametrize("method", ["percentile", "BCa"])
@pytest.mark.parametrize("rows", [60, 1500], ids=["exact jackknife", "grouped jackknife"])
def test_skewed_intervals_are_scipys(method, rows):
    errors = rng_of().lognormal(0, 1.5, rows)
    options = {"n_resamples": 10_000, "method": method}
    ours = am.bootstrap(am.mean_absolute_error, 0 * errors, errors, confidence=0.9, **options)
    theirs = scipy.stats.bootstrap((errors,), np.mean, confidence_level=0.9, rng=0, **options)
    assert ours[1:3] == pytest.approx(theirs.confidence_interval, abs=0.2 * ours.standard_error)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.04)


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_kinds_of_rows_give_the_interval_that_rows_do(method):
    y, p = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [270, 4, 6, 20], axis=0).T
    # At 95%, chance decides whether the lower end is 2/3 or the next value that F1 can take.
    options = {"n_resamples": 20_000, "method": method, "confidence": 0.8}
    by_kind = am.bootstrap(am.f1_score, y, p, **options)
    by_row = am.bootstrap(am.f1_score, y, p, sample_weight=np.ones(300), **options)
    assert by_kind[:3] == pytest.approx(by_row[:3], abs=0.1 * by_row.standard_error)


@pytest.mark.parametrize("method", ["auto", "percentile", "bca"])
def test_devices_agree_with_the_host_and_keep_the_results(lib, method):
    y, p = d.probability(rng_of(), 400)
    metrics = am.MetricSet([am.f1_score, am.roc_auc_score])
    results = am.bootstrap(metrics, on_device(lib, y), on_device(lib, p), method=method)
    for name, expected in am.bootstrap(metrics, y, p, method=method).items():
        assert all(isinstance(x, type(lib.array(0))) or lib.owns(x) for x in results[name][:4])
        assert_close(results[name].estimate, expected.estimate, lib.tolerance)
        actual = [float(x) for x in results[name]]
        assert actual == pytest.approx(expected, abs=0.4 * expected.standard_error)


def test_a_comparison_is_paired(lib):
    y, a = d.values(rng_of(), 200)
    b = y + 1.01 * (a - y)
    result = am.compare(am.mean_squared_error, y, a, lib.array(b))
    assert all(lib.owns(x) for x in result[:6])
    difference, low, high, p_value, value_a, value_b = (float(x) for x in result[:6])
    assert (value_a, value_b) == pytest.approx([np.mean((y - x) ** 2) for x in (a, b)])
    assert low < difference < high < 0
    assert difference == pytest.approx(value_a - value_b, abs=1e-6)
    assert p_value == pytest.approx(2 / 1001)


@pytest.mark.parametrize("method", ["auto", "percentile", "bca"])
def test_a_model_does_not_differ_from_itself(method):
    y, p = d.probability(rng_of(), 100)
    metrics = [am.accuracy_score, am.roc_auc_score, am.log_loss]
    for result in am.compare(metrics, y, p, {"y_proba": p}, method=method).values():
        assert result[:4] == (0, 0, 0, 1)


def test_the_classical_methods_give_a_perfect_model_no_width():
    assert am.bootstrap(am.accuracy_score, [0, 1] * 50, [0, 1] * 50, method="bca")[:4] == (
        1,
        1,
        1,
        0,
    )


@pytest.mark.parametrize("method", ["auto", "bca"])
def test_a_seed_fixes_the_result_on_any_thread_count(monkeypatch, method):
    y, p = d.probability(rng_of(), 20_000)
    run = partial(
        am.bootstrap, [am.log_loss, am.roc_auc_score], y, p, n_resamples=200, method=method
    )
    first = run(seed=3)
    monkeypatch.setenv("ARRAYMETRICS_NUM_THREADS", "1")
    assert run(seed=3) == first != run(seed=4)
    assert run(seed=None) != run(seed=None)


def test_a_metric_gets_the_same_interval_in_a_set_as_alone():
    y, p = d.class_probabilities(rng_of(), 600)
    both = am.bootstrap(am.MetricSet({"f1": macro_f1, "loss": am.log_loss}), y, logits=np.log(p))
    assert both["f1"] == am.bootstrap(macro_f1, y, p.argmax(1))
    assert both["loss"] == pytest.approx(am.bootstrap(am.log_loss, y, p))


def test_masked_rows_do_not_exist(lib):
    y, p = d.values(rng_of(), 50)
    padded = lib.array(np.r_[np.nan, y]), lib.array(np.r_[np.inf, p])
    actual = am.bootstrap(am.r2_score, *padded, mask=np.arange(51) > 0)
    assert_close(actual, am.bootstrap(am.r2_score, lib.array(y), lib.array(p)), 0)


def test_text_labels():
    y, p = d.multiclass(rng_of(), 300)
    names = np.array(["a", "b", "c", "d"])
    assert am.bootstrap(macro_f1, names[y], names[p].tolist()) == am.bootstrap(macro_f1, y, p)
    assert am.compare(macro_f1, names[y], names[p], names[y]) == am.compare(macro_f1, y, p, y)


def test_labels_of_one_metric_name_the_columns_for_the_set():
    y, p = ["a", "c"] * 20, [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]] * 20
    metrics = [am.accuracy_score, partial(am.log_loss, labels=["a", "b", "c"])]
    assert am.bootstrap(metrics, y, p)["accuracy_score"].estimate == 1


def test_any_function_sees_the_same_resamples():
    y, p = d.class_probabilities(rng_of(), 100)
    options = {"sample_weight": rng_of().random(100), "n_resamples": 20, "method": "percentile"}
    y = np.array(["a", "b", "c", "d"])[y]
    theirs = am.bootstrap(sklearn.metrics.log_loss, y, p, **options)
    assert theirs == pytest.approx(am.bootstrap(am.log_loss, y, p, **options))


@pytest.mark.parametrize(
    "metric", [am.roc_auc_score, am.average_precision_score, am.recall_score, am.precision_score]
)
def test_undefined_resamples_are_counted_and_left_out(lib, metric):
    y = lib.array(np.arange(40) == 0)
    with pytest.warns(am.UndefinedMetricWarning, match="undefined on 3.. of 1000 resamples"):
        result = am.bootstrap(metric, y, y, method="percentile")
    assert result.n_undefined == pytest.approx(1000 * (39 / 40) ** 40, abs=45)
    assert to_numpy(result.low) == 1


def test_a_chosen_stand_in_is_a_value():
    y = np.arange(40) == 0
    recall = partial(am.recall_score, zero_division=0)
    assert am.bootstrap(recall, y, y, method="percentile")[1:5:3] == (0, 0)


def test_an_undefined_metric_has_no_interval_or_p_value():
    with pytest.warns(am.UndefinedMetricWarning):
        result = am.compare(am.roc_auc_score, [1, 1, 1], [1, 2, 3], [3, 2, 1], method="bca")
    assert np.isnan(result[:6]).all()
    assert result.n_undefined == 1000


def test_memory_does_not_grow_with_the_resamples():
    y, scores = normal_scores(rng_of(), 50_000)
    tracemalloc.start()
    am.bootstrap(am.roc_auc_score, y, scores, n_resamples=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6 + 8e6 * am.backends.numpy.threads.thread_count()


def test_progress(capsys, monkeypatch):
    pytest.importorskip("tqdm")
    run = partial(am.bootstrap, [am.huber_loss, am.r2_score], *d.values(rng_of(), 50))
    assert run() == run(progress=True)
    assert "2000/2000" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        run(progress=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_resamples": 1}, "n_resamples"),
        ({"n_resamples": 10.5}, "n_resamples"),
        ({"confidence": 95}, "confidence"),
        ({"method": "basic"}, "method"),
        ({"seed": -1}, "seed"),
        ({"metric": "f1"}, "metric function"),
        ({"metric": am.roc_curve}, "single number"),
        ({"metric": am.confusion_counts}, "single number"),
        ({"metric": am.max_error}, "no valid interval: it depends on a maximum"),
        ({"metric": am.calibration_error}, "no valid interval: noise alone"),
        ({"clusters": [7, 7, 7]}, "one cluster"),
        ({"clusters": [1, 2]}, "clusters has shape"),
        ({"clusters": ["a", None, "b"]}, "clusters has missing keys"),
        ({"groups": [1.0, np.nan, 2.0]}, "groups has missing keys"),
        ({"metric": am.MetricSet([am.f1_score], num_groups=2)}, "num_groups"),
        ({"y_pred": None}, "pass the predictions"),
        ({"y_pred": [0, 1, np.nan]}, "y_pred holds missing"),
        ({"y_pred": [0, 1]}, "y_pred has shape"),
        ({"mask": [1, 0.5, 1]}, "mask holds values other than"),
        ({"mask": [0, 0, 0]}, "mask keeps no row"),
        ({"mask": [0, 1, 0]}, "at least two"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight holds negative"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        am.bootstrap(**{"metric": am.f1_score, "y_true": [0, 1, 1], "y_pred": [0, 1, 0]} | changes)


def test_a_comparison_names_the_model_at_fault():
    run = partial(am.compare, am.huber_loss, [1, 2, 3], [1, 2, 3])
    with pytest.raises(ValueError, match="in pred_b: y_pred holds missing"):
        run([1, 2, np.nan])
    with pytest.raises(ValueError, match="in pred_b: a dict of predictions"):
        run({"y_true": [1, 2, 3]})
    with pytest.raises(ValueError, match="mask different rows"):
        run(np.ma.array([1, 2, 3], mask=[0, 1, 0]))


@pytest.mark.backends("jax32")
def test_a_trace_is_refused(lib):
    _, jitted = lib.ways(lambda y: am.bootstrap(am.huber_loss, y, y))
    with pytest.raises(ValueError, match="cannot run under a trace"):
        jitted(lib.array([1.0, 2.0]))

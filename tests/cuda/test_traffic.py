"""What crosses between host and device, and how much is launched, as the stand-in counts it."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from array_api_compat import array_namespace

import arraymetrics as am

from ..backends import assert_close, to_numpy
from ..cases import CASES, ROWS, each_case, is_fixed
from ..test_laws import padded, with_weights
from .stand_in import machine, watched
from .test_kernels import extras, values

pytestmark = [
    pytest.mark.backends("cuda-emulated"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

PASS, ARITHMETIC = "arraymetrics_rows", "arraymetrics_pointwise"
SIX = [
    am.mean_absolute_error,
    am.mean_squared_error,
    am.root_mean_squared_error,
    am.mean_absolute_percentage_error,
    am.max_error,
    am.r2_score,
]


@each_case()
@pytest.mark.parametrize("capacity", [None, 4 * ROWS])
def test_update_and_merge_neither_wait_nor_upload(lib, case, capacity):
    data, metrics = lib.arrays(padded(case.data(lib.float))), case.in_set(capacity=capacity)
    metrics.update(None, **data)
    with watched() as events:
        state = metrics.update(metrics.update(None, **data), **data)
        metrics.merge(state, state)
    assert PASS in events
    assert not {"wait", "upload"} & set(events)


def test_joining_kept_rows_uploads_nothing(lib):
    metrics, state = am.MetricSet([am.median_absolute_error]), None
    data = lib.arrays(values(10))
    with watched() as events:
        for _ in range(20):
            state = metrics.update(state, **data)
    assert len(state.rows) < 20
    assert not {"wait", "upload"} & set(events)


@each_case(is_fixed)
def test_a_value_takes_one_readback(lib, case):
    """With weights. Without them, a ranking also reads how many positives it has."""
    data = lib.arrays(with_weights(case, case.data(lib.float)))
    for metrics in (case.in_set(capacity=2 * ROWS), case.in_set()):
        state = metrics.update(None, **data)
        metrics.compute(state)
        with watched() as events:
            metrics.compute(state)
        assert events.count("wait") == 1
    if case.num_classes or case.reads != "labels":
        metrics(**data)
        with watched() as events:
            metrics(**data)
        assert events.count("wait") == 1


@pytest.mark.parametrize(("metrics", "sampled"), [(SIX[:5], 0), (SIX, 2)], ids=["sums", "moments"])
def test_an_update_is_one_pass_and_one_more_launch(lib, metrics, sampled):
    metrics, data = am.MetricSet(metrics), lib.arrays(values(10_000))
    state = metrics.init(**data)
    with watched() as events:
        metrics.update(state, **data)
    assert events == [PASS] * (sampled + 1) + [ARITHMETIC]
    with watched() as events:
        metrics.merge(state, state)
    assert events == [ARITHMETIC]


def test_classification_from_logits_is_one_pass(lib):
    functions = [am.accuracy_score, am.log_loss, partial(am.f1_score, average="macro")]
    metrics, rng = am.MetricSet(functions, num_classes=10), np.random.default_rng(0)
    data = lib.arrays({"y_true": rng.integers(0, 10, 500), "logits": rng.normal(size=(500, 10))})
    with watched() as events:
        metrics(**data)
    assert events == [PASS, ARITHMETIC, "wait", *["upload"] * len(functions)]


@pytest.mark.parametrize("groups", [None, 5])
def test_weighted_and_masked_moments_read_the_rows_once(lib, monkeypatch, groups):
    monkeypatch.setattr("arraymetrics.backends.cupy.recording.MANY_ROWS", 1000)
    monkeypatch.setattr("arraymetrics.backends.cupy.recording.MANY_ENTRIES", 1000)
    monkeypatch.setattr("arraymetrics.statistics.shifts._TRIAL_SAMPLE", 200)
    data = values(20_000) | extras(20_000, groups)
    metrics, on_device = am.MetricSet(SIX, num_groups=groups), lib.arrays(data)
    assert_close(metrics(**on_device), metrics(**data), 1e-12)
    for x in on_device.values():
        assert x.nbytes <= x.bytes_read < 1.15 * x.nbytes  # Samples and the last tile add a little.


@pytest.mark.parametrize("labels", [range(10), [-5, 0, 10**12]], ids=["usual", "sparse"])
@pytest.mark.parametrize("sampled", [False, True])
def test_discovering_classes_takes_no_sort_and_one_more_wait(lib, monkeypatch, labels, sampled):
    if sampled:
        monkeypatch.setattr("arraymetrics.inputs.discovery._MANY_ON_A_DEVICE", 1000)
        monkeypatch.setattr("arraymetrics.inputs.discovery._SAMPLES", (500,))
    y, p = np.random.default_rng(0).choice(labels, (2, 5000))
    on_device = lib.array(y), lib.array(p)
    with watched() as events:
        value = am.f1_score(*on_device, average="macro")
    assert_close(value, am.f1_score(y, p, average="macro"), 1e-12)
    zeros, search = ["operation"] * 2, ["arraymetrics_distinct"] * 2
    assert events == [*zeros, *search, "wait", PASS, ARITHMETIC, "wait", "upload"]


def test_a_class_that_the_sample_misses_is_found(lib, monkeypatch):
    monkeypatch.setattr("arraymetrics.inputs.discovery._MANY_ON_A_DEVICE", 1000)
    monkeypatch.setattr("arraymetrics.inputs.discovery._SAMPLES", (500,))
    y, p = np.random.default_rng(0).integers(0, 3, (2, 5000))
    p[1] = 77
    assert_close(am.confusion_matrix(lib.array(y), lib.array(p)), am.confusion_matrix(y, p), 0)


@pytest.mark.parametrize("function", [am.roc_auc_score, am.average_precision_score])
def test_an_area_takes_few_launches_and_little_memory(lib, function):
    rng, rows = np.random.default_rng(0), 40_000  # Enough for partials that must be combined.
    y, score = rng.random(rows) < 0.9, rng.random(rows, np.float32)
    on_device = lib.array(y), lib.array(score)
    tracemalloc.start()
    function(*on_device)
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    with watched() as events:
        value = function(*on_device)
    peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert_close(value, function(y, score), 1e-12)
    sorts, zeros = 2, 1
    assert len([x for x in events if x not in ("wait", "upload")]) - sorts - zeros <= 10
    assert peak + score.nbytes < 32 * rows  # A radix sort needs the keys' size again.


def test_a_metric_of_ones_own_is_one_pass(lib):
    @am.metric
    def capped_error(y_true, y_pred):
        xp = array_namespace(y_true)
        return xp.sum(xp.clip(xp.abs(y_true - y_pred), 0, 1)) / xp.sum(xp.tanh(y_true) ** 2)

    metrics = am.MetricSet([capped_error, am.weighted_absolute_percentage_error])
    data = lib.arrays(values(100))
    with watched() as events:
        metrics.update(None, **data)
    assert [x for x in events if x != "operation"] == [PASS, ARITHMETIC]


@pytest.mark.parametrize(
    "name", ["kl_divergence", "peak_signal_noise_ratio", "interval_score", "adjusted_rand_score"]
)
def test_other_families_of_sums_are_one_pass(lib, name):
    case = next(case for case in CASES if case.name == name)
    data, metrics = lib.arrays(case.data(lib.float)), case.in_set()
    state = metrics.init(**data)
    with watched() as events:
        metrics.update(state, **data)
    assert events == [PASS, ARITHMETIC]


def test_kernels_do_not_depend_on_length(lib, monkeypatch):
    metrics = am.MetricSet([am.r2_score, am.median_absolute_error, am.spearman_corrcoef])
    monkeypatch.setattr(machine, "kernels", set())
    metrics(**lib.arrays(values(100)))
    first = set(machine.kernels)
    for rows in (2, 777, 3000):
        metrics(**lib.arrays(values(rows)))
    assert machine.kernels == first


@each_case()
def test_work_runs_on_the_device_of_the_inputs(lib, case):
    """The stand-in raises if an operation meets an array that is not on the current device."""
    data, metrics = padded(case.data(lib.float)), case.in_set()
    with lib.xp.cuda.Device(1):
        there = lib.arrays(data)
    state = metrics.merge(metrics.update(None, **there), metrics.init(**there))
    for value in (case(there), metrics.compute(state)["m"]):
        assert_close(value, case(data), 1e-12, bounded=case.bounded)
        first = value[0] if isinstance(value, tuple) else value
        assert isinstance(first, dict) or first.device.id == 1
    assert lib.xp.cuda.Device().id == 0


def test_a_state_on_another_device_stays_there_and_is_read_there(lib, tmp_path):
    metrics = am.MetricSet([am.r2_score, am.median_absolute_error])
    with lib.xp.cuda.Device(1):
        some, none = lib.arrays(values(10)), lib.arrays(values(0))
    with watched() as events:
        state = metrics.update(metrics.update(None, **some), **none)
        metrics.save(state, tmp_path / "state")
        results = metrics.compute(state)
    assert "race" not in events
    assert {x.device.id for x in results.values()} == {1}


def test_merging_a_state_from_the_host_does_not_wait(lib):
    metrics, data = am.MetricSet([am.r2_score, am.median_absolute_error]), values(10)
    states = metrics.update(None, **data), metrics.update(None, **lib.arrays(data))
    with watched() as events:
        metrics.merge(*states)
    assert "wait" not in events


def test_functions_of_curves_run_on_the_device_of_the_inputs(lib):
    with lib.xp.cuda.Device(1):
        y, score = lib.array([0, 1, 1]), lib.array([0.0, 0.5, 1.0])
    assert float(am.auc(score, y)) == 0.75
    recalls, _ = am.metric_at_thresholds(y, score, am.recall_score)
    assert to_numpy(recalls).tolist() == [0.5, 1, 1]

"""Inputs that other metric libraries get wrong. Each stands for a whole kind of fault."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .backends import JAX, assert_close, to_numpy
from .cases import Case

NAN = float("nan")
TIES = [0, 1, 0, 1], [0.2, 0.5, 0.5, 0.9]
SORTED = [0, 0, 1, 1]

VALUES = {
    "cancellation": (am.r2_score, 1e5 + np.arange(4), 1e5 + np.array([1, 1, 2, 3]), "f4", 0.8),
    "absolute epsilons": (
        am.r2_score,
        np.arange(4) / 1024,
        np.array([1, 1, 2, 3]) / 1024,
        "f4",
        0.8,
    ),
    "a mean that rounds": (am.r2_score, [0.1] * 3, [0.2] * 3, None, 0),
    "a mean that rounds, float32": (am.r2_score, [0.1] * 7001, [0.2] * 7001, "f4", 0),
    "nearly constant": (am.r2_score, [1e7] * 99 + [1e7 + 1], [1e7] * 100, "f4", -1 / 99),
    "uint8 wraps": (am.mean_squared_error, [10, 200], [30, 100], "u1", 5200),
    "int32 wraps": (am.mean_squared_error, [0, 0], [50000, 0], "i4", 1.25e9),
    "integers beyond float32": (am.mean_absolute_error, [2**30 + 1], [2**30], "i4", 1),
    "their spread too": (
        am.r2_score,
        2**30 + np.arange(4),
        2**30 + np.array([1, 1, 2, 3]),
        "i4",
        0.8,
    ),
    "half precision": (am.mean_squared_error, [0, 0], [300, 0], "f2", 45000),
    "hidden sigmoid": (am.roc_auc_score, SORTED, [20, 21, 22, 23], "f4", 1),
    "even bins": (am.roc_auc_score, SORTED, [0.001, 0.002, 0.003, 0.004], None, 1),
    "even bins, binned": (
        partial(am.roc_auc_score, bins=4096),
        SORTED,
        [1e-3, 2e-3, 3e-3, 4e-3],
        None,
        1,
    ),
    "ties": (am.roc_auc_score, *TIES, None, 7 / 8),
    "two zeros tie": (am.roc_auc_score, [0, 1], [-0.0, 0.0], None, 0.5),
    "interpolated area": (
        am.average_precision_score,
        [1, 0, 1, 0],
        [0.9, 0.5, 0.5, 0.3],
        None,
        5 / 6,
    ),
    "broadcasting": (am.mean_squared_error, [1, 2, 3], [[1], [2], [3]], None, 0),
    "0/0 on the way": (am.f1_score, [1, 1, 0, 0], SORTED, None, 0),
    "absent class": (
        partial(am.f1_score, average="macro", num_classes=4),
        [0, 1, 1],
        [0, 1, 1],
        None,
        1,
    ),
    "labels 1 and 2": (am.roc_auc_score, [1, 1, 2, 2], [0.1, 0.2, 0.8, 0.9], None, 1),
    "labels -1 and 1": (am.roc_auc_score, [-1, -1, 1, 1], [0.1, 0.2, 0.8, 0.9], None, 1),
    "labels 3 and 7": (am.brier_score_loss, [3, 7], [0.25, 0.5], None, 0.15625),
    "F1 of labels 1 and 2": (am.f1_score, [1, 1, 2], [1, 2, 2], None, 2 / 3),
    "the float64 clip": (am.log_loss, [1, 0], [0, 0], "f4", 26 * np.log(2)),
    "tiny losses": (am.log_loss, [0, 0], [2**-30, 2**-30], "f4", -np.log1p(-(2.0**-30))),
    "logarithms that cancel": (
        am.mean_squared_log_error,
        [2**20],
        [2**20 + 1],
        "f4",
        np.log1p(1 / (2**20 + 1)) ** 2,
    ),
}


@pytest.mark.parametrize(("function", "y", "p", "dtype", "expected"), VALUES.values(), ids=VALUES)
def test_value(lib, function, y, p, dtype, expected):
    if dtype == "f2" and lib.name == "strict":
        pytest.skip("the standard has no float16")
    tolerance = 1e-6 if dtype in ("f4", "f2") else lib.tolerance
    for way in lib.ways(function):
        actual = way(lib.array(y, dtype), lib.array(p, dtype))
        assert_close(actual, expected, tolerance, bounded=function is am.r2_score)


@pytest.mark.parametrize("power", [-1, 1, 1.01, 1.5, 2, 3])
@pytest.mark.parametrize("gap", [1e-6, 1e-3, 0.02, 0.3])
def test_deviance_of_nearly_perfect_predictions(lib, power, gap):
    y = np.array([3, 700, 0.02], lib.float)
    data = {"y_true": y, "y_pred": y * np.array([1 + gap, 1 - gap, 1 + gap], lib.float)}
    case = Case(am.mean_tweedie_deviance, Case, power=power)
    for way in lib.ways(case):
        assert_close(way(lib.arrays(data)), case.exact(data), lib.tolerance, bounded=False)


def test_worked_example_of_labels(lib):
    y, p = lib.array([1, 1, 0, 1, 0, 0, 1, 0, 1, 0]), lib.array([1, 0, 0, 1, 1, 0, 1, 0, 0, 0])
    assert tuple(map(int, am.confusion_counts(y, p))) == (3, 1, 4, 2)
    metrics = am.MetricSet([am.accuracy_score, am.precision_score, am.recall_score, am.f1_score])
    assert_close(tuple(metrics(y, p).values()), (0.7, 0.75, 0.6, 2 / 3), lib.tolerance)


def test_worked_example_in_words():
    words = np.array(["Negative", "Positive"])
    y, p = words[[1, 1, 0, 1, 0, 0, 1, 0, 1, 0]].tolist(), words[[1, 0, 0, 1, 1, 0, 1, 0, 0, 0]]
    assert am.confusion_counts(y, p, pos_label="Positive") == (3, 1, 4, 2)
    assert am.accuracy_score(y, p) == 0.7
    scores = am.precision_recall_fscore_support(y, p, pos_label="Positive", average="binary")
    assert scores == (0.75, 0.6, 2 / 3, None)


def test_worked_example_of_prices(lib):
    y, p = (
        lib.array(np.multiply(x, 1000))
        for x in ([250, 300, 210, 450, 320], [260, 295, 225, 440, 310])
    )
    assert_close(am.mean_absolute_error(y, p), 10_000, lib.tolerance)
    assert_close(am.mean_squared_error(y, p), 1.1e8, lib.tolerance)
    assert round(float(am.root_mean_squared_error(y, p)), 2) == 10_488.09
    assert round(float(am.r2_score(y, p)), 6) == 0.983493


def stream(lib, metrics, *batches, argument="y_pred"):
    state = None
    for y, p in batches:
        state = metrics.update(state, lib.array(y), **{argument: lib.array(p)})
    return state


def only(metrics, state):
    (value,) = metrics.compute(state).values()
    return value


@pytest.mark.backends(*JAX, "torch")
def test_a_state_is_wider_than_its_input(lib):
    metrics, state = am.MetricSet([am.mean_absolute_error]), None
    y, p = (lib.xp.full((3,), x, dtype=lib.xp.bfloat16) for x in (1, 2))
    for update in lib.ways(metrics.update):
        for _ in range(1000):
            state = update(state, y, p)
        assert only(metrics, state) == 1


def doubled(lib, metrics, state, times):
    merge = lib.ways(metrics.merge)[-1]
    for _ in range(times):
        state = merge(state, state)
    return state


def test_a_counter_does_not_stick(lib):
    metrics, one = am.MetricSet([am.confusion_counts]), lib.array([1])
    state = doubled(lib, metrics, metrics.update(None, one, one), 24)
    update = lib.ways(metrics.update)[-1]
    for _ in range(1000):
        state = update(state, one, one)
    for compute in lib.ways(metrics.compute):
        assert int(compute(state)["confusion_counts"].tp) == 16778216


def test_a_counter_does_not_wrap(lib):
    metrics = am.MetricSet([am.accuracy_score, am.confusion_counts])
    state = doubled(lib, metrics, stream(lib, metrics, ([1, 1, 0, 0], [1, 1, 0, 1])), 38)
    state = metrics.update(state, lib.array([1]), lib.array([1]))
    for compute in lib.ways(metrics.compute):
        assert_close(compute(state)["accuracy_score"], 0.75, lib.tolerance)
    assert int(metrics.compute(state)["confusion_counts"].tp) == 2**39 + 1
    if lib.is_jax and lib.bits == 32:  # A traced result cannot be wider than 32 bits.
        assert lib.ways(metrics.compute)[1](state)["confusion_counts"].tp == -1


@pytest.mark.parametrize("options", [{}, {"bins": 4096}])
def test_logits_are_never_guessed(lib, options):
    metrics = am.MetricSet([partial(am.roc_auc_score, **options)])
    state = stream(lib, metrics, ([0, 0], [0.8, 0.9]), ([1, 1], [1.5, 2.0]), argument="y_score")
    assert only(metrics, state) == 1


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1)])
def test_other_binary_labels_in_a_stream(lib, labels):
    metrics = am.MetricSet([am.roc_auc_score])
    batches = ([labels[0]] * 2, [0.1, 0.2]), ([labels[1]] * 2, [0.8, 0.9])
    assert only(metrics, stream(lib, metrics, *batches, argument="y_score")) == 1


def test_a_third_label_in_a_later_batch_is_an_error(lib):
    metrics = am.MetricSet([am.f1_score])
    with pytest.raises(ValueError, match="not binary"):
        metrics.compute(stream(lib, metrics, ([0, 1], [1, 1]), ([1, 2], [1, 1])))


def test_undefined_is_not_a_number(lib):
    y, s = lib.array([1, 1, 1]), lib.array([0.1, 0.2, 0.3])
    with pytest.warns(am.UndefinedMetricWarning, match="both positives and negatives") as caught:
        assert np.isnan(to_numpy(am.roc_auc_score(y, s)))
    assert caught[0].filename == __file__
    for traced in lib.ways(am.roc_auc_score)[1:]:
        assert np.isnan(traced(y, s))


def test_nan_is_never_scored(lib):
    accuracy = am.MetricSet([am.accuracy_score])
    for name, function, bad in (
        ("y_score", am.roc_auc_score, [0.1, NAN]),
        ("logits", lambda y, z: accuracy(y, logits=z)["accuracy_score"], [[NAN, NAN]] * 2),
        ("logits", lambda y, z: accuracy(y, logits=z)["accuracy_score"], [[0, 1], [1, NAN]]),
    ):
        eager, *traced = lib.ways(function)
        with pytest.raises(ValueError, match=f"{name} .*NaN"):
            eager(lib.array([0, 1]), lib.array(bad))
        assert all(np.isnan(way(lib.array([0, 1]), lib.array(bad))) for way in traced)


@pytest.mark.parametrize(
    ("errors", "mask", "expected"),
    [
        ([0, 4, NAN], [True, True, False], 2),
        (np.ones((2, 3)), [[True], [False]], 1),
        ([[1, 2, NAN], [6, NAN, NAN]], [[1, 1, 0], [1, 0, 0]], 3),
        (np.arange(8.0).reshape(2, 2, 2), [False, True], 5.5),
    ],
    ids=["not by multiplying", "broadcast", "of cells", "of leading axes"],
)
def test_mask(lib, errors, mask, expected):
    for way in lib.ways(lambda e, m: am.mean_absolute_error(e, lib.xp.zeros_like(e), mask=m)):
        assert_close(way(lib.array(errors), lib.array(mask)), expected, lib.tolerance)


def test_a_numpy_mask_is_honoured(lib):
    assert (
        am.mean_squared_error(np.ma.array([1, 2, -999], mask=[0, 0, 1]), lib.array([1, 2, 1])) == 0
    )


def test_statistics_are_shared_by_declaration_not_by_value(lib):
    metrics = am.MetricSet({str(delta): partial(am.huber_loss, delta=delta) for delta in (1, 2)})
    state = stream(lib, metrics, ([0.0], [1.0]), ([0.0], [3.0]))
    assert_close(metrics.compute(state), {"1": 1.5, "2": 2.25}, lib.tolerance)


def test_a_mean_is_not_the_mean_of_batch_means(lib):
    metrics = am.MetricSet([am.mean_absolute_error])
    assert only(metrics, stream(lib, metrics, ([1, 1, 1], [0, 0, 0]), ([5], [0]))) == 2
    rng, metrics = np.random.default_rng(0), am.MetricSet([am.perplexity])
    y, z = rng.integers(0, 20, (32, 5)), rng.normal(size=(32, 5, 20))
    singly = stream(lib, metrics, *zip(y[:, None], z[:, None], strict=True), argument="logits")
    at_once = stream(lib, metrics, (y, z), argument="logits")
    assert_close(only(metrics, singly), only(metrics, at_once), lib.tolerance)


@pytest.mark.parametrize("capacity", [None, 4])
@pytest.mark.parametrize("own", [False, True], ids=["host buffer", "the library's buffer"])
def test_a_state_does_not_alias_its_input(lib, capacity, own):
    metrics = am.MetricSet([am.roc_auc_score], capacity=capacity)
    buffer = lib.array([0.1, 0.2]) if own and not lib.is_jax else np.array([0.1, 0.2], lib.float)
    state = metrics.update(None, lib.array([0, 0]), y_score=buffer)
    buffer += 0.7
    assert only(metrics, metrics.update(state, lib.array([1, 1]), y_score=buffer)) == 1


@pytest.mark.parametrize(
    "function",
    [
        partial(am.f1_score, average="macro"),
        am.matthews_corrcoef,
        am.balanced_accuracy_score,
        am.cohen_kappa_score,
    ],
)
def test_per_class_metrics_take_linear_memory(lib, function):
    y = lib.array(np.arange(100_000))
    tracemalloc.start()
    value = function(y, y, num_classes=100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_close(value, 1, lib.tolerance)
    assert peak < 64e6


@pytest.mark.parametrize(
    "function", [am.confusion_matrix, partial(am.cohen_kappa_score, weights="linear")]
)
def test_a_huge_matrix_is_refused(function):
    with pytest.raises(ValueError, match="past the limit of 8,192"):
        function(np.arange(100_000), np.arange(100_000))


def test_another_sets_state_is_refused(lib):
    state = stream(lib, am.MetricSet({"m": am.mean_squared_error}), ([0], [5]))
    accuracy = am.MetricSet({"m": am.accuracy_score})
    for use in (
        accuracy.compute,
        partial(accuracy.merge, None),
        lambda s: accuracy.update(s, [0], [0]),
    ):
        with pytest.raises(ValueError, match="differently configured"):
            use(state)


@pytest.mark.parametrize("scale", [1e-30, 1e25])
def test_float32_squares_neither_overflow_nor_vanish_on_the_host(scale):
    y, p = (
        np.tile(np.float32(x) * np.float32(scale), 50_000) for x in ([0, 1, 2, 4], [1, 1, 2, 4])
    )
    for function in (am.mean_squared_error, am.r2_score):
        assert_close(
            function(y, p), function(y.astype(float), p.astype(float)), 1e-6, bounded=False
        )


def test_integers_beyond_float64():
    y = 1_700_000_000_000_000_001 + np.arange(4)
    assert am.mean_absolute_error(y, y + 1) == 1
    assert am.r2_score(y, y + np.array([1, 0, 0, 0])) == pytest.approx(0.8, abs=1e-12)
    assert am.roc_auc_score(SORTED, y) == 1


@pytest.mark.parametrize(
    "shape", [(1000,), (1000, 2), (900, 40), (17_000, 2), (300_000,), (150_000, 2)], ids=str
)
def test_equal_terms_do_not_drift(lib, shape):
    """Adding one value again and again rounds the same way each time, in sums and in scatters."""
    plain = partial(am.mean_absolute_error, multioutput="raw_values")
    metrics = am.MetricSet({"mae": plain}, num_groups=40)
    zero, groups = lib.array(np.zeros(shape)), lib.array(np.zeros(shape[0], int))
    for value in np.random.default_rng(0).random(4).astype(lib.float):
        e = lib.array(np.full(shape, value))
        grouped = lib.ways(metrics)[-1](e, zero, groups=groups)["mae"]
        for actual in (lib.ways(plain)[-1](e, zero), to_numpy(grouped)[0]):
            assert_close(actual, np.full(shape[1:] or 1, value), lib.tolerance, bounded=False)


@pytest.mark.parametrize("power", [-1, 1, 1.3, 1.5, 1.9, 2, 3])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_the_shortcut_for_deviances_is_only_taken_when_accurate(power, dtype, tolerance):
    """In equal rows, rounding errors add up instead of cancelling."""
    rng, case = np.random.default_rng(0), Case(am.mean_tweedie_deviance, Case, power=power)
    for gap in np.r_[rng.uniform(-0.6, 0.6, 200), 10 ** rng.uniform(-5, -1, 60)]:
        p = rng.lognormal(size=1).astype(dtype)
        row = {"y_true": (p * (1 + gap)).astype(dtype), "y_pred": p}
        actual = case({name: np.repeat(x, 5000) for name, x in row.items()})
        assert_close(actual, case.exact(row), tolerance, bounded=False)

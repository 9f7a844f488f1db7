"""Numbers at the edges of what a float holds give the right value or an error."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from . import data as d
from .backends import JAX, assert_close, to_numpy
from .cases import ROWS, counts_pairs, each_case, is_fixed
from .routes import assert_gives, assert_refuses, jitted, one_shot, routes
from .test_meaning import OVR, alone

Y, P = np.array([1.0, 2, 3, 4]), np.array([4.0, 1, 1, 9])
OF_SQUARES = [
    am.r2_score,
    am.explained_variance_score,
    am.pearson_corrcoef,
    am.d2_tweedie_score,
    am.root_mean_squared_error,
    am.root_mean_squared_log_error,
]


def outcome(route, lib, function, data):
    """The value, or None for an error, or the NaN that stands for one under a trace."""
    try:
        value = to_numpy(route(lib, alone(function), data)["m"])
    except ValueError:
        return None
    return None if route is jitted and np.isnan(value).all() else value


@pytest.mark.parametrize("function", OF_SQUARES)
@pytest.mark.parametrize("copies", [1, 2000])
def test_squares_that_vanish(lib, function, copies):
    is_root = function.__name__.startswith("root")
    expected = am.root_mean_squared_error(Y, P) if is_root else function(Y, P)
    scales = [1e-10, 1e-19, 1e-20, 1e-30] if lib.bits == 32 else [1e-130, 1e-158, 1e-170]
    for scale in scales:
        data = {"y_true": Y * scale, "y_pred": P * scale}
        data = {name: np.tile(x, copies).astype(lib.float) for name, x in data.items()}
        for route in routes(lib, data):
            value = outcome(route, lib, function, data)
            assert value is not None or scale != scales[0]
            if value is not None:
                assert_close(value / (scale if is_root else 1), expected, lib.tolerance)


def test_vanishing_squares_are_named_and_are_found_in_any_group_or_batch(lib):
    tiny = 1e-30 if lib.bits == 32 else 1e-170
    data = {"y_true": np.r_[Y, Y * tiny], "y_pred": np.r_[P, P * tiny], "groups": np.arange(8) // 4}
    but = [one_shot] if lib.name == "jax32" else []  # NumPy does that work, in float64.
    assert_refuses(lib, alone(am.r2_score, num_groups=2), data, "Multiply both", but=but)
    metrics, state = alone(am.r2_score), None
    for y, p in zip(Y * tiny, P * tiny, strict=True):
        state = metrics.update(state, lib.array([y]), lib.array([p]))
    with pytest.raises(ValueError, match="squares vanish"):
        metrics.compute(state)


@pytest.mark.parametrize("function", OF_SQUARES)
def test_a_few_tiny_values_among_others_are_harmless(lib, function):
    tiny = 1e-30 if lib.bits == 32 else 1e-170
    y, p = np.r_[0 * Y, Y], np.r_[P * tiny, P]
    assert_gives(lib, alone(function), {"y_true": y, "y_pred": p}, function(y, np.r_[0 * P, P]))


def test_a_constant_that_is_missed_by_very_little_is_still_missed(lib):
    data = {"y_true": 0 * Y, "y_pred": P * (1e-30 if lib.bits == 32 else 1e-170)}
    assert {
        float(x or 0) for x in (outcome(r, lib, am.r2_score, data) for r in routes(lib, data))
    } == {0}
    assert_gives(lib, alone(am.r2_score), {"y_true": 0 * Y, "y_pred": 0 * Y}, 1)


def test_sizes_that_overflow(lib):
    scale = np.finfo(lib.float).max / 1.7
    data = {"y_true": np.full(2, 1.5 * scale, lib.float), "y_pred": np.full(2, scale, lib.float)}
    for route in routes(lib, data):
        value = outcome(route, lib, am.symmetric_mean_absolute_percentage_error, data)
        assert value is None or abs(value - 0.4) < 1e-6


def is_free_of_scale(case):
    totals = ("confusion", "contingency", "support", "adjusted_r2", "adjusted_mutual")
    is_total = any(x in case.name for x in totals) or case.options.get("normalize") is False
    return is_fixed(case) and not is_total and not counts_pairs(case)


@each_case(counts_pairs)
@pytest.mark.parametrize("scale", ["tiny", "huge"])
def test_only_a_weight_above_one_pairs_a_row_with_itself(lib, case, scale):
    """So tiny weights give the score of the plain rows, and huge ones that of endless copies."""
    weight = 2.0 ** ({"tiny": -1, "huge": 1}[scale] * {32: 40, 64: 400}[lib.bits])
    data = case.data(lib.float) | {"sample_weight": np.full(ROWS, weight, lib.float)}
    actual = lib.ways(case.traced)[-1](lib.arrays(data))
    assert_close(actual, case.exact(data), lib.tolerance, bounded=False)


@each_case(is_free_of_scale)
def test_the_scale_of_the_weights_does_not_matter(lib, case):
    data = case.data(lib.float)
    expected = case(data)
    usable, extreme = (
        ([1e-14, 1e15], [1e-36, 3e38]) if lib.bits == 32 else ([1e-130, 1e130], [1e-308, 1e308])
    )
    way = lib.ways(case.traced)[-1]
    for weight in usable:
        actual = way(lib.arrays(data | {"sample_weight": np.full(ROWS, weight, lib.float)}))
        assert_close(actual, expected, lib.tolerance, bounded=case.bounded)
    for weight in extreme:
        weighted = lib.arrays(data | {"sample_weight": np.full(ROWS, weight, lib.float)})
        if lib.is_jax:
            assert np.isnan(way(weighted)).all()
        else:
            with pytest.raises(ValueError, match="sample_weight is too large or too small"):
                way(weighted)


@pytest.mark.parametrize(
    "function", [am.r2_score, am.explained_variance_score, am.pearson_corrcoef]
)
@pytest.mark.parametrize("rows", [7, 9001])
@pytest.mark.parametrize("offset", [1_700_000_000_000_000_001, 1_700_000_000_003, 2**30 + 77])
def test_timestamps(lib, function, rows, offset):
    if lib.bits == 32 and offset > 2**31:
        pytest.skip("the integers have 32 bits")
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 9, rows), rng.integers(1, 99, rows) / 64
    p = y + rng.integers(-2, 3, rows)
    data = {"y_true": y + offset, "y_pred": p + offset, "sample_weight": weights}
    assert_gives(lib, alone(function), data, function(y, p, sample_weight=weights))
    if function is not am.pearson_corrcoef:
        constant = data | {"y_true": np.full(rows, offset), "sample_weight": rng.random(rows)}
        assert_gives(lib, alone(function), constant, 0)


def test_timestamps_in_groups_resamples_and_masked_cells():
    rng, offset = np.random.default_rng(0), 1_700_000_000_000_000_001
    y, p, groups = *rng.integers(0, 9, (2, 600)), np.arange(600) % 3
    metrics = alone(am.r2_score, num_groups=3)
    assert_close(
        metrics(y + offset, p + offset, groups=groups), metrics(y, p, groups=groups), 1e-12
    )
    assert_close(
        am.bootstrap(am.r2_score, y + offset, p + offset), am.bootstrap(am.r2_score, y, p), 1e-12
    )
    y, p, mask = (x.reshape(-1, 2) for x in (y, p, rng.random(600) < 0.8))
    for function, truth in ((am.spearman_corrcoef, y), (am.roc_auc_score, y > 4)):
        assert function(truth, p + offset, mask=mask) == function(truth, p, mask=mask)


@pytest.mark.parametrize("capacity", [None, 4])
@pytest.mark.parametrize("second", [np.uint64, np.float64])
def test_kept_integers_are_never_rounded(capacity, second):
    metrics, big = alone(am.median_absolute_error, capacity=capacity), 2**60
    state = metrics.update(None, np.int64([big + 1, big + 3, big + 3]), np.int64([big] * 3))
    assert metrics.compute(metrics.update(state, second([big]), second([big - 256])))["m"] == 3
    with pytest.raises(ValueError, match="same dtype"):
        metrics.compute(metrics.update(state, [0.5], [0.25]))


@pytest.mark.backends("jax32")
def test_a_trace_never_rounds_kept_integers(lib):
    metrics = alone(am.median_absolute_error, capacity=4)
    update = lib.ways(metrics.update)[1]
    state = update(None, np.int32([2**30 + 1] * 3), np.int32([2**30] * 3))
    with pytest.raises(ValueError, match="y_true"):
        metrics.compute(update(state, np.float32([0.5]), np.float32([0.25])))


def test_counts_beyond_exact_integers_are_floats(lib):
    if lib.bits == 32:
        pytest.skip("the integers have 32 bits")
    data = {"y_true": [0, 0, 1, 0], "y_pred": [0, 0, 1, 0], "sample_weight": np.full(4, 2**62)}
    metrics = alone(am.confusion_matrix, num_classes=2)
    assert_gives(lib, metrics, data, np.diag([3.0, 1]) * 2**62)


@pytest.mark.parametrize("capacity", [None, 4])
@pytest.mark.backends("jax32")
def test_float64_scores_beside_32_bit_labels(lib, capacity, tmp_path):
    y, score = lib.array([0, 0, 1, 1]), 1 - np.array([4e-9, 3e-9, 2e-9, 1e-9])
    metrics, state = alone(am.roc_auc_score, capacity=capacity), None
    for row in range(4):
        state = metrics.update(state, y[row : row + 1], y_score=score[row : row + 1])
    metrics.save(state, tmp_path / "state")
    for x in (state, metrics.load(tmp_path / "state", xp=lib.xp)):
        assert metrics.compute(x)["m"] == 1


@pytest.mark.backends("jax32")
def test_host_floats_that_32_bits_cannot_tell_apart_stay_off_the_device(lib):
    rng = np.random.default_rng(0)
    y, confident = rng.integers(0, 2, 1000), 1 - 1e-9 * rng.random(1000)
    for function, host in (
        (am.roc_auc_score, confident),
        (am.roc_auc_score, np.where(rng.random(1000) < 0.5, confident, 0.0)),
        (am.mean_absolute_error, 1.7e9 + 1000 * rng.random(1000)),
    ):
        with pytest.raises(ValueError, match=r"cannot tell apart.*cast it to float32"):
            lib.ways(lambda y, f=function, x=host: f(y, x))[1](y)
        assert np.isfinite(lib.ways(lambda y, f=function, x=host: f(y, np.float32(x)))[1](y))


@pytest.mark.backends("jax32")
def test_totals_beyond_float32_are_not_loaded_into_it(lib, tmp_path):
    metrics = alone(am.r2_score)
    for scale in (1e-25, 1e25):
        metrics.save(metrics.update(None, Y * scale, P * scale), tmp_path / "state")
        with pytest.raises(ValueError, match="beyond the range of float32"):
            metrics.load(tmp_path / "state", xp=lib.xp)
        assert metrics.compute(metrics.load(tmp_path / "state"))["m"] == pytest.approx(-6.8)


@pytest.mark.backends(*JAX)
def test_subnormal_scores_stay_distinct(lib):
    y, score = np.array([0, 0, 1, 1]), np.arange(1, 5) * np.finfo(lib.float).smallest_subnormal
    for way in lib.ways(am.roc_auc_score):
        assert way(y, score.astype(lib.float)) == 1


@pytest.mark.parametrize("width", [4, 40])
def test_rows_whose_probabilities_tie(lib, width):
    """The other classes' logits are the same but for their order and a shift."""
    rng = np.random.default_rng(0)
    for own in (-1, 1, 2.5):
        others = rng.integers(-8, 5, width - 1) / 4
        others[0] = 1
        z = np.array([[own, *rng.permutation(others)] for _ in range(8)]) + np.arange(8)[:, None]
        data = {"y_true": np.arange(8) % 2, "logits": z}
        for route in routes(lib, data):
            with pytest.warns(am.UndefinedMetricWarning) if route is not jitted else np.errstate():
                assert to_numpy(route(lib, alone(partial(OVR, average=None)), data)["m"])[0] == 0.5


def test_adjusting_one_class_for_chance(lib):
    function = partial(am.balanced_accuracy_score, adjusted=True, num_classes=2)
    with (
        pytest.warns(UserWarning, match="y_pred has classes"),
        pytest.warns(am.UndefinedMetricWarning),
    ):
        assert_gives(lib, alone(function), {"y_true": [0, 0], "y_pred": [0, 1]}, np.nan)


def test_a_percentage_of_zero_is_warned_of(lib):
    data, metrics = {"y_true": [0, 2], "y_pred": [1, 1]}, alone(am.mean_absolute_percentage_error)
    for route in (x for x in routes(lib, data) if x is not jitted):
        with pytest.warns(am.UndefinedMetricWarning, match="y_true holds 0"):
            assert_close(
                route(lib, metrics, data)["m"], float(Fraction(2**53 + 1, 4)), lib.tolerance
            )
    assert_gives(lib, metrics, data | {"mask": [0, 1]}, 0.5)
    assert_gives(lib, metrics, data | {"sample_weight": [0, 1]}, 0.5)


@pytest.mark.parametrize("function", [am.roc_auc_score, am.average_precision_score])
def test_coarse_bins_are_warned_of(lib, function):
    y, p = d.probability(np.random.default_rng(0), 400)
    metrics, data = alone(partial(function, bins=4096)), {"y_true": y, "y_score": 1000 + p}
    for route in (x for x in routes(lib, data) if x is not jitted):
        with pytest.warns(UserWarning, match="off by over 0.01"):
            route(lib, metrics, data)
    assert_gives(lib, metrics, {"y_true": y, "y_score": p}, function(y, p), tolerance=2e-3)
    with pytest.warns(UserWarning, match="off by over 0.01"):
        assert am.bootstrap(partial(function, bins=2), y, p, n_resamples=20).n_undefined == 0


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_the_tools_keep_the_digits_of_timestamps(dtype):
    y = np.array([0, 10, 20, 50, 70], dtype) + dtype(1_700_000_000_000_000_001)
    assert am.baseline(am.r2_score, y, y) == 0
    assert am.baseline(am.mean_squared_error, y, y) == 680
    assert am.bias_variance(y, np.stack([y + 3, y])).total == 4.5
    report = am.evaluate(task="regression", train=(y, y + 1), test=(y, y + 1), n_resamples=20)
    assert "nan" not in str(report)

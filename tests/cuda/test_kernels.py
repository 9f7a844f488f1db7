"""The kernels at the edges of their geometry, against NumPy."""

from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from ..backends import CUDA, assert_close, to_numpy

pytestmark = [pytest.mark.backends(*CUDA), pytest.mark.filterwarnings("ignore::UserWarning")]

REGRESSION = [am.mean_absolute_error, am.max_error, am.r2_score, am.pearson_corrcoef]
CLASSIFICATION = {
    "f1": partial(am.f1_score, average="macro"),
    "accuracy": am.accuracy_score,
    "loss": am.log_loss,
    "brier": am.brier_score_loss,
    "top": am.top_k_accuracy_score,
    "calibration": am.calibration_error,
}
# Around a warp, a block, a block's tile of rows, and the most blocks whose partials stay apart.
LENGTHS = [1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 5000, 32768, 32769]


def values(rows, *shape, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.normal(3, 2, (rows, *shape))
    return {"y_true": y, "y_pred": y + rng.normal(size=y.shape)}


def extras(rows, groups=None):
    rng = np.random.default_rng(1)
    data = {"sample_weight": rng.uniform(0.1, 2, rows), "mask": rng.random(rows) < 0.8}
    data["mask"][0] = True
    return data | ({"groups": rng.integers(0, groups, rows)} if groups else {})


def check(lib, metrics, data, on_device=None):
    """In one call, and as a stream."""
    on_device, expected = on_device or lib.arrays(data), metrics(**data)
    assert_close(metrics(**on_device), expected, 1e-12)
    assert_close(metrics.compute(metrics.update(None, **on_device)), expected, 1e-12)


@pytest.mark.parametrize("rows", LENGTHS)
@pytest.mark.parametrize("groups", [None, 3])
def test_lengths(lib, rows, groups):
    more = extras(rows, groups) if groups else {}
    check(lib, am.MetricSet(REGRESSION, num_groups=groups), values(rows) | more)
    rng = np.random.default_rng(rows)
    data = {"y_true": rng.integers(0, 5, rows), "logits": rng.normal(size=(rows, 5))}
    check(lib, am.MetricSet(CLASSIFICATION, num_classes=5, num_groups=groups), data | more)


def test_no_rows(lib):
    from arraymetrics.backends import backend_of
    from arraymetrics.graph.program import Program, Reduction
    from arraymetrics.graph.terms import REAL, Graph

    metrics, empty = am.MetricSet([am.max_error]), lib.arrays(values(0))
    assert np.isnan(to_numpy(metrics.compute(metrics.update(None, **empty))["max_error"]))
    x, backend = Graph().column("y_true", "float64", ()).astype(REAL), backend_of(empty)
    program = Program([Reduction("add", x, None, ()), Reduction("add", None, None, ())])
    results, error_code = backend.run(program, empty)
    assert backend.fetch([*results, error_code]) == [0, 0, 0]
    assert backend.evaluate([x + 1], empty)[0].shape == (0,)


def test_blocks_that_each_take_several_tiles(lib, monkeypatch):
    monkeypatch.setattr("arraymetrics.backends.cupy.steps.MOST_BLOCKS", 3)
    metrics = am.MetricSet([am.mean_squared_error, am.max_error, am.explained_variance_score])
    data = values(10_000) | extras(10_000)
    check(lib, metrics, data)
    data = {"y_true": data["y_true"], "y_pred": data["y_pred"].round().astype(np.int16)}
    assert_close(am.residuals(**lib.arrays(data)), am.residuals(**data), 1e-12)


@pytest.mark.parametrize("classes", [2, 4, 9, 64, 65, 129, 2049])
def test_logits_of_each_width(lib, classes):
    rng, rows = np.random.default_rng(classes), 70 if classes < 2000 else 7
    logits = rng.normal(size=(rows, classes)).round(1)  # The largest is often tied.
    logits[0], logits[1, :-1], logits[2, 1:] = 0.5, -np.inf, -np.inf
    y = np.where(rng.random(rows) < 0.5, logits.argmax(1), rng.integers(0, classes, rows))
    y[:3] = 0, classes - 1, 0
    data = {"y_true": y, "logits": logits} | extras(rows)
    metrics = am.MetricSet(CLASSIFICATION, num_classes=classes)
    logits[~data["mask"]] = np.nan
    check(lib, metrics, data)
    logits[0, -1] = np.nan
    with pytest.raises(ValueError, match=r"^logits .*NaN"):
        metrics(**lib.arrays(data))


@pytest.mark.parametrize("outputs", [2, 5, 33, 128, 129, 2048, 2049])
def test_outputs_of_each_width(lib, outputs):
    rows = 70 if outputs < 2000 else 4
    metrics = am.MetricSet([partial(am.mean_squared_error, multioutput="raw_values")])
    check(lib, metrics, values(rows, outputs) | extras(rows))
    labels = {name: x > 3 for name, x in values(rows, outputs).items()}
    check(lib, am.MetricSet([partial(am.f1_score, average=None), am.accuracy_score]), labels)


@pytest.mark.parametrize("groups", [2, 40, 1000, 20_000])
def test_bins_in_each_kind_of_memory(lib, groups):
    """Private to a thread, private to a warp, shared by a block, and global."""
    data = values(3000) | extras(3000, groups)
    data["groups"][::2] = 1  # So that the threads of a warp collide.
    metrics = am.MetricSet([am.mean_absolute_error, am.max_error], num_groups=groups)
    check(lib, metrics, data)


def test_global_sums_do_not_drift(lib):
    rows = 2**18
    data = {"y_true": np.full(rows, 0.1), "y_pred": np.zeros(rows), "groups": np.arange(rows) % 32}
    data["y_true"][:32] = 1e9
    values = am.MetricSet([am.mean_absolute_error], num_groups=2000)(**lib.arrays(data))
    expected = (1e9 + 0.1 * (rows // 32 - 1)) / (rows // 32)
    np.testing.assert_allclose(to_numpy(values["mean_absolute_error"])[:32], expected, 4e-16)


VIEWS = {
    "every third": lambda xp, x: xp.stack([x, x + 1, x + 2], axis=1)[:, 0],
    "reversed": lambda xp, x: xp.flip(xp.flip(x).copy()),
    "column-major": lambda xp, x: x.T.copy().T,
    "offset": lambda xp, x: xp.concatenate([x[:1] + 1, x])[1:],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("shape", [(), (6,)])
def test_strided_views(lib, view, shape):
    data = values(1500, *shape) | {"sample_weight": np.arange(1500.0), "mask": np.arange(1500) % 2}
    views = {name: VIEWS[view](lib.xp, x) for name, x in lib.arrays(data).items()}
    metrics = am.MetricSet([am.r2_score, am.median_absolute_error])
    check(lib, metrics, data, views)


def test_a_broadcast_prediction(lib):
    data = values(1500) | {"y_pred": np.full(1500, 2.5)}
    views = lib.arrays(data) | {"y_pred": lib.xp.broadcast_to(lib.array(2.5), (1500,))}
    check(lib, am.MetricSet(REGRESSION), data, views)


def test_offsets_beyond_32_bits(lib):
    memory = lib.xp.zeros(2**32 + 1, np.uint8)  # On the host, its pages are never touched.
    y = memory[:: 2**30]
    y[...] = lib.array([1, 2, 3, 4, 5], np.uint8)
    assert float(am.mean_absolute_error(y, lib.xp.zeros(5))) == 3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats_are_widened_exactly(lib, dtype):
    import ml_dtypes

    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    limits = ml_dtypes.finfo(dtype)
    y = np.array([limits.smallest_subnormal, -limits.max, 0, 1.5, limits.tiny], dtype)
    zeros = lib.array(np.zeros_like(y))
    np.testing.assert_array_equal(to_numpy(am.residuals(lib.array(y), zeros)), y.astype(float))
    assert float(am.roc_auc_score(lib.array([1, 0, 0, 1, 1]), lib.array(y))) == 1
    y[2] = np.inf
    with pytest.raises(ValueError, match=r"^y_true .*infinity"):
        am.max_error(lib.array(y), zeros)


@pytest.mark.parametrize("capacity", [None, 8])
def test_subnormal_scores_stay_distinct_in_a_stream(lib, capacity):
    metrics, y = am.MetricSet([am.roc_auc_score], capacity=capacity), lib.array([0, 1])
    state = metrics.update(None, y, y_score=lib.array([1e-44, 1e-42], np.float32))
    state = metrics.update(state, y, y_score=lib.array([0.0, 1.0]))
    assert float(metrics.compute(state)["roc_auc_score"]) == 1


@pytest.mark.parametrize("label", [2**62, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("classes", [3, 40])
def test_huge_labels_are_reported_or_masked(lib, label, classes):
    """Their bins overflow, and a compiler may assume that signed arithmetic never does."""
    functions = [CLASSIFICATION["f1"], partial(am.recall_score, labels=[1, 2], average="macro")]
    metrics = am.MetricSet(functions, num_classes=classes)
    y = lib.array([1, 2, label])
    results = metrics(y, y, mask=lib.array([True, True, False]))
    assert [float(x) for x in results.values()] == [1, 1]
    with pytest.raises(ValueError, match="out of range"):
        metrics(y, y)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "uint16", "int32", "uint32", "uint64"])
def test_integers_of_each_width(lib, dtype):
    ends = (False, True) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    data = {"y_true": np.array([*ends, 1], dtype), "y_pred": np.array([1, ends[1], 0], dtype)}
    metrics = am.MetricSet([am.mean_squared_error, am.accuracy_score])
    assert_close(metrics(**lib.arrays(data)), metrics(**data), 1e-12)


@pytest.mark.parametrize("constant", [False, True])
def test_moments_when_the_sample_misses_a_group(lib, monkeypatch, constant):
    monkeypatch.setattr("arraymetrics.backends.cupy.recording.MANY_ROWS", 1000)
    monkeypatch.setattr("arraymetrics.backends.cupy.recording.MANY_ENTRIES", 1000)
    monkeypatch.setattr("arraymetrics.statistics.shifts._TRIAL_SAMPLE", 1000)
    data = {name: x + 1e9 for name, x in values(3000).items()} | extras(3000)
    data["groups"] = (np.arange(3000) % 3 == 1) * 1  # The sample is of every third row.
    if constant:
        data["y_true"][1::3] = 1e9 + 0.1
    metrics = [am.r2_score, am.pearson_corrcoef]
    metrics += [] if constant else [partial(am.d2_tweedie_score, power=1)]
    check(lib, am.MetricSet(metrics, num_groups=2), data)


def test_moments_of_many_rows_when_few_are_kept(lib):
    rows = 2**20 + 1
    data = {name: x + 1e9 for name, x in values(rows).items()}
    data["mask"] = np.isin(np.arange(rows), [1, 2, 3, rows - 2])
    assert_close(am.r2_score(**lib.arrays(data)), am.r2_score(**data), 1e-12)


@pytest.mark.parametrize("groups", [None, 2, 40])
def test_sums_are_reproducible(lib, groups, monkeypatch):
    """The emulator runs threads, warps and blocks in the opposite order the second time."""
    data = lib.arrays(values(40_000) | extras(40_000, groups))
    metrics = am.MetricSet(REGRESSION, num_groups=groups)
    first = metrics(**data)
    monkeypatch.setattr("tests.cuda.stand_in.machine.backwards", True)
    assert_close(metrics(**data), first, 0)


@pytest.mark.parametrize("masked", [False, True])
def test_long_columns_are_ranked_one_by_one(lib, monkeypatch, masked):
    """The last label has no positives, and the first no negatives."""
    monkeypatch.setattr("arraymetrics.backends.cupy.CuPyBackend.long_column", 100)
    rng = np.random.default_rng(0)
    y, score = rng.random((700, 4)) < [1, 0.5, 0.1, 0], rng.normal(size=(700, 4)).round(1)
    data = {"y_true": y, "y_score": score.astype(np.float32)}
    data |= {"mask": rng.random(y.shape) < 0.8} if masked else {}
    functions = [am.roc_auc_score, am.average_precision_score]
    metrics = {
        f"{f.__name__} {x}": partial(f, average=x) for f in functions for x in (None, "micro")
    }
    check(lib, am.MetricSet(metrics), data)

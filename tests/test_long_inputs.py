"""Inputs long enough for NumPy to cut into blocks, sample, tally and compute in float32."""

import numpy as np
import pytest

import arraymetrics as am
from arraymetrics.backends import NUMPY
from arraymetrics.backends.numpy import sums

from .backends import assert_close
from .cases import ROWS, each_case, summarises

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def tiled(case, data, copies):
    """Copies of all the rows, end to end. Those of a weighted query are other queries."""
    result = {name: np.concatenate([x] * copies) for name, x in data.items()}
    if case.weighs_queries:
        result["queries"] += np.arange(copies).repeat(ROWS) * (np.ptp(data["queries"]) + 1)
    return result


def fewer_if_wide(data, copies):
    """An image fills as much of a block as dozens of other rows."""
    return copies // 25 if data["y_true"].ndim > 2 else copies


@each_case()
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_many_blocks_equal_one(case, dtype):
    """Tiled until they fill several blocks and threads, rows count as if they were weighted."""
    data = case.data(dtype)
    copies = fewer_if_wide(data, 4500)
    if case.result == "per row":
        expected = np.concatenate([case(data)] * copies)
    else:
        expected = case(data, sample_weight=np.full(ROWS, copies))
    tolerance = 1e-6 if dtype is np.float32 else 1e-12
    assert_close(case(tiled(case, data, copies)), expected, tolerance, bounded=case.bounded)


@each_case(summarises)
@pytest.mark.parametrize("padding", ["other rows", "rubbish"])
def test_masked_blocks_equal_one(case, padding):
    data = case.data(np.float32)
    copies = fewer_if_wide(data, 500)
    keep = np.random.default_rng(0).permutation(np.arange(ROWS * copies * 5 // 4) < ROWS * copies)
    padded = {"mask": keep}
    for name, x in tiled(case, data, copies).items():
        padded[name] = np.resize(x[::-1], (len(keep), *x.shape[1:]))
        if padding == "rubbish":
            padded[name][:] = np.nan if x.dtype.kind == "f" else np.array(-100).astype(x.dtype)
        padded[name][keep] = x
    expected = case(data, sample_weight=np.full(ROWS, copies))
    assert_close(case(padded), expected, 1e-6, bounded=case.bounded)


@pytest.mark.parametrize("scale", [1e-25, 1e-21, 1e20])
@pytest.mark.parametrize("shape", [(5000,), (2048, 40), (16, 5000), (300_000, 2)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_squares_beyond_float32(scale, shape, order):
    noise = np.random.default_rng(0).normal(size=(2, *shape)) * scale
    y, p = (np.asarray(x, np.float32, order) for x in noise)
    for function in (am.r2_score, am.explained_variance_score, am.root_mean_squared_error):
        assert_close(function(y, p), function(np.float64(y), np.float64(p)), 1e-6, bounded=False)
    lone = np.zeros_like(y)
    lone.flat[-1] = scale  # In the rows that are left over from whole chunks.
    expected = np.float64(lone.flat[-1]) ** 2 / lone.size
    assert_close(am.mean_squared_error(lone, 0 * lone), expected, 1e-6, bounded=False)


def test_a_bad_value_beside_masked_rows_is_still_found():
    y, keep = np.ones(10**6, np.float32), np.arange(10**6) % 3 > 0
    y[~keep] = np.nan
    assert am.mean_squared_error(y, y + 2, mask=keep) == 4
    y[-2] = np.nan
    with pytest.raises(ValueError, match=r"^y_true .*NaN"):
        am.mean_squared_error(y, np.ones_like(y), mask=keep)


@pytest.mark.parametrize("rows", [70_000, 2**17 + 2, 300_002])
def test_equal_fractional_weights_balance_at_the_median(rows):
    x = np.random.default_rng(0).permutation(rows).astype(np.float64)
    weights = np.full(rows, 0.1)
    assert am.median_absolute_error(x, 0 * x, sample_weight=weights) == (rows - 1) / 2


@pytest.mark.parametrize("alpha", [0, 0.01, 0.5, 0.99, 1])
@pytest.mark.parametrize("heavy", [1, 1e6], ids=["even", "a weight that no sample meets"])
def test_weighted_quantiles(alpha, heavy):
    rng = np.random.default_rng(0)
    y, weights = rng.lognormal(size=200_000), rng.random(200_000)
    weights[1] = heavy
    best = np.full_like(y, np.quantile(y, alpha, weights=weights, method="inverted_cdf"))
    loss, null = (
        am.mean_pinball_loss(y, p, alpha=alpha, sample_weight=weights) for p in (y + 1, best)
    )
    expected = 1 - loss / null if null else float(loss == 0)
    assert am.d2_pinball_score(y, y + 1, alpha=alpha, sample_weight=weights) == pytest.approx(
        expected, 1e-12
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
def test_tallies_keep_every_row(dtype):
    rng = np.random.default_rng(0)
    values, flags = rng.integers(-60, 60, 600_001).astype(dtype), rng.random(600_001) < 0.3
    values[:1000] *= -0  # Negative zeros, where the dtype has them.
    levels, flagged, counts = NUMPY.tallied(values, flags)
    assert len(levels) < 1000
    expected = np.bincount(2 * values.astype(int) + 120 + flags)
    assert (np.bincount(2 * levels.astype(int) + 120 + flagged, counts) == expected).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(1, 3), (15, 70), (17, 2), (1023, 100), (40_001, 10), (41, 5000)]
)
def test_column_totals(dtype, order, shape):
    x = np.asarray(np.random.default_rng(0).random(shape), dtype, order)
    exact, tolerance = x.astype(np.longdouble), 1e-6 if dtype is np.float32 else 1e-13
    for other in (None, x, x[:, :1].copy()):
        expected = (exact if other is None else exact * other).sum(0)
        assert_close(sums.total(x, other), expected, tolerance, bounded=False)
    assert (sums.count(x > 0.01) == (x > 0.01).sum(0)).all()


@pytest.mark.parametrize("size", [1, 4, 9, 10, 256, 257])
@pytest.mark.parametrize("rows", [9000, 200_001])
def test_histogram(size, rows):
    index = np.random.default_rng(0).integers(0, size, rows)
    for dtype in (np.min_scalar_type(size - 1), np.intp):
        assert (sums.histogram(index.astype(dtype), (size,)) == np.bincount(index)).all()


def test_results_of_a_set_share_no_memory():
    y = np.arange(30) % 3
    values = am.MetricSet([am.confusion_matrix, am.confusion_counts])(y, y)
    np.fill_diagonal(values["confusion_matrix"], 0)
    assert (values["confusion_counts"].tp == 10).all()


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32"])
def test_a_matrix_of_more_cells_than_the_cache_holds(dtype):
    y, p = np.random.default_rng(0).integers(0, 600, (2, 800_001))
    expected = np.bincount(y * 600 + p).reshape(600, 600)
    assert (am.confusion_matrix((y + 5).astype(dtype), (p + 5).astype(dtype)) == expected).all()


@pytest.mark.backends("numpy", "cuda-emulated", "cupy")
@pytest.mark.parametrize("classes", [3, 100])
def test_float32_logits_whose_confidence_is_just_past_an_edge(lib, classes):
    """A float32 softmax would put all these rows on the edge between two bins."""
    logits = np.full((300_000 // classes, classes), -np.inf, np.float32)
    logits[:, :2] = 0
    logits[::2, 0] = 1e-9
    y = np.arange(len(logits)) % 2
    value = am.calibration_error(lib.array(y), logits=lib.array(logits), n_bins=2)
    assert float(value) == pytest.approx(0.5, 1e-6)


@pytest.mark.backends("numpy", "cuda-emulated", "cupy")
@pytest.mark.parametrize("classes", [10, 5000])
def test_the_perplexity_of_equal_float32_rows(lib, classes):
    """The roundings of a large loss would not average out."""
    row = np.random.default_rng(0).normal(0, 3, classes).astype(np.float32)
    row[0] = -40.123
    y, logits = np.zeros(300_000 // classes, int), np.tile(row, (300_000 // classes, 1))
    expected = np.exp(row.astype(float) - row[0]).sum()
    assert float(am.perplexity(lib.array(y), logits=lib.array(logits))) == pytest.approx(
        expected, 1e-6
    )

"""Intervals for clusters, groups and classes, and from a stream's state or Dask's chunks."""

import warnings
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from ..backends import JAX, assert_close, to_numpy

RNG = np.random.default_rng(0)
DOCUMENTS, TOKENS = 60, 20
Y = RNG.integers(0, 4, (DOCUMENTS, TOKENS))
LOGITS = RNG.normal(np.eye(4)[Y] * RNG.uniform(0, 4, (DOCUMENTS, 1, 1))).astype(np.float32)
KEEP = RNG.random(Y.shape) < 0.9
DOCUMENT = np.arange(DOCUMENTS)
MACRO_F1, EACH_F1 = (partial(am.f1_score, average=x) for x in ("macro", None))
OF_TOKENS = {"perplexity": am.perplexity, "accuracy": am.accuracy_score, "f1": EACH_F1}

on_numpy = pytest.mark.backends("numpy")


def assert_alike(actual, expected, tolerance=1e-6):
    """The same value, and ends within a third of a standard error."""
    assert_close(actual.estimate, expected.estimate, tolerance)
    ends = np.array([to_numpy(x) for x in actual[1:3]])
    assert (np.abs(ends - expected[1:3]) < expected.standard_error / 3).all()


def streamed(metrics, lib, **more):
    state = None
    for rows in np.array_split(DOCUMENT, 3):
        data = {"y_true": Y, "logits": LOGITS, "mask": KEEP, "clusters": DOCUMENT} | more
        state = metrics.update(state, **lib.arrays({name: x[rows] for name, x in data.items()}))
    return state


@on_numpy
@pytest.mark.parametrize("method", ["auto", "percentile", "bca"])
@pytest.mark.parametrize("metric", [am.mean_absolute_error, am.r2_score, am.median_absolute_error])
def test_copies_within_a_cluster_add_no_certainty(metric, method):
    y, p = RNG.normal(size=(2, 80))
    run = partial(am.bootstrap, metric, method=method)
    names = np.array([f"patient {x:02}" for x in range(80)]).repeat(5)
    assert run(y.repeat(5), p.repeat(5), clusters=names)[:4] == pytest.approx(run(y, p)[:4])


@on_numpy
def test_any_function_is_resampled_by_clusters():
    y, p = RNG.normal(size=(2, 80))
    options = {"clusters": np.arange(80) // 4, "method": "percentile", "n_resamples": 50}
    theirs = am.bootstrap(lambda y, p: np.abs(y - p).mean(), y, p, **options)
    assert theirs == pytest.approx(am.bootstrap(am.mean_absolute_error, y, p, **options))


def test_each_group_is_resampled_as_on_its_own(lib):
    y, z, region = Y.ravel(), LOGITS.reshape(-1, 4), np.resize(["north", "south", "south"], Y.size)
    region[-1], keep = "x", np.arange(Y.size) > 0
    result = am.bootstrap(am.log_loss, lib.array(y), logits=lib.array(z), groups=region, mask=keep)
    assert result.groups.tolist() == ["north", "south", "x"]
    assert result.rows.tolist() == [399, 799, 1]
    alone = am.bootstrap(am.log_loss, y, logits=z, mask=keep & (region == "north"))
    assert_alike(am.Interval(*(to_numpy(x)[0] for x in result[:5])), alone)
    assert np.isfinite(to_numpy(result.estimate)).all()
    assert np.isnan(to_numpy(result.low)[2])


@on_numpy
@pytest.mark.filterwarnings("ignore::arraymetrics.UndefinedMetricWarning")
def test_every_group_and_model_has_every_class():
    y, a, b = [0, 0, 1, 1, 1, 2, 2, 2], [0, 1, 1, 1, 1, 2, 2, 1], [0, 0, 1, 1, 3, 2, 2, 2]
    groups = [0] * 4 + [1] * 4
    assert am.bootstrap(EACH_F1, y, a, groups=groups).low.shape == (2, 3)
    assert am.compare(EACH_F1, y, a, b, groups=groups).p_value.shape == (2, 4)


@on_numpy
def test_each_class_and_output_has_the_interval_that_it_has_alone():
    y, p = Y.ravel()[:200], LOGITS.argmax(-1).ravel()[:200]
    each = am.bootstrap(EACH_F1, y, p, n_resamples=4000)
    alone = am.bootstrap(am.f1_score, y == 2, p == 2, n_resamples=4000)
    assert_alike(am.Interval(*(x[2] for x in each)), alone)
    a, b = LOGITS[:, :5].reshape(-1, 4).astype(float), LOGITS[:, 5:10].reshape(-1, 4)
    each = am.bootstrap(partial(am.r2_score, multioutput="raw_values"), a, b, method="bca")
    assert [x[1] for x in each] == pytest.approx(
        am.bootstrap(am.r2_score, a[:, 1], b[:, 1], method="bca")
    )


@pytest.mark.parametrize("clusters", [60, 67])
def test_a_state_gives_the_values_and_intervals_of_its_rows(lib, clusters, tmp_path):
    metrics = am.MetricSet(OF_TOKENS, num_clusters=clusters)
    metrics.save(streamed(metrics, lib), tmp_path / "state.npz")
    values = metrics.compute(streamed(metrics, lib))
    results = am.bootstrap(metrics, metrics.load(tmp_path / "state.npz"), n_resamples=4000)
    data = {"logits": LOGITS, "mask": KEEP, "clusters": DOCUMENT}
    for name, expected in am.bootstrap(OF_TOKENS, Y, n_resamples=4000, **data).items():
        assert_close(values[name], expected.estimate, 1e-6)
        assert_alike(results[name], expected)


@on_numpy
def test_a_state_with_groups_and_kept_rows(lib):
    chosen = {"loss": am.log_loss, "auc": partial(am.roc_auc_score, multi_class="ovr")}
    metrics = am.MetricSet(chosen, num_groups=3, num_clusters=64)
    state = streamed(metrics, lib, groups=DOCUMENT % 2)
    data = {"logits": LOGITS, "mask": KEEP, "clusters": DOCUMENT, "groups": DOCUMENT % 2}
    expected = am.bootstrap(chosen, Y, n_resamples=4000, **data)
    for name, result in am.bootstrap(metrics, state, n_resamples=4000).items():
        assert result.rows.tolist() == [*expected[name].rows, 0]
        assert_close(metrics.compute(state)[name], result.estimate, 1e-6)
        assert_alike(am.Interval(*(x[:2] for x in result[:5])), expected[name])


def test_moments_far_from_zero_survive_clusters(lib):
    y = (1e4 + RNG.normal(size=(300, 2))).astype(np.float32)
    p = y + RNG.normal(size=y.shape).astype(np.float32)
    chosen = [am.r2_score, am.pearson_corrcoef, am.explained_variance_score]
    metrics, ids = am.MetricSet(chosen, num_clusters=150), np.arange(300) // 2
    state = metrics.update(None, lib.array(y), lib.array(p), clusters=lib.array(ids))
    expected = am.bootstrap(chosen, y, p, clusters=ids)
    for name, result in am.bootstrap(metrics, state).items():
        assert_close(metrics.compute(state)[name], expected[name].estimate, 1e-6)
        assert_alike(result, expected[name])


@on_numpy
def test_a_state_without_an_error_leaves_room_for_some():
    metrics = am.MetricSet([am.accuracy_score], num_clusters=64)
    state = metrics.update(None, [0, 1] * 25, [0, 1] * 25, clusters=np.arange(50))
    assert 0.9 < am.bootstrap(metrics, state)["accuracy_score"].low < 0.97


@pytest.mark.backends(*JAX)
def test_clusters_under_jit(lib):
    import jax

    metrics = am.MetricSet(OF_TOKENS, num_clusters=64)
    state = jax.jit(lambda **data: metrics.update(None, **data))(
        y_true=Y, logits=LOGITS, clusters=DOCUMENT
    )
    values, results = jax.jit(metrics.compute)(state), am.bootstrap(metrics, state)
    for name, expected in am.MetricSet(OF_TOKENS)(Y, logits=LOGITS).items():
        assert_close(values[name], expected, 1e-6)
        assert_close(results[name].estimate, expected, 1e-6)


@on_numpy
def test_streams_refuse_what_gives_no_interval():
    plain, clustered = (am.MetricSet([am.r2_score], num_clusters=x) for x in (None, 4))
    y = [1.0, 2, 4]
    with pytest.raises(ValueError, match="num_clusters=1024"):
        am.bootstrap(plain, plain.update(None, y, y))
    with pytest.raises(ValueError, match=r"needs MetricSet\(..., num_clusters=\)"):
        plain.update(None, y, y, clusters=[0, 1, 2])
    with pytest.raises(ValueError, match="pass each row's id as clusters="):
        clustered.update(None, y, y)
    for finish in (clustered.compute, partial(am.bootstrap, clustered)):
        with pytest.raises(ValueError, match=r"^clusters holds an id outside range"):
            finish(clustered.update(None, y, y, clusters=[0, 1, 4]))
    with pytest.raises(ValueError, match="no rows"):
        am.bootstrap(clustered, clustered.init(y, y))
    with pytest.raises(TypeError, match="no data or options"):
        am.bootstrap(clustered, clustered.init(y, y), y)


@on_numpy
@pytest.mark.parametrize("clustered", [False, True])
def test_dask_rows_stay_where_they_are(clustered):
    da = pytest.importorskip("dask.array")
    data = {"y_true": Y.ravel(), "y_pred": LOGITS.argmax(-1).ravel()}
    data |= {"clusters": np.char.mod("doc %d", DOCUMENT.repeat(TOKENS))} if clustered else {}
    run = partial(am.bootstrap, {"f1": MACRO_F1, "r2": am.r2_score}, n_resamples=4000)
    with warnings.catch_warnings(action="error"):  # Gathering warns.
        results = run(**{name: da.from_array(x, 500) for name, x in data.items()})
    for name, expected in run(**data).items():
        assert_alike(results[name], expected)


def test_a_query_cannot_lie_in_two_clusters():
    rows = np.arange(40)
    data = {"y_true": rows % 3 == 0, "y_score": rows % 7, "queries": rows // 5}
    assert am.bootstrap(am.mean_reciprocal_rank, **data, clusters=rows // 10).low > 0
    with pytest.raises(ValueError, match="clusters differs between the rows of one query"):
        am.bootstrap(am.mean_reciprocal_rank, **data, clusters=rows // 4)

"""Evaluation inside JAX loops, gradients, and many devices."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import arraymetrics as am

from . import data as d
from .backends import JAX, assert_close
from .cases import each_case

jax = pytest.importorskip("jax")
jnp, P, AxisType = jax.numpy, jax.P, jax.sharding.AxisType
pytestmark = pytest.mark.backends(*JAX)

ROWS = 128
# Between them, every kind of statistic: sums, counts, histograms, moments, maxima and kept rows.
CLASSIFIER = {
    "accuracy": am.accuracy_score,
    "f1": partial(am.f1_score, average="macro"),
    "top": partial(am.top_k_accuracy_score, k=3),
    "loss": am.log_loss,
    "binned": partial(am.roc_auc_score, multi_class="ovr", bins=4096),
    "auc": partial(am.roc_auc_score, multi_class="ovr"),
}
REGRESSOR = [am.r2_score, am.pearson_corrcoef, am.max_error, am.median_absolute_error]
BINARY = [am.f1_score, am.confusion_counts, am.average_precision_score]


@pytest.fixture(params=["classifier", "regressor", "binary"])
def task(request, lib):
    """A set, its data with a mask and weights, and the values that NumPy gives."""
    rng = np.random.default_rng(0)
    functions, kind, argument = {
        "classifier": (CLASSIFIER, d.class_probabilities, "y_proba"),
        "regressor": (REGRESSOR, d.values, "y_pred"),
        "binary": (BINARY, d.probability, "y_proba"),
    }[request.param]
    y, p = (x.astype(lib.float) if x.dtype.kind == "f" else x for x in kind(rng, ROWS))
    data = {"y_true": y, argument: p, "mask": rng.random(ROWS) < 0.8}
    if request.param != "binary":
        data["sample_weight"] = rng.integers(1, 9, ROWS) / 4
    metrics = am.MetricSet(functions, capacity=ROWS)
    return metrics, data, metrics(**data)


each_axis_type = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


def in_batches(data, count=4):
    return jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), data)


def scanned(metrics, batches):
    state = metrics.init(**jax.tree.map(lambda x: x[0], batches))
    return jax.lax.scan(lambda s, batch: (metrics.update(s, **batch), None), state, batches)[0]


def mesh_of(axis_type):
    return jax.make_mesh((4,), ("data",), (axis_type,))


def sharded(data, mesh):
    return jax.device_put(data, jax.NamedSharding(mesh, P("data")))


def test_a_state_is_donated_and_traced_once(lib, task):
    metrics, data, expected = task
    traces = []

    @partial(jax.jit, donate_argnums=0)
    def step(state, batch):
        traces.append(1)
        return metrics.update(state, **batch)

    stacked = jax.device_put(in_batches(data))
    batches = [{name: x[number] for name, x in stacked.items()} for number in range(4)]
    state = first = metrics.init(**batches[0])
    for batch in batches:
        state = step(state, batch)
    assert len(traces) == 1
    assert all(x.is_deleted() for x in jax.tree.leaves(first))
    assert_close(metrics.compute(state), expected, lib.tolerance)


def test_init_needs_only_shapes(lib, task):
    metrics, data, expected = task
    state = metrics.init(**jax.eval_shape(lambda: jax.tree.map(jnp.asarray, data)))
    assert all(isinstance(x, jax.Array) for x in jax.tree.leaves(state))
    assert_close(metrics.compute(jax.jit(metrics.update)(state, **data)), expected, lib.tolerance)


def test_a_numpy_state_goes_through_jit_whole():
    metrics = am.MetricSet([am.confusion_counts])
    state = metrics.update(None, [1], [1], sample_weight=[2**30 + 1])
    doubled = jax.jit(metrics.merge)(state, state)
    assert int(metrics.compute(doubled)["confusion_counts"].tp) == 2**31 + 2


def test_an_ensemble_under_vmap(lib):
    metrics, rng = am.MetricSet(CLASSIFIER, capacity=ROWS), np.random.default_rng(0)
    y, z = rng.integers(0, 4, ROWS), rng.normal(size=(3, ROWS, 4)).astype(lib.float)

    def epoch(z):
        return metrics.compute(scanned(metrics, in_batches({"y_true": y, "logits": z})))

    values = jax.jit(jax.vmap(epoch))(z)
    for member in range(3):
        actual = {name: x[member] for name, x in values.items()}
        assert_close(actual, metrics(y, logits=z[member]), lib.tolerance)


@pytest.mark.parametrize("shape", [(3, 5, 11), (2, 301, 9000)])
def test_padded_tokens_with_bfloat16_logits(lib, shape):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(shape[:2]) < 0.3, -100, rng.integers(0, shape[2], shape[:2]))
    z = rng.normal(0, 2, shape) + 7 * (y[..., None] == np.arange(shape[2]))
    z = jnp.where(y[..., None] < 0, jnp.nan, jnp.asarray(z, jnp.bfloat16))
    metrics = am.MetricSet([am.accuracy_score, am.top_k_accuracy_score, am.log_loss, am.perplexity])
    state = jax.jit(lambda y, z: metrics.update(None, y, logits=z, mask=y != -100))(y, z)
    expected = metrics(y[y >= 0], logits=np.asarray(z, np.float64)[y >= 0])
    assert_close(metrics.compute(state), expected, lib.tolerance)
    with pytest.raises(ValueError, match="y_true holds a label that is out of range"):
        metrics.compute(jax.jit(metrics.update)(None, y, logits=jnp.nan_to_num(z)))


@pytest.mark.backends("jax32")
def test_a_million_updates(lib):
    metrics = am.MetricSet([am.mean_absolute_error, am.r2_score, am.pearson_corrcoef])
    rng = np.random.default_rng(0)
    y = np.float32(1000 + rng.normal(size=(2**20, 1)) + np.linspace(0, 3, 2**20)[:, None])
    data = {"y_true": y, "y_pred": y + np.float32(0.7), "sample_weight": np.full_like(y, 0.1)}
    state = jax.jit(partial(scanned, metrics))(data)
    expected = metrics(**{name: np.float64(x[:, 0]) for name, x in data.items()})
    for compute in lib.ways(metrics.compute):
        assert_close(compute(state), expected, 1e-6)


@pytest.mark.backends("jax32")
def test_constants_do_not_let_xla_drop_the_low_words():
    metrics, one = am.MetricSet([am.confusion_counts]), np.ones(1, int)
    start = metrics.update(None, jnp.asarray(one), one, sample_weight=[2**24])

    def step(_, state):
        return metrics.update(state, one, one)

    state = jax.jit(partial(jax.lax.fori_loop, 0, 1001, step))(start)
    assert metrics.compute(state)["confusion_counts"].tp == 2**24 + 1001


def test_overflow_is_an_error(lib):
    metrics, y = am.MetricSet([am.roc_auc_score], capacity=3), jnp.array([0, 1])
    half = jax.jit(metrics.update)(None, y, y_score=y)
    for state in (jax.jit(metrics.update)(half, y, y_score=y), jax.jit(metrics.merge)(half, half)):
        with pytest.raises(ValueError, match="capacity=3"):
            metrics.compute(state)
        assert np.isnan(jax.jit(metrics.compute)(state)["roc_auc_score"])


def test_a_trace_needs_the_classes():
    with pytest.raises(ValueError, match="num_classes="):
        jax.jit(partial(am.f1_score, average="macro"))(np.arange(3), np.arange(3))


def test_bad_values_under_a_trace():
    matrix = jax.jit(partial(am.confusion_matrix, num_classes=2))
    assert (matrix(np.array([0, -1]), np.array([0, 1])) == -1).all()
    assert np.isnan(jax.jit(am.f1_score)(np.array([0, 1, 2]), np.array([0, 1, 1])))
    long = np.ones(10_000).cumsum()
    for bad in (np.nan, np.inf):
        metrics = am.MetricSet([am.mean_squared_error])
        state = jax.jit(metrics.update)(None, long, np.where(long == 77, bad, long))
        assert np.isnan(jax.jit(metrics.compute)(state)["mean_squared_error"])
        with pytest.raises(ValueError, match="y_pred holds missing"):
            metrics.compute(state)


@pytest.mark.backends("jax32")
def test_host_integers_are_never_truncated():
    with pytest.raises(ValueError, match=r"y_true .*truncate"):
        jax.jit(lambda s: am.roc_auc_score(np.array([0, 2**32]), s))(np.array([0.1, 0.2]))


def test_rank_metrics_share_one_sort():
    metrics = am.MetricSet([am.roc_auc_score, am.average_precision_score])
    program = jax.jit(lambda y, s: metrics(y, y_score=s)).lower(np.arange(9) % 2, np.arange(9.0))
    assert program.as_text().count("stablehlo.sort") == 1


def test_batches_of_new_lengths_compile_nothing(lib):
    metrics, state, compiles = am.MetricSet(REGRESSOR), None, []
    batches = [jax.device_put(d.values(np.random.default_rng(0), rows)) for rows in range(2, 40)]

    def listen(event, *args, **options):
        if "compile" in event:
            compiles.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    for batch in batches:
        state = metrics.update(state, *batch)
        assert isinstance(am.r2_score(*batch), jax.Array)
    metrics.compute(state)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiles


def test_gradients_of_inputs_large_enough_to_be_cut_into_blocks(lib):
    z = jnp.zeros((1030, 4096))
    loss, gradient = jax.value_and_grad(lambda z: am.log_loss(np.zeros(1030, int), logits=z))(z)
    assert_close(loss, np.log(4096), lib.tolerance)
    assert_close(gradient[-1, :2] * 1030, [1 / 4096 - 1, 1 / 4096], lib.tolerance)


def test_gradients_at_zero_logits(lib):
    gradient = jax.grad(lambda z: am.log_loss(np.array([0, 1]), logits=z))
    assert_close(gradient(jnp.zeros(2)), [0.25, -0.25], lib.tolerance)
    assert_close(gradient(jnp.zeros((2, 2))), (0.5 - np.eye(2)) / 2, lib.tolerance)


def test_gradients_through_many_short_rows_of_tied_logits(lib):
    y = np.arange(5000) % 3
    gradient = jax.grad(lambda z: am.log_loss(y, logits=z))(jnp.zeros((5000, 3)))
    assert_close(gradient * 5000, 1 / 3 - np.eye(3)[y], lib.tolerance)


def test_gradients_through_long_groups_and_states(lib):
    metrics, groups = am.MetricSet([am.mean_squared_error], num_groups=10), np.arange(10_000) % 10

    def loss(p):
        state = metrics.update(None, jnp.zeros_like(p), p, groups=groups)
        return metrics.compute(state)["mean_squared_error"][3]

    assert_close(jax.grad(loss)(jnp.ones(10_000)), (groups == 3) * 2 / 1000, lib.tolerance)


@each_axis_type
@pytest.mark.slow
def test_sharded_inputs(lib, task, axis_type):
    metrics, data, expected = task
    mesh, traces = mesh_of(axis_type), []
    data = sharded(data, mesh)
    for way in lib.ways(metrics):
        values = way(**data)
        assert_close(values, expected, lib.tolerance)
        assert all(len(x.devices()) == 4 for x in jax.tree.leaves(values))

    @jax.jit
    def step(state, batch):
        traces.append(1)
        return metrics.update(state, **batch)

    with jax.set_mesh(mesh):
        halves = [data | {"mask": data["mask"] & (jnp.arange(ROWS) % 2 == side)} for side in (0, 1)]
        state = step(step(metrics.init(**data), halves[0]), halves[1])
        assert_close(jax.jit(metrics.compute)(state), expected, lib.tolerance)
    assert len(traces) == 1
    assert_close(metrics.compute(state), expected, lib.tolerance)
    assert_close(metrics.compute(metrics.update(None, **data)), expected, lib.tolerance)


@each_axis_type
def test_a_state_that_is_loaded_on_a_mesh_is_traced_once(lib, task, axis_type, tmp_path):
    metrics, data, expected = task
    metrics.save(metrics.init(**data), tmp_path / "state")
    mesh, traces = mesh_of(axis_type), []
    halves = [data | {"mask": data["mask"] & (np.arange(ROWS) % 2 == side)} for side in (0, 1)]

    @jax.jit
    def step(state, batch):
        traces.append(1)
        return metrics.update(state, **batch)

    with jax.set_mesh(mesh):
        state = metrics.load(tmp_path / "state", xp=jnp)
    for half in halves:
        state = step(state, sharded(half, mesh))
    assert len(traces) == 1
    assert_close(metrics.compute(state), expected, lib.tolerance)


@each_axis_type
def test_eager_calls_on_sharded_inputs_discover_raise_and_draw_curves(lib, axis_type):
    y, p = d.multiclass(np.random.default_rng(0), ROWS)
    a, b, binary = sharded((y * 7, p * 7, y % 2), mesh_of(axis_type))
    assert_close(am.confusion_matrix(a, b), am.confusion_matrix(y, p), 0)
    assert_close(am.roc_curve(binary, b), am.roc_curve(y % 2, p * 7), lib.tolerance)
    with pytest.raises(ValueError, match="out of range"):
        am.accuracy_score(a, b, num_classes=4)
    with jax.set_mesh(mesh_of(axis_type)):
        assert_close(am.roc_curve(binary, b), am.roc_curve(y % 2, p * 7), lib.tolerance)
        assert_close(jax.jit(lambda: am.accuracy_score(a, b))(), np.mean(y == p), lib.tolerance)


@each_axis_type
def test_sums_and_counts_gather_no_rows(axis_type):
    metrics = am.MetricSet([am.f1_score, am.matthews_corrcoef, am.r2_score], num_classes=2)
    y = sharded(np.arange(40_000) % 2, mesh_of(axis_type))
    assert "all-gather" not in jax.jit(metrics).lower(y, y).compile().as_text()


@each_axis_type
def test_a_scan_inside_shard_map(lib, task, axis_type):
    metrics, data, expected = task
    mesh = mesh_of(axis_type)

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=P("data"), out_specs=P())
    def epoch(shard):
        state = metrics.all_reduce(scanned(metrics, in_batches(shard)), "data")
        return state, metrics.compute(state)

    state, values = epoch(sharded(data, mesh))
    assert_close(values, expected, lib.tolerance)
    assert_close(metrics.compute(state), expected, lib.tolerance)


def test_pmap_with_growing_rows(lib, task):
    metrics, data, expected = task
    metrics = am.MetricSet(metrics.metrics)

    def epoch(shard):
        return metrics.compute(metrics.all_reduce(metrics.update(None, **shard), "i"))

    values = jax.pmap(epoch, "i")(in_batches(data))
    assert_close(jax.tree.map(lambda x: np.asarray(x)[2], values), expected, lib.tolerance)


@pytest.mark.backends("jax32")
@pytest.mark.filterwarnings("ignore")
def test_orbax_and_pickle(lib, task, tmp_path):
    import orbax.checkpoint as ocp

    metrics, data, expected = task
    data = jax.tree.map(jnp.asarray, data)
    state = metrics.update(None, **data)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        examples = metrics.init(**data), None
        restored = [checkpointer.restore(tmp_path / "state", like) for like in examples]
    for copy in (*restored, pickle.loads(pickle.dumps(state))):
        assert_close(metrics.compute(copy), expected, lib.tolerance)


@pytest.mark.backends("jax32")
@pytest.mark.slow
def test_two_processes_get_the_single_process_answer():
    import socket

    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.distributed_worker", address]
    start = partial(subprocess.Popen, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE)
    workers = [start([*command, rank], text=True) for rank in "01"]
    try:
        outputs = [worker.communicate(timeout=120)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    assert all("3 ways agree" in output for output in outputs)


OF_FLOATS = (d.values, d.amounts, d.class_scores)


@each_case(lambda case: case.result == "fixed" and case.kind in OF_FLOATS)
@pytest.mark.backends("jax32")
def test_one_bad_value_among_many_rows_spoils_a_traced_result(case):
    """Past a few thousand rows, results stand in for the checks that they prove."""
    data, function = case.data(np.float32, 50_000), jax.jit(case.traced)
    assert_close(function(data), case(data), 1e-6, bounded=case.bounded)
    for name in (name for name, x in data.items() if x.dtype.kind == "f"):
        is_ranked = name == "y_score" and case.name != "hinge_loss"
        for bad in (np.nan, np.inf) if is_ranked else (np.nan, np.inf, -np.inf):
            x = data[name].copy()
            x.reshape(-1)[12_345] = bad
            assert np.isnan(function(data | {name: x})).all()


@pytest.mark.parametrize("width", [3, 500])
def test_one_bad_logit_among_many_spoils_a_traced_result(width):
    z = np.zeros((9000, width), np.float32)
    for function in (am.accuracy_score, am.top_k_accuracy_score, am.log_loss):
        metrics = jax.jit(am.MetricSet({"m": function}))
        for z[77, 1] in (np.nan, np.inf):
            assert np.isnan(metrics(np.zeros(9000, int), logits=z)["m"])


WITHIN_ROWS = [
    am.coverage_error,
    am.label_ranking_loss,
    am.label_ranking_average_precision_score,
    am.ndcg_score,
]


@pytest.mark.parametrize("width", [2, 32, 33])
def test_many_rows_on_both_sides_of_being_short(lib, width):
    """Short rows are reduced column by column, and sorted by counting."""
    rng, shape = np.random.default_rng(width), (4099, width)
    z = rng.normal(size=shape).round(1).astype(lib.float)  # With ties, and both zeros.
    mask = rng.random(len(z)) < 0.9
    z[~mask] = np.nan
    for functions, data in (
        (WITHIN_ROWS, {"y_true": rng.integers(0, 2, shape), "y_score": z}),
        ([am.log_loss, am.hinge_loss], {"y_true": rng.integers(0, width, len(z)), "logits": z}),
    ):
        metrics = am.MetricSet(functions)
        expected = metrics(**data, mask=mask)
        assert_close(jax.jit(metrics)(**data, mask=mask), expected, lib.tolerance)


@pytest.mark.parametrize("shape", [(7001, 10), (9, 8000), (2**18 + 5, 8)])
def test_counts_for_each_label_in_strips_and_blocks(shape):
    y, p = np.random.default_rng(0).integers(0, 2, (2, *shape), np.int8)
    matrices = jax.jit(am.multilabel_confusion_matrix)
    assert_close(matrices(y, p), am.multilabel_confusion_matrix(y, p), 0)
    for row in (0, -1):
        bad = p.copy()
        bad[row, -1] = 2
        assert (matrices(y, bad) == -1).all()


@pytest.mark.parametrize("shape", [(300_000,), (100_000, 3)])
def test_a_large_result_is_handed_over_whole(lib, shape):
    y, p = np.random.default_rng(0).normal(size=(2, *shape)).astype(lib.float)
    residuals = am.residuals(jnp.asarray(y), p)
    assert residuals.dtype == lib.float
    np.testing.assert_array_equal(jax.jit(jnp.negative, donate_argnums=0)(residuals), p - y)


@each_axis_type
@pytest.mark.backends("jax32")
def test_many_short_rows_on_a_mesh(lib, axis_type):
    rng, mesh = np.random.default_rng(0), mesh_of(axis_type)
    y, p = rng.integers(0, 2, (80_000, 4)), rng.random((80_000, 4), np.float32)
    metrics = am.MetricSet([partial(am.f1_score, average="macro"), *WITHIN_ROWS[:2]])

    @jax.shard_map(mesh=mesh, in_specs=P("data"), out_specs=P())
    def by_shard(y, p):
        return metrics.compute(metrics.all_reduce(metrics.update(None, y, y_proba=p), "data"))

    for way in (by_shard, lambda y, p: metrics(y, y_proba=p)):
        assert_close(jax.jit(way)(*sharded((y, p), mesh)), metrics(y, y_proba=p), lib.tolerance)

"""A set whose metrics disagree on what a row is gives each the value that it has alone."""

from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from ..backends import JAX, assert_close
from .streams import cut, state_of, streamed

ROWS = 24


def mixtures():
    """Each metric with the names of its arguments, the data, and the set's options."""
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=ROWS), np.arange(ROWS) % 2
    members = np.sort(rng.normal(size=(ROWS, 3)), axis=-1)
    x, y = rng.integers(0, 256, (2, ROWS, 11, 12, 2), np.uint8)
    return {
        "images and pixels": (
            {
                am.peak_signal_noise_ratio: ["y_pred"],
                am.mean_squared_error: ["y_pred"],
                am.structural_similarity: ["y_pred"],
            },
            {"y_true": x, "y_pred": y},
            {},
        ),
        "queries and documents": (
            {
                am.ndcg_score: ["y_proba", "queries"],
                am.log_loss: ["y_proba"],
                am.roc_auc_score: ["y_proba", "queries"],
                am.average_precision_score: ["y_proba"],
            },
            {"y_true": labels, "y_proba": rng.random(ROWS), "queries": np.arange(ROWS) // 6},
            {},
        ),
        "clusters and classes": (
            {am.adjusted_rand_score: ["y_pred"], am.accuracy_score: ["y_pred"]},
            {"y_true": labels, "y_pred": rng.integers(0, 3, ROWS)},
            {"num_classes": 3},
        ),
        "ensembles and points": (
            {
                am.crps_score: ["ensemble"],
                am.median_absolute_error: ["y_pred"],
                am.interval_score: ["lower", "upper"],
            },
            {"y_true": values, "ensemble": members}
            | dict(zip(("lower", "y_pred", "upper"), members.T, strict=True)),
            {},
        ),
    }


MIXTURES = mixtures()
each_mixture = pytest.mark.parametrize(
    ("reads", "data", "options"), MIXTURES.values(), ids=MIXTURES
)


def alone(reads, data, **more):
    return {
        f.__name__: f(data["y_true"], data[first], **{name: data[name] for name in rest}, **more)
        for f, (first, *rest) in reads.items()
    }


@each_mixture
def test_one_call(lib, reads, data, options):
    more = {"mask": np.arange(ROWS) % 5 > 0, "sample_weight": np.arange(ROWS) // 6 + 1}
    actual = am.MetricSet(list(reads), **options)(**lib.arrays(data | more))
    assert list(actual) == [f.__name__ for f in reads]
    assert_close(actual, alone(reads, data, **more), lib.tolerance)


@each_mixture
def test_groups(reads, data, options):
    groups = np.arange(ROWS) // 12
    each = [alone(reads, data, mask=groups == x) for x in (0, 1)]
    metrics = am.MetricSet(list(reads), num_groups=2, **options)
    actual = streamed(metrics, *cut(data | {"groups": groups}, 7))
    assert_close(actual, {name: [x[name] for x in each] for name in each[0]}, 1e-12)


@each_mixture
@pytest.mark.parametrize("capacity", [None, 30])
def test_saved_merged_and_listed_in_another_order(reads, data, options, capacity, tmp_path):
    metrics, reverse = (
        am.MetricSet(list(reads)[::step], capacity=capacity, **options) for step in (1, -1)
    )
    first, second, third = cut(data, 1, 10)
    metrics.save(state_of(metrics, first, second), tmp_path / "state")
    state = reverse.merge(state_of(reverse, third), reverse.load(tmp_path / "state"))
    assert_close(reverse.compute(state), alone(reads, data), 1e-12)


@each_mixture
@pytest.mark.backends(*JAX)
def test_a_jitted_update_on_each_device(lib, reads, data, options):
    import jax

    metrics = am.MetricSet(list(reads), capacity=ROWS, **options)
    mesh, spec = jax.sharding.Mesh(jax.devices(), "rows"), jax.sharding.PartitionSpec

    @jax.jit
    @partial(jax.shard_map, mesh=mesh, in_specs=spec("rows"), out_specs=spec(), check_vma=False)
    def step(batch):
        return metrics.all_reduce(metrics.update(None, **batch), "rows")

    assert_close(metrics.compute(step(lib.arrays(data))), alone(reads, data), lib.tolerance)


def test_a_state_of_some_of_the_metrics_is_refused():
    reads, data, _ = MIXTURES["images and pixels"]
    state = state_of(am.MetricSet([am.mean_squared_error]), data)
    with pytest.raises(ValueError, match="state"):
        am.MetricSet(list(reads)).compute(state)


def test_each_interval_is_that_of_its_metric_alone():
    reads, data, _ = MIXTURES["images and pixels"]
    together = am.bootstrap(am.MetricSet(list(reads)), *data.values(), n_resamples=50)
    for function in reads:
        expected = am.bootstrap(function, *data.values(), n_resamples=50)
        assert_close(tuple(together[function.__name__]), tuple(expected), 1e-12)

"""Updates of states that are much larger than their batches."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import arraymetrics as am
from arraymetrics.core.sparse_update import SparseUpdate

from .backends import CUDA, JAX, NAMES, assert_close, to_numpy

pytestmark = [
    pytest.mark.strictly,
    pytest.mark.backends(*(set(NAMES) - {*CUDA, "strict"})),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

CLASSES = 200
CLASSIFIER = {
    "matrix": am.confusion_matrix,
    "auc": partial(am.roc_auc_score, multi_class="ovr", bins=256, average=None),
    "loss": am.log_loss,
}


def batch(lib, seed, weighted=False, rows=40):
    """Few of the classes occur, so that many rows share a bin."""
    rng = np.random.default_rng(seed)
    y, logits = rng.integers(0, 3, rows), rng.integers(0, 2, (rows, CLASSES)).astype(lib.float)
    data = {"y_true": y, "logits": logits, "mask": rng.random(rows) < 0.8}
    y[~data["mask"]], logits[~data["mask"]] = -100, np.nan
    return (
        data | {"sample_weight": rng.uniform(0.1, 2, rows).astype(lib.float)} if weighted else data
    )


def joined(batches):
    return {name: np.concatenate([x[name] for x in batches]) for name in batches[0]}


@pytest.mark.parametrize("weighted", [False, True])
def test_tables(lib, weighted):
    metrics = am.MetricSet(CLASSIFIER, num_classes=CLASSES)
    batches = [batch(lib, seed, weighted) for seed in range(3)]
    for update in lib.ways(metrics.update):
        states = [metrics.init(**lib.arrays(batches[0]))]
        for data in batches:
            states.append(update(states[-1], **lib.arrays(data)))
        for seen in (1, 3):  # An earlier state is as it was.
            assert_close(
                metrics.compute(states[seen]), metrics(**joined(batches[:seen])), lib.tolerance
            )


def test_the_usual_recipe_takes_this_way(lib):
    metrics = am.MetricSet(CLASSIFIER, num_classes=CLASSES)
    with patch.object(SparseUpdate, "updated", side_effect=LookupError), pytest.raises(LookupError):
        metrics.update(None, **lib.arrays(batch(lib, 0, rows=7)))


@pytest.mark.parametrize("function", [am.mean_squared_error, am.max_error, am.r2_score])
def test_many_groups(lib, function):
    metrics, rng = am.MetricSet([function], num_groups=40_000), np.random.default_rng(0)
    y, p = rng.normal(size=(2, 2, 50)).astype(lib.float)
    groups = rng.choice([0, 7, 39_999], (2, 50))
    batches = [{"y_true": y[at], "y_pred": p[at], "groups": groups[at]} for at in range(2)]
    state = None
    for data in batches:
        state = metrics.update(state, **lib.arrays(data))
    assert_close(metrics.compute(state), metrics(**joined(batches)), lib.tolerance)


def test_counts_stay_exact_beyond_float32(lib):
    metrics = am.MetricSet([am.confusion_matrix], num_classes=CLASSES)
    y = lib.array([5, 5, 5, 6])
    state = metrics.update(None, y, y)
    for _ in range(28):
        state = metrics.merge(state, state)
    for update in lib.ways(metrics.update):
        matrix = to_numpy(metrics.compute(update(update(state, y, y), y, y))["confusion_matrix"])
        assert (matrix[5, 5], matrix[6, 6], matrix.sum()) == tuple(
            n * (2**28 + 2) for n in (3, 1, 4)
        )


def test_a_bad_label_is_reported(lib):
    metrics = am.MetricSet([am.confusion_matrix], num_classes=CLASSES)
    state = metrics.update(None, lib.array([0, CLASSES]), lib.array([0, -1]))
    with pytest.raises(ValueError, match="out of range"):
        metrics.compute(state)


@pytest.mark.backends(*JAX)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_donated_state_is_never_copied(lib, weighted):
    import jax

    metrics = am.MetricSet([am.confusion_matrix, am.log_loss], num_classes=1000)
    data = lib.arrays(batch(lib, 0, weighted) | {"logits": np.zeros((40, 1000), lib.float)})
    state = metrics.init(**data)
    compiled = jax.jit(metrics.update, donate_argnums=0).lower(state, **data).compile()
    (packed,) = state.totals.values()
    assert compiled.memory_analysis().temp_size_in_bytes < packed.nbytes / 8


@pytest.mark.backends(*JAX)
@pytest.mark.parametrize("weighted", [False, True])
def test_shards(lib, weighted):
    import jax

    metrics, data = am.MetricSet(CLASSIFIER, num_classes=CLASSES), batch(lib, 0, weighted)
    mesh = jax.make_mesh((4,), ("rows",))
    sharded = jax.device_put(data, jax.NamedSharding(mesh, jax.P("rows")))

    @jax.jit
    @partial(jax.shard_map, mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P())
    def by_hand(own):
        return metrics.all_reduce(metrics.update(None, **own), "rows")

    for state in (metrics.update(None, **sharded), by_hand(sharded)):
        assert_close(metrics.compute(state), metrics(**data), lib.tolerance)

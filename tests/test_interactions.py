"""Options, dtypes and metrics that could change each other's meaning."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import sklearn.metrics

import arraymetrics as am

from .backends import JAX, assert_close, to_numpy

BIG = 2**60


def test_one_metrics_choice_of_labels_does_not_rename_the_columns():
    y, p = [1, 2], [[0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    recall = partial(am.recall_score, labels=[1, 2, 3], average="macro", zero_division=0)
    assert am.MetricSet([recall, am.log_loss], num_classes=3)(y, y_proba=p) == {
        "recall_score": 2 / 3,
        "log_loss": -np.log(0.8),
    }
    with pytest.raises(ValueError, match="y_true has 2 classes"):
        am.MetricSet([recall, am.log_loss])(y, y_proba=p)


def test_a_set_never_reads_its_scores_in_two_ways():
    with pytest.raises(ValueError, match=r"greater class.*pos_label=1"):
        am.MetricSet([am.f1_score, am.average_precision_score])([1, 2, 2], y_proba=[0.9, 0.1, 0.2])
    with pytest.raises(ValueError, match=r"multilabel.*one-hot"):
        am.MetricSet([am.accuracy_score, am.log_loss])(np.eye(3), logits=np.eye(3) + 1)


def test_absent_classes_add_no_true_negatives(lib):
    y, p = lib.array([0, 0, 1]), lib.array([0, 1, 1])
    for way in lib.ways(partial(am.specificity_score, average="micro", num_classes=5)):
        assert_close(way(y, p), 2 / 3, lib.tolerance)
    assert int(am.confusion_counts(y, p, average="micro", num_classes=5).tn) == 2


def test_a_class_of_no_weight_still_occurs():
    with pytest.warns(UserWarning, match="no positives"):
        assert am.average_precision_score([0, 1, 2], np.eye(3), sample_weight=[1, 1, 0]) == 2 / 3
    assert am.average_precision_score([0, 1, 2], np.eye(3), mask=[1, 1, 0], num_classes=3) == 1
    assert am.confusion_matrix([0, 1], [0, 1], labels=[0], sample_weight=[0, 1]).tolist() == [[0]]


@pytest.mark.parametrize(
    "function",
    [partial(am.f1_score, average="macro"), am.roc_auc_score, am.average_precision_score],
)
def test_a_wholly_masked_label_stays_out_of_the_average(lib, function):
    y = lib.array([[1, 1], [0, 0]])
    assert_close(function(y, y, mask=lib.array([[1, 0], [1, 0]])), 1, lib.tolerance)


def test_counts_are_exact_beside_float32():
    y, weights = np.ones(5000, np.float32), np.full(5000, 65535, np.uint16)
    weights[::512] -= 1
    assert am.confusion_counts(y, y, sample_weight=weights).tp == weights.sum(dtype=int)
    assert am.MetricSet([am.confusion_counts])(y, y_proba=y, sample_weight=weights)[
        "confusion_counts"
    ].tp == weights.sum(dtype=int)


def test_long_integers():
    assert am.d2_absolute_error_score(BIG + np.arange(4), BIG + np.array([1, 1, 2, 3])) == 0.75
    assert am.coverage_error([[1, 0, 0]], BIG + np.array([[3, 2, 1]])) == 1
    assert am.auc(BIG + np.arange(3), [1, 1, 1]) == 2
    assert (
        am.top_k_accuracy_score([2], np.array([[1, 2, 2**63 + 1]], np.uint64), k=1, num_classes=3)
        == 1
    )
    with pytest.raises(ValueError, match="missing values beside integers too large"):
        am.mean_absolute_error([BIG + 1, None], [BIG, 0], mask=[1, 0])
    with pytest.raises(ValueError, match="encode them as small ids"):
        am.f1_score(np.array([2**64 - 1, 2], np.uint64), [-1, 2], average="macro")


@pytest.mark.backends("numpy", *JAX)
def test_a_buffer_keeps_unsigned_integers(lib):
    scores = (
        np.array([1, 2**31 + 1], np.uint32)
        if lib.bits == 32
        else np.array([1, 2**63 + 1], np.uint64)
    )
    metrics = am.MetricSet([am.roc_auc_score], capacity=3)
    for update in lib.ways(metrics.update):
        assert (
            metrics.compute(update(None, lib.array([0, 1]), y_score=lib.array(scores)))[
                "roc_auc_score"
            ]
            == 1
        )


@pytest.mark.parametrize("function", [am.r2_score, am.pearson_corrcoef])
def test_overflow_leaves_no_plausible_score(function):
    assert np.isnan(function(np.arange(4) * 1e154, np.array([1, 1, 2, 3]) * 1e154))


def test_an_infinite_loss_of_no_weight_is_none(lib):
    loss = am.log_loss([0, 1], logits=lib.array([[-np.inf, 0], [0, 0]]), sample_weight=[0, 1])
    assert_close(loss, np.log(2), lib.tolerance)


def test_perplexity_of_many_equal_float32_rows():
    z = np.tile(np.float32([0, 9.474528]), (8192, 1))
    assert_close(
        am.perplexity(np.zeros(8192, int), logits=z), 1 + np.exp(np.float64(z[0, 1])), 1e-6
    )


@pytest.mark.parametrize("bins", [None, 4096])
def test_confident_logits_stay_ranked(lib, bins):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 2000)
    z = np.float32(rng.normal(size=(2000, 3)) + np.eye(3)[y]) * 100
    odds = np.stack(
        [z[:, k] - scipy.special.logsumexp(np.delete(np.float64(z), k, 1), 1) for k in range(3)], 1
    )
    for way in lib.ways(lambda y, z: am.roc_auc_score(y, logits=z, multi_class="ovr", bins=bins)):
        assert_close(
            way(lib.array(y), lib.array(z)), am.roc_auc_score(np.eye(3)[y], odds, bins=bins), 1e-6
        )
    assert (
        am.roc_auc_score(
            [0, 1, 2], logits=lib.array(np.where(np.eye(3), 0, -np.inf)), multi_class="ovo"
        )
        == 1
    )


@pytest.mark.parametrize("shape", [(4000, 3001), (3, 4_000_001), (2, 1500, 4001)])
def test_sliced_tokens_are_not_copied(shape):
    tokens = np.random.default_rng(0).integers(0, 3, shape)
    y, p, weights = tokens[..., 1:], tokens[..., :-1], np.arange(1.0, shape[0] + 1)
    metrics = am.MetricSet([am.confusion_matrix, am.r2_score], num_classes=3)
    keep = (tokens > 0)[..., :-1]
    tracemalloc.start()
    values = metrics(y, p, sample_weight=weights, mask=keep)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32e6
    flat_weights = np.repeat(weights, y[0].size)
    assert_close(
        values, metrics(y.ravel(), p.ravel(), sample_weight=flat_weights, mask=keep.ravel()), 1e-12
    )


def test_sliced_scores_of_discovered_classes():
    rng = np.random.default_rng(0)
    y, z = rng.integers(1, 4, (400, 1000))[:, 1:], rng.normal(size=(400, 1000, 3))[:, :-1]
    assert am.hinge_loss(y, z) == pytest.approx(am.hinge_loss(y.ravel(), z.reshape(-1, 3)), 1e-12)


@pytest.mark.parametrize("options", [{"normalize": None}, {"normalize": "false"}, {"labels": "ab"}])
def test_options_of_the_wrong_type(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        am.log_loss([0, 1], [0.5, 0.5], **options)


def test_odd_containers():
    assert am.auc(np.ma.array([0, 1, 2], mask=[0, 1, 0]), [1, 5, 1]) == 2
    assert am.f1_score([0, 1, "pad"], [0, 1, 0], mask=[1, 1, 0], num_classes=2) == 1
    matrix = scipy.sparse.eye_array(2000, format="csr")
    assert (
        am.f1_score(matrix, matrix, num_classes=2)
        == am.accuracy_score(matrix, matrix, mask=matrix)
        == 1
    )
    for names in ([0, 1], [False, True]):
        assert str(names[1]) in am.classification_report(
            [0, 1], [0, 1], target_names=names, output_dict=True
        )


def test_nullable_dask_series():
    import dask.dataframe
    import pandas as pd

    frame = pd.DataFrame(
        {"y": [1.0, 2, 3], "key": list("aab"), "p": pd.array([1, 4, None], "Int64")}
    )
    frame = dask.dataframe.from_pandas(frame, npartitions=2)
    assert am.mean_squared_error(frame.y, frame.p, mask=frame.key == "a") == 2


def test_a_stream_refuses_another_number_of_classes():
    metrics = am.MetricSet([am.log_loss])
    with pytest.raises(ValueError, match=r"logits=2.*logits=3"):
        metrics.update(metrics.update(None, [0], logits=[[0, 1]]), [0], logits=[[0, 1, 2]])


def test_names_that_are_numbers_can_be_saved(tmp_path):
    metrics = am.MetricSet({2: am.mean_absolute_error, 10: am.max_error})
    metrics.save(metrics.update(None, [1], [3]), tmp_path / "state")
    assert metrics.compute(metrics.load(tmp_path / "state")) == {2: 2, 10: 2}


def test_evaluate_finds_the_classes_in_all_its_splits():
    y = np.tile([1, 2, 3], 100)
    p, some = np.eye(3)[y - 1] * 0.85 + 0.05, y < 3
    report = am.evaluate(
        task="classification",
        train={"y_true": y, "y_proba": p},
        test={"y_true": y[some], "y_proba": p[some]},
    )
    assert report.metrics["log_loss"].test.estimate == pytest.approx(-np.log(0.9))
    assert report.metrics["log_loss"].baseline == pytest.approx(np.log(3))
    one_hot = {"y_true": np.eye(3)[y - 1], "y_proba": p}
    with pytest.raises(ValueError, match="one-hot"):
        am.evaluate(task="multiclass", train=one_hot, test=one_hot)


def test_judgements_do_not_depend_on_which_class_is_positive():
    y = np.tile([0] * 8 + [1] * 2, 100)
    p = np.where(y == 0, 0.9, 0.4)
    first, second = (
        am.evaluate(
            metrics=partial(am.brier_score_loss, pos_label=k), train=(y, q), test=(y, q)
        ).verdict
        for k, q in ((0, p), (1, 1 - p))
    )
    assert first == second
    best = am.best_threshold(
        [0, 1, 0, 0, 1],
        [0.9, 0.8, 0.7, 0.6, 0.1],
        metric=partial(am.f1_score, pos_label=0),
        pos_label=0,
    )
    assert best[:2] == (0.6, 6 / 7)


@pytest.mark.backends(*JAX)
def test_gradients_are_never_silently_zero(lib):
    import jax

    assert np.isnan(
        jax.grad(lambda z: am.log_loss(np.array([-100, 1]), logits=z))(np.ones((2, 3)))
    ).all()
    for extra in ({}, {"sample_weight": np.ones(3)}):
        gradient = jax.grad(partial(am.median_absolute_error, np.zeros(3), **extra))(
            np.array([5.0, 2, 1])
        )
        assert to_numpy(gradient).tolist() == [0, 1, 0]


@pytest.mark.backends(*JAX)
def test_explicit_meshes(lib):
    import jax

    mesh = jax.make_mesh((2, 2), ("models", "data"))
    x = jax.device_put(np.arange(8.0), jax.NamedSharding(mesh, jax.P("data")))
    metrics = am.MetricSet([am.max_error])
    state = metrics.init(x, jax.eval_shape(lambda x: 2 * x, x))
    assert metrics.compute(metrics.update(state, x, 2 * x))["max_error"] == 7
    assert am.project_l1_ball(x, 1.0).sharding == x.sharding
    assert (
        to_numpy(jax.lax.scan(lambda w, _: (am.project_l1_ball(w, 1.0), None), x, length=2)[0])[-1]
        == 1
    )
    models = jax.device_put(
        np.stack([np.arange(8.0) + 1, np.arange(8.0) - 1]),
        jax.NamedSharding(mesh, jax.P("models", "data")),
    )
    assert am.bias_variance(x, models).variance == 1


@pytest.mark.parametrize("power", [1, 1.3, 1.5, 1.8])
def test_d2_of_counts_that_are_zero_in_whole_batches_and_in_any_sample(lib, power):
    y, p = np.zeros(20_000, lib.float), np.full(20_000, 2.0**-8, lib.float)
    y[[7001, 7002, 19_001]], p[7001] = [1, 3, 2], 1
    expected = sklearn.metrics.d2_tweedie_score(np.float64(y), np.float64(p), power=power)
    function = partial(am.d2_tweedie_score, power=power)
    for way in lib.ways(function):
        assert_close(way(lib.array(y), lib.array(p)), expected, lib.tolerance)
    metrics, state = am.MetricSet({"d2": function}), None
    update = lib.ways(metrics.update)[-1]
    for batch in zip(y.reshape(8, -1), p.reshape(8, -1), strict=True):
        state = update(state, *map(lib.array, batch))
    assert_close(metrics.compute(state)["d2"], expected, lib.tolerance)


def test_frames_never_round_long_integers():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    for frame in (
        polars.DataFrame({"a": [2**53 + 1, None], "b": [1, 1]}),
        pandas.DataFrame({"a": [2**53 + 1, 0], "b": np.uint64([1, 1])}),
    ):
        with pytest.raises(ValueError, match=r"^y_true .* too large"):
            am.mean_absolute_error(frame, np.ones((2, 2)), mask=[True, False])

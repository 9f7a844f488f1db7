"""Soft, smoothed and multiple labels, against torch's losses and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn import metrics as sk

import arraymetrics as am

from ..backends import JAX, TORCH, assert_close, to_numpy

LOSSES = [am.log_loss, am.perplexity, am.brier_score_loss, am.kl_divergence]


def soft(shape=(20, 5)):
    """Some classes have no share of the truth, and half of those are ruled out by the logits."""
    rng = np.random.default_rng(0)
    y, z = rng.random(shape) * (rng.random(shape) < 0.6), rng.normal(0, 2, shape)
    y[..., 0] += 0.1
    z[(y == 0) & (rng.random(shape) < 0.5)] = -np.inf
    return y / y.sum(axis=-1, keepdims=True), z


def by_scipy(y, p):
    loss = -special.xlogy(y, p).sum(axis=-1).mean()
    return {
        "log_loss": loss,
        "perplexity": np.exp(loss),
        "brier_score_loss": np.square(y - p).sum(axis=-1).mean(),
        "kl_divergence": special.rel_entr(y, p).sum(axis=-1).mean(),
    }


def gradient(lib, function, at):
    at = lib.array(at)
    if lib.is_jax:
        return __import__("jax").grad(function)(at)
    return lib.xp.autograd.grad(function(at.requires_grad_()), at)[0]


@pytest.mark.parametrize("argument", ["logits", "y_proba"])
@pytest.mark.parametrize("shape", [(20, 5), (3, 4, 70)])
def test_equals_scipy_with_zeros_on_both_sides(lib, argument, shape):
    y, z = soft(shape)
    p, metrics = special.softmax(z, axis=-1), am.MetricSet(LOSSES, multilabel=False)
    data = lib.arrays({"y_true": y, argument: z if argument == "logits" else p})
    for call in lib.ways(lambda batch: metrics(**batch)):
        actual, expected = call(data), by_scipy(y, p)
        if lib.bits == 32:  # As documented, perplexity is only as accurate as its logarithm.
            for values in (actual, expected):
                values["perplexity"] = np.log(float(values["perplexity"]))
        assert_close(actual, expected, lib.tolerance)


def test_independent_soft_labels_equal_scipy(lib):
    y, z = soft()
    y[0, 0], p = 1, special.expit(z)
    expected = by_scipy(np.stack([y, 1 - y], axis=-1), np.stack([p, 1 - p], axis=-1))
    expected["brier_score_loss"] /= 2
    for scores in ({"logits": z}, {"y_proba": p}):
        actual = am.MetricSet(LOSSES, multilabel=True)(lib.array(y), **lib.arrays(scores))
        assert_close(actual, expected, lib.tolerance)


def test_a_ruled_out_class_with_a_share_costs_infinity(lib):
    y, z, p = map(lib.array, ([[0.5, 0.5]], [[0, -np.inf]], [[1.0, 0.0]]))
    for value in (am.log_loss(y, logits=z), am.kl_divergence(y, logits=z), am.kl_divergence(y, p)):
        assert to_numpy(value) == np.inf
    assert_close(am.log_loss(y, p), 26 * np.log(2), lib.tolerance)


def test_a_student_close_to_its_teacher_keeps_its_digits(lib):
    y = np.float32([[0.5, 0.25, 0.125, 0.125]])
    p = y + np.float32([1, -1, 2, -2]) / 2**10
    expected = special.rel_entr(y.astype(float), p.astype(float)).sum()
    for call in lib.ways(am.kl_divergence):
        assert_close(call(lib.array(y), lib.array(p)), expected, 1e-6, bounded=False)
    assert to_numpy(am.kl_divergence(lib.array(y), lib.array(y))) == 0


def test_the_divergence_from_hard_labels_is_the_log_loss(lib):
    y, p = np.arange(20) % 5, np.random.default_rng(0).dirichlet(np.ones(5), 20)
    actual = am.kl_divergence(lib.array(y), lib.array(p))
    assert_close(actual, sk.log_loss(y, p), lib.tolerance)


@pytest.mark.backends(*TORCH)
@pytest.mark.parametrize("name", ["soft", "smoothed", "divergence", "independent", "pixels"])
def test_values_and_gradients_equal_those_of_torch(lib, name):
    from torch.nn import functional

    z = np.random.default_rng(1).normal(0, 3, (20, 5))
    y, hard = lib.array(soft()[0]), lib.array(np.arange(20) % 5)
    smoothed = functional.one_hot(hard).double() * 0.9 + 0.02

    def maps(x):
        return x.reshape(2, 2, 5, 5).permute(0, 3, 1, 2)

    ours, theirs = {
        "soft": (lambda z: am.log_loss(y, logits=z), lambda z: functional.cross_entropy(z, y)),
        "smoothed": (
            lambda z: am.log_loss(smoothed, logits=z),
            lambda z: functional.cross_entropy(z, hard, label_smoothing=0.1),
        ),
        "divergence": (
            lambda z: am.kl_divergence(y, logits=z),
            lambda z: functional.kl_div(z.log_softmax(-1), y, reduction="batchmean"),
        ),
        "independent": (
            lambda z: am.log_loss(y, logits=z, multilabel=True),
            lambda z: functional.binary_cross_entropy_with_logits(z, y),
        ),
        "pixels": (
            lambda z: am.log_loss(maps(y), logits=maps(z), class_axis=1, multilabel=False),
            lambda z: functional.cross_entropy(maps(z), maps(y)),
        ),
    }[name]
    assert_close(ours(lib.array(z)), theirs(lib.array(z)), 1e-12)
    assert_close(gradient(lib, ours, z), gradient(lib, theirs, z), 1e-12)


@pytest.mark.backends(*JAX, *TORCH)
@pytest.mark.parametrize("function", [am.log_loss, am.kl_divergence])
@pytest.mark.parametrize("multilabel", [False, True])
def test_gradients_are_finite_at_logits_of_minus_infinity(lib, function, multilabel):
    y, z = soft()
    z[0, 0] = 0
    expected = (special.expit(z) - y) / 100 if multilabel else (special.softmax(z, -1) - y) / 20
    actual = gradient(lib, lambda z: function(lib.array(y), logits=z, multilabel=multilabel), z)
    assert_close(actual, expected, lib.tolerance)


@pytest.mark.backends(*JAX, *TORCH)
def test_the_gradient_of_the_divergence_is_finite_at_probabilities_of_zero(lib):
    y, z = soft()
    p = special.softmax(z, axis=-1)
    actual = gradient(lib, partial(am.kl_divergence, lib.array(y)), p)
    assert_close(actual, -y / np.where(y > 0, p, 1) / 20, lib.tolerance)


def labels_and_probabilities():
    rng = np.random.default_rng(0)
    y = (rng.random((60, 4)) < [0.1, 0.3, 0.5, 0.8]).astype(int)
    return y, (rng.integers(1, 22, y.shape) + 10 * y) / 32


def test_a_threshold_for_each_label(lib):
    y, p = labels_and_probabilities()
    thresholds = [0.25, 0.5, 0.75, 0.0]
    metrics = am.MetricSet([partial(am.f1_score, average=None)], threshold=thresholds)
    expected = {"f1_score": sk.f1_score(y, p >= thresholds, average=None)}
    for call in lib.ways(lambda batch: metrics(**batch)):
        assert_close(call(lib.arrays({"y_true": y, "y_proba": p})), expected, lib.tolerance)
    p = p + 1 / 64  # A logit cannot be exactly at a threshold.
    actual = metrics(lib.array(y), logits=lib.array(special.logit(p)))
    assert_close(actual, expected, lib.tolerance)


def test_the_best_threshold_of_each_label_can_be_given_to_a_set(lib):
    y, p = labels_and_probabilities()
    candidates = np.arange(31, 0, -1) / 32
    predicted = p >= candidates[:, None, None]
    f1 = 2 * (predicted * y).sum(axis=1) / (predicted + y).sum(axis=1)
    best = am.best_threshold(lib.array(y), lib.array(p))
    assert_close(best.threshold, candidates[f1.argmax(axis=0)], 0)
    assert_close(best.value, f1.max(axis=0), lib.tolerance)
    metrics = am.MetricSet([partial(am.f1_score, average=None)], threshold=best.threshold)
    actual = metrics(lib.array(y), y_proba=lib.array(p))
    assert_close(actual["f1_score"], f1.max(axis=0), lib.tolerance)


def test_the_best_thresholds_leave_out_masked_cells():
    y, p = labels_and_probabilities()
    mask = np.random.default_rng(1).random(y.shape) < 0.7
    each = [am.best_threshold(y[kept, at], p[kept, at]) for at, kept in enumerate(mask.T)]
    actual = am.best_threshold(y, np.where(mask, p, np.nan), mask=mask)
    assert_close(tuple(actual), tuple(np.transpose(each)), 1e-12)


def test_refusals():
    y, p = labels_and_probabilities()
    with pytest.raises(ValueError, match="nor any other distribution"):
        am.kl_divergence([[5, 5]], [[0.5, 0.5]])
    with pytest.raises(ValueError, match="logits holds"):
        am.kl_divergence([[0.5, 0.5]], logits=[[-np.inf, -np.inf]])
    with pytest.raises(ValueError, match="threshold has 2 entries"):
        am.MetricSet([am.hamming_loss], threshold=[0.5, 0.5])(y, y_proba=p)
    with pytest.raises(ValueError, match="in label 1: y_true needs positives"):
        am.best_threshold(y * [1, 0, 1, 1], p)

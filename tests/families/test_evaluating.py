"""Baselines and intervals of metrics whose predictions are not one value or label for each row."""

from functools import partial

import numpy as np

import arraymetrics as am

from ..backends import assert_close
from .test_clustering import TRUE
from .test_forecasts import QUANTILES, ensembles
from .test_retrieval import brute_force, flat, tied


def test_the_baseline_of_a_clustering_is_one_cluster():
    assert am.baseline(am.adjusted_rand_score, TRUE, TRUE) == 0
    assert am.baseline(am.completeness_score, TRUE, TRUE) == 1


def test_the_baseline_of_flat_queries_ties_every_document():
    y = tied()["y_true"]
    data = flat({"y_true": y})
    actual = am.baseline(am.ndcg_score, data["y_true"], data["y_true"], queries=data["queries"])
    assert_close(actual, brute_force(y, np.zeros(y.shape), None)["ndcg"], 1e-12)


def test_the_baseline_of_several_quantiles_is_the_mean_of_theirs():
    y, _ = ensembles()
    each = [am.baseline(partial(am.mean_pinball_loss, alpha=x), y[:20], y[20:]) for x in QUANTILES]
    actual = am.baseline(partial(am.mean_pinball_loss, alpha=QUANTILES), y[:20], y[20:])
    assert_close(actual, np.mean(each), 1e-12)


def test_the_constant_for_integer_images_is_such_an_image():
    x, y = np.random.default_rng(0).integers(0, 256, (2, 6, 11, 12, 3), np.uint8)
    metrics = [am.peak_signal_noise_ratio, am.structural_similarity]
    report = am.evaluate(metrics=metrics, train=(x, y), test=(x, y), n_resamples=20)
    assert {name: line.baseline for name, line in report.metrics.items()} == am.baseline(
        metrics, x, x
    )
    assert 10 < report.metrics["peak_signal_noise_ratio"].baseline < 12


def test_the_baseline_of_padded_lists_ties_every_document():
    y = tied()["y_true"]
    tie = am.mean_reciprocal_rank(y, np.zeros(y.shape))
    assert am.baseline(am.mean_reciprocal_rank, y[:, :-1], y) == tie
    padding = np.broadcast_to(np.arange(y.shape[1]) < 2, y.shape)
    assert am.baseline(am.mean_reciprocal_rank, y, y, train_mask=padding) == tie

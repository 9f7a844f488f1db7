from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest

import arraymetrics as am

from ..backends import assert_close
from .devices import on_device


def terms(result):
    total, *parts = (float(x) for x in astuple(result)[:4])
    assert total == pytest.approx(sum(parts), rel=1e-6 if hasattr(result.total, "dtype") else 1e-12)
    return parts


def test_a_problem_whose_three_terms_are_known():
    """Half the mean of 4 noisy draws has bias f / 2, and a sixteenth of the noise as variance."""
    rng, noise = np.random.default_rng(0), 0.64
    f = np.resize([-1.0, 1.0], 10_000)
    y = rng.normal(f, noise**0.5)
    predictions = rng.normal(f, noise**0.5, (4, 100, len(f))).mean(0) / 2
    known = pytest.approx([0.25, noise / 16, noise], abs=0.025)
    assert terms(am.bias_variance(y, predictions, y_noiseless=f)) == known
    assert terms(am.bias_variance(y, predictions, noise_variance=noise)) == known
    unknown = am.bias_variance(y, predictions)
    assert terms(unknown) == pytest.approx([0.25 + noise, noise / 16, 0], abs=0.025)
    assert unknown.variance == pytest.approx(noise / 16, rel=0.02)
    assert unknown.total == pytest.approx(np.mean((predictions - y) ** 2), rel=1e-12)
    assert unknown.bias_includes_noise


@pytest.mark.parametrize("shape", [(40,), (40, 3)])
def test_squared_terms_follow_their_definitions(lib, shape):
    rng = np.random.default_rng(0)
    y, f, *models = (1e4 + rng.normal(size=(8, *shape))).astype(lib.float).astype(np.float64)
    weights, models = rng.integers(0, 4, 40), np.array(models)

    def mean(x):
        return np.average(x.reshape(40, -1).mean(1), weights=weights)

    noise, variance = mean((y - f) ** 2), mean(models.var(0))
    bias = mean((models.mean(0) - f) ** 2)
    result = am.bias_variance(y, lib.array(models), y_noiseless=f, sample_weight=weights)
    actual = result.total, result.bias_squared, result.variance, result.noise
    assert all(map(lib.owns, actual))
    assert_close(actual, (bias + variance + noise, bias, variance, noise), lib.tolerance)
    assert not result.bias_includes_noise


def test_zero_one_terms_are_domingoss(lib):
    rng = np.random.default_rng(0)
    f = rng.integers(0, 3, 200)
    y, *models = np.where(rng.random((9, 200)) < 0.4, f, rng.integers(0, 3, (9, 200)))
    by_row = []
    for seen, best, votes in zip(y, f, np.transpose(models), strict=True):
        counts = Counter(sorted(votes))
        main = max(counts, key=counts.get)
        bias, variance = main != best, np.mean(votes != main)
        c2 = 1 if not bias else -np.mean(votes[votes != main] == best) if variance else 0
        c1 = np.mean(votes == best) - np.mean(votes == seen)
        by_row.append((bias, c2 * variance, c1 * (seen != best)))
    stacked = [lib.array(x) for x in models]
    result = am.bias_variance(lib.array(y), stacked, loss="zero_one", y_noiseless=f)
    assert terms(result) == pytest.approx(np.mean(by_row, 0), abs=lib.tolerance)
    assert float(result.total) == pytest.approx(np.mean(models != y), abs=lib.tolerance)


def test_text_labels():
    result = am.bias_variance(
        ["a", "b"], [["a", "c"], ["a", "c"], ["b", "b"], ["a", "c"]], loss="zero_one"
    )
    assert astuple(result) == (0.5, 0.5, 0, 0, True)


@pytest.mark.parametrize("loss", ["squared", "zero_one"])
def test_masked_rows_do_not_exist(lib, loss):
    y, models = [1, np.nan, 0, 1], np.array([[1, np.nan, 1, 0], [0, np.inf, 1, 1], [1, 0, 0, 1]])
    mask = np.array([True, False, True, True])
    actual = am.bias_variance(on_device(lib, y), lib.array(models), loss=loss, mask=mask)
    expected = am.bias_variance([1, 0, 1], models[:, mask], loss=loss)
    assert terms(actual) == pytest.approx(terms(expected), abs=lib.tolerance)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predictions": [1, 2]}, r"must be \(models, rows\)"),
        ({"predictions": [[1, 2]]}, "at least two models"),
        ({"predictions": [[1, 2, 3], [1, 2, 3]]}, "Stack the models"),
        ({"predictions": [[1, 2], [1, np.nan]]}, "predictions holds missing"),
        ({"predictions": [[1, 2], [1, 0.5]], "loss": "zero_one"}, "predictions holds continuous"),
        ({"y_true": [1, np.inf]}, "y_true holds missing"),
        ({"y_true": [], "predictions": [[], []]}, "no rows"),
        ({"y_true": ["a", "b"]}, "mix text and numbers"),
        ({"y_noiseless": [1, np.nan]}, "y_noiseless holds missing"),
        ({"y_noiseless": [1]}, "y_noiseless has shape"),
        ({"noise_variance": -1}, "noise_variance must be"),
        ({"noise_variance": 1, "y_noiseless": [1, 2]}, "in place of"),
        ({"noise_variance": 1, "loss": "zero_one"}, "for squared loss"),
        ({"loss": "log"}, "loss must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        am.bias_variance(**{"y_true": [1, 2], "predictions": [[1, 2], [2, 2]]} | changes)

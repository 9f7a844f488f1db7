"""A metric under a resample's counts is that metric on the resample's rows."""

import warnings
from functools import partial

import numpy as np
import pytest
import scipy.stats

import arraymetrics as am
from arraymetrics.backends import NUMPY, Backend, backend_of
from arraymetrics.core.metric import declaration_of
from arraymetrics.core.plan import task_for
from arraymetrics.core.resampled import Resampled
from arraymetrics.evaluation.batches import kept_rows
from arraymetrics.evaluation.sources import kinds_of
from arraymetrics.inputs.task import Task

from ..backends import assert_close, to_numpy
from ..cases import ROWS, each_case, repeated
from .devices import on_device


def resampled(function, data, counts):
    metric, options = declaration_of(function)
    metric = metric.beside(data)
    batch, _ = kept_rows(data, task_for((metric,), options))
    with batch.backend.active():
        scorer = Resampled(metric, batch, quiet=True)
        scorer.prepare()
        return scorer(batch.backend.asarray(counts, batch.backend.index))


def is_scalar(case):
    with warnings.catch_warnings(action="ignore"):
        return case.result == "fixed" and isinstance(case(case.data(np.float64)), float)


def numbered_by_last_row(queries):
    """That is the order in which a resample's counts list them."""
    last = {query: row for row, query in enumerate(queries)}
    return np.unique_inverse([last[query] for query in queries]).inverse_indices


def check(case, weighted, array, dtype, tolerance):
    data, rng = case.data(dtype), np.random.default_rng(1)
    if weighted:
        data = case.weighted(data, rng.integers(1, 9, ROWS) / 4)
    # Where there are queries it is they that are drawn, and each draw is a query of its own.
    unit = numbered_by_last_row(data.get("queries", np.arange(ROWS)))
    units = unit.max() + 1
    counts = rng.multinomial(units, np.ones(units) / units, 3)
    expected = [case(repeated(data, x[unit], as_new_queries="queries" in data)) for x in counts]
    actual = resampled(case.function, {name: array(x) for name, x in data.items()}, counts)
    assert_close(actual, np.array(expected), tolerance, bounded=case.bounded)


@each_case(is_scalar)
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_counts_equal_repeated_rows(lib, case, weighted):
    check(case, weighted, lib.array, lib.float, lib.tolerance)


_ONE_OF_EACH_STATISTIC = (
    "r2_score-outputs-multioutput=variance_weighted",
    "max_error-values",
    "median_absolute_error-values",
    "f1_score-multiclass-average=macro",
    "roc_auc_score-score",
    "average_precision_score-class_scores-average=weighted",
)


@each_case(lambda case: repr(case) in _ONE_OF_EACH_STATISTIC)
@pytest.mark.backends("jax32")
def test_counts_equal_repeated_rows_when_compiled(lib, case):
    check(case, "r2" in case.name, partial(on_device, lib), lib.float, lib.tolerance)


def test_long_columns_are_ranked_apart():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, (2**15, 2))
    scores, counts = rng.normal(y).round(2), NUMPY.random_counts(0, 1, len(y))
    expected = am.roc_auc_score(y, scores, sample_weight=counts[0])
    actual = resampled(am.roc_auc_score, {"y_true": y, "y_score": scores}, counts)
    assert actual == pytest.approx([expected], rel=1e-12)


def test_long_resamples_are_gathered_one_by_one():
    errors, counts = np.random.default_rng(0).random(5000), NUMPY.random_counts(0, 3, 5000)
    actual = resampled(am.median_absolute_error, {"y_true": errors, "y_pred": 0 * errors}, counts)
    assert actual == pytest.approx([np.median(errors.repeat(x)) for x in counts], rel=1e-12)


def test_a_class_that_a_resample_lacks_stays_out_of_its_average(lib):
    data = lib.arrays({"y_true": [0, 1, 2], "y_pred": [0, 1, 2]})
    assert resampled(partial(am.f1_score, average="macro"), data, [[2, 1, 0]]) == [1]


def test_a_resample_without_the_outlier_keeps_its_digits(lib):
    data = {"y_true": [0.0, 1, 2, 3, 1e9], "y_pred": [1.0, 1, 2, 3, 1e9]}
    actual = resampled(am.r2_score, lib.arrays(data), [[1, 1, 1, 1, 0], [5, 0, 0, 0, 0]])
    assert_close(actual, np.array([0.8, 0]), lib.tolerance)


def test_masked_cells_stay_masked(lib):
    y, p = [[1, 2], [3, np.nan], [5, 9]], [[1, 4], [4, 0], [5, 8]]
    data = lib.arrays({"y_true": y, "y_pred": p, "mask": ~np.isnan(y)})
    assert_close(resampled(am.mean_absolute_error, data, [[1, 2, 0]]), [4 / 4], lib.tolerance)


def test_rows_that_a_metric_cannot_tell_apart_are_one_kind(lib):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 3, 1000), rng.dirichlet(np.ones(3), 1000)
    batch, _ = kept_rows(lib.arrays({"y_true": y, "y_proba": p}), Task())
    scorer = Resampled(declaration_of(am.accuracy_score).metric, batch)
    _, sizes = kinds_of([scorer], 1000)
    assert sizes.tolist() == np.bincount(y == p.argmax(1)).tolist()


@pytest.mark.parametrize(("resamples", "rows"), [(20_000, 7), (2000, 30), (40, 5001)])
def test_counts_are_multinomial(lib, resamples, rows):
    backend = backend_of({"x": lib.array([0])})
    counts = to_numpy(backend.random_counts(7, resamples, rows)).astype(int)
    assert (counts.sum(1) == rows).all()
    assert scipy.stats.chisquare(counts.sum(0)).pvalue > 1e-3
    law = scipy.stats.binom(rows, 1 / rows)
    expected = np.append(law.pmf(range(5)), law.sf(4)) * counts.size
    assert scipy.stats.chisquare(np.bincount(counts.clip(0, 5).ravel()), expected).pvalue > 1e-3
    other = to_numpy(backend.random_counts(8, resamples, rows))
    for a, b in ((counts, other), (counts[1:], counts[:-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / counts.size**0.5


def test_the_counts_of_a_few_rows_have_the_joint_law():
    outcomes, seen = np.unique(NUMPY.random_counts(0, 100_000, 5), axis=0, return_counts=True)
    expected = scipy.stats.multinomial(5, [0.2] * 5).pmf(outcomes.astype(int)) * 100_000
    assert scipy.stats.chisquare(seen, expected).pvalue > 1e-3


def test_weighted_totals_match_their_portable_twin():
    rng = np.random.default_rng(0)
    arguments = rng.integers(0, 5, (3, 999)), rng.random((2, 999))
    expected = Backend(np, "cpu").weighted_totals(*arguments)
    assert_close(NUMPY.weighted_totals(*arguments), expected, 1e-12)


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_has_no_area_in_any_resample(lib, label):
    data = lib.arrays({"y_true": [label] * 2, "y_score": [0.1, 0.2]})
    assert np.isnan(resampled(am.roc_auc_score, data, [[1, 1], [2, 0]])).all()

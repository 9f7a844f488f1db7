"""The default intervals and p-values on small, clustered and long samples."""

from functools import partial

import numpy as np
import pytest
import scipy.stats
from array_api_compat import array_namespace

import arraymetrics as am
from arraymetrics.evaluation.intervals import _student

from ..backends import NAMES

pytestmark = pytest.mark.backends("numpy")


def rng_of(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("rows", [30, 100])
@pytest.mark.parametrize("truth", [0.7, 0.9, 0.97, 0.995])
def test_accuracy_is_covered(rows, truth):
    """Exactly: over every number of right answers, by its probability."""
    chances = scipy.stats.binom(rows, truth).pmf(np.arange(rows + 1))
    covered = 0
    for right in np.flatnonzero(chances > 1e-4):
        x = am.bootstrap(am.accuracy_score, [1] * rows, np.arange(rows) < right, n_resamples=4000)
        covered += chances[right] * (x.low <= truth <= x.high)
    assert covered >= 0.9


@pytest.mark.parametrize(
    "labels", [[1] * 50, [0, 1] * 25, ["yes"] * 50, list("abcde") * 10, [[0, 1], [1, 1]] * 25]
)
def test_fifty_right_of_fifty_leaves_room_for_errors(labels):
    x = am.bootstrap(am.accuracy_score, labels, labels, n_resamples=10_000)
    assert (x.estimate, x.high) == (1, 1)
    assert x.low == pytest.approx(scipy.stats.beta(50, 0.5).ppf(0.025), abs=0.006)


@am.metric(best="highest")
def share_within_one(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    return xp.mean(xp.abs(y_true - y_pred) < 1)


FIFTY = np.arange(50.0)
SHARES = {
    "flags": (am.mean_of("ok"), {"ok": FIFTY >= 0}),
    "ones": (am.mean_of("ok"), {"ok": np.ones(50)}),
    "condition": (share_within_one, {"y_true": FIFTY, "y_pred": FIFTY + 0.5}),
    "integers": (share_within_one, {"y_true": np.arange(50), "y_pred": np.arange(50)}),
    "intervals": (am.interval_coverage, {"y_true": FIFTY, "lower": FIFTY - 1, "upper": FIFTY + 1}),
}


@pytest.mark.parametrize("name", SHARES)
def test_any_share_of_fifty_in_fifty_leaves_room_for_errors(name):
    metric, data = SHARES[name]
    x = am.bootstrap(metric, **data, n_resamples=10_000)
    assert x.high == 1
    assert x.low == pytest.approx(scipy.stats.beta(50, 0.5).ppf(0.025), abs=0.006)


@pytest.mark.backends(*NAMES)
def test_so_does_it_in_every_library(lib):
    x = am.bootstrap(am.mean_of("ok"), ok=lib.array(np.ones(50)), n_resamples=200)
    assert 0.9 < float(x.low) < 0.98


@pytest.mark.parametrize("name", ["flags", "condition", "intervals"])
def test_so_does_its_stream(name):
    metric, data = SHARES[name]
    metrics = am.MetricSet({"share": metric}, num_clusters=50)
    state = metrics.update(None, **data, clusters=np.arange(50))
    assert 0.9 < am.bootstrap(metrics, state)["share"].low < 0.96


def test_so_does_it_beside_other_metrics():
    metrics = am.MetricSet(
        {"error": am.mean_absolute_error, "ok": am.mean_of("ok")}, num_clusters=50
    )
    data = {"y_true": FIFTY, "y_pred": FIFTY**2, "ok": FIFTY >= 0, "clusters": np.arange(50)}
    assert 0.9 < am.bootstrap(metrics, metrics.update(None, **data))["ok"].low < 0.96
    del data["clusters"]
    assert 0.9 < am.bootstrap(metrics.metrics, **data)["ok"].low < 0.97


def test_errors_of_zero_have_no_scale_to_widen_by():
    assert am.bootstrap(am.mean_absolute_error, FIFTY % 2, FIFTY % 2)[:3] == (0, 0, 0)


@pytest.mark.parametrize("are_flat", [False, True])
def test_fifty_hits_of_fifty_leave_room_for_misses(are_flat):
    y = np.eye(5, dtype=int)[np.arange(50) % 5]
    data = {"y_true": y, "y_score": y * 1.0}
    if are_flat:
        data = {name: x.ravel() for name, x in data.items()} | {"queries": np.arange(250) // 5}
    x = am.bootstrap(partial(am.hit_rate, k=1), **data)
    assert (x.estimate, x.high) == (1, 1)
    assert 0.92 < x.low < 0.97


@pytest.mark.parametrize(("rows", "positives"), [(100, 3), (100, 10), (4500, 5)])
def test_auc_with_few_positives_is_covered(rows, positives):
    rng, y, truth = rng_of(), np.arange(rows) < positives, scipy.stats.norm.cdf(1.5 / 2**0.5)
    run = partial(am.bootstrap, am.roc_auc_score, y, n_resamples=300)
    results = [run(rng.normal(1.5 * y), seed=seed) for seed in range(100)]
    assert np.mean([x.low <= truth <= x.high for x in results]) >= 0.9


def test_where_percentiles_cover_it_is_hardly_wider():
    y = np.arange(200) % 2
    scores = rng_of().normal(y)
    data = {"y_pred": scores > 0.5, "y_proba": 1 / (1 + np.exp(0.5 - scores)), "n_resamples": 4000}
    metrics = [am.accuracy_score, am.f1_score, am.roc_auc_score, am.log_loss]
    ours, plain = (am.bootstrap(metrics, y, method=x, **data) for x in ("auto", "percentile"))
    for a, b in zip(ours.values(), plain.values(), strict=True):
        assert 0.9 < (a.high - a.low) / (b.high - b.low) < 1.15


def patients(rng, models):
    """Forty of 25 rows. A model is good for some and bad for others, and right 70% of the time."""
    patient = np.arange(1000) // 25
    skill = rng.beta(1.4, 0.6, (models, 40))[:, patient]
    return patient, np.ones(1000, bool), *(rng.random((models, 1000)) < skill)


@pytest.mark.parametrize("metric", [am.roc_auc_score, am.average_precision_score])
def test_many_small_errors_of_a_ranking_rule_out_a_huge_one(metric):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 2000)
    scores = 3.76 * y + rng.normal(size=2000)
    ours, plain = (am.bootstrap(metric, y, scores, method=x) for x in ("auto", "percentile"))
    assert ours.high - ours.low < 1.15 * (plain.high - plain.low)


def test_clusters_are_covered():
    rng, covered = rng_of(), []
    for seed in range(300):
        patient, y, right = patients(rng, 1)
        x = am.bootstrap(am.accuracy_score, y, right, clusters=patient, seed=seed)
        covered.append(x.low <= 0.7 <= x.high)
    assert np.mean(covered) >= 0.92


def test_equal_models_seldom_differ_on_clusters():
    rng, p_values = rng_of(), []
    for seed in range(300):
        patient, *data = patients(rng, 2)
        p_values.append(am.compare(am.accuracy_score, *data, clusters=patient, seed=seed).p_value)
    assert np.mean(np.less(p_values, 0.05)) <= 0.065


@pytest.mark.parametrize(
    ("wins", "losses", "ties"), [(4, 0, 96), (2, 0, 0), (9, 2, 40), (3, 3, 5), (5250, 5000, 90_000)]
)
def test_accuracy_is_compared_by_mcnemars_exact_test(wins, losses, ties):
    a, b = np.repeat([[1, 0, 1], [0, 1, 1]], [wins, losses, ties], axis=1)
    result = am.compare(am.accuracy_score, np.ones_like(a), a, b)
    assert result.p_value == pytest.approx(scipy.stats.binomtest(wins, wins + losses).pvalue)
    assert (result.low > 0) == (result.p_value < 0.05)


def placements(y, scores):
    positives, negatives = np.sort(scores[y]), np.sort(scores[~y])
    beaten = negatives.searchsorted(scores[y]) / len(negatives)
    return beaten, 1 - positives.searchsorted(scores[~y]) / len(positives)


@pytest.mark.parametrize("rows", [2000, 50_000])
def test_auc_is_compared_as_by_delongs_test(rows):
    rng = rng_of(1)
    y = rng.random(rows) < 0.3
    a, b = rng.normal(size=rows) + rng.normal(y, 1, (2, rows))
    b = 100 * (b + 4 * y / rows**0.5)
    gaps = [x - z for x, z in zip(placements(y, a), placements(y, b), strict=True)]
    z = gaps[0].mean() / sum(x.var(ddof=1) / len(x) for x in gaps) ** 0.5
    ours = am.compare(am.roc_auc_score, y, a, b, n_resamples=4000).p_value
    assert scipy.stats.norm.isf(ours / 2) == pytest.approx(abs(z), abs=0.15)


def long_sample():
    rng = rng_of()
    y = np.sort(rng.integers(0, 3, 12_000))
    logits = rng.normal(np.eye(3)[y]).round(1)
    return y, logits, rng.uniform(0.5, 2, len(y))


LONG = {
    "r2": lambda y, z: (am.r2_score, 1e6 + y, {"y_pred": 1e6 + y + z[:, 0]}),
    "log loss": lambda y, z: (am.log_loss, y, {"logits": z}),
    "macro F1": lambda y, z: (partial(am.f1_score, average="macro"), y, {"logits": z}),
    "AUC": lambda y, z: (am.roc_auc_score, y == 0, {"y_score": z[:, 0]}),
    "partial AUC": lambda y, z: (
        partial(am.roc_auc_score, max_fpr=0.2),
        y == 0,
        {"y_score": z[:, 0]},
    ),
    "precisions": lambda y, z: (
        partial(am.average_precision_score, average=None),
        y,
        {"y_score": z},
    ),
}


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", LONG)
def test_buckets_give_the_standard_errors_of_rows(name, weighted):
    y, logits, weights = long_sample()
    metric, y, data = LONG[name](y, logits)
    run = partial(am.bootstrap, metric, y, sample_weight=weights if weighted else None, **data)
    ours, full = run(n_resamples=3000), run(method="percentile", n_resamples=1500)
    assert ours.estimate == pytest.approx(full.estimate, rel=1e-12)
    assert ours.standard_error == pytest.approx(full.standard_error, rel=0.1)
    assert (np.abs(np.subtract(ours[1:3], full[1:3])) < 0.4 * full.standard_error).all()


@pytest.mark.parametrize("freedom", [1, 2, 3, 9, 39])
def test_students_quantiles(freedom):
    actual = _student(scipy.stats.norm.ppf(0.975), 0.975, freedom)
    assert actual == pytest.approx(scipy.stats.t(freedom).ppf(0.975), rel=2e-3)

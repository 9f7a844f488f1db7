"""``groups=`` with arbitrary keys on the host. The laws cover ids, streams and traces."""

import numpy as np
import pytest

import arraymetrics as am

from .. import data as d

METRICS = am.MetricSet([am.roc_auc_score, am.accuracy_score, am.log_loss])
Y, P = d.probability(np.random.default_rng(0), 120)
WORDS = np.resize(["west", "east", "north"], 120)


def check(groups, keys, mask=None):
    result = METRICS(Y, y_proba=P, groups=groups, mask=mask)
    kept = np.ones(120, bool) if mask is None else mask
    assert result["groups"].tolist() == sorted(set(keys[kept].tolist()))
    for at, key in enumerate(result["groups"]):
        rows = (keys == key) & kept
        for name, value in METRICS(Y[rows], y_proba=P[rows]).items():
            assert result[name][at] == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    "keys",
    [
        WORDS,
        WORDS.astype(object),
        WORDS == "east",
        np.resize([10**15, -3, 7], 120),
        np.resize([9, 2, 5], 120),
        np.resize([0.5, -1.25], 120),
        np.resize(np.array(["2026-03-01", "2025-01-01"], "datetime64[D]"), 120),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_any_keys_come_back_sorted_beside_their_values(keys):
    check(keys, keys)
    check(keys.tolist(), keys)


def test_dataframe_columns():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    check(pandas.Series(WORDS), WORDS)
    check(pandas.Series(pandas.Categorical(WORDS, ["west", "unused", "north", "east"])), WORDS)
    check(polars.Series(WORDS), WORDS)
    check(polars.Series(WORDS, dtype=polars.Categorical), WORDS)


def test_a_key_that_only_masked_rows_have_is_no_group():
    check([None if x == "east" else x for x in WORDS.tolist()], WORDS, WORDS != "east")


def test_host_keys_beside_device_data(lib):
    result = METRICS(lib.array(Y), y_proba=lib.array(P), groups=WORDS)
    assert result["groups"].tolist() == ["east", "north", "west"]
    assert lib.owns(result["roc_auc_score"])
    expected = am.roc_auc_score(Y[WORDS == "east"], P[WORDS == "east"])
    assert float(result["roc_auc_score"][0]) == pytest.approx(expected, abs=lib.tolerance)


def test_a_missing_key_is_an_error():
    with pytest.raises(ValueError, match="groups holds missing"):
        METRICS(Y, y_proba=P, groups=[None, *WORDS[1:].tolist()])


def test_columns_of_dates():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    days = np.resize(np.array(["2026-03-01", "2025-01-01"], "datetime64[D]"), 120)
    check(polars.Series(days), days)
    check(pandas.Series(days.astype("datetime64[ns]")), days.astype("datetime64[ns]"))


def test_many_rows_are_ranked_a_few_groups_at_a_time():
    rng = np.random.default_rng(0)
    (y, scores), weights = d.score(rng, 300_000), rng.random(300_000)
    groups = rng.choice([1, 2, 4, 5, 8], 300_000, p=[0.5, 0.1, 0.2, 0.1, 0.1])
    metrics = am.MetricSet([am.roc_auc_score], num_groups=10)
    areas = metrics(y, y_score=scores, sample_weight=weights, groups=groups)["roc_auc_score"]
    expected = [
        am.roc_auc_score(y, scores, sample_weight=weights, mask=rows) if rows.any() else np.nan
        for rows in groups == np.arange(10)[:, None]
    ]
    np.testing.assert_allclose(areas, expected, rtol=1e-12)

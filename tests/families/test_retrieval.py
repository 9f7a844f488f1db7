"""Ranked lists, padded and flat, against trec_eval and against every order of their ties."""

from functools import cache, partial
from itertools import chain, permutations, product
from math import inf, log2

import numpy as np
import pytest
from sklearn import metrics as sk

import arraymetrics as am

from ..backends import JAX, assert_close
from .streams import cut, state_of, streamed

FUNCTIONS = {
    "mrr": am.mean_reciprocal_rank,
    "map": am.mean_average_precision,
    "precision": am.precision_at_k,
    "recall": am.recall_at_k,
    "hit": am.hit_rate,
    "dcg": am.dcg_score,
    "ndcg": am.ndcg_score,
    "exponential": partial(am.ndcg_score, gain="exponential"),
}


def every_metric(k, no_relevant="zero", **options):
    metrics = {name: partial(f, k=k, no_relevant=no_relevant) for name, f in FUNCTIONS.items()}
    return am.MetricSet(metrics, **options)


def discounted(gains):
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


def of_one_order(retrieved, judged, k):
    """From the relevance of the retrieved documents, best first, and of all the documents."""
    top, ideal = retrieved[:k], sorted(judged, reverse=True)[:k]
    ranks = [rank for rank, grade in enumerate(top, 1) if grade > 0]
    relevant = sum(grade > 0 for grade in judged) or 1
    return [
        1 / ranks[0] if ranks else 0,
        sum(found / rank for found, rank in enumerate(ranks, 1)) / relevant,
        len(ranks) / (k or len(top) or 1),
        len(ranks) / relevant,
        bool(ranks),
        discounted(top),
        discounted(top) / (discounted(ideal) or 1),
        discounted(2**x - 1 for x in top) / (discounted(2**x - 1 for x in ideal) or 1),
    ]


@cache
def of_all_orders(grades, scores, k):
    levels = sorted(set(scores) - {-inf}, reverse=True)
    ties = [[y for y, s in zip(grades, scores, strict=True) if s == level] for level in levels]
    orders = product(*(set(permutations(tie)) for tie in ties))
    return np.mean([of_one_order(list(chain(*order)), grades, k) for order in orders], axis=0)


def brute_force(y_true, y_score, k, mask=None, sample_weight=None, no_relevant="zero"):
    mask = np.ones(y_true.shape, bool) if mask is None else mask
    weights = np.ones(len(y_true)) if sample_weight is None else sample_weight
    counts = (mask & (y_true > 0) if no_relevant == "skip" else mask).any(axis=1)
    values = [
        of_all_orders(tuple(y[kept].tolist()), tuple(s[kept].tolist()), k)
        for y, s, kept in zip(y_true, y_score, mask, strict=True)
    ]
    return dict(zip(FUNCTIONS, np.average(values, axis=0, weights=weights * counts), strict=True))


def tied(queries=24, width=7, seed=0):
    """With a query that has nothing relevant, one that is all one tie, and one that is masked."""
    rng, shape = np.random.default_rng(seed), (queries, width)
    y = rng.integers(0, 4, shape) * (rng.random(shape) < 0.6)
    s, mask = rng.integers(-2, 2, shape).astype(float), rng.random(shape) < 0.8
    y[0], s[1], mask[2] = 0, 1, False
    return {"y_true": y, "y_score": s, "mask": mask}


def flat(padded, ids=None):
    """A row for each document, shuffled."""
    number, width = padded["y_true"].shape
    data = padded | {"queries": np.arange(number) * 7 - 30 if ids is None else ids}
    order = np.random.default_rng(1).permutation(number * width)
    return {k: (x.ravel() if x.ndim > 1 else x.repeat(width))[order] for k, x in data.items()}


each_layout = pytest.mark.parametrize("layout", [dict, flat], ids=["padded", "flat"])


@each_layout
@pytest.mark.parametrize("k", [1, 5, 20, 100])
def test_equals_trec_eval(layout, k):
    import pytrec_eval

    rng = np.random.default_rng(k)
    y = rng.integers(1, 4, (40, 60)) * (rng.random((40, 60)) < 0.1)
    s = rng.permuted(np.tile(np.arange(-50.0, 10), (40, 1)), axis=1)
    y[0], s[rng.random(s.shape) < 0.2] = 0, -inf
    qrels, run = (
        {
            f"q{q}": {f"d{d}": x for d, x in enumerate(row) if x > -inf}
            for q, row in enumerate(table.tolist())
        }
        for table in (y, s)
    )
    measures = {
        f"map_cut_{k}": partial(am.mean_average_precision, k=k),
        f"P_{k}": partial(am.precision_at_k, k=k),
        f"recall_{k}": partial(am.recall_at_k, k=k),
        f"success_{k}": partial(am.hit_rate, k=k),
        f"ndcg_cut_{k}": partial(am.ndcg_score, k=k),
        "recip_rank": am.mean_reciprocal_rank,
        "map": am.mean_average_precision,
        "set_P": am.precision_at_k,
        "set_recall": am.recall_at_k,
        "ndcg": am.ndcg_score,
    }
    results = pytrec_eval.RelevanceEvaluator(qrels, set(measures)).evaluate(run).values()
    expected = {name: np.mean([x[name] for x in results]) for name in measures}
    assert_close(am.MetricSet(measures)(**layout({"y_true": y, "y_score": s})), expected, 1e-12)


@each_layout
@pytest.mark.parametrize("k", [None, 3])
def test_ties_give_the_mean_over_their_orders(lib, layout, k):
    data = tied() | {"sample_weight": np.arange(24) % 5 / 2}
    data["y_score"][data["y_score"] == -2] = -inf
    data["y_score"][3] = -inf
    expected, metrics = brute_force(**data, k=k), every_metric(k)
    data["y_score"][~data["mask"]], data["y_true"][~data["mask"]] = np.nan, -1
    for call in lib.ways(lambda batch: metrics(**batch)):
        assert_close(call(lib.arrays(layout(data))), expected, lib.tolerance)


@each_layout
@pytest.mark.parametrize("k", [None, 1, 2, 6, 7, 9])
@pytest.mark.parametrize("no_relevant", ["zero", "skip"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
def test_ties_at_every_depth_and_dtype(layout, k, no_relevant, dtype):
    data, metrics = tied(), every_metric(k, no_relevant)
    data["y_score"] = data["y_score"].astype(dtype)
    lowest = -inf if "float" in dtype else np.iinfo(dtype).min
    data["y_score"][data["y_score"] == -2] = lowest
    assert_close(metrics(**layout(data)), brute_force(**data, k=k, no_relevant=no_relevant), 1e-12)
    del data["mask"]
    assert_close(metrics(**layout(data)), brute_force(**data, k=k, no_relevant=no_relevant), 1e-12)


@each_layout
def test_a_set_of_several_depths_gives_each_its_own(layout):
    data, depths = tied(), (1, 2, 5, None)
    metrics = {f"{name}@{k}": partial(f, k=k) for name, f in FUNCTIONS.items() for k in depths}
    expected = {f"{name}@{k}": x for k in depths for name, x in brute_force(**data, k=k).items()}
    assert_close(am.MetricSet(metrics)(**layout(data)), expected, 1e-12)


@each_layout
def test_a_long_tie_has_its_closed_form(lib, layout):
    y = (np.arange(3000) == np.array([[5], [2999]])).astype(int)
    data, ranks = lib.arrays(layout({"y_true": y, "y_score": y * 0.0})), np.arange(1, 3001)
    expected = np.mean(1 / ranks)
    assert_close(am.mean_reciprocal_rank(**data), expected, lib.tolerance, bounded=False)
    assert_close(am.hit_rate(**data, k=30), 0.01, lib.tolerance, bounded=False)


@pytest.mark.parametrize("k", [None, 1, 10])
def test_wide_rows_in_many_blocks_equal_their_few_retrieved_documents(k):
    data, rng = tied(300), np.random.default_rng(0)
    columns = np.array([rng.choice(1100, 7, replace=False) for _ in range(300)])
    wide = {"y_true": np.zeros((300, 1100), int), "y_score": np.full((300, 1100), -inf)}
    for name, x in wide.items():
        np.put_along_axis(x, columns, data[name], axis=1)
    expected = brute_force(data["y_true"], data["y_score"], k)
    assert_close(every_metric(k)(**wide), expected, 1e-12)


@each_layout
def test_bfloat16_scores(layout):
    from ml_dtypes import bfloat16

    data = tied()
    data["y_score"] = (data["y_score"] + np.arange(7) / 500).astype(bfloat16)
    expected = brute_force(**data | {"y_score": data["y_score"].astype(float)}, k=3)
    assert_close(every_metric(3)(**layout(data)), expected, 1e-6)


@each_layout
@pytest.mark.parametrize("base", [np.int64(2**62), np.uint64(2**63)])
def test_integer_scores_that_floats_would_tie(layout, base):
    data = {"y_true": np.array([[0, 1, 0]]), "y_score": base + np.array([[2, 1, 0]], base.dtype)}
    assert am.mean_reciprocal_rank(**layout(data)) == 0.5


def test_small_relevance_keeps_its_exponential_gain(lib):
    y, s = np.float32([[1e-4, 0, 3e-4]]), np.float32([[3, 2, 1]])
    expected = discounted(np.expm1(np.log(2) * y[0].astype(float)))
    actual = am.dcg_score(lib.array(y), lib.array(s), gain="exponential")
    assert_close(actual, expected, 1e-6, bounded=False)
    assert_close(am.ndcg_score([[1e-20, 0]], [[2, 1]], gain="exponential"), 1, 1e-12)


def test_the_labels_of_a_set_name_the_columns():
    metrics = am.MetricSet([am.mean_reciprocal_rank], labels=[1, 2, 3])
    assert metrics([2], y_score=[[1, 3, 2]]) == {"mean_reciprocal_rank": 1}


def test_a_column_number_stands_for_one_relevant_document(lib):
    scores, columns = tied()["y_score"], np.arange(24) % 7
    actual = every_metric(3)(lib.array(columns), y_score=lib.array(scores))
    assert_close(actual, brute_force(np.eye(7)[columns], scores, 3), lib.tolerance)


@each_layout
def test_ignore_index_masks_documents(lib, layout):
    data = tied()
    expected = brute_force(**data, k=3)
    data["y_true"][~data.pop("mask")] = -1
    actual = every_metric(3, ignore_index=-1)(**lib.arrays(layout(data)))
    assert_close(actual, expected, lib.tolerance)


IDS = {
    "text": np.array([f"query {x}" for x in range(24)]),
    "dates": np.arange(24).astype("M8[D]"),
    "hashes": 2**62 + np.arange(24),
    "unsigned": np.uint64(2**63) + np.arange(24, dtype=np.uint64),
    "whole floats": np.arange(24) * 1e9,
}


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_a_flat_query_spans_batches_files_and_merges(ids, tmp_path):
    data, metrics = flat(tied(), ids), every_metric(3)
    expected, (first, second, third) = brute_force(**tied(), k=3), cut(data, 5, 90)
    assert_close(metrics(**data), expected, 1e-12)
    metrics.save(state_of(metrics, first, second), tmp_path / "state")
    fresh = every_metric(3)
    state = fresh.merge(state_of(fresh, third), fresh.load(tmp_path / "state"))
    assert_close(fresh.compute(state), expected, 1e-12)


def test_columns_of_frames():
    import pandas as pd
    import polars as pl

    data, expected = flat(tied(), IDS["text"]), brute_force(**tied(), k=3)
    categorical = pd.DataFrame(data).astype({"queries": "category"})
    for frame in (pd.DataFrame(data), categorical, pl.DataFrame(data)):
        assert_close(every_metric(3)(**{name: frame[name] for name in data}), expected, 1e-12)


def test_padded_batches_may_differ_in_width_or_be_all_padding(lib):
    wide, narrow, metrics = tied(), tied(width=2, seed=1), every_metric(3)
    empty = wide | {"mask": np.zeros((24, 7), bool), "y_score": np.full((24, 7), np.nan)}
    whole = {name: np.r_[x, np.pad(narrow[name], [(0, 0), (0, 5)])] for name, x in wide.items()}
    actual = streamed(metrics, *map(lib.arrays, (empty, narrow, wide)))
    assert_close(actual, brute_force(**whole, k=3), lib.tolerance)


@each_layout
def test_groups(lib, layout):
    data, groups = tied(), np.arange(24) % 2
    each = [brute_force(**data, k=3, sample_weight=groups == x) for x in (0, 1)]
    actual = every_metric(3, num_groups=2)(**lib.arrays(layout(data | {"groups": groups})))
    assert_close(actual, {name: [x[name] for x in each] for name in FUNCTIONS}, lib.tolerance)


@pytest.mark.backends(*JAX)
def test_a_flat_stream_of_fixed_capacity_can_be_scanned(lib):
    import jax

    metrics = every_metric(3, capacity=200)
    batches = lib.arrays({name: x.reshape(4, -1) for name, x in flat(tied()).items()})
    start = metrics.init(**{name: x[0] for name, x in batches.items()})
    state, _ = jax.lax.scan(lambda s, batch: (metrics.update(s, **batch), None), start, batches)
    assert_close(metrics.compute(state), brute_force(**tied(), k=3), lib.tolerance)


@pytest.mark.backends(*JAX)
def test_vmap_scores_each_query(lib):
    import jax

    y, s, _ = tied().values()
    each = jax.vmap(lambda y, s: am.ndcg_score(y[None], s[None], k=3))(lib.array(y), lib.array(s))
    expected = [brute_force(y[[q]], s[[q]], 3)["ndcg"] for q in range(24)]
    assert_close(each, expected, lib.tolerance)


@pytest.mark.parametrize("max_fpr", [None, 0.5])
def test_auc_is_the_mean_over_queries_with_both_classes(lib, max_fpr):
    data = tied()
    data["y_true"] = np.minimum(data["y_true"], 1)
    lists = [(y[kept], s[kept]) for y, s, kept in zip(*data.values(), strict=True)]
    areas = [sk.roc_auc_score(y, s, max_fpr=max_fpr) for y, s in lists if len(set(y)) == 2]
    for given in (flat(data), data | {"queries": np.arange(24)}):
        actual = am.roc_auc_score(**lib.arrays(given), max_fpr=max_fpr)
        assert_close(actual, np.mean(areas), lib.tolerance)


def test_no_query_to_average_warns():
    with pytest.warns(am.UndefinedMetricWarning, match="No query has a relevant"):
        assert np.isnan(am.hit_rate([[0, 0]], [[1, 2]], no_relevant="skip"))
    with pytest.warns(am.UndefinedMetricWarning, match="No query has both"):
        assert np.isnan(am.roc_auc_score([0, 1], [1, 2], queries=[0, 1]))


def test_the_bootstrap_resamples_whole_queries():
    y, s, _ = tied().values()
    by_row = am.bootstrap(am.ndcg_score, y, s, n_resamples=200)
    queries = np.arange(24).repeat(7)
    by_id = am.bootstrap(am.ndcg_score, y.ravel(), s.ravel(), queries=queries, n_resamples=200)
    assert_close(tuple(by_id), tuple(by_row), 1e-12)


Y, S = np.array([[1, 0], [0, 2]]), np.array([[0.5, 0.25], [1.0, 2.0]])
FLAT = {"y_true": Y.ravel(), "y_score": S.ravel(), "queries": [0, 0, 1, 1]}
REFUSED = {
    "pass each row's query as queries=": FLAT | {"queries": None},
    "queries holds missing": FLAT | {"queries": ["a", "a", None, None]},
    r"queries has shape \(3,\)": FLAT | {"queries": [0, 0, 1]},
    "sample_weight differs between the rows": FLAT | {"sample_weight": [1, 2, 1, 1]},
    "y_true holds negative": {"y_true": -Y},
    "y_score holds": {"y_score": S * np.nan},
    "out of range": {"y_true": [0, 2]},
    "too large": {"y_true": Y * 1000, "gain": "exponential"},
    "k must be an integer of at least 1": {"k": 0},
    "gain must be one of": {"gain": "squared"},
    "no_relevant must be one of": {"no_relevant": "one"},
    "no rows to score": {"mask": np.zeros((2, 2), bool)},
}


@pytest.mark.parametrize(("message", "arguments"), REFUSED.items(), ids=REFUSED)
def test_refusals(message, arguments):
    with pytest.raises(ValueError, match=message):
        am.ndcg_score(**{"y_true": Y, "y_score": S} | arguments)


def test_streams_refuse_batches_that_do_not_belong_together():
    with pytest.raises(ValueError, match="some batches have queries="):
        streamed(every_metric(1), FLAT, {"y_true": Y, "y_score": S})
    with pytest.raises(ValueError, match="capacity=6"):
        streamed(every_metric(1, capacity=6), FLAT, FLAT)


def test_an_id_that_is_read_as_text_in_one_batch_is_the_same_query():
    expected = streamed(every_metric(1), FLAT, FLAT)
    assert expected == streamed(every_metric(1), FLAT, FLAT | {"queries": ["0", "0", "1", "1"]})

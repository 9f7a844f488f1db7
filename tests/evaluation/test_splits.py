from itertools import product

import numpy as np
import pytest

import arraymetrics as am

from ..backends import to_numpy

CLASSES = np.repeat(np.arange(5), [900, 70, 23, 9, 1])


@pytest.mark.parametrize("stratify", [None, CLASSES], ids=["plain", "stratified"])
def test_parts_are_disjoint_complete_and_seeded(stratify):
    parts = am.split(1003, validation=0.1, test=250, stratify=stratify, seed=1)
    assert [len(x) for x in parts] == [653, 100, 250]
    assert np.sort(np.concatenate(parts)).tolist() == list(range(1003))
    for seed in (1, 2):
        again = am.split(1003, validation=0.1, test=250, stratify=stratify, seed=seed)
        assert all(map(np.array_equal, parts, again)) == (seed == 1)


@pytest.mark.parametrize("stratify", [None, CLASSES], ids=["plain", "stratified"])
def test_the_test_rows_do_not_depend_on_validation(stratify):
    a, b = (am.split(1003, validation=share, stratify=stratify) for share in (0, 0.3))
    assert len(a.validation) == 0
    assert a.test.tolist() == b.test.tolist()


def test_every_row_is_as_likely_to_be_tested():
    tested = [am.split(10, test=3, stratify=[0, 1] * 5, seed=seed).test for seed in range(1000)]
    assert np.bincount(np.concatenate(tested)) == pytest.approx(300, abs=50)


def test_classes_keep_their_proportions(lib):
    parts = am.split(1003, stratify=lib.array(CLASSES))
    for part in parts:
        assert lib.owns(part)
        expected = np.bincount(CLASSES) * part.shape[0] / 1003
        assert np.bincount(CLASSES[to_numpy(part)], minlength=5) == pytest.approx(expected, abs=1)


def test_text_stratifies_like_ids():
    names = np.array(list("abcde"))[CLASSES].tolist()
    assert all(map(np.array_equal, *(am.split(1003, stratify=x) for x in (names, CLASSES))))


def test_a_seed_gives_the_split_that_it_always_has():
    plain, stratified = am.split(10, seed=3), am.split(10, seed=3, stratify=[0, 1] * 5)
    assert [x.tolist() for x in plain] == [[1, 4, 7, 5, 3, 8], [0, 2], [9, 6]]
    assert [x.tolist() for x in stratified] == [[2, 4, 7, 5, 3, 8], [0, 1], [9, 6]]


def patients(count, seed=0, most=40):
    """Each row's patient, and a label whose frequency differs from patient to patient."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.repeat(np.arange(count), rng.integers(1, most, count)))
    return ids, (rng.random(len(ids)) < rng.beta(0.5, 1.5, count)[ids]).astype(int)


@pytest.mark.parametrize("count", [30, 300, 3000])
@pytest.mark.parametrize("stratified", [False, True])
def test_clusters_stay_whole(count, stratified):
    ids, y = patients(count)
    n, options = len(ids), {"clusters": ids, "stratify": y if stratified else None}
    parts = am.split(n, **options)
    assert np.sort(np.concatenate(parts)).tolist() == list(range(n))
    assert sum(len(set(ids[x])) for x in parts) == count
    for part in parts[1:]:
        assert len(part) == pytest.approx(0.2 * n, abs=3 if stratified else 0.5)
        assert not stratified or y[part].sum() == pytest.approx(0.2 * y.sum(), abs=2)
    for share in (0, 0.4):
        assert am.split(n, validation=share, **options).test.tolist() == parts.test.tolist()
    assert set(am.split(n, seed=1, **options).test) != set(parts.test)


@pytest.mark.parametrize("seed", range(20))
def test_no_other_choice_of_clusters_is_nearer_in_size(seed):
    ids, _ = patients(7, seed, most=100)
    sums = np.array(list(product([0, 1], repeat=7)))[1:-1] @ np.bincount(ids)
    for wanted in (1, len(ids) // 4, len(ids) - 1):
        test = am.split(len(ids), clusters=ids, validation=0, test=wanted, seed=seed).test
        assert abs(len(test) - wanted) == abs(sums - wanted).min()


@pytest.mark.parametrize("seed", range(10))
def test_giant_clusters_do_not_spoil_the_sizes(seed):
    ids = np.repeat(np.arange(1003), [3000, 500, 500, *[1] * 1000])
    assert [len(x) for x in am.split(5000, clusters=ids, test=600, validation=100, seed=seed)] == [
        4300,
        100,
        600,
    ]


@pytest.mark.parametrize("stratify", [None, np.arange(30) % 2])
def test_a_part_smaller_than_any_cluster_gets_one(stratify):
    parts = am.split(30, validation=1, test=1, clusters=np.arange(30) // 10, stratify=stratify)
    assert [len(x) for x in parts] == [10, 10, 10]


def test_rare_classes_of_whole_clusters_reach_every_part():
    ids = np.arange(1000) // 5
    y = np.digitize(ids, [5, 15])
    for seed in range(10):
        parts = am.split(1000, clusters=ids, stratify=y, seed=seed)
        assert [np.bincount(y[x]).tolist() for x in parts[1:]] == [[5, 10, 185]] * 2


def test_equal_clusters_are_as_likely_to_be_tested():
    tested = [am.split(20, clusters=np.arange(20) // 2, seed=seed).test for seed in range(500)]
    assert np.bincount(np.concatenate(tested)) == pytest.approx(100, abs=35)


def test_clusters_of_any_type_split_alike(lib):
    ids, y = patients(30)
    expected = am.split(len(ids), clusters=ids, stratify=y)
    names, days = [f"p{x:02}" for x in ids], np.datetime64("2026-01-01") + ids
    for keys in (names, days, ids * 10**15, ids / 4, {"site": ids // 7, "bed": ids % 7}):
        assert all(map(np.array_equal, am.split(len(ids), clusters=keys, stratify=y), expected))
    for part, rows in zip(
        am.split(len(ids), clusters=lib.array(ids), stratify=y), expected, strict=True
    ):
        assert lib.owns(part)
        assert to_numpy(part).tolist() == rows.tolist()


def test_clusters_in_chunks():
    ids, _ = patients(30)
    chunked = pytest.importorskip("dask.array").from_array(ids, chunks=100)
    assert all(map(np.array_equal, *(am.split(len(ids), clusters=x) for x in (ids, chunked))))


def test_series_in_different_orders_are_refused():
    ids = pytest.importorskip("pandas").Series(np.arange(10))
    with pytest.raises(ValueError, match="stratify and clusters have the same index"):
        am.split(10, stratify=ids % 2, clusters=ids[::-1])


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [6, 2, 2]),
        ({"validation": 0, "test": 3}, [7, 0, 3]),
        ({"test": 0}, [8, 2, 0]),
        ({"clusters": list("zzzzyxxwww")}, [5, 2, 3]),
        ({"clusters": list("zzzzyxxwww"), "validation": 0}, [7, 0, 3]),
        ({"clusters": list("zzzzyxxwww"), "test": 0}, [7, 3, 0]),
    ],
)
def test_without_shuffling_the_rows_stay_in_order(options, sizes):
    parts = am.split(10, shuffle=False, **options)
    assert [len(x) for x in parts] == sizes
    assert np.concatenate(parts).tolist() == list(range(10))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": [1, 2, 3]}, "number of rows"),
        ({"test": 1.0}, "test must be a share below 1"),
        ({"validation": -1}, "validation must be"),
        ({"test": 0.01}, "no row at all"),
        ({"test": 0.5, "validation": 0.5}, "leave some to train on"),
        ({"stratify": [0, 1]}, "one label for each of 4 rows"),
        ({"stratify": [0.1, 0.2, 0.3, 0.4]}, "continuous"),
        ({"stratify": ["a", None, "b", "a"]}, "missing"),
        ({"seed": 0.5}, "seed"),
        ({"stratify": {"a": [0, 0, 1, 1], "b": [0.1, 0.2, 0.3, 0.4]}}, "continuous"),
        ({"clusters": [0, 1]}, "one key for each of 4 rows"),
        ({"clusters": ["a", None, "b", "c"]}, "clusters has missing keys"),
        ({"clusters": {"a": [1, 2, 3, 4], "b": [1]}}, r"clusters\['b'\] has shape"),
        ({"clusters": [7, 7, 7, 7]}, "only one key, so test or train would be empty"),
        ({"clusters": [0, 0, 1, 1]}, "2 keys.* validation or train would be empty"),
        ({"clusters": [0, 0, 1, 1], "shuffle": False}, "validation or train would be empty"),
        ({"clusters": [0, 1, 2, 0], "shuffle": False}, "not adjacent"),
        ({"stratify": [0, 1, 0, 1], "shuffle": False}, "stratify .* shuffle=False"),
        ({"shuffle": "no"}, "shuffle must be"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        am.split(**{"n": 4} | changes)

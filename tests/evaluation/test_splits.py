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
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        am.split(**{"n": 4} | changes)

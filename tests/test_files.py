"""Saved states: damaged ones, the files that they replace, and those of release 0.1.0."""

import stat
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from .backends import assert_close
from .test_meaning import MACRO, OVR, alone
from .test_streams import SAVED


@pytest.mark.parametrize("bits", [(0, 5), pytest.param((1, 2, 3, 4, 6, 7), marks=pytest.mark.slow)])
def test_a_flipped_bit_gives_the_whole_state_or_an_error(tmp_path, bits):
    metrics, path = alone(am.median_absolute_error), tmp_path / "state"
    state = metrics.update(None, [1.0, 2, 3, 9], np.zeros(4), sample_weight=[1, 1, 1, 9])
    metrics.save(state, path)
    whole, opened = path.read_bytes(), 0
    for at, bit in ((at, bit) for at in range(len(whole)) for bit in bits):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        try:
            loaded = metrics.load(path)
        except ValueError:
            continue
        opened += 1
        np.testing.assert_equal(loaded, state)
    assert opened  # Such as with another date on a member.


def test_saving_keeps_a_link_and_a_mode(tmp_path):
    metrics, target, link = alone(am.max_error), tmp_path / "target", tmp_path / "link"
    link.symlink_to(target)
    for mode, error in ((0o600, 3), (0o664, 5)):
        metrics.save(None, link)
        target.chmod(mode)
        metrics.save(metrics.update(None, [0], [error]), link)
        assert link.is_symlink()
        assert stat.S_IMODE(target.stat().st_mode) == mode
        assert metrics.compute(metrics.load(target))["m"] == error
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_file_holds_no_rows_of_a_later_state(tmp_path):
    metrics = alone(am.median_absolute_error, capacity=4)
    state = metrics.update(None, [1.0], [2.0])
    metrics.update(state, [7.0], [7.0])
    metrics.save(state, tmp_path / "state")
    with np.load(tmp_path / "state") as file:
        assert file["kept y_true"].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "option",
    [{"ignore_index": 0}, {"pos_label": 0}, {"multilabel": False}, {"threshold": 0.3}],
    ids=str,
)
def test_options_are_part_of_what_is_saved(tmp_path, option):
    metrics = alone(am.accuracy_score)
    metrics.save(metrics.update(None, [0, 1], y_proba=[0.4, 0.6]), tmp_path / "state")
    with pytest.raises(ValueError, match="differently configured"):
        alone(am.accuracy_score, **option).load(tmp_path / "state")


READINGS = {
    "text": alone(partial(am.f1_score, pos_label="b")),
    "one score": am.MetricSet([am.f1_score, am.accuracy_score, am.log_loss]),
    "unsorted labels": alone(partial(am.log_loss, labels=[3, 5, 7])),
    "kept classes from 1": alone(partial(OVR, labels=[1, 2, 3])),
    "multilabel scores": alone(MACRO),
    "three axes": alone(MACRO, multilabel=True),
    "groups of classes": alone(MACRO, num_classes=30, num_groups=100),
    "calibration of columns": alone(am.calibration_error),
    "kappa": alone(partial(am.cohen_kappa_score, weights="linear"), num_classes=5),
}


@pytest.mark.parametrize("name", READINGS)
def test_states_that_were_read_by_the_old_rules_resume(name):
    """Release 0.1.0 saved each, from the first half of the rows beside it, with a set that lacked
    what the changelog says must now be declared. These files are never written again."""
    metrics, folder = READINGS[name], SAVED / "format-1-readings"
    with np.load(folder / "rows.npz") as file:
        rows = {
            key.rpartition(" ")[2]: x for key, x in file.items() if key.rpartition(" ")[0] == name
        }
    state = metrics.load(folder / f"{name.replace(' ', '-')}.npz")
    state = metrics.update(state, **{key: x[len(x) // 2 :] for key, x in rows.items()})
    assert_close(metrics.compute(state), metrics(**rows), 1e-12)

"""States: what they keep, how they are saved, and the bounded ranks."""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import arraymetrics as am

from . import data as d
from .backends import assert_close, to_numpy
from .cases import CASES

SAVED = Path(__file__).parent / "saved"


def test_update_is_pure(lib):
    metrics = am.MetricSet([am.r2_score, am.median_absolute_error], capacity=9)
    y, p = lib.array([1.0, 2.0, 4.0]), lib.array([1.0, 3.0, 6.0])
    state = metrics.update(None, y, p)
    before = metrics.compute(state)
    metrics.merge(metrics.update(state, p, p), state)
    assert_close(metrics.compute(state), before, 0)


def test_overflow_is_an_error(lib):
    metrics, y = am.MetricSet([am.median_absolute_error], capacity=3), lib.array([0.0, 1.0])
    with pytest.raises(ValueError, match="capacity=3"):
        metrics.compute(metrics.update(metrics.update(None, y, y), y, y))


def test_no_rows():
    metrics = am.MetricSet([am.r2_score])
    assert metrics.merge(None, None) is None
    assert np.isnan(metrics.compute(None)["r2_score"])
    state = metrics.update(None, [1.0], [np.nan], mask=[False])
    assert np.isnan(metrics.compute(state)["r2_score"])


def test_kept_rows_stay_in_few_chunks(lib):
    metrics, state = am.MetricSet([am.roc_auc_score]), None
    y, s = d.score(np.random.default_rng(0), 600)
    for label, score in zip(y, s, strict=True):
        state = metrics.update(state, lib.array([label]), y_score=lib.array([score]))
    assert len(state.rows) < 48
    assert_close(metrics.compute(state)["roc_auc_score"], am.roc_auc_score(y, s), lib.tolerance)


@pytest.mark.parametrize("capacity", [None, 4])
def test_later_batches_may_have_weights_and_other_dtypes(lib, capacity):
    metrics = am.MetricSet([am.median_absolute_error, am.mean_absolute_error], capacity=capacity)
    state = metrics.update(None, lib.array([1, 2]), lib.array([0, 0]))
    state = metrics.update(state, lib.array([2.5]), lib.array([0.0]), sample_weight=[6])
    assert_close(tuple(metrics.compute(state).values()), (2.5, 2.25), lib.tolerance)


def test_counts_are_integers_until_a_weight_is_not(lib):
    metrics, y = am.MetricSet([am.confusion_counts]), lib.array([1])
    state = metrics.update(None, y, y)
    assert to_numpy(metrics.compute(state)["confusion_counts"].tp).dtype.kind == "i"
    state = metrics.update(state, y, y, sample_weight=[0.5])
    assert metrics.compute(state)["confusion_counts"].tp == 1.5


def test_text_labels_in_a_stream(tmp_path):
    metrics = am.MetricSet([partial(am.f1_score, pos_label="yes"), am.roc_auc_score])
    state = metrics.update(None, ["yes", "yes"], ["yes", "yes"], y_score=[0.9, 0.3])
    metrics.save(state, tmp_path / "state")
    state = metrics.update(metrics.load(tmp_path / "state"), ["no"], ["yes"], y_score=[0.4])
    assert metrics.compute(state) == {"f1_score": 0.8, "roc_auc_score": 0.5}
    with pytest.raises(ValueError, match="not binary"):
        metrics.compute(metrics.update(state, ["yes"], ["maybe"], y_score=[0.4]))


R2 = am.MetricSet([am.r2_score])
ONE_ROW = am.MetricSet([am.median_absolute_error], capacity=1)
TWO_GROUPS = am.MetricSet([am.max_error], num_groups=2)
LOSS = am.MetricSet([am.log_loss])
MISUSES = {
    "capacity=1": lambda: ONE_ROW.compute(ONE_ROW.update(None, [1, 2], [1, 2])),
    "made for rows of widths": lambda: R2.update(R2.init([1, 2], [1, 2]), [[1, 2]], [[1, 2]]),
    "log_loss needs probabilities: pass y_proba= or logits=": lambda: LOSS([0, 1], [0, 1]),
    "two metrics are called r2_score": lambda: am.MetricSet([am.r2_score, am.r2_score]),
    "needs MetricSet.*num_groups": lambda: R2.update(None, [1], [1], groups=[0]),
    "groups holds an id outside": lambda: TWO_GROUPS([1], [1], groups=[2]),
    "num_classes=, or labels=": lambda: am.MetricSet([am.confusion_matrix]).init([1], [1]),
    "not an arraymetrics metric": lambda: am.MetricSet([np.mean]),
    "inside jax.shard_map": lambda: R2.all_reduce(R2.init([1], [1]), "data"),
    "expected a state": lambda: R2.update([1], [1], [1]),
}


@pytest.mark.parametrize(("message", "misuse"), MISUSES.items(), ids=MISUSES)
def test_misuse(message, misuse):
    with pytest.raises((ValueError, TypeError), match=message):
        misuse()


def test_a_shared_statistic_is_kept_once():
    def size(*functions):
        state = am.MetricSet(functions, num_classes=2).init([1], [1], y_score=[0.5])
        (packed,) = state.totals.values()
        return packed.size

    assert size(am.mean_squared_error, am.r2_score) == size(am.r2_score)
    assert size(am.precision_score, am.recall_score, am.f1_score) == size(am.f1_score)
    binned = (partial(f, bins=4096) for f in (am.roc_auc_score, am.average_precision_score))
    assert size(*binned, am.roc_auc_error_bound) == size(am.roc_auc_error_bound)


def _scores(name, rng, rows):
    y = rng.random(rows) < {"rare": 0.001, "crowded": 0.9}.get(name, 0.5)
    z = rng.normal(y - 0.5)
    shifted = {"balanced": z, "rare": z - 6.9, "crowded": z + 8}
    return y, np.float32(scipy.special.expit(shifted[name]) if name in shifted else 2 * z)


@pytest.mark.backends("numpy", "jax32")
@pytest.mark.parametrize("name", ["balanced", "rare", "crowded", "logits"])
def test_4096_bins_are_close_and_the_bound_holds(lib, name):
    y, s = _scores(name, np.random.default_rng(0), 10**6)
    functions = am.roc_auc_score, am.average_precision_score, am.roc_auc_error_bound
    metrics = am.MetricSet([partial(function, bins=4096) for function in functions])
    values = metrics.compute(lib.ways(metrics.update)[-1](None, y, y_score=s))
    error = abs(values["roc_auc_score"] - am.roc_auc_score(y, s))
    assert error <= min(1e-4, values["roc_auc_error_bound"])
    assert abs(values["average_precision_score"] - am.average_precision_score(y, s)) < 1e-3


@pytest.mark.filterwarnings("ignore:With bins=")
@pytest.mark.parametrize("bins", [2, 100, 4096])
def test_bins_never_reverse_two_scores_and_are_alike_on_every_backend(lib, bins):
    distances = np.float32(2 ** np.random.default_rng(0).uniform(-60, 30, 3000))
    around = [distances, -distances, 1 - distances, 1 + distances, np.float32([0, 0.5, 1])]
    s = np.sort(np.concatenate(around))
    functions = am.roc_auc_score, am.roc_auc_error_bound
    metrics = am.MetricSet([partial(function, bins=bins) for function in functions])
    for cut in range(500, len(s), 1500):
        y = s > s[cut]
        values = lib.ways(metrics)[-1](lib.array(y), y_score=lib.array(s))
        assert_close(values["roc_auc_score"] + values["roc_auc_error_bound"], 1, lib.tolerance)
        assert_close(values, metrics(y, y_score=np.float64(s)), lib.tolerance)


def saved_sets():
    """For each kind of data: a set with every mergeable case, and its rows."""
    for kind in sorted({case.kind for case in CASES}, key=lambda kind: kind.__name__):
        cases = [case for case in CASES if case.kind is kind and case.result == "fixed"]
        functions = {repr(case): case.function for case in cases}
        if kind is d.probability:
            functions["binned"] = partial(am.roc_auc_score, bins=64)
        capacity = 200 if kind in (d.score, d.outputs) else None
        metrics = am.MetricSet(functions, num_classes=d.CLASS_COUNTS.get(kind), capacity=capacity)
        rows = {name: x for case in cases for name, x in case.data(np.float32).items()}
        yield kind.__name__, metrics, rows


@pytest.mark.filterwarnings("ignore:With bins=", "ignore:y_true holds 0")
def test_every_file_of_format_1_opens_and_resumes(lib):
    """Each holds the first 50 of the rows beside it. These files are never written again."""
    with np.load(SAVED / "format-1" / "rows.npz") as file:
        recorded = dict(file)
    sets = {name: metrics for name, metrics, _ in saved_sets()}
    paths = sorted((SAVED / "format-1").glob("state-*.npz"))
    assert len(paths) == 18
    for path in paths:
        kind = path.stem.removeprefix("state-")
        with np.load(path) as file:
            names = json.loads(file["header"].item())["set"]["metrics"]
        newest = sets[kind]
        metrics = am.MetricSet(
            {n: newest.metrics[n] for n in names},
            num_classes=newest.num_classes,
            capacity=newest.capacity,
        )
        rows = {key.split()[1]: x for key, x in recorded.items() if key.startswith(f"{kind} ")}
        state = metrics.load(path, xp=None if lib.device else lib.xp)
        state = metrics.update(state, **lib.arrays({name: x[50:] for name, x in rows.items()}))
        assert_close(metrics.compute(state), metrics(**rows), 1e-6)


def test_a_state_changes_backend_without_loss(lib, tmp_path):
    metrics, path = am.MetricSet([am.confusion_counts]), tmp_path / "state.npz"
    metrics.save(metrics.update(None, [1, 0], [1, 1], sample_weight=[2**40 + 1, 3]), path)
    state = metrics.load(path, xp=None if lib.device else lib.xp)
    metrics.save(metrics.update(state, lib.array([1]), [1]), path)
    assert metrics.compute(metrics.load(path))["confusion_counts"] == (2**40 + 2, 3, 0, 0)


def test_files_that_cannot_be_loaded(tmp_path):
    metrics, path = am.MetricSet([am.r2_score]), tmp_path / "state.npz"
    metrics.save(None, path)
    assert metrics.load(path) is None
    metrics.save(metrics.update(None, [1, 2], [1, 3]), path)
    with pytest.raises(ValueError, match="differently configured"):
        am.MetricSet([partial(am.r2_score, force_finite=False)]).load(path)
    whole = path.read_bytes()
    altered = whole[:400] + b"?" + whole[401:]
    for damaged in (b"", whole[:100], whole[:-30], altered, pickle.dumps({})):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated, damaged or not a saved state"):
            metrics.load(path)
    np.savez(path, header=json.dumps({"format": 3}))
    with pytest.raises(ValueError, match="format version 3, which is newer"):
        metrics.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    metrics, path = am.MetricSet([am.max_error]), tmp_path / "state.npz"
    metrics.save(metrics.update(None, [1], [3]), path)

    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("no space left")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        metrics.save(metrics.update(None, [1], [9]), path)
    assert metrics.compute(metrics.load(path)) == {"max_error": 2}
    assert list(tmp_path.iterdir()) == [path]

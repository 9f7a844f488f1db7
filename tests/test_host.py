"""NumPy's threads and memory, and what importing the package costs."""

import os
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import arraymetrics as am
from arraymetrics.backends.numpy import threads

from . import data as d

Y, SCORE = d.probability(np.random.default_rng(0), 1_500_000)
METRICS = am.MetricSet([am.r2_score, am.log_loss, am.roc_auc_score, am.median_absolute_error])


def score():
    return METRICS(Y, SCORE, y_proba=SCORE, sample_weight=SCORE)


@pytest.fixture
def cores(monkeypatch):
    """Pretends to have eight, with nothing set in the environment."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv(threads.SETTING, raising=False)
    return monkeypatch


@pytest.mark.parametrize(
    ("omp", "own", "expected"),
    [("", "", 8), ("3", "", 3), ("3,2", "", 3), ("1", "5", 5), ("", "99", 8)],
)
def test_thread_count(cores, omp, own, expected):
    cores.setenv("OMP_NUM_THREADS", omp)
    cores.setenv(threads.SETTING, own)
    assert threads.thread_count() == expected


def test_a_bad_setting_is_an_error(cores):
    cores.setenv(threads.SETTING, "many")
    with pytest.raises(ValueError, match=threads.SETTING):
        score()


def test_one_thread_means_the_callers_own(cores):
    cores.setenv(threads.SETTING, "1")
    assert set(threads.parallel_map(lambda _: threading.get_ident(), range(50))) == {
        threading.get_ident()
    }


def test_threads_never_change_a_result(cores):
    results = []
    for count in "138":
        cores.setenv(threads.SETTING, count)
        results.append(score())
    with ThreadPoolExecutor(4) as callers:
        results += [future.result() for future in [callers.submit(score) for _ in range(4)]]
    assert all(result == results[0] for result in results)


def run(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True
    ).stdout


def test_threads_survive_a_fork():
    script = """
import os, threading, numpy as np, arraymetrics as am
y = np.arange(3e6)
before = am.r2_score(y, y + 1), threading.active_count()
if os.fork() == 0:
    os._exit((am.r2_score(y, y + 1), threading.active_count()) != before)
print(os.wait()[1])
"""
    assert run(script) == "0\n"


def test_importing_loads_no_other_library():
    loaded = run(
        "import sys, arraymetrics as am; am.f1_score([1], [1]); print(*sys.modules)"
    ).split()
    heavy = {
        "jax",
        "cupy",
        "torch",
        "dask",
        "pandas",
        "polars",
        "scipy",
        "sklearn",
        "matplotlib",
        "tqdm",
    }
    assert not heavy.intersection(loaded)


def peak_memory(function, *args, **options):
    tracemalloc.start()
    try:
        value = function(*args, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.isfinite(value)
    return peak


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    path, rows = tmp_path_factory.mktemp("memmap") / "rows", 40_000_000
    np.resize(np.int8([0, 1, 1]), rows).tofile(path)
    labels = np.memmap(path, np.int8, "r")
    np.resize(np.float16([0.25, 0.5, 0.75, 0.5]), rows).tofile(path.with_suffix(".scores"))
    return labels, np.memmap(path.with_suffix(".scores"), np.float16, "r")


@pytest.mark.parametrize(
    "function",
    [
        am.r2_score,
        am.log_loss,
        am.mean_poisson_deviance,
        partial(am.roc_auc_score, bins=4096),
        am.f1_score,
        am.matthews_corrcoef,
    ],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:With bins=")
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weighted and masked"])
def test_memory_stays_under_32_mb(cores, on_disk, function, extras):
    y, p = on_disk
    p = y[::-1] if function in (am.f1_score, am.matthews_corrcoef) else p
    options = (
        {"sample_weight": on_disk[1], "mask": np.resize(on_disk[0][:5], len(y))} if extras else {}
    )
    assert peak_memory(function, y, p, **options) < 32e6


@pytest.mark.parametrize("function", [am.label_ranking_average_precision_score, am.dcg_score])
def test_ranking_within_rows_stays_under_32_mb(cores, function):
    y, score = Y.reshape(-1, 10), SCORE.reshape(-1, 10)
    assert peak_memory(function, y, score, mask=y[:, 0] < 2) < 32e6


@pytest.mark.parametrize("weighted", [False, True])
def test_many_classes_stay_under_32_mb_and_their_counts(cores, weighted):
    y = np.random.default_rng(0).permutation(4_000_000) % 100_000
    weights = {"sample_weight": np.ones(len(y), np.float32)} if weighted else {}
    f1 = partial(am.f1_score, y, y[::-1], average="macro", **weights)
    f1()  # The plan, with its tuple of classes, is made once.
    assert peak_memory(f1) < 32e6 + 4 * 8 * 100_000


def test_an_error_on_any_thread_reaches_the_caller(cores):
    with pytest.raises(ZeroDivisionError):
        threads.parallel_map(lambda x: np.sort(SCORE[:50_000]).size // x, range(-20, 20))
    nested = threads.parallel_map(lambda x: threads.parallel_map(abs, [-x, x]), range(20))
    assert nested == [[x, x] for x in range(20)]


def test_work_that_busy_helpers_never_took_up_holds_no_arrays(cores):
    cores.setenv(threads.SETTING, "2")

    def nested(_):
        results = threads.parallel_map(np.ones, [1, 2])
        alive = weakref.ref(results[0])
        del results
        return alive()

    assert threads.parallel_map(nested, range(50)) == [None] * 50


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("misplaced", [None, 70_001])
def test_scores_that_are_sorted_already(monkeypatch, step, misplaced):
    score = np.sort(SCORE[:300_000].round(3) + SCORE[:300_000] / 1e4)[::step].copy()
    if misplaced:
        score[misplaced] = 0.5
    y, order = Y[:300_000], np.random.default_rng(0).permutation(300_000)
    expected = am.roc_auc_score(y[order], score[order])
    if not misplaced:
        monkeypatch.setattr("arraymetrics.backends.numpy.sorting._Keys", None)
    assert am.roc_auc_score(y, score) == pytest.approx(expected, 1e-12)


def test_every_float16_is_widened_exactly():
    from arraymetrics.backends.numpy.halves import from_float16

    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for x in (every, every[np.isfinite(every)], every[~np.isnan(every) & (every != np.inf)]):
        np.testing.assert_array_equal(from_float16(x), x.astype(np.float32), strict=True)


@pytest.mark.backends("torch")
def test_bfloat16_tensors_are_not_copied_whole(lib, cores):
    logits = lib.xp.randn(16, 65, 20_000, generator=lib.xp.Generator().manual_seed(0)).bfloat16()
    y, perplexity = (
        lib.xp.arange(16 * 64).reshape(16, 64),
        partial(am.perplexity, num_classes=20_000),
    )
    expected = lib.xp.nn.functional.cross_entropy(logits[:, 1:].double().mT, y).exp()
    cores.setattr(lib.xp.Tensor, "float", None)
    assert float(perplexity(y, logits=logits[:, 1:])) == pytest.approx(float(expected), 1e-6)
    assert peak_memory(lambda: float(perplexity(y, logits=logits[:, 1:]))) < 32e6


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_sparse_group_keys(dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    ends = np.array([info.min, info.max], dtype)
    keys = np.union1d(ends, rng.integers(*ends, 30_000, dtype))
    ids = np.resize(rng.permutation(len(keys)), len(Y))
    actual = am.MetricSet([am.mean_absolute_error])(Y, SCORE, groups=keys[ids])
    expected = am.MetricSet([am.mean_absolute_error], num_groups=len(keys))(Y, SCORE, groups=ids)
    np.testing.assert_array_equal(actual["groups"], keys)
    np.testing.assert_allclose(
        actual["mean_absolute_error"], expected["mean_absolute_error"], 1e-12
    )


@pytest.mark.parametrize("first", [0, 1])
def test_masked_labels_are_counted_without_being_gathered(first):
    """They are counted as class 0, if there is one, and taken off again."""
    y, p = np.random.default_rng(0).integers(first, 5, (2, 300_000), np.uint8)
    y[::7] = p[::14] = 255
    expected = am.confusion_matrix(y[y < 255], p[y < 255])
    np.testing.assert_array_equal(am.confusion_matrix(y, p, mask=y < 255), expected)
    p[1] = 9
    with pytest.raises(ValueError, match="y_pred"):
        am.confusion_matrix(y, p, mask=y < 255, num_classes=5)

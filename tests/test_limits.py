"""Past a stated size a call is refused before it allocates. Below, it takes what the job needs."""

import gc
import tracemalloc
from functools import partial

import numpy as np
import pytest

import arraymetrics as am
from arraymetrics.backends.numpy import NumPyBackend

from .backends import assert_close
from .test_host import peak_memory, run
from .test_meaning import MACRO, OVR, alone

FOUR = np.arange(4)
TOO_LARGE = {
    "100 x 1,048,576 x 2": lambda: OVR(FOUR, logits=np.zeros((4, 100)), bins=2**20),
    "100,000 x 1,000 x 2": lambda: alone(MACRO, num_classes=1000, num_groups=10**5)(
        FOUR, FOUR, groups=FOUR
    ),
    "100,000 x 1,000 x 1,000": lambda: alone(
        am.confusion_matrix, num_classes=1000, num_groups=10**5
    ).init(FOUR, FOUR),
    "1,000,000 x 500": lambda: alone(am.r2_score, num_groups=10**6)(
        *np.ones((2, 4, 500)), groups=FOUR
    ),
    "classes than the limit of 5,000,000": lambda: MACRO(FOUR, FOUR, num_classes=10**7),
    "limit of 5,000,000": lambda: am.matthews_corrcoef(FOUR, FOUR, num_classes=10**15),
    "limit of 8,192": lambda: am.confusion_matrix(FOUR, FOUR, num_classes=10**6),
    "groups than the limit of 20,000,000": lambda: alone(am.max_error, num_groups=10**9),
    "limit of 2,000,000,000 entries": lambda: alone(am.roc_auc_score, capacity=10**10).init(
        FOUR, y_score=FOUR
    ),
    "at most 1,048,576": lambda: am.calibration_error([0, 1], [0.5, 0.5], n_bins=10**9),
}


@pytest.mark.parametrize(("message", "call"), TOO_LARGE.items(), ids=TOO_LARGE)
def test_refusals_come_before_allocation(message, call):
    def refused():
        with pytest.raises(ValueError, match=message):
            call()
        return 0

    assert peak_memory(refused) < 8e6


def test_declared_classes_cost_no_more_than_their_counts():
    assert peak_memory(am.accuracy_score, FOUR, FOUR, num_classes=10**15) < 1e6
    assert peak_memory(am.roc_auc_score, FOUR % 2, FOUR, num_classes=2) < 1e6
    assert peak_memory(MACRO, FOUR, FOUR, num_classes=10**6) < 20 * 8 * 10**6


def test_memory_grows_smoothly_with_the_classes_of_many_groups():
    groups = np.arange(200_000) % 20_000

    def peak(classes):
        metrics, y = alone(MACRO, num_classes=classes, num_groups=20_000), groups % classes
        return peak_memory(lambda: metrics(y, y, groups=groups)["m"].mean())

    peaks = [peak(classes) for classes in (4, 8, 32, 33)]
    assert peaks == sorted(peaks)


def refusal(function, *args):
    with pytest.raises(ValueError, match="continuous"):
        function(*args)
    return 0


@pytest.mark.slow
def test_awkward_inputs_stay_under_32_mb():
    rng = np.random.default_rng(0)
    y, labels = rng.random(10**7), rng.integers(0, 5, 10**7)
    swapped, cells = y.astype(">f8"), y.reshape(-1, 2)
    for groups in (labels, labels * 10**12, labels / 4, labels.astype("M8[D]")):
        metrics = alone(am.mean_squared_error)
        assert peak_memory(lambda m=metrics, g=groups: m(y, y, groups=g)["m"].sum()) < 32e6
    assert peak_memory(am.r2_score, swapped, swapped[::-1]) < 32e6
    assert peak_memory(am.r2_score, swapped.reshape(100, -1, 2), y.reshape(100, -1, 2)) < 32e6
    assert peak_memory(partial(am.r2_score, mask=cells > 0.1), cells, cells) < 32e6
    for function in (MACRO, am.accuracy_score, am.f1_score, am.confusion_matrix):
        assert peak_memory(refusal, function, y, y) < 32e6
    many = np.resize(labels.astype(np.uint8), 5 * 10**7)
    assert peak_memory(MACRO, many, many, ignore_index=4) < 32e6


def test_large_awkward_inputs_give_the_plain_values():
    rng = np.random.default_rng(0)
    y, p, groups = *rng.random((2, 1_200_000)), rng.integers(0, 5, 1_200_000)
    metrics = am.MetricSet([am.r2_score, am.median_absolute_error])
    for mask in (None, p > 0.2):
        expected = am.MetricSet(metrics.metrics, num_groups=5)(y, p, groups=groups, mask=mask)
        actual = metrics(
            y.astype(">f8"), p.astype(">f8"), groups=(groups * 10**9).astype(">i8"), mask=mask
        )
        assert actual.pop("groups").tolist() == [k * 10**9 for k in range(5)]
        assert_close(actual, expected, 1e-12)
    state = metrics.update(None, y.astype(">f8"), p)
    assert_close(metrics.compute(state), metrics(y, p), 1e-12)
    kept = groups != 4
    assert MACRO(groups, groups // 2, ignore_index=4) == MACRO(groups[kept], groups[kept] // 2)


@pytest.mark.parametrize("text", [False, True])
def test_caches_are_bounded_by_bytes(text):
    rng = np.random.default_rng(0)
    tracemalloc.start()
    for _ in range(16):
        ids = rng.choice(10**12, 20_000, replace=False)
        ids = ids.astype(str).tolist() if text else ids
        assert MACRO(ids, ids) == 1
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 24e6


@pytest.mark.backends("numpy", "torch")
def test_filling_a_buffer_copies_it_once(lib, monkeypatch):
    metrics, append, addresses = (
        alone(am.median_absolute_error, capacity=1000),
        NumPyBackend.append,
        set(),
    )

    def watched(self, buffer, *rows):
        addresses.add(buffer.ctypes.data)
        return append(self, buffer, *rows)

    monkeypatch.setattr(NumPyBackend, "append", watched)
    states = [None]
    for row in range(50):
        states.append(metrics.update(states[-1], lib.array([float(row)]), lib.array([0.0])))
    assert len(addresses) == 3  # The truth, the predictions and the weights.
    branch = metrics.update(states[10], lib.array([-99.0] * 11), lib.array([0.0] * 11))
    assert [metrics.compute(x)["m"] for x in states[1:]] == [row / 2 for row in range(50)]
    assert metrics.compute(branch)["m"] == 99


def test_a_fork_during_another_threads_first_call():
    script = """
import os, signal, threading, numpy as np, arraymetrics as am
from arraymetrics.backends.numpy import attempts
inside, done, compile = threading.Event(), threading.Event(), attempts.reducing_kernel
def slowly(program, real, *args, **options):
    if real is np.float32 and not inside.is_set():
        inside.set()
        done.wait()
    return compile(program, real, *args, **options)
attempts.reducing_kernel, y = slowly, np.ones(9000, np.float32)
threading.Thread(target=am.mean_squared_error, args=(y, y)).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(20)
    os._exit(am.mean_absolute_error(y, 3 * y) != 2)
print(os.wait()[1])
done.set()
"""
    assert run(script) == "0\n"

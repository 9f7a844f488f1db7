"""Kernels that try float32 first: their values, their way back to float64, and their code."""

import re
from functools import partial

import numpy as np
import pytest

import arraymetrics as am

from ..backends import CUDA, assert_close
from ..cases import each_case, is_fixed
from ..test_laws import padded
from . import nvrtc
from .stand_in import machine, watched

pytestmark = [pytest.mark.backends(*CUDA), pytest.mark.filterwarnings("ignore::UserWarning")]
emulated = pytest.mark.backends("cuda-emulated")


@pytest.fixture(autouse=True)
def as_for_long_input(monkeypatch):
    monkeypatch.setattr("arraymetrics.backends.cupy.recording.MANY_ENTRIES", 0)


def in_float64(data):
    return {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in data.items()}


@each_case(lambda case: is_fixed(case) and not case.metric.keeps_rows)
def test_every_sum(lib, case):
    data = case.data(np.float32)
    if not any(x.dtype == np.float32 for x in data.values()):
        data = case.weighted(data, np.linspace(0.5, 2, len(data["y_true"]), dtype=np.float32))
    assert_close(case(lib.arrays(padded(data))), case(data), 1e-6, bounded=case.bounded)


@pytest.mark.parametrize("scale", [1e-44, 1e-37, 1e-25, 1e-20, 1, 1e20, 4e37])
def test_a_block_that_leaves_the_range_goes_again(lib, scale):
    """The other blocks are exact, so that they do not hide it."""
    y, p = np.ones((2, 5000), np.float32)
    y[3000:3003], p[3000:3003] = np.array([[8, -6, 3], [7, 8, 1]]) * scale
    functions = [am.mean_squared_error, am.max_error, am.symmetric_mean_absolute_percentage_error]
    for function in functions:
        expected = function(y.astype(float), p.astype(float))
        assert_close(function(lib.array(y), lib.array(p)), expected, 1e-6, bounded=False)


@pytest.mark.parametrize("classes", [2, 10, 100, 1000, 20_000])
@pytest.mark.parametrize("lead", [0, 5, 120])
def test_confident_logits_keep_their_loss(lib, classes, lead):
    rng = np.random.default_rng(classes)
    data = {"y_true": rng.integers(0, classes, 5), "logits": np.zeros((5, classes), np.float32)}
    data["logits"] += np.float32(0.1) * (np.arange(classes) % 2)
    data["logits"][np.arange(5), data["y_true"]] += lead
    expected = am.log_loss(**in_float64(data))
    assert_close(am.log_loss(**lib.arrays(data)), expected, 1e-6, bounded=False)


def test_subnormal_logits_do_not_tie(lib):
    logits = lib.array([[0, 1e-44], [1e-43, 2e-43]], np.float32)
    assert (
        float(am.MetricSet([am.accuracy_score])(lib.array([1, 1]), logits=logits)["accuracy_score"])
        == 1
    )


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "missing"), (np.inf, "infinit"), (-1e-44, "")])
def test_bad_values_are_named(lib, bad, cause):
    p = np.full(3000, 0.5, np.float32)
    p[2500] = bad
    with pytest.raises(ValueError, match=f"^y_proba .*{cause}"):
        am.log_loss(lib.array(np.arange(3000) % 2), lib.array(p))


def logits_data(lib, classes, rows=64):
    rng = np.random.default_rng(0)
    data = {"y_true": rng.integers(0, classes, rows), "logits": rng.normal(size=(rows, classes))}
    return lib.arrays(data | {"logits": data["logits"].astype(np.float32)})


@emulated
def test_usual_rows_are_read_once(lib):
    y, p = np.random.default_rng(0).normal(size=(2, 4096)).astype(np.float32)
    data = lib.arrays({"y_true": y, "y_pred": p})
    with watched() as events:
        am.mean_squared_error(**data)
    assert events.count("arraymetrics_rows") == 2
    assert all(x.bytes_read == x.nbytes for x in data.values())


def float32_kernel(call, monkeypatch):
    monkeypatch.setattr(machine, "kernels", set())
    call()
    (kernel,) = (x for x in machine.kernels if "bool lost" in x.code)
    return kernel


@emulated
def test_the_log_loss_of_ten_logits_is_short(lib, monkeypatch):
    """A thread takes a whole row, so one turn of the longest loop is the work for a row."""
    kernel = float32_kernel(partial(am.log_loss, **logits_data(lib, 10)), monkeypatch)
    assert "LANES = 1;" in kernel.code
    loop = nvrtc.longest_loop(kernel.code, kernel.options)
    assert 100 < len(loop) < 400
    assert 0 < sum(".f64" in line for line in loop) < 20


@emulated
@pytest.mark.parametrize("classes", [10, 100, 1000, 50_257])
def test_no_kernel_spills(lib, monkeypatch, classes):
    functions = [am.log_loss, am.accuracy_score, am.brier_score_loss, am.top_k_accuracy_score]
    monkeypatch.setattr(machine, "kernels", set())
    for metrics in (functions[:1], functions):
        am.MetricSet(metrics, num_classes=classes)(**logits_data(lib, classes, 2))
    for kernel in machine.kernels:
        log = nvrtc.compiled(kernel.code, (*kernel.options, "--ptxas-options=-v"))[1]
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}

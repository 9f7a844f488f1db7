"""Every case against scikit-learn in float64, and against exact fractions."""

import inspect

import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

import arraymetrics as am
from arraymetrics.backends.numpy import NumPyBackend

from . import data as d
from .backends import CUDA, JAX, JAX_DEVICE, assert_close
from .cases import CASES, ROWS, each_case, in_scikit_learn

# These take no rows of predictions, or another function, and have test files of their own.
NOT_IN_THE_TABLE = {"auc", "metric_at_thresholds"}


def metric_names():
    functions = (getattr(am, name) for name in am.__all__)
    return {f.__name__ for f in functions if inspect.isfunction(f) and ".metrics." in f.__module__}


def test_every_metric_has_a_row():
    assert metric_names() - NOT_IN_THE_TABLE == {case.name for case in CASES}


@pytest.mark.parametrize(
    "name", sorted(metric_names() & {*dir(sklearn.metrics), *dir(sklearn.metrics.cluster)})
)
def test_signature_extends_scikit_learns(name):
    ours = inspect.signature(getattr(am, name)).parameters
    for position, theirs in enumerate(inspect.signature(in_scikit_learn(name)).parameters.values()):
        if theirs.default != "deprecated":
            assert ours[theirs.name].kind == theirs.kind
            assert theirs.default is theirs.empty or repr(ours[theirs.name].default) == repr(
                theirs.default
            )
            assert theirs.kind is theirs.KEYWORD_ONLY or list(ours)[position] == theirs.name


@each_case()
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_reference(lib, case, dtype, weighted):
    dtype = np.float32 if lib.float is np.float32 else dtype
    data = case.data(dtype)
    if weighted:
        data = case.weighted(data, np.random.default_rng(1).uniform(0.1, 3, ROWS).astype(dtype))
    expected = case.scikit_learn(data)
    expected = case.exact(data) if expected is NotImplemented else expected
    actual = case(lib.arrays(data))
    assert_close(actual, expected, 1e-6 if dtype is np.float32 else 1e-12, bounded=case.bounded)
    for x in actual if isinstance(actual, tuple) else [actual]:
        assert x is None or isinstance(x, dict) or lib.owns(x)


@each_case(lambda case: case.result in ("fixed", "per row"))
@pytest.mark.backends(*JAX)
def test_reference_under_jit(lib, case):
    weights = np.random.default_rng(1).uniform(0.1, 3, ROWS).astype(lib.float)
    data = case.weighted(case.data(lib.float), weights)
    actual = lib.ways(case.traced)[1](data)
    assert_close(actual, case.exact(data), lib.tolerance, bounded=case.bounded)


@pytest.mark.backends(*JAX_DEVICE, "torch-device", "strict", *CUDA)
def test_a_device_does_its_own_work(lib, monkeypatch):
    monkeypatch.setattr(NumPyBackend, "run", None)
    y, p = lib.array([1.0, 2.0, 4.0]), lib.array([1.0, 3.0, 6.0])
    metrics = am.MetricSet([am.mean_absolute_error, am.median_absolute_error])
    for values in (metrics(y, p), metrics.compute(metrics.update(None, y, p))):
        assert_close(tuple(values.values()), (1, 1), lib.tolerance)


@each_case()
@pytest.mark.filterwarnings("ignore::arraymetrics.UndefinedMetricWarning")  # Of so few rows.
@given(
    seed=st.integers(0, 2**16),
    extra=st.integers(0, 6),
    weights=st.lists(st.integers(1, 9), min_size=1, max_size=7),
)
def test_exact_fractions(lib, case, seed, extra, weights):
    rows = extra + (80 if case.kind is d.many_classes else 8)
    data = case.weighted(case.data(lib.float, rows, seed), np.resize(weights, rows))
    assert_close(case(lib.arrays(data)), case.exact(data), lib.tolerance, bounded=case.bounded)

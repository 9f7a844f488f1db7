"""The ways by which rows can reach a set of metrics. All must agree, in values and in refusals."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from .backends import assert_close, to_numpy


def _placed(lib, data):
    """Numbers go to the library under test. Text and frames stay on the host."""
    plain = {name: np.asarray(x) for name, x in data.items() if isinstance(x, list | np.ndarray)}
    numbers = {name: x for name, x in plain.items() if x.dtype.kind in "biuf"}
    return data | lib.arrays(numbers)


def _halves(lib, data):
    middle = len(data["y_true"]) // 2
    for rows in (slice(middle), slice(middle, None)):
        yield _placed(lib, {name: x[rows] for name, x in data.items()})


def one_shot(lib, metrics, data):
    return metrics(**_placed(lib, data))


def streamed(lib, metrics, data):
    first, second = _halves(lib, data)
    return metrics.compute(metrics.update(metrics.update(None, **first), **second))


def merged(lib, metrics, data):
    return metrics.compute(metrics.merge(*(metrics.update(None, **x) for x in _halves(lib, data))))


def resumed(lib, metrics, data):
    first, second = _halves(lib, data)
    with tempfile.TemporaryDirectory() as folder:
        metrics.save(metrics.update(None, **first), Path(folder, "state"))
        state = metrics.load(Path(folder, "state"), xp=None if lib.device else lib.xp)
    return metrics.compute(metrics.update(state, **second))


def jitted(lib, metrics, data):
    placed = _placed(lib, data)
    traced = {name: x for name, x in placed.items() if x is not data[name]}
    values = lib.ways(lambda traced: metrics(**placed | traced))[1](traced)
    return {name: values[name] for name in metrics.metrics}  # JAX sorts the keys.


def routes(lib, data):
    can_trace = lib.is_jax and any(x is not data[n] for n, x in _placed(lib, data).items())
    return [one_shot, streamed, merged, resumed, *[jitted] * can_trace]


def assert_gives(lib, metrics, data, *expected, but=(), tolerance=None):
    for route in (x for x in routes(lib, data) if x not in but):
        values = tuple(route(lib, metrics, data).values())
        assert_close(values, expected, tolerance or lib.tolerance)


def assert_refuses(lib, metrics, data, message, *, but=()):
    """Under a trace, a value that is NaN or -1 stands for the error."""
    for route in (x for x in routes(lib, data) if x not in but):
        if route is not jitted:
            with pytest.raises(ValueError, match=message):
                route(lib, metrics, data)
            continue
        try:
            values = [to_numpy(x) for x in route(lib, metrics, data).values()]
        except ValueError:
            continue
        assert all(np.isnan(x).all() or (x == -1).all() for x in values)

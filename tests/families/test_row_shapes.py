"""Metrics of one's own that say what a row is, or that hand whole rows to another function."""

from functools import partial

import numpy as np
import pytest
from array_api_compat import array_namespace

import arraymetrics as am
from arraymetrics.formulas import map_rows

from ..backends import JAX, TORCH, assert_close
from .streams import streamed


@am.metric(best="lowest", row_ndim=2)
def worst_pixel(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    return xp.mean(xp.max(xp.abs(y_true - y_pred), axis=-1))


@am.metric(best="lowest", row_ndim=0)
def nearest_member(y_true, members):
    xp = array_namespace(y_true, members)
    return xp.mean(xp.min(xp.abs(members - y_true[:, None]), axis=-1))


def steps_along(axis):
    def squared_steps(x):
        xp = array_namespace(x)
        return xp.sum(xp.diff(x, axis=axis) ** 2, axis=(1, 2))

    return squared_steps


@am.metric(best="lowest", row_ndim=2)
def roughness(y_true, y_pred, *, axis=1):
    return array_namespace(y_true).mean(map_rows(steps_along(axis), y_true - y_pred))


@am.metric(best="lowest", row_ndim=2)
def anisotropy(y_true, y_pred):
    down, across = (map_rows(steps_along(axis), y_true - y_pred) for axis in (1, 2))
    return array_namespace(y_true).mean(down - across)


X, Y = np.random.default_rng(0).integers(0, 64, (2, 6, 4, 5)) / 8


def test_a_row_is_the_trailing_axes(lib):
    weights = np.array([[1, 0, 2], [3, 1, 1]])
    expected = np.average(np.abs(X - Y).max(axis=(1, 2)), weights=weights.ravel())
    x, y = (lib.array(z.reshape(2, 3, 4, 5)) for z in (X, Y))
    for call in lib.ways(lambda x, y, w: worst_pixel(x, y, sample_weight=w)):
        assert_close(call(x, y, lib.array(weights)), expected, lib.tolerance)
    assert_close(worst_pixel(lib.array(X[0]), lib.array(Y[0])), np.abs(X - Y)[0].max(), 0)


def test_each_entry_is_a_row_beside_data_with_an_axis_more(lib):
    y, mask = X[..., 0], X[..., 1] > 2
    actual = nearest_member(lib.array(y), lib.array(Y), mask=lib.array(mask))
    assert_close(actual, np.abs(Y - y[..., None]).min(axis=-1)[mask].mean(), lib.tolerance)


def test_mapped_rows_have_their_axes_again(lib):
    down, across = (steps_along(axis)(X - Y).mean() for axis in (1, 2))
    metrics = am.MetricSet([roughness, anisotropy])
    for call in lib.ways(lambda x, y: metrics(x, y)):
        expected = {"roughness": down, "anisotropy": down - across}
        assert_close(call(lib.array(X), lib.array(Y)), expected, lib.tolerance)
    assert_close(roughness(lib.array(X), lib.array(Y), axis=2), across, lib.tolerance)


def test_mapped_functions_that_look_alike_stay_apart():
    metrics = am.MetricSet({"down": roughness, "across": partial(roughness, axis=2)})
    expected = {"down": steps_along(1)(X - Y).mean(), "across": steps_along(2)(X - Y).mean()}
    assert_close(metrics(X, Y), expected, 1e-12)

    @am.metric(row_ndim=2)
    def brightening(y_true, y_pred):
        xp = array_namespace(y_true, y_pred)
        before = map_rows(lambda x, y: x.sum(axis=(1, 2)), y_true, y_pred)
        after = map_rows(lambda x, y: y.sum(axis=(1, 2)), y_true, y_pred)
        return xp.mean(after) / xp.mean(before)

    assert_close(brightening(X, Y), Y.sum() / X.sum(), 1e-12)


def test_rows_of_equal_size_and_another_shape_are_not_confused(lib):
    pairs = [(X, Y), (X.reshape(6, 5, 4), Y.reshape(6, 5, 4)), (X[:1, :2], Y[:1, :2])]
    batches = [lib.arrays({"y_true": x, "y_pred": y}) for x, y in pairs]
    expected = np.concatenate([steps_along(1)(x - y) for x, y in pairs]).mean()
    actual = streamed(am.MetricSet([roughness]), *batches)
    assert_close(actual, {"roughness": expected}, lib.tolerance)


def test_many_blocks_of_rows():
    x = np.random.default_rng(0).random((30_000, 4, 5))
    assert_close(roughness(x, x[::-1]), steps_along(1)(x - x[::-1]).mean(), 1e-12)


def test_map_rows_works_on_real_arrays():
    assert roughness.__wrapped__(X, Y) == steps_along(1)(X - Y).mean()


@pytest.mark.parametrize("function", [worst_pixel, roughness, anisotropy])
def test_the_laws_hold(function):
    assert am.testing.check_metric(function, y_true=X, y_pred=Y) is None


@pytest.mark.backends(*JAX, *TORCH)
def test_gradients_pass_through_mapped_rows(lib):
    steps = np.pad(np.diff(Y - X, axis=1), [(0, 0), (1, 1), (0, 0)])
    x, y = lib.array(X), lib.array(Y)
    if lib.is_jax:
        gradient = __import__("jax").grad(roughness, 1)(x, y)
    else:
        (gradient,) = lib.xp.autograd.grad(roughness(x, y.requires_grad_()), y)
    assert_close(gradient, -2 * np.diff(steps, axis=1) / 6, lib.tolerance)


@pytest.mark.parametrize(
    "function",
    [np.sum, lambda x: x[:, 0], lambda x: x[:1, 0, 0]],
    ids=["one number", "several each", "one row"],
)
def test_a_mapped_function_must_give_one_value_for_each_row(function):
    @am.metric(row_ndim=2)
    def mistaken(y_true):
        return array_namespace(y_true).mean(map_rows(function, y_true))

    with pytest.raises(ValueError, match="each row"):
        mistaken(X)


@pytest.mark.parametrize("row_ndim", [-1, 1.5, "2"])
def test_row_ndim_must_count_axes(row_ndim):
    with pytest.raises(ValueError, match="row_ndim"):
        am.metric(row_ndim=row_ndim)(worst_pixel.__wrapped__)(X, Y)


def test_a_mask_is_of_whole_rows():
    with pytest.raises(ValueError, match=r"its rows have shape \(6,\)"):
        worst_pixel(X, Y, mask=X > 1)

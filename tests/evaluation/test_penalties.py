from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from sklearn.linear_model import Lasso, Ridge

import arraymetrics as am

from ..backends import JAX, assert_close, to_numpy

Layer = namedtuple("Layer", "kernel bias")
PENALTIES = (am.l1_penalty, am.l2_penalty, am.elastic_net_penalty)


def tree(lib):
    layer = Layer(lib.array([[3.0, 0], [-4, 1]], np.float32), None)
    return {"layers": [layer, lib.array(np.zeros(0))], "last": OrderedDict(scale=lib.array(-2.0))}


def test_penalties_of_a_tree(lib):
    def penalties(params, strength):
        mixed = am.elastic_net_penalty(params, strength, l1_ratio=0.25)
        return am.l1_penalty(params, strength), am.l2_penalty(params, strength), mixed

    for way in lib.ways(penalties):
        values = way(tree(lib), 0.5)
        assert all(map(lib.owns, values))
        assert_close(values, (5, 15, 12.5), lib.tolerance)


def test_narrow_dtypes_neither_wrap_nor_drift(lib):
    assert float(am.l1_penalty(lib.array([-128, 127], np.int8))) == 255
    assert float(am.l2_penalty(lib.array([-128, 127], np.int8))) == 128**2 + 127**2
    if lib.name != "strict":
        assert float(am.l2_penalty(lib.array([300], np.float16))) == 90_000
    tenths = lib.array(np.full(10**6, 0.1), np.float32)
    assert_close(am.l1_penalty(tenths), 1e6 * float(np.float32(0.1)), lib.tolerance)


def test_a_projection_keeps_the_tree(lib):
    for way in lib.ways(am.project_l1_ball):
        params = tree(lib)
        result = way(params, 4.5)
        (kernel, bias), empty = result["layers"]
        assert_close(
            (kernel, result["last"]["scale"]), ([[1.5, 0], [-2.5, 0]], -0.5), lib.tolerance
        )
        assert (type(result["layers"][0]), type(result["last"])) == (Layer, OrderedDict)
        assert (bias, empty.shape, kernel.dtype) == (None, (0,), params["layers"][0].kernel.dtype)
        assert lib.owns(kernel)


@pytest.mark.parametrize(
    ("w", "radius", "expected"),
    [
        ([0.1, -0.2], 1, [0.1, -0.2]),
        ([0.1, -0.2], np.inf, [0.1, -0.2]),
        ([0.0, 0.0], 0, [0, 0]),
        ([3.0, -3.0], 0, [0, 0]),
        ([2.0, -2.0, 2.0], 3, [1, -1, 1]),
        ([1e20, 5.0], 1, [1, 0]),
        ([3, -1], 3, [2.5, -0.5]),
    ],
)
def test_projection_corners(lib, w, radius, expected):
    assert_close(am.project_l1_ball(lib.array(w), radius), np.array(expected), lib.tolerance)


def test_a_projection_is_the_nearest_point(lib):
    w = np.random.default_rng(0).normal(size=5000).astype(lib.float)
    projected = to_numpy(am.project_l1_ball(lib.array(w), 500)).astype(np.float64)
    assert np.abs(projected).sum() == pytest.approx(500, rel=lib.tolerance)
    # No corner of the ball lies at an acute angle from the step that was taken.
    step = w - projected
    assert 500 * np.abs(step).max() == pytest.approx(step @ projected, rel=lib.tolerance)


def test_iterators_anywhere_in_a_tree_are_projected(lib):
    result = am.project_l1_ball({"model": iter([lib.array([3.0, -1.0])])}, 3)
    assert_close(tuple(result["model"]), ([2.5, -0.5],), lib.tolerance)


def test_a_subclass_of_dict_is_a_container_and_keeps_its_type(lib):
    class Params(dict):
        pass

    params = Params(w=lib.array([3.0, -1.0]))
    assert float(am.l1_penalty(params)) == 4
    assert type(am.project_l1_ball(params)) is Params


@pytest.mark.parametrize("size", [10, 10**5, 3 * 10**6])
def test_leaves_of_any_size_and_dtype_add_up_in_float64(size):
    params = [np.full(size, -0.1, np.float32), np.zeros((0, 3)), np.full((1, size), -128, np.int8)]
    tenth = float(np.float32(0.1))
    assert am.l1_penalty(params) == pytest.approx(size * (tenth + 128), rel=1e-12)
    assert am.l2_penalty(params) == pytest.approx(size * (tenth**2 + 128**2), rel=1e-12)


def test_plain_numbers():
    assert am.l1_penalty([1, -2.5], 2) == 7
    assert am.project_l1_ball([3, -1.0], 3) == [2.5, -0.5]


def regression(lib):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 6))
    y = x @ [2, -1, 0.5, 0, 0, 0] + rng.normal(0, 0.5, 60)
    return x, y, lambda w: am.mean_squared_error(lib.array(y), lib.array(x) @ w)


def descend(objective, steps, rate, after=lambda w: w):
    import jax

    def step(number, w):
        return after(w - rate(number) * jax.grad(objective)(w))

    return jax.lax.fori_loop(0, steps, step, jax.numpy.zeros(6))


@pytest.mark.backends(*JAX)
def test_descent_reaches_ridge(lib):
    x, y, loss = regression(lib)
    w = descend(lambda w: loss(w) + am.l2_penalty(w, 0.3), 300, lambda _: 0.1)
    assert_close(w, Ridge(alpha=0.3 * 60, fit_intercept=False).fit(x, y).coef_, 1e-5)


@pytest.mark.backends(*JAX)
def test_descent_reaches_the_lasso_by_penalty_and_by_constraint(lib):
    x, y, loss = regression(lib)
    lasso = Lasso(alpha=0.3 / 2, fit_intercept=False, tol=1e-12).fit(x, y).coef_
    w = descend(lambda w: loss(w) + am.l1_penalty(w, 0.3), 3000, lambda n: 0.1 * 0.997**n)
    assert_close(w, lasso, 1e-4)
    w = descend(loss, 300, lambda _: 0.1, lambda w: am.project_l1_ball(w, np.abs(lasso).sum()))
    assert_close(w, lasso, 1e-5)
    assert (to_numpy(w) == 0).tolist() == (lasso == 0).tolist()
    assert (lasso == 0).any()


@pytest.mark.backends(*JAX, "torch")
def test_gradients_and_zero_at_zero(lib):
    for penalty, expected in zip(PENALTIES, ([-2, 0, 2], [-12, 0, 2], [-7, 0, 2]), strict=True):
        w = lib.array([-3.0, 0.0, 0.5])
        if lib.is_jax:
            gradient = __import__("jax").grad(penalty)(w, 2.0)
        else:
            penalty(iter([w.requires_grad_()]), 2.0).backward()
            gradient = w.grad
        assert to_numpy(gradient).tolist() == expected


@pytest.mark.backends("jax32")
@pytest.mark.parametrize("radius", [2.0, 100.0])
def test_flax_parameters_against_optax(radius):
    import jax
    import optax
    from flax import core, linen, nnx

    dense = linen.Dense(3).init(jax.random.key(0), np.ones((1, 4), np.float32))
    state = nnx.state(nnx.Linear(4, 3, rngs=nnx.Rngs(0)), nnx.Param)
    for params in (core.freeze(dense), state):
        params = jax.tree.map(lambda x: x + 0.01, params)
        assert_close(am.l1_penalty(params), optax.tree.norm(params, ord=1), 1e-6)
        results = []
        for project in (am.project_l1_ball, optax.projections.projection_l1_ball):
            slope = jax.jit(jax.grad(lambda p, f=project: am.l2_penalty(f(p, radius))))
            results.append(jax.tree.flatten([project(params, radius), slope(params)]))
        assert results[0][1] == results[1][1]
        assert_close(tuple(results[0][0]), tuple(results[1][0]), 1e-6)


@pytest.mark.parametrize("function", [*PENALTIES, am.project_l1_ball])
def test_bad_values_raise_or_are_nan_when_traced(lib, function):
    eager, *jitted = lib.ways(function)
    for w, setting, message in [
        ([1, np.nan], 1.0, "params holds NaN"),
        ([1, np.inf], 0.0, "params holds NaN"),
        ([1.0, 2.0], -1.0, "at least 0"),
        ([1.0, 2.0], np.nan, "at least 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            eager(lib.array(w), setting)
        assert all(np.isnan(way(lib.array(w), setting)).all() for way in jitted)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"params": {}}, "no arrays"),
        ({"params": {"name": "dense"}}, "real numbers"),
        ({"params": np.array([1j])}, "real numbers"),
        ({"strength": [1, 2]}, "strength must be a single number"),
        ({"strength": None}, "strength must be a single number"),
        ({"l1_ratio": 1.5}, "l1_ratio must be between 0 and 1"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        am.elastic_net_penalty(**{"params": np.ones(2)} | changes)

"""First and second derivatives, under JAX and torch, against differences of NumPy's values."""

import io
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import scipy.special

import arraymetrics as am

from . import data as d
from .backends import TORCH, assert_close, to_numpy
from .cases import each_case

pytestmark = [
    pytest.mark.backends("jax64", *TORCH),
    pytest.mark.filterwarnings("ignore:Some rows of y_proba", "ignore:y_true holds 0"),
]


def slope_and_curvature(lib, function, x, direction):
    """Along a direction, by automatic differentiation, through the whole gradient."""
    if lib.is_jax:
        import jax

        gradient, change = jax.jit(partial(jax.jvp, jax.grad(function)))((x,), (direction,))
    else:
        x = lib.array(x).requires_grad_()
        (gradient,) = lib.xp.autograd.grad(function(x), x, create_graph=True)
        along = (gradient * lib.array(direction)).sum() + 0 * x.nansum()
        gradient, (change,) = gradient.detach(), lib.xp.autograd.grad(along, x)
    return tuple(np.sum(to_numpy(each) * direction) for each in (gradient, change))


def check(lib, function, x, *, step=1e-4, has_curvature=True):
    direction = np.random.default_rng(0).uniform(-1, 1, x.shape)

    def total(x):
        value = function(x)
        return value.sum() if hasattr(value, "sum") else value

    slope, curvature = slope_and_curvature(lib, total, x, direction)
    below, at, above = (total(x + k * step * direction) for k in (-1, 0, 1))
    assert_close(slope, (above - below) / (2 * step), 1e-5 if has_curvature else 1e-3)
    if has_curvature:
        assert_close(curvature, (above - 2 * at + below) / step**2, 1e-4)


def is_smooth(case):
    return case.metric.definition.smooth and case.result == "fixed"


@each_case(is_smooth)
def test_at_ordinary_points(lib, case):
    """With weights, and a masked row of NaN that must not leak."""
    rng, data = np.random.default_rng(0), case.data(np.float64, 12)
    y, p = data["y_true"], data[case.argument]
    p = p * rng.uniform(0.995, 1, p.shape) + rng.uniform(0.001, 0.002, p.shape)  # Off any kink.
    y = y + 0.37 if case.kind is d.tied_values else y
    p = p - 0.1 if case.kind is d.intervals else p  # Below the upper ends.
    p[5] = np.nan
    extras = {"mask": np.arange(12) != 5, "sample_weight": rng.uniform(1, 2, 12)}
    check(lib, lambda p: case(data | {"y_true": y, case.argument: p}, **extras), p, step=3e-5)


KINKED = ("absolute", "pinball", "root", "max_error", "hinge", "calibration")


@each_case(lambda case: is_smooth(case) and case.argument == "y_pred")
@pytest.mark.parametrize("exact", ["some rows", "all rows"])
def test_where_errors_are_zero(lib, case, exact):
    """At a kink the slope is the mean of its two sides, and there is no curvature."""
    data = case.data(np.float64, 12)
    y, p = data["y_true"], data["y_pred"]
    y = np.abs(y) + 1 + np.linspace(0, 0.1, y.size).reshape(y.shape)
    is_exact = (p > np.median(p)) | (exact == "all rows")
    p = np.where(is_exact, y if y.ndim == p.ndim else y[:, None], np.abs(p) + 0.6543)

    def function(p):
        return case(data | {"y_true": y, "y_pred": p})

    if exact == "all rows" and case.name == "peak_signal_noise_ratio":
        assert function(lib.array(p)) == np.inf  # It has a pole there, and so no slope.
    elif exact == "all rows" and any(word in case.name for word in ("median", "max")):
        slope, _ = slope_and_curvature(lib, lambda p: function(p).sum(), p, np.ones_like(p))
        assert slope == 0
    elif "median" not in case.name:
        is_kinked = any(word in case.name for word in KINKED)
        check(lib, function, p, has_curvature=not is_kinked)


@each_case(lambda case: is_smooth(case) and case.argument == "y_proba" and "calib" not in case.name)
@pytest.mark.parametrize("logits", ["zeros", "ties", "ordinary", "a class ruled out"])
def test_of_logits(lib, case, logits):
    y, p = case.data(np.float64, 12).values()
    z = {"zeros": 0 * p, "ties": np.round(3 * p) - 1}.get(logits, scipy.special.logit(p))
    if logits == "a class ruled out":
        has_no_share = y == 0 if y.shape == z.shape else np.arange(z.shape[1]) != y[:, None]
        if case.options.get("pos_label") != 0:
            z[tuple(np.argwhere(has_no_share)[0])] = -np.inf
    check(lib, lambda z: case.function(y, logits=z), z)


def test_at_the_joints_of_huber_and_hinge(lib):
    check(lib, partial(am.huber_loss, np.zeros(3)), np.array([1.0, -1, 0]), has_curvature=False)
    check(lib, partial(am.hinge_loss, [0, 1]), np.array([-1.0, 1]), has_curvature=False)


def test_the_curvature_of_binary_log_loss_at_zero(lib):
    for label in (0, 1):
        loss = partial(lambda label, z: am.log_loss([label], logits=z), label)
        assert slope_and_curvature(lib, loss, np.zeros(1), np.ones(1)) == (0.5 - label, 0.25)


def test_with_respect_to_the_truth_and_the_weights(lib):
    y, p = d.values(np.random.default_rng(0), 12)
    for function in (am.r2_score, am.pearson_corrcoef, am.explained_variance_score):
        check(lib, lambda y, f=function: f(y, p), y)
        check(lib, lambda w, f=function: f(y, p, sample_weight=w), np.abs(p) + 1)
    soft, z = d.soft_labels(np.random.default_rng(0), 12)
    check(lib, lambda soft: am.log_loss(soft, logits=z), (soft + z) / 2)


def test_through_groups_cells_and_points(lib):
    rng, groups = np.random.default_rng(0), np.arange(12) % 3
    y, p = d.outputs(rng, 12)
    metrics = am.MetricSet([am.r2_score, am.root_mean_squared_error], num_groups=4)
    check(lib, lambda p: sum(x[:3] for x in metrics(y, p, groups=groups).values()), p)
    mask = rng.random(y.shape) < 0.8
    check(lib, lambda p: am.r2_score(y, p, mask=mask), p)
    check(lib, lambda p: am.residuals(y, p) ** 2, p)
    check(lib, lambda x: am.auc(np.arange(12) ** 2, x), p[:, 0])


@pytest.mark.backends(*TORCH)
def test_a_torch_model_learns(lib):
    torch = lib.xp
    y, z = (
        torch.tensor([0, 2, 1, -100]),
        torch.randn(4, 3, 5, generator=torch.Generator().manual_seed(0)),
    )
    y = y[:, None].repeat(1, 5)
    ours, theirs = (z.clone().requires_grad_() for _ in range(2))
    (
        am.log_loss(y, logits=ours, class_axis=1, ignore_index=-100) + am.l2_penalty(ours, 0.1)
    ).backward()
    (torch.nn.functional.cross_entropy(theirs, y) + 0.1 * (theirs**2).sum()).backward()
    assert_close(ours.grad, theirs.grad, 1e-6)


@pytest.mark.backends(*TORCH)
def test_gradients_change_no_value_and_no_error(lib):
    y, p = d.class_probabilities(np.random.default_rng(0), 50)
    metrics = am.MetricSet(
        [am.log_loss, am.accuracy_score, partial(am.roc_auc_score, multi_class="ovr")]
    )
    plain, tracked = lib.array(p), lib.array(p).requires_grad_()
    values = metrics(y * 3, y_proba=tracked)
    assert values == metrics(y * 3, y_proba=plain)
    assert [x.requires_grad for x in values.values()] == [True, False, False]
    with lib.xp.no_grad():
        assert not am.log_loss(y, tracked).requires_grad
    with pytest.raises(ValueError, match="y_proba holds values outside"):
        am.log_loss(y, 9 * tracked)


@pytest.mark.backends(*TORCH)
@pytest.mark.parametrize("capacity", [None, 4])
def test_a_state_holds_no_graph_and_opens_with_weights_only(lib, capacity):
    p = lib.xp.tensor([1.0, 2.0], requires_grad=True)
    metrics = am.MetricSet([am.mean_absolute_error, am.median_absolute_error], capacity=capacity)
    state, file = metrics.update(None, [0, 0], p * 2), io.BytesIO()
    assert not any(x.requires_grad for x in (*state.totals.values(), *state.rows[0].values()))
    assert isinstance(deepcopy(state), am.State)
    lib.xp.save({"epoch": 1, "metrics": state}, file)
    loaded = lib.xp.load(io.BytesIO(file.getvalue()))["metrics"]
    assert list(metrics.compute(metrics.update(loaded, [0], p[:1] * 9)).values()) == [5, 4]


@pytest.mark.backends("torch")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_forward_mode_is_carried_and_torch_func_refused(lib):
    import torch
    from torch.autograd import forward_ad

    y, p = torch.tensor([1.0, 2.0]), torch.tensor([2.0, 5.0])
    with forward_ad.dual_level():
        loss = am.mean_squared_error(y, forward_ad.make_dual(p, torch.ones(2)))
        assert forward_ad.unpack_dual(loss).tangent == 4
    with pytest.raises(TypeError, match=r"torch\.func.*torch\.autograd\.grad"):
        torch.func.grad(lambda p: am.mean_squared_error(y, p))(p)

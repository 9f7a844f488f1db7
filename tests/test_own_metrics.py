"""A user's metric is a plain function, which is also its own reference."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn.linear_model
import sklearn.metrics
from array_api_compat import array_namespace

import arraymetrics as am
from arraymetrics.core.metric import declaration_of
from arraymetrics.core.plan import plan_for, task_for
from arraymetrics.formulas import covariance
from arraymetrics.inputs.batch import read_batch
from arraymetrics.inputs.task import NO_OPTIONS

from .backends import assert_close, to_numpy
from .cases import each_case
from .routes import assert_gives

on_numpy = pytest.mark.backends("numpy")

RNG = np.random.default_rng(0)
Y, PRICE = RNG.integers(8, 64, (2, 40)) / 8
PRED = Y + RNG.integers(-6, 7, 40) / 8
CLASSES = np.arange(40) % 4
LOGITS = RNG.permutation(160).reshape(40, 4) / 32


@am.metric(best="lowest")
def wape(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    return xp.sum(xp.abs(y_true - y_pred), axis=0) / xp.sum(xp.abs(y_true), axis=0)


@am.metric(best="lowest")
def shortfall(y_true, y_pred, price, *, power=1.0):
    xp = array_namespace(y_true, y_pred, price)
    return xp.mean(price * xp.clip(y_true - y_pred, 0.0, None) ** power)


@am.metric
def summary(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    errors = y_pred - y_true
    return {"low": xp.min(errors), "high": xp.max(errors), "spread": xp.std(errors)}


@am.metric(best="highest")
def margin(y_true, logits):
    xp = array_namespace(y_true, logits)
    own = xp.take_along_axis(logits, y_true[:, None], axis=1)[:, 0]
    return xp.mean(own - xp.sort(logits, axis=-1)[:, -2])


@am.metric(best="highest", reads="labels")
def off_by_one(y_true, y_pred):
    xp = array_namespace(y_true, y_pred)
    return xp.mean(xp.astype(xp.abs(y_true - y_pred) <= 1, xp.float64))


@am.metric
def entropy(y_proba):
    xp = array_namespace(y_proba)
    return -xp.mean(xp.sum(y_proba * xp.log(y_proba), axis=-1))


VALUES = {"y_true": Y, "y_pred": PRED}
OWN = {
    "wape": (wape, VALUES),
    "outputs": (wape, {name: x.reshape(-1, 2) for name, x in VALUES.items()}),
    "column": (shortfall, VALUES | {"price": PRICE}),
    "logits": (margin, {"y_true": CLASSES, "logits": LOGITS}),
    "labels": (off_by_one, {"y_true": CLASSES, "y_pred": LOGITS.argmax(1)}),
}
each_own = pytest.mark.parametrize(("metric", "data"), OWN.values(), ids=OWN)


@each_own
def test_every_route_gives_the_undecorated_value(lib, metric, data):
    assert_gives(lib, am.MetricSet([metric]), data, metric.__wrapped__(**data))


@on_numpy
@pytest.mark.parametrize(
    ("metric", "data"),
    [
        *OWN.values(),
        (summary, VALUES),
        (partial(shortfall, power=2), OWN["column"][1]),
        (entropy, {"logits": LOGITS}),
        (am.std_of("price"), {"price": PRICE}),
        (am.max_of(lambda y_true, y_pred: y_true * y_pred), VALUES),
    ],
)
def test_the_laws(metric, data):
    am.testing.check_metric(metric, **data)


@on_numpy
def test_the_laws_catch_a_function_that_means_something_else():
    @am.metric
    def wrapping(counts):
        xp = array_namespace(counts)
        return xp.sum(xp.astype(counts, xp.int8))

    with pytest.raises(AssertionError, match="undecorated"):
        am.testing.check_metric(wrapping, counts=[100, 200, 300, 400])


OF_VALUES = [
    am.mean_absolute_error,
    am.mean_squared_error,
    am.root_mean_squared_error,
    am.mean_squared_log_error,
    am.root_mean_squared_log_error,
    am.mean_absolute_percentage_error,
    am.symmetric_mean_absolute_percentage_error,
    am.huber_loss,
    am.mean_pinball_loss,
    am.max_error,
    am.r2_score,
    am.explained_variance_score,
    am.pearson_corrcoef,
]


@pytest.mark.backends("strict")
@pytest.mark.parametrize("metric", [*OF_VALUES, wape], ids=lambda x: x.__name__)
def test_ours_run_undecorated_too(lib, metric):
    assert_close(metric.__wrapped__(**lib.arrays(VALUES)), metric(Y, PRED), 1e-12)


@pytest.mark.backends("strict")
@each_case(
    lambda case: (
        case.function.func.__module__.endswith(("probability", "deviance", "margins"))
        and "pos_label" not in case.options
    )
)
def test_scoring_rules_run_undecorated_too(lib, case):
    data = case.data("float64")
    y, p = data.values()
    y = y.astype(p.dtype) if y.shape == p.shape and (y.ndim > 1 or "y_pred" in data) else y
    function = partial(case.function.func.__wrapped__, **case.options)
    assert_close(function(*lib.arrays({"y": y, "p": p}).values()), case(data), 1e-12)


def random_term(rng, depth):
    """A function of the namespace and two arrays, which stays finite and of modest size."""
    if not depth:
        return [lambda xp, a, b: a, lambda xp, a, b: b, lambda xp, a, b: a - 2.5][rng.integers(3)]
    f, g = random_term(rng, depth - 1), random_term(rng, rng.integers(depth))
    operations = [
        lambda xp, u, v: u + v,
        lambda xp, u, v: u - v,
        lambda xp, u, v: xp.tanh(u) * v,
        lambda xp, u, v: u / (1 + v**2),
        lambda xp, u, v: xp.sqrt(1 + xp.abs(u - v)),
        lambda xp, u, v: xp.log1p(xp.square(u)) - v,
        lambda xp, u, v: xp.where((u > 0.31) & ~(v > 4.07), u, -v),
        lambda xp, u, v: xp.maximum(u, v) - xp.clip(u, -1.0, 2.0),
        lambda xp, u, v: xp.logaddexp(u, v) + xp.sin(v),
        lambda xp, u, v: u - xp.mean(v, axis=-1, keepdims=True),
        lambda xp, u, v: xp.sort(u, axis=-1) + xp.max(v, axis=1, keepdims=True),
    ]
    operation = operations[rng.integers(len(operations))]
    return lambda xp, a, b: operation(xp, f(xp, a, b), g(xp, a, b))


@pytest.mark.backends("numpy", "strict", "jax64", "torch-device", "cuda-emulated")
@pytest.mark.parametrize("seed", range(15))
def test_random_expressions(lib, seed):
    rng = np.random.default_rng(seed)
    first, second = random_term(rng, 3), random_term(rng, 2)
    reduction, axis = ("sum", "mean", "var", "min", "max")[seed % 5], (0, None)[seed % 2]

    def function(y_true, y_pred):
        xp = array_namespace(y_true, y_pred)
        value = getattr(xp, reduction)(first(xp, y_true, y_pred), axis=axis)
        return value / (1 + xp.std(second(xp, y_true, y_pred)))

    y, p = rng.uniform(1, 5, (2, 20_000 if lib.name == "numpy" else 30, 3))
    data, metric = lib.arrays({"y_true": y, "y_pred": p}), am.metric(function)
    np.testing.assert_allclose(to_numpy(metric(**data)), function(y, p), rtol=1e-11, atol=1e-12)


def test_a_variance_does_not_cancel(lib):
    variance = am.metric(lambda y_true: y_true.var())
    offset = 2.0**20 if lib.tolerance > 1e-9 else 2.0**45
    assert_gives(lib, am.MetricSet([variance]), {"y_true": Y + offset}, Y.var())


@pytest.mark.backends("jax64")
def test_gradients(lib):
    import jax

    data = lib.arrays(VALUES)
    slopes = jax.jit(jax.grad(lambda p: wape(data["y_true"], p)))(data["y_pred"] + 1 / 16)
    assert_close(slopes, np.sign(PRED + 1 / 16 - Y) / Y.sum(), 1e-12)


def test_boolean_columns_combine(lib):
    missed = am.MetricSet([am.metric(lambda y_true, flagged: (y_true & ~flagged).mean())])
    data = {"y_true": [True, True, False, True], "flagged": [True, False, True, True]}
    assert_gives(lib, missed, data, 0.25)
    with pytest.raises(TypeError, match="only for booleans"):
        missed.update(None, **lib.arrays({name: np.int32(x) for name, x in data.items()}))


def test_a_constant_takes_the_dtype_of_what_it_is_compared_with(lib):
    reaching = am.metric(lambda y_true: (y_true >= 0.7).mean())
    assert_gives(lib, am.MetricSet([reaching]), {"y_true": np.float32([0.7, 0.7, 0.1, 0.9])}, 0.75)


@on_numpy
def test_statistics_are_shared_with_ours():
    def count(*functions):
        metrics = tuple(declaration_of(x).metric for x in functions)
        schema = read_batch(VALUES, task_for(metrics, NO_OPTIONS)).schema
        return len(plan_for(metrics, schema).rows.statistics)

    own = am.metric(lambda y_true, y_pred: ((y_pred - y_true) ** 2).mean(axis=0))
    assert count(am.mean_squared_error, own) == count(am.mean_squared_error)


@on_numpy
def test_counts_of_entries_heed_a_mask_of_cells():
    mean = am.metric(lambda y_true: (y_true.sum() / y_true.size, y_true.sum(0) / y_true.shape[0]))
    of_all, of_each = mean(np.ones((2, 2)), mask=[[1, 1], [1, 0]])
    assert (of_all, *of_each) == (1, 1, 1)


@on_numpy
def test_too_little_weight_has_no_corrected_variance():
    variance = am.metric(lambda y_true: y_true.var(ddof=1))
    assert variance([1, 2, 3]) == 1
    assert np.isnan(variance([1, 2, 3], sample_weight=[0.1] * 3))


# Columns


def test_a_loss_is_averaged_over_uneven_batches(lib):
    metrics = am.MetricSet({"loss": am.mean_of("loss"), "worst": am.max_of("loss"), "wape": wape})
    state = None
    for rows, loss in ((slice(30), 1.0), (slice(30, None), 5.0)):
        data = {"y_true": Y[rows], "y_pred": PRED[rows], "loss": np.array(loss)}
        state = metrics.update(state, **lib.arrays(data))
    assert_close(tuple(metrics.compute(state).values()), (2, 5, wape(Y, PRED)), lib.tolerance)


def test_a_loss_that_is_not_finite_spoils_nothing_else(lib):
    metrics = am.MetricSet({"loss": am.mean_of("loss"), "least": am.min_of("price"), "wape": wape})
    data = lib.arrays(VALUES | {"loss": np.array(np.nan), "price": PRICE})
    loss, *others = metrics.compute(metrics.update(None, **data)).values()
    assert np.isnan(to_numpy(loss))
    assert_close(tuple(others), (PRICE.min(), wape(Y, PRED)), lib.tolerance)


@on_numpy
def test_summaries_of_columns():
    times = np.arange(40) + 1_700_000_000_000_000_000
    assert am.std_of("time")(time=times) == pytest.approx(np.arange(40).std())
    assert am.sum_of("tokens")(tokens=[[1, 2], [3, 4]]) == 10
    error = am.mean_of(lambda y_true, y_pred: abs(y_true - y_pred))
    assert error(Y, Y[:, None]) == 0
    assert pickle.loads(pickle.dumps(am.MetricSet([am.mean_of("loss")])))(loss=3) == {
        "mean_loss": 3
    }
    with pytest.raises(TypeError, match="'lss'"):
        am.MetricSet([am.mean_of("loss")])(loss=1, lss=2)


@on_numpy
def test_flatten():
    metrics = am.MetricSet(
        {"f1": partial(am.f1_score, average=None), "counts": am.confusion_counts}
    )
    flat = am.flatten(metrics([0, 1, 1], [0, 1, 1], groups=["a", "a", "b"]), prefix="eval/")
    assert flat["eval/f1/a/0"] == flat["eval/counts/tp/b"] == 1
    assert {type(x) for x in flat.values()} == {float}


# Saved states


@on_numpy
def test_a_state_resumes_in_another_process(tmp_path):
    metrics = am.MetricSet([wape, am.mean_of("loss")])
    metrics.save(metrics.update(None, Y, PRED, loss=2.0), tmp_path / "state")
    script = f"""
import arraymetrics as am
@am.metric
def wape(y_true, y_pred):
    return abs(y_pred - y_true).sum(axis=0) / abs(y_true).sum(axis=0)
metrics = am.MetricSet([wape, am.mean_of("loss")])
print(*metrics.compute(metrics.load({str(tmp_path / "state")!r})).values())"""
    root = Path(__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True)
    assert list(map(float, printed.split())) == [wape(Y, PRED), 2]


@on_numpy
@pytest.mark.parametrize(
    "make",
    [
        lambda f: am.metric(lambda y_true, y_pred: f(y_true, y_pred).mean()),
        am.mean_of,
    ],
    ids=["metric", "mean_of"],
)
def test_a_state_of_other_terms_is_refused(tmp_path, make):
    before = am.MetricSet({"m": make(lambda y_true, y_pred: (y_true - y_pred) * 2)})
    same = am.MetricSet({"m": make(lambda y_true, y_pred: (y_true - y_pred) * 2)})
    before.save(state := before.update(None, Y, PRED), tmp_path / "state")
    assert same.compute(same.load(tmp_path / "state")) == before.compute(state)
    for changed in (
        lambda y_true, y_pred: (y_true - y_pred) * 3,
        lambda y_true, y_pred: (y_true + y_pred) * 2,
    ):
        after = am.MetricSet({"m": make(changed)})
        with pytest.raises(ValueError, match=r"changed|different"):
            after.load(tmp_path / "state")
        with pytest.raises(ValueError, match=r"changed|different"):
            after.update(state, Y, PRED)


# The tools


@on_numpy
def test_the_tools_treat_it_as_they_do_ours():
    own = am.metric(best="lowest")(lambda y_true, y_pred: abs(y_true - y_pred).mean())
    ours = am.mean_absolute_error
    assert am.baseline(own, Y[:20], Y[20:]) == am.baseline(ours, Y[:20], Y[20:])
    assert am.bootstrap(own, Y, PRED) == pytest.approx(am.bootstrap(ours, Y, PRED))
    assert am.compare(own, Y, PRED, PRICE) == pytest.approx(am.compare(ours, Y, PRED, PRICE))
    splits = {"train": (Y[:20], PRED[:20]), "test": (Y[20:], PRED[20:])}
    assert len({str(am.evaluate(metrics={"error": x}, **splits)) for x in (own, ours)}) == 1
    interval = am.bootstrap(shortfall, Y, PRED, price=PRICE)
    assert interval.low < interval.estimate == shortfall(Y, PRED, PRICE) < interval.high
    model = sklearn.linear_model.LinearRegression().fit(PRED[:, None], Y)
    score = sklearn.metrics.make_scorer(wape)(model, PRED[:, None], Y)
    assert score == wape(Y, model.predict(PRED[:, None]))


@on_numpy
@pytest.mark.parametrize(
    "function",
    [
        lambda y_true, y_pred: (y_true == y_pred).mean(),
        lambda y_true, y_pred: (y_true == y_pred).mean() + y_pred.min() / 8,
        lambda y_true, y_pred: covariance(y_true, y_pred) / y_true.var(),
    ],
    ids=["sums", "extremes", "moments"],
)
def test_thresholds(function):
    metric = am.metric(best="highest", reads="labels")(function)
    y = (Y > 4) * 1
    values, thresholds = am.metric_at_thresholds(y, PRED, metric)
    expected = [function(y, (threshold <= PRED) * 1) for threshold in thresholds]
    np.testing.assert_allclose(values, expected, atol=1e-12)
    assert am.best_threshold(y, PRED, metric=metric).value == pytest.approx(max(expected))


@on_numpy
def test_dask():
    da = pytest.importorskip("dask.array")
    lazy = {name: da.from_array(x, chunks=7) for name, x in OWN["column"][1].items()}
    assert shortfall(**lazy) == pytest.approx(shortfall(Y, PRED, PRICE), 1e-12)


# What cannot be traced

UNTRACEABLE = [
    (lambda y_true: (y_true - y_true.mean()).max(), r"xp\.var"),
    (lambda y_true: y_true.mean() if y_true.max() > 0 else 0, r"xp\.where"),
    (lambda y_true: y_true[y_true > 0].mean(), "mask="),
    (lambda y_true: y_true.sum() / len(y_true), r"shape\[0\]"),
    (lambda y_true: np.median(y_true), "array_namespace"),
    (lambda y_true: array_namespace(y_true).sort(y_true, axis=0)[0], "median_absolute_error"),
    (lambda y_true: round(y_true.mean(), 2), "float by itself"),
    (lambda y_true: y_true.ravel().mean(), "without an axis"),
    (lambda y_true: y_true.mean(dim=0), "axis="),
    (lambda y_true: (y_true & 2).mean(), "only for booleans"),
    (lambda y_true: y_true * 2, "Return a reduction"),
    (lambda y_true: y_true[:, -1].mean(), r"x\[\.\.\., k\]"),
    (lambda y_true: y_true.max(axis=1).mean(), "axis=-1"),
]


def assert_refused_at_its_line(function, instead):
    line = function.__code__.co_firstlineno
    with pytest.raises(TypeError, match=rf"test_own_metrics\.py, line {line},.*{instead}"):
        am.metric(function)(np.arange(12).reshape(2, 3, 2))


@on_numpy
@pytest.mark.parametrize(("function", "instead"), UNTRACEABLE, ids=[x for _, x in UNTRACEABLE])
def test_an_error_names_the_line_and_what_to_write(function, instead):
    assert_refused_at_its_line(function, instead)


@pytest.mark.backends("jax32", "torch")
def test_another_librarys_functions_are_refused(lib):
    assert_refused_at_its_line(lambda y_true: lib.xp.exp(y_true).mean(), "array_namespace")

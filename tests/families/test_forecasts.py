"""Scores of points, ensembles, intervals and quantiles, against scoringrules and utilsforecast."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import arraymetrics as am

from ..backends import JAX, TORCH, assert_close
from .streams import streamed

WAPE, MASE = am.weighted_absolute_percentage_error, am.mean_absolute_scaled_error
QUANTILES = [0.1, 0.5, 0.75]


def ensembles(shape=(30,), members=7):
    """Rounded, so that members tie with each other and with the truth."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=size).round(1) for size in (shape, (*shape, members)))


def crps_of_pairs(y, ensemble, fair=False):
    y, ensemble, members = y.astype(float), ensemble.astype(float), ensemble.shape[-1]
    spread = np.abs(ensemble[..., None] - ensemble[..., None, :]).sum(axis=(-1, -2))
    return np.abs(ensemble - y[..., None]).mean(axis=-1) - spread / (2 * members * (members - fair))


def series():
    """The history, future and forecast of three series, with time down the rows."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(38, 3)).cumsum(axis=0) * [1, 10, 100]
    return values[:30], values[30:], values[30:] + rng.normal(size=(8, 3))


def long_frame(**tables):
    import pandas as pd

    steps, ids = np.indices(tables["y"].shape).reshape(2, -1)
    frame = pd.DataFrame(
        {"unique_id": ids, "ds": steps} | {k: x.ravel() for k, x in tables.items()}
    )
    return frame.sort_values(["unique_id", "ds"])


@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize(("shape", "members"), [((30,), 2), ((30,), 51), ((4, 3, 5), 5)])
def test_crps_equals_scoringrules(shape, members, fair):
    import scoringrules

    y, ensemble = ensembles(shape, members)
    estimator = "fair" if fair else "nrg"
    expected = scoringrules.crps_ensemble(y, ensemble, estimator=estimator, backend="numpy")
    assert_close(am.crps_score(y, ensemble, fair), expected.mean(), 1e-12)


@pytest.mark.parametrize("fair", [False, True])
def test_crps_of_float32_far_from_zero(lib, fair):
    y, ensemble = (np.float32(x + 101_325) for x in ensembles((4, 6)))
    mask = np.arange(24).reshape(4, 6) % 5 > 0
    expected = crps_of_pairs(y, ensemble, fair)[mask].mean()
    y[~mask], ensemble[~mask] = np.nan, np.inf
    for call in lib.ways(lambda y, x, mask: am.crps_score(y, x, fair, mask=mask)):
        assert_close(call(*map(lib.array, (y, ensemble, mask))), expected, 1e-6, bounded=False)


def test_ensembles_may_differ_in_size_between_batches(lib):
    y, ensemble = ensembles()
    parts = [ensemble, ensemble[:, :3], ensemble[:, :1]]
    batches = [lib.arrays({"y_true": y, "ensemble": x}) for x in parts]
    expected = {"crps_score": np.mean([crps_of_pairs(y, x) for x in parts])}
    assert_close(streamed(am.MetricSet([am.crps_score]), *batches), expected, lib.tolerance)


@pytest.mark.backends(*JAX, *TORCH)
def test_the_gradient_of_crps(lib):
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=6), rng.normal(size=(6, 5))
    expected = np.sign(x - y[:, None]) / 30 - np.sign(x[..., None] - x[:, None]).sum(axis=-1) / 150
    score, at = partial(am.crps_score, lib.array(y)), lib.array(x)
    if lib.is_jax:
        gradient = __import__("jax").grad(score)(at)
    else:
        (gradient,) = lib.xp.autograd.grad(score(at.requires_grad_()), at)
    assert_close(gradient, expected, lib.tolerance)


@pytest.mark.parametrize("alpha", [0.05, 0.5])
def test_intervals_equal_scoringrules_and_utilsforecast(alpha):
    import scoringrules
    from utilsforecast import losses

    y, ensemble = ensembles((30, 3), 3)
    lower, upper = ensemble.min(axis=-1), ensemble.max(axis=-1)
    expected = scoringrules.interval_score(y, lower, upper, alpha, backend="numpy").mean()
    assert_close(am.interval_score(y, lower, upper, alpha), expected, 1e-12)
    frame = long_frame(y=y, **{"model-lo-50": lower, "model-hi-50": upper})
    expected = losses.coverage(frame, ["model"], 50)["model"].mean()
    assert_close(am.interval_coverage(y, lower, upper), expected, 1e-12)


def test_intervals_include_their_ends_and_may_have_none(lib):
    metrics = am.MetricSet([am.interval_coverage, partial(am.interval_score, alpha=0.5)])
    data = {"y_true": [1.0, 2, 3, 9], "lower": [1.0, 0, 3, -np.inf], "upper": [2.0, 2, 3, 8]}
    for call in lib.ways(lambda batch: metrics(**batch)):
        whole = call(lib.arrays(data | {"mask": [True] * 4}))
        assert_close(whole, {"interval_coverage": 0.75, "interval_score": np.inf}, 0)
        bounded = call(lib.arrays(data | {"mask": [True, True, True, False]}))
        assert_close(bounded, {"interval_coverage": 1, "interval_score": 1}, lib.tolerance)


@pytest.mark.parametrize("seasonality", [1, 7])
def test_scaled_errors_equal_utilsforecast(seasonality):
    from utilsforecast import losses

    history, y, p = series()
    frame = long_frame(y=y, model=p)
    expected = losses.mase(frame, ["model"], seasonality, long_frame(y=history))["model"]
    assert_close(MASE(y, p, history, seasonality, multioutput="raw_values"), expected, 1e-12)
    assert_close(MASE(y[:, 1], p[:, 1], history[:, 1], seasonality), expected[1], 1e-12)
    scale = np.abs(history[seasonality:] - history[:-seasonality]).mean(axis=0)
    by_row = MASE(frame["y"], frame["model"], scale=scale[frame["unique_id"]])
    assert_close(by_row, expected.mean(), 1e-12)
    expected = losses.nd(frame, ["model"])["model"]
    assert_close(WAPE(y, p, multioutput="raw_values"), expected, 1e-12)


@pytest.mark.strictly
def test_gaps_in_the_history_are_skipped(lib):
    history = np.array([[np.nan, 0], [1, 4], [3, np.nan], [np.nan, 9], [9, 1]])
    y, p = np.array([[1.0, 1], [2, 2]]), np.array([[2.0, 4], [5, 5]])
    for call in lib.ways(partial(MASE, multioutput="raw_values")):
        assert_close(call(*map(lib.array, (y, p, history))), [2 / 2, 3 / 6], lib.tolerance)


@pytest.mark.parametrize(("future", "past"), [((5,), (20, 5)), ((4, 5), (20,)), ((4, 5), (20, 1))])
def test_a_history_of_other_series_is_never_broadcast(lib, future, past):
    y, history = (lib.array(np.random.default_rng(0).random(shape)) for shape in (future, past))
    for call in lib.ways(MASE):
        with pytest.raises(ValueError, match=r"y_train has \d series"):
            call(y, y, history)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_small_integers_do_not_wrap(lib, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    y, p, history = (lib.array(x, dtype) for x in ([low, high], [high, low], [high, low, high]))
    for call in lib.ways(MASE):
        assert_close(call(y, p, history), 1, lib.tolerance)
    assert_close(WAPE(y, p), 2, lib.tolerance)
    assert_close(am.crps_score(y, lib.array([[low, high]] * 2, dtype)), 255 / 4, lib.tolerance)


def test_the_series_of_frames_are_matched_by_name():
    import pandas as pd

    history, y, p = (pd.DataFrame(x, columns=["a", "b", "c"]) for x in series())
    expected = np.mean((y - p).abs().mean() / history.diff().abs().mean())
    assert_close(MASE(y, p, history[["c", "a", "b"]]), expected, 1e-12)


def test_undefined_ratios_warn():
    with pytest.warns(am.UndefinedMetricWarning, match="WAPE is undefined"):
        assert WAPE([0, 0], [1, 0]) == np.inf
    with pytest.warns(am.UndefinedMetricWarning, match="MASE is undefined"):
        assert MASE([1, 2], [1, 3], [5, 6, 5, 6], seasonality=2) == np.inf


@pytest.mark.parametrize("shape", [(30,), (10, 3)])
def test_several_quantiles_equal_one_at_a_time(lib, shape):
    y, p = ensembles(shape, 3)
    expected = [
        sk.mean_pinball_loss(y.ravel(), p[..., at].ravel(), alpha=alpha)
        for at, alpha in enumerate(QUANTILES)
    ]
    for call in lib.ways(partial(am.mean_pinball_loss, alpha=QUANTILES, multioutput="raw_values")):
        assert_close(call(lib.array(y), lib.array(p)), expected, lib.tolerance)


def test_the_mean_over_quantiles_equals_utilsforecast():
    from utilsforecast import losses

    y, p = ensembles((10, 3), 3)
    frame = long_frame(y=y, **dict(zip("abc", np.moveaxis(p, -1, 0), strict=True)))
    expected = losses.mqloss(frame, {"model": list("abc")}, np.array(QUANTILES))["model"].mean()
    assert_close(am.mean_pinball_loss(y, p, alpha=QUANTILES), expected, 1e-12)


Y, ENSEMBLE = ensembles()
REFUSED = {
    "ensemble has shape": partial(am.crps_score, Y, ENSEMBLE.T),
    "ensemble holds missing": partial(am.crps_score, Y, ENSEMBLE * np.nan),
    "two members or more": partial(am.crps_score, Y, ENSEMBLE[:, :1], fair=True),
    "lower is above upper": partial(am.interval_coverage, Y, Y + 1, Y),
    "lower holds": partial(am.interval_coverage, Y, Y + np.inf, Y + np.inf),
    "score each level alone": partial(am.interval_score, Y, ENSEMBLE, ENSEMBLE),
    "alpha must be between 0 and 1, not 90": partial(am.interval_score, Y, Y, Y, alpha=90),
    "one of y_train= and scale=": partial(MASE, Y, Y),
    "more than seasonality=30": partial(MASE, Y, Y, Y, 30),
    "y_train has 7 series": partial(MASE, Y, Y, ENSEMBLE),
    "without two known values": partial(MASE, Y, Y, [1, np.nan, 2]),
    "scale holds zero": partial(MASE, Y, Y, scale=Y * 0),
    "alpha lists 3 quantiles": partial(am.mean_pinball_loss, Y, ENSEMBLE, alpha=QUANTILES),
    "list several quantiles": partial(am.mean_pinball_loss, Y, ENSEMBLE),
}


@pytest.mark.parametrize(("message", "call"), REFUSED.items(), ids=REFUSED)
def test_refusals(message, call):
    with pytest.raises(ValueError, match=message):
        call()

"""PSNR and SSIM, against scikit-image and against SciPy's filters in float64."""

from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import arraymetrics as am

from ..backends import JAX, TORCH, assert_close, to_numpy
from .streams import state_of

PSNR, SSIM = am.peak_signal_noise_ratio, am.structural_similarity


def both(**options):
    return {"psnr": partial(PSNR, **options), "ssim": partial(SSIM, **options)}


def pictures(shape=(3, 14, 17, 3), dtype="uint8", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(shape)
    y = np.clip(x + rng.normal(0, 0.2, shape), 0, 1)
    low, high = (0, 1) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return tuple((low + z * (high - low)).astype(dtype) for z in (x, y))


def of_each(x, y, peak):
    """The textbook formulas, for (images, height, width, channels)."""

    def blur(z):
        return gaussian_filter(z, 1.5, radius=5, axes=(1, 2))[:, 5:-5, 5:-5]

    x, y = x.astype(float) / peak, y.astype(float) / peak
    a, b = blur(x), blur(y)
    luminance = (2 * a * b + 0.01**2) / (a * a + b * b + 0.01**2)
    spread = blur(x * x) - a * a + blur(y * y) - b * b
    structure = (2 * (blur(x * y) - a * b) + 0.03**2) / (spread + 0.03**2)
    return {
        "psnr": -10 * np.log10(np.mean((x - y) ** 2, axis=(1, 2, 3))),
        "ssim": np.mean(luminance * structure, axis=(1, 2, 3)),
    }


def textbook(x, y, peak, weights=None):
    return {name: np.average(z, weights=weights) for name, z in of_each(x, y, peak).items()}


@pytest.mark.parametrize("shape", [(3, 14, 17, 3), (2, 11, 11, 1), (1, 400, 330, 2)])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "float32", "float64"])
def test_equals_scikit_image(dtype, shape):
    from skimage import metrics as sk

    x, y = pictures(shape, dtype)
    peak = 1 if "float" in dtype else 2 ** (8 * x.itemsize) - 1
    pairs = list(zip(x.astype(float), y.astype(float), strict=True))
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    expected = {
        "psnr": np.mean([sk.peak_signal_noise_ratio(*p, data_range=peak) for p in pairs]),
        "ssim": np.mean([sk.structural_similarity(*p, data_range=peak, **wang) for p in pairs]),
    }
    actual = am.MetricSet(both(data_range=1 if "float" in dtype else None))(x, y)
    assert_close(actual, expected, 1e-6 if dtype == "float32" else 1e-12)


def test_uint8_does_not_wrap(lib):
    x, y = pictures()
    x[0], y[0] = 0, 255
    x[1], y[1] = 255, 200
    for call in lib.ways(lambda x, y: am.MetricSet(both())(x, y)):
        assert_close(call(lib.array(x), lib.array(y)), textbook(x, y, 255), lib.tolerance)


def test_flat_float32_images_keep_their_digits(lib):
    """Their variance is a small difference of large squares."""
    noise = np.random.default_rng(0).normal(0, 1e-3, (2, 4, 12, 13, 1))
    x, y = np.float32(np.array([0.5, 0.9, 0.99, 0.7])[:, None, None, None] + noise)
    x[3], y[3] = 0.97, 0.98
    metrics = am.MetricSet(both(data_range=1), num_groups=4)
    for call in lib.ways(lambda x, y, groups: metrics(x, y, groups=groups)):
        assert_close(call(*map(lib.array, (x, y, np.arange(4)))), of_each(x, y, 1), 1e-6)


LAYOUTS = {
    "channels first": (lambda x: np.moveaxis(x, -1, 1), 1),
    "counted from the end": (lambda x: np.moveaxis(x, -1, 1), -3),
    "channels between": (lambda x: np.moveaxis(x, -1, 2), 2),
    "frames of clips": (lambda x: x.reshape(2, 2, *x.shape[1:]), -1),
}


@pytest.mark.parametrize(("arrange", "channel_axis"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(lib, arrange, channel_axis):
    x, y = pictures((4, 14, 17, 3))
    actual = am.MetricSet(both(channel_axis=channel_axis))(*(lib.array(arrange(z)) for z in (x, y)))
    assert_close(actual, textbook(x, y, 255), lib.tolerance)


def test_grey_and_single_images():
    x, y = pictures()
    for at, channel_axis, whole in [
        (np.s_[..., 0], None, np.s_[..., :1]),
        (np.s_[0], -1, np.s_[:1]),
        (np.s_[0, ..., 0], -1, np.s_[:1, ..., :1]),
    ]:
        actual = am.MetricSet(both(channel_axis=channel_axis))(x[at], y[at])
        assert_close(actual, textbook(x[whole], y[whole], 255), 1e-12)


def test_an_exact_match(lib):
    x, y = pictures()
    y[0], metrics = x[0], am.MetricSet(both())
    assert_close(metrics(lib.array(x), lib.array(x)), {"psnr": np.inf, "ssim": 1}, 0)
    weightless = metrics(lib.array(x), lib.array(y), sample_weight=lib.array([0, 1, 1]))
    assert_close(weightless, textbook(x[1:], y[1:], 255), lib.tolerance)


def test_batches_may_differ_in_size_or_be_all_padding(lib, tmp_path):
    large, small = pictures(dtype="float32"), pictures((2, 12, 11, 1), "float32", seed=1)
    metrics, nothing = am.MetricSet(both(data_range=1)), np.full_like(large[0], np.nan)
    batches = [
        {"y_true": nothing, "y_pred": nothing, "mask": np.zeros(3, bool)},
        {"y_true": large[0], "y_pred": large[1], "mask": np.ones(3, bool)},
        {"y_true": small[0], "y_pred": small[1], "mask": np.ones(2, bool)},
    ]
    *first, last = map(lib.arrays, batches)
    metrics.save(state_of(metrics, *first), tmp_path / "state")
    state = metrics.merge(state_of(metrics, last), metrics.load(tmp_path / "state"))
    each = of_each(*large, 1), of_each(*small, 1)
    expected = {name: np.r_[each[0][name], each[1][name]].mean() for name in each[0]}
    assert_close(metrics.compute(state), expected, 1e-6)


def test_dask_chunks_may_cut_through_images():
    import dask.array as da

    x, y = pictures()
    actual = am.MetricSet(both())(da.from_array(x, 2), da.from_array(y, 9))
    assert_close(actual, textbook(x, y, 255), 1e-12)


@pytest.mark.backends(*JAX)
def test_vmap_scores_each_image(lib):
    import jax

    x, y = pictures()
    actual = jax.vmap(lambda x, y: am.MetricSet(both())(x, y))(lib.array(x), lib.array(y))
    assert_close(actual, of_each(x, y, 255), lib.tolerance)


@pytest.mark.backends(*JAX, *TORCH)
@pytest.mark.parametrize("name", ["psnr", "ssim"])
def test_gradients_equal_differences_and_skip_masked_images(lib, name):
    x, y = (z.astype(lib.float) for z in pictures((3, 12, 13, 2), "float32"))
    step = np.random.default_rng(1).normal(size=y[:2].shape) * 1e-6
    ahead, behind = (textbook(x[:2], y[:2] + h, 1)[name] for h in (step, -step))
    y[2], mask = np.nan, lib.array([True, True, False])
    score, at = partial(both(data_range=1)[name], lib.array(x), mask=mask), lib.array(y)
    if lib.is_jax:
        gradient = __import__("jax").grad(score)(at)
    else:
        (gradient,) = lib.xp.autograd.grad(score(at.requires_grad_()), at)
    gradient = to_numpy(gradient)
    assert_close(np.sum(gradient[:2] * step), (ahead - behind) / 2, 1e-5, bounded=False)
    assert not gradient[2].any()


X, Y = pictures()
REFUSED = {
    "Pass data_range=": (X / 255, Y / 255, {}),
    "uint8 and y_pred is float64": (X, Y / 255, {}),
    "data_range must be positive": (X, Y, {"data_range": 0}),
    "several images or one": (X[..., 0], Y[..., 0], {}),
    "not one of an image's three axes": (X, Y, {"channel_axis": 0}),
    "the same shape": (X, Y[0], {}),
    "mask has shape": (X, Y, {"mask": X > 9}),
    "y_pred holds missing": (X / 255, Y * np.nan, {"data_range": 1}),
    "two axes or more": (X.ravel(), Y.ravel(), {}),
}


@pytest.mark.parametrize("function", [PSNR, SSIM])
@pytest.mark.parametrize("message", REFUSED)
def test_refusals(function, message):
    x, y, options = REFUSED[message]
    with pytest.raises(ValueError, match=message):
        function(x, y, **options)


def test_ssim_notices_channels_that_come_first():
    with pytest.raises(ValueError, match=r"3 by 14.*channel_axis=-3"):
        SSIM(np.moveaxis(X, -1, 1), np.moveaxis(Y, -1, 1))

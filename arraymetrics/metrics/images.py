"""How closely images match their references. Each image is a row, and counts once."""

from functools import partial
from math import exp, inf, log10

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Result
from ..backends import Backend, backend_of
from ..core.decorator import metric
from ..formulas import map_rows
from ..inputs import checks
from ..inputs.errors import Cause
from ..tracing.hints import dtype_of, given_shape, in_float64, may_be_infinite, named
from .guards import require_finite

_GAUSSIAN = [exp(-(x**2) / (2 * 1.5**2)) for x in range(-5, 6)]
_TAPS = tuple(x / sum(_GAUSSIAN) for x in _GAUSSIAN)
_RANGES = {"bool": 1, "uint8": 255, "int8": 255, "uint16": 65535, "int16": 65535, "unknown": 1}
_MOST_COLOURS = 4

_of_images = metric(
    best="highest",
    stable=True,
    cellwise=False,
    row_ndim=lambda channel_axis, **_: 2 if channel_axis is None else 3,
)


def _range(y_true: Array, y_pred: Array, data_range: float | None) -> float:
    if data_range is not None:
        checks.number("data_range", data_range, "positive and finite", lambda x: 0 < x < inf)
        return float(data_range)
    first, second = dtype_of(y_true), dtype_of(y_pred)
    if first != second or first not in _RANGES:
        raise ValueError(
            f"y_true is {first} and y_pred is {second}, which does not say what the range of the "
            "pixels is. Pass data_range=, such as 1.0 or 255"
        )
    return _RANGES[first]


def _channels(shape: tuple[int, ...], channel_axis: int | None) -> int | None:
    """The axis of the channels, counted from the last. An empty shape is one that is not known."""
    if len(shape) == 1:
        raise ValueError(f"an image has two axes or more, but y_true has shape {shape}")
    if channel_axis is None or not shape or (len(shape) == 2 and channel_axis == -1):
        return None
    checks.integer("channel_axis", channel_axis, -len(shape), len(shape) - 1)
    if (axis := channel_axis % len(shape) - len(shape)) < -3 or len(shape) == 2:
        raise ValueError(f"channel_axis={channel_axis} is not one of an image's three axes")
    if len(shape) == 3 and channel_axis == -1 and shape[-1] > _MOST_COLOURS:
        raise ValueError(
            f"y_true has shape {shape}, which could be several images or one. For grey images pass "
            "channel_axis=None, and for one image with channels channel_axis=0 or channel_axis=2"
        )
    return axis


@_of_images
def peak_signal_noise_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    data_range: float | None = None,
    channel_axis: int | None = -1,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean over images of ``10 * log10(data_range**2 / MSE)``, in decibels.

    An image that matches its reference exactly makes it infinite.

    Args:
        y_true: The reference images. The axes before an image's own run over the images.
        y_pred: The images to score, of the same shape.
        data_range: The distance from black to white. By default that of 8-bit or 16-bit integers.
        channel_axis: The axis of the colours, or None if the images have none.
        sample_weight: A weight for each image, which counts as that many copies of it.
        mask: False for the images to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(peak_signal_noise_ratio([[0, 0], [1, 1]], [[0.1, 0.1], [0.9, 0.9]], data_range=1), 6)
    20.0
    """
    _channels(given_shape(y_true), channel_axis)
    xp, peak = array_namespace(y_true, y_pred), _range(y_true, y_pred, data_range)
    if "int" in dtype_of(y_true):
        in_float64(y_true)
    squared_error = xp.mean((y_true - y_pred) ** 2, axis=-1)
    require_finite(squared_error, Cause.TOO_LARGE, 0)
    is_exact = squared_error == 0  # Its slope of infinity must not reach any gradient.
    decibels = 20 * log10(peak) - 10 * xp.log10(xp.where(is_exact, 1.0, squared_error))
    decibels = xp.where(is_exact, inf, decibels)
    return xp.mean(
        named(
            may_be_infinite(decibels), f"decibels in a range of {data_range and float(data_range)}"
        )
    )


@_of_images
def structural_similarity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    data_range: float | None = None,
    channel_axis: int | None = -1,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Result:
    """The mean SSIM of Wang et al. (2004), over the windows, channels and images.

    The window is an 11 by 11 Gaussian of sigma 1.5, with population covariance and no padding.

    Args:
        y_true: The reference images. The axes before an image's own run over the images.
        y_pred: The images to score, of the same shape.
        data_range: The distance from black to white. By default that of 8-bit or 16-bit integers.
        channel_axis: The axis of the colours, or None if the images have none.
        sample_weight: A weight for each image, which counts as that many copies of it.
        mask: False for the images to leave out, such as padding.

    Returns:
        A float, or for device arrays an array of their library.

    >>> image = np.arange(144, dtype=np.uint8).reshape(12, 12)
    >>> round(structural_similarity(image, image // 2), 3)
    0.657
    """
    shape = given_shape(y_true)
    axis, peak = _channels(shape, channel_axis), _range(y_true, y_pred, data_range)
    sides = [n for at, n in enumerate(shape, -len(shape)) if at != axis][-2:]
    if min(sides, default=inf) < len(_TAPS):
        raise ValueError(
            f"SSIM needs images of at least 11 by 11 pixels, but these are {sides[0]} by "
            f"{sides[1]}. If the channels come first, pass channel_axis=-3"
        )
    in_float64(y_true)  # As the tiles are.
    similarity = map_rows(partial(_similarity, axis=axis, peak=peak), y_true, y_pred)
    name = f"similarity in a range of {data_range and float(data_range)}, along {channel_axis}"
    return array_namespace(y_true).mean(named(similarity, name))


def _similarity(x: Array, y: Array, *, axis: int | None, peak: float) -> Array:
    """Of each image, from tiles that are small enough for the backend to work on at once."""
    backend = backend_of({"y_true": x, "y_pred": y})
    xp, overlap = backend.xp, len(_TAPS) - 1
    x, y = (z[:, None, ...] if axis is None else xp.moveaxis(z, axis, 1) for z in (x, y))
    images, channels, height, width = x.shape
    planes = max(backend.tile // (images * height * width), 1)
    rows = max(backend.tile // (images * min(planes, channels) * width), 8 * overlap)

    def of_tile(corner: tuple[int, int]) -> Array:
        channel, top = corner
        tile = np.s_[
            :, channel : min(channel + planes, channels), top : min(top + rows + overlap, height), :
        ]
        return _total_similarity(backend, x[tile], y[tile], peak)

    corners = [
        (c, top) for c in range(0, channels, planes) for top in range(0, height - overlap, rows)
    ]
    return sum(backend.map(of_tile, corners)) / (channels * (height - overlap) * (width - overlap))


def _total_similarity(backend: Backend, x: Array, y: Array, peak: float) -> Array:
    """In terms of ``x + y`` and ``x - y``, which takes four windowed sums in place of five."""
    xp = backend.xp
    x, y = (xp.astype(z, backend.real) for z in (x, y))
    mean_sum, variance_sum = backend.local_moments(x + y, _TAPS)
    mean_gap, variance_gap = backend.local_moments(x - y, _TAPS)

    def likeness(of_sum: Array, of_gap: Array, stabiliser: float) -> Array:
        of_sum = of_sum + 2 * (stabiliser * peak) ** 2
        return (of_sum - of_gap) / (of_sum + of_gap)

    luminance = likeness(mean_sum * mean_sum, mean_gap * mean_gap, 0.01)
    similarity = luminance * likeness(variance_sum, variance_gap, 0.03)
    return xp.sum(xp.sum(similarity, axis=-1), axis=(1, 2))

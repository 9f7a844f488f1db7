"""Metrics of images, one image and one window at a time."""

from fractions import Fraction
from itertools import product
from math import lcm

import numpy as np

from .arithmetic import exp, log, mean

# A Gaussian of sigma 1.5, in integers of 48 digits, which multiply far faster than fractions.
_TAPS = np.array([round(exp(-Fraction(x * x) / Fraction(9, 2)) * 2**160) for x in range(-5, 6)])
_WINDOW = np.outer(_TAPS, _TAPS)


def _planes(images, channel_axis):
    """As (images, channels, height, width)."""
    images = np.array(images, object)
    return images[:, None] if channel_axis is None else np.moveaxis(images, channel_axis, 1)


def peak_signal_noise_ratio(y, p, w, data_range, channel_axis=-1):
    errors = _planes(y, channel_axis) - _planes(p, channel_axis)
    ratios = (Fraction(data_range) ** 2 / mean(x.ravel() ** 2) for x in errors)
    return mean((10 * log(ratio) / log(10) for ratio in ratios), w)


def _similarity_of_window(x, y, data_range):
    """Equation 13 of Wang et al. (2004). It is the same in any unit, so pixels are made whole."""
    unit = lcm(*(pixel.denominator for pixel in (*x.flat, *y.flat)))
    x, y = (np.frompyfunc(lambda a: a.numerator * unit // a.denominator, 1, 1)(z) for z in (x, y))
    c1, c2 = ((Fraction(k, 100) * Fraction(data_range) * unit) ** 2 for k in (1, 3))
    mx, my, xx, yy, xy = (
        Fraction((_WINDOW * z).sum(), _TAPS.sum() ** 2) for z in (x, y, x * x, y * y, x * y)
    )
    luminance = (2 * mx * my + c1) / (mx**2 + my**2 + c1)
    structure = (2 * (xy - mx * my) + c2) / (xx - mx**2 + yy - my**2 + c2)
    return Fraction(round(luminance * structure * 2**160), 2**160)


def structural_similarity(y, p, w, data_range, channel_axis=-1):
    y, p = _planes(y, channel_axis), _planes(p, channel_axis)
    _, channels, height, width = y.shape
    corners = product(range(channels), range(height - 10), range(width - 10))
    windows = [np.s_[c, top : top + 11, left : left + 11] for c, top, left in corners]

    def of_image(a, b):
        return mean(_similarity_of_window(a[at], b[at], data_range) for at in windows)

    return mean(map(of_image, y, p), w)

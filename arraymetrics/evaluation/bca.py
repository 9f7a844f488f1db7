"""Efron's bias-corrected and accelerated bootstrap, which moves the levels of the percentiles."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array


def bias_share(estimate: float, values: Array, slack: float) -> float:
    """The share of resampled values below the estimate. Those within ``slack`` of it count half."""
    share = (np.mean(values < estimate - slack) + np.mean(values <= estimate + slack)) / 2
    return np.clip(share, 0.5 / len(values), 1 - 0.5 / len(values))


def acceleration(left_out: Array, repeats: Array | None) -> float:
    """A sixth of the skewness of the rows' influence on the value, from the jackknife."""
    defined = ~np.isnan(left_out)
    values = left_out[defined]
    weights = np.ones(len(values)) if repeats is None else repeats[defined]
    if not len(values) or values.min() == values.max():
        return 0.0
    influence = np.average(values, weights=weights) - values
    influence /= np.abs(influence).max()
    return np.sum(weights * influence**3) / (6 * np.sum(weights * influence**2) ** 1.5)


def corrected(levels: Sequence[float], bias_share: float, acceleration: float) -> list[float]:
    from statistics import NormalDist  # Slow to import.

    normal = NormalDist()
    bias = normal.inv_cdf(bias_share)
    shifted = [bias + normal.inv_cdf(level) for level in levels]
    # Past its pole the formula would jump to the other tail.
    return [normal.cdf(bias + z / max(1 - acceleration * z, 1e-9)) for z in shifted]

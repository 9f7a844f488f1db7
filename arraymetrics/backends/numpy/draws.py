"""How often each row comes up when rows are drawn with replacement.

Independent Poisson counts, given their sum, are distributed exactly as that many uniform draws.
They cost 16 random bits and one look-up for each row, a fraction of drawing and counting indices.
So most of a resample is made that way, at a rate just below 1, and the rest is drawn one by one.
"""

from functools import lru_cache

import numpy as np

from ..._typing import Array

_FEW = 4096  # Up to here, drawing every index is as quick.
_TABLE = 2**16
_MOST = 32  # A larger count has a probability below 1e-35.


def random_counts(rng: "np.random.Generator", resamples: int, rows: int) -> Array:
    if rows <= _FEW:
        drawn = rng.integers(0, rows, (resamples, rows))
        drawn += np.arange(0, drawn.size, rows)[:, None]
        return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    counts = np.empty((resamples, rows), np.uint8)
    for resample in counts:
        missing = -1
        while missing < 0:
            _fill_poisson(rng, resample)
            missing = rows - int(resample.sum(dtype=np.min_scalar_type(_MOST * rows)))
        np.add.at(resample, rng.integers(0, rows, missing), np.uint8(1))
    return counts


def _fill_poisson(rng: "np.random.Generator", out: Array) -> None:
    table, leftover = _poisson_table(len(out))
    bits = rng.bit_generator.random_raw(len(out) // 4 + 1).view(np.uint16)
    table.take(bits[: len(out)], out=out, mode="wrap")
    undecided = (out == _MOST).nonzero()[0]
    out[undecided] = leftover.searchsorted(rng.random(len(undecided)) * leftover[-1])


@lru_cache(maxsize=8)
def _poisson_table(rows: int) -> tuple[Array, Array]:
    """Each count as often as its probability allows, and the running total of what is left over."""
    rate = 1 - 2 / rows**0.5  # The sum then exceeds the rows about once in 40.
    shares = _TABLE * np.exp(-rate) * np.cumprod([1, *(rate / np.arange(1, _MOST))])
    whole = shares.astype(np.intp)
    table = np.repeat(np.arange(_MOST + 1, dtype=np.uint8), [*whole, _TABLE - whole.sum()])
    return table, np.cumsum(shares - whole)

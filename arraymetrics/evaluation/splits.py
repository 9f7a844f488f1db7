"""Disjoint rows for training, validation and testing."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends import library_of
from ..backends.ambient import on_the_datas_device
from ..inputs import checks
from ..inputs.groups import group_ids
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from .batches import gathered
from .sources import seed_sequence


class Split(NamedTuple):
    """Row numbers, in random order. Together they hold each row once."""

    train: Result
    validation: Result
    test: Result


@on_the_datas_device
def split(
    n: int,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    stratify: ArrayLike | None = None,
    seed: int | None = 0,
) -> Split:
    """Deals ``range(n)`` into three parts. A float is a share of ``n``, an integer a count of rows.

    The test rows are put aside first, so they do not depend on ``validation``. With ``stratify``,
    a class label for each row, every part has the classes in the same proportions, as nearly as
    whole rows allow.

    Args:
        n: How many rows there are.
        validation: The size of the validation part.
        test: The size of the test part.
        stratify: A class label for each row.
        seed: Fixes the random draws. With None they differ each time.

    Returns:
        The indices of each part's rows.

    >>> [len(rows) for rows in split(10, validation=0.2, test=0.3, stratify=[0, 1] * 5)]
    [5, 2, 3]
    """
    checks.integer("n, the number of rows,", n, 1)
    sizes = [_size("test", test, n), _size("validation", validation, n)]
    if (taken := sum(sizes)) >= n:
        raise ValueError(f"test and validation take {taken} of {n} rows; leave some to train on")
    given, output_backend = gathered({"stratify": stratify})
    stratify, rng = given["stratify"], np.random.default_rng(seed_sequence(seed))
    order = rng.permutation(n)
    if stratify is None:
        parts = np.split(order, np.cumsum(sizes))
    else:
        classes = _classes(
            output_backend.to_host(stratify) if library_of(stratify) else stratify, n
        )
        part = _dealt(rng, classes[order], sizes)
        parts = [order[part == number] for number in range(3)]
    return Split(*map(output_backend.from_host, reversed(parts)))


def _size(name: str, wanted: float, n: int) -> int:
    if isinstance(wanted, Integral):
        checks.integer(name, wanted, 0)
        return int(wanted)
    checks.number(name, wanted, "a share below 1, or a number of rows", lambda x: 0 <= x < 1)
    if wanted and not round(wanted * n):
        raise ValueError(f"{name}={wanted} of {n} rows is no row at all; raise it, or pass 0")
    return round(wanted * n)


def _classes(stratify: ArrayLike, n: int) -> Array:
    with renamed(groups="stratify"):
        ids, keys = group_ids(stratify, None)
    ids = whole(ids)
    if ids.shape not in ((n,), (n, 1)):
        raise ValueError(f"stratify has shape {ids.shape}; give one label for each of {n} rows")
    if ids.dtype.kind == "f" or np.ma.is_masked(ids):
        raise ValueError("stratify has missing labels; fill them in, or drop those rows")
    if keys.dtype.kind == "f" and (keys != keys.round()).any():
        raise ValueError("stratify holds continuous values; bin them, as with numpy.digitize")
    return ids.reshape(n).astype(np.min_scalar_type(len(keys)))  # Short integers sort by radix.


def _dealt(rng: "np.random.Generator", classes: Array, sizes: list[int]) -> Array:
    """For each row, 0 for test, 1 for validation or 2 for train."""
    left, quotas = np.bincount(classes), []
    luck = rng.random(len(left))
    for size in sizes:  # Rounding leaves a few rows, which go to the largest remainders.
        quota, remainder = np.divmod(left * size, left.sum())
        quota[np.lexsort((luck, -remainder))[: size - quota.sum()]] += 1
        quotas.append(quota)
        left = left - quota
    runs = np.stack([*quotas, left], axis=1)
    part = np.empty(len(classes), np.uint8)
    part[classes.argsort(stable=True)] = np.repeat(np.arange(runs.size) % 3, runs.ravel())
    return part

"""Disjoint rows for training, validation and testing."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends.ambient import on_the_datas_device
from ..inputs import checks
from ..inputs.frames import check_indexes
from ..inputs.groups import group_ids
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from .batches import gathered
from .cluster_choice import Clusters, chosen, tabulated
from .sources import seed_sequence

_ASIDE = ("test", "validation")


class Split(NamedTuple):
    """Row numbers, in random order unless ``shuffle=False``. Together they hold each row once."""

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
    clusters: ArrayLike | None = None,
    shuffle: bool = True,
    seed: int | None = 0,
) -> Split:
    """Deals ``range(n)`` into three parts. A float is a share of ``n``, an integer a count of rows.

    The test rows are put aside first, so they do not depend on ``validation``. With ``stratify``,
    every part has the classes in the same proportions. With ``clusters``, all the rows of a cluster
    go to one part, so sizes and proportions are only as near as whole clusters allow.

    Args:
        n: How many rows there are.
        validation: The size of the validation part.
        test: The size of the test part.
        stratify: A class label for each row.
        clusters: A key for each row, such as its patient; or several columns of keys.
        shuffle: False keeps the rows in order, as for a time series: train, validation, then test.
            Each cluster's rows must then be adjacent, and there is no ``stratify``.
        seed: Fixes the random draws. With None they differ each time.

    Returns:
        The indices of each part's rows.

    >>> [len(rows) for rows in split(10, validation=0.2, test=0.3, stratify=[0, 1] * 5)]
    [5, 2, 3]
    >>> split(7, clusters=list("aaabbcc"), shuffle=False)
    Split(train=array([0, 1, 2]), validation=array([3, 4]), test=array([5, 6]))
    """
    checks.integer("n, the number of rows,", n, 1)
    checks.one_of("shuffle", shuffle, (True, False))
    sizes = [_size("test", test, n), _size("validation", validation, n)]
    if (taken := sum(sizes)) >= n:
        raise ValueError(f"test and validation take {taken} of {n} rows; leave some to train on")
    if stratify is not None and not shuffle:
        raise ValueError(
            "stratify needs a choice of rows, but with shuffle=False their order decides the "
            "parts. Leave out one of the two"
        )
    given, output_backend = gathered({"stratify": stratify, "clusters": clusters})
    check_indexes(given)
    rng = np.random.default_rng(seed_sequence(seed))
    classes = None if stratify is None else _classes(given["stratify"], n)
    ids = None if clusters is None else _ids("clusters", "key", given["clusters"], n)[0]
    parts = _shuffled(rng, n, sizes, classes, ids) if shuffle else _in_order(n, sizes, ids)
    return Split(*map(output_backend.from_host, reversed(parts)))


def _size(name: str, wanted: float, n: int) -> int:
    if isinstance(wanted, Integral):
        checks.integer(name, wanted, 0)
        return int(wanted)
    checks.number(name, wanted, "a share below 1, or a number of rows", lambda x: 0 <= x < 1)
    if wanted and not round(wanted * n):
        raise ValueError(f"{name}={wanted} of {n} rows is no row at all; raise it, or pass 0")
    return round(wanted * n)


def _ids(argument: str, noun: str, column: ArrayLike, n: int) -> tuple[Array, Array]:
    with renamed(groups=argument):
        ids, keys = group_ids(column, None)
    ids = whole(ids)
    if ids.shape not in ((n,), (n, 1)):
        raise ValueError(f"{argument} has shape {ids.shape}; give one {noun} for each of {n} rows")
    if ids.dtype.kind == "f" or np.ma.is_masked(ids):
        raise ValueError(f"{argument} has missing {noun}s; fill them in, or drop those rows")
    return ids.reshape(n), keys


def _classes(stratify: ArrayLike, n: int) -> Array:
    ids, keys = _ids("stratify", "label", stratify, n)
    columns = [keys[name] for name in keys.dtype.names or ()] or [keys]
    if any(x.dtype.kind == "f" and (x != x.round()).any() for x in columns):
        raise ValueError("stratify holds continuous values; bin them, as with numpy.digitize")
    return ids.astype(np.min_scalar_type(len(keys)))  # Short integers sort by radix.


def _in_order(n: int, sizes: list[int], ids: Array | None) -> list[Array]:
    """The test, validation and training rows, cut from the end."""
    if ids is None:
        return np.split(np.arange(n), [n - sum(sizes), n - sizes[0]])[::-1]
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    if len(starts) > (count := int(ids.max()) + 1):
        raise ValueError(
            "clusters has a key whose rows are not adjacent, so with shuffle=False a cut could "
            "divide it. Sort the rows by cluster, or leave out shuffle=False"
        )
    cuts = [n]
    for name, size in zip(_ASIDE, sizes, strict=True):
        inner = starts[1 : starts.searchsorted(cuts[-1])]
        if size:
            _require_two(name, len(inner) + 1, count)
        cuts.append(inner[np.abs(cuts[-1] - size - inner).argmin()] if size else cuts[-1])
    return np.split(np.arange(n), cuts[:0:-1])[::-1]


def _shuffled(
    rng: "np.random.Generator", n: int, sizes: list[int], classes: Array | None, ids: Array | None
) -> list[Array]:
    """The test, validation and training rows."""
    order = rng.permutation(n)
    if ids is not None:
        part = _dealt_clusters(rng, tabulated(rng, ids, classes), sizes)[ids][order]
    elif classes is not None:
        part = _dealt(rng, classes[order], sizes)
    else:
        return np.split(order, np.cumsum(sizes))
    return [order[part == number] for number in range(3)]


def _dealt_clusters(rng: "np.random.Generator", clusters: Clusters, sizes: list[int]) -> Array:
    """For each cluster, 0 for test, 1 for validation or 2 for train."""
    part = np.full(len(clusters), 2, np.uint8)
    for number, (name, size) in enumerate(zip(_ASIDE, sizes, strict=True)):
        if size:
            _require_two(name, len(clusters), len(part))
            taken = chosen(rng, clusters, size)
            part[np.flatnonzero(part == 2)[taken]] = number
            clusters = clusters.without(taken)
    return part


def _require_two(name: str, left: int, count: int) -> None:
    if left < 2:
        cause = f"{count} keys, and test takes all but one" if count > 1 else "only one key"
        cure = "Lower test, pass validation=0, or use" if count > 1 else "Use"
        raise ValueError(
            f"clusters has {cause}, so {name} or train would be empty. {cure} smaller clusters"
        )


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

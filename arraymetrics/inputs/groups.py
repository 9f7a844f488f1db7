"""The keys of groups and queries, of any type, as ids."""

from functools import partial
from hashlib import blake2b
from math import prod

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, library_of
from ..graph.program import MASK
from .conversion import Coded, to_numpy
from .lazy import LARGE, LazyRows, mapped, whole
from .limits import MOST_GROUPS, check_groups
from .schema import QUERIES
from .text import recoded, without_masked

NO_QUERY = -(2**63)
"""Also what a missing date is as an integer."""


def group_ids(groups: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array]:
    """Ids, and the sorted keys of the kept rows, which they stand for. A missing key gives NaN."""
    x, hidden = _keys(groups), np.ma.getmask(groups)
    shape = (x.codes if isinstance(x, Coded) else x).shape
    keep = to_numpy(MASK, mask) if mask is not None and library_of(mask) is None else None
    keep = (
        keep.reshape(shape) if isinstance(keep, np.ndarray) and keep.size == prod(shape) else None
    )
    if hidden.any():
        keep = ~hidden if keep is None else ~hidden & (keep != 0)
    ids, keys = _of_text(x, keep) if isinstance(x, Coded) else _of_numbers(x, keep)
    if not len(keys):
        raise ValueError("there are no rows to score: groups has no key in any kept row")
    check_groups(len(keys))
    return np.ma.array(whole(ids), mask=hidden) if hidden.any() else ids, keys


def query_ids(queries: ArrayLike) -> ArrayLike:
    """Integers that are the same in every batch. A missing key gives ``NO_QUERY``.

    Text is hashed to 64 bits, at which a million queries collide once in 37 million evaluations.
    """
    if library_of(queries) is not None:
        return queries
    x = _keys(queries, QUERIES)
    if not isinstance(x, Coded):
        return x.astype(f"{x.dtype.kind}8[ns]").view(np.int64) if x.dtype.kind in "Mm" else x
    texts = (name if isinstance(name, bytes) else str(name).encode() for name in x.names)
    digests = b"".join(blake2b(text, digest_size=8).digest() for text in texts)
    return np.append(np.frombuffer(digests, "<i8"), NO_QUERY).take(x.codes)


def _keys(groups: ArrayLike, argument: str = "groups") -> Array:
    """Dates and durations are not labels, but they are keys."""
    if str(getattr(groups, "dtype", "")).lower().startswith(("date", "timedelta", "duration")):
        groups = np.asarray(groups)
        if groups.dtype.kind in "Mm":
            return groups
    return to_numpy(argument, groups)


def _of_text(x: Coded, keep: Array | None) -> tuple[Array, Array]:
    x = without_masked(x, keep)
    try:
        order = sorted(range(len(x.names)), key=x.names.__getitem__)
    except TypeError as error:
        raise ValueError("groups mixes keys of different types; convert them to one") from error
    return recoded(x, np.argsort(order)), np.array(x.names)[order]


def _of_numbers(x: Array, keep: Array | None) -> tuple[Array, Array]:
    flat = x if isinstance(x, LazyRows) and x.ndim == 1 else whole(x).reshape(-1)
    found = NUMPY.distinct(flat, None if keep is None else keep.reshape(-1), MOST_GROUPS)
    keys = found[found == found].astype(x.dtype)
    if x.dtype.kind in "iu" and len(keys) and 0 <= keys[0] <= keys[-1] < max(len(flat), LARGE):
        table = np.zeros(int(keys[-1]) + 1, np.min_scalar_type(len(keys)))
        table[keys] = np.arange(len(keys))
        return mapped(lambda block: table.take(block.astype(np.intp), mode="clip"), x), keys
    return mapped(partial(_positions, keys, len(keys) < len(found)), x), keys


def _positions(keys: Array, some_missing: bool, x: Array) -> Array:
    ids = keys.searchsorted(x)
    return np.where(x == x, ids, np.nan) if some_missing else ids

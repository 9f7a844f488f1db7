"""The keys of queries, of any type, as integers that are the same in every batch."""

from hashlib import blake2b
from typing import Any

import numpy as np

from .._typing import ArrayLike
from ..backends import library_of
from .conversion import Coded
from .groups import read_keys
from .schema import QUERIES

NO_QUERY = -(2**63)
"""Stands for a missing key. It is also what a missing date is as an integer."""


def query_ids(queries: ArrayLike) -> ArrayLike:
    if library_of(queries) is not None:
        return queries
    x = read_keys(queries, QUERIES)
    if isinstance(x, Coded):
        return np.array([*map(_id_of, x.names), NO_QUERY], np.int64).take(x.codes)
    return x.astype(f"{x.dtype.kind}8[ns]").view(np.int64) if x.dtype.kind in "Mm" else x


def _id_of(key: Any) -> int:
    """Text that spells an integer is that integer, as it may be in another batch.

    Any other is hashed to 64 bits, at which a million queries collide once in 37 million tries.
    """
    text = key if isinstance(key, bytes) else str(key).encode()
    if text.isdigit() and len(text) < 19 and text == b"%d" % int(text):
        return int(text)
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little", signed=True)

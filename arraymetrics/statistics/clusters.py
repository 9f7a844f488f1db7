"""Merges statistics that a stream has kept apart for each cluster of rows."""

from collections.abc import Mapping
from math import inf

from .._typing import Array
from ..backends import Backend
from . import double_float
from .statistic import Merging, Statistic

Pairs = dict[Statistic, Array]


def over_clusters(backend: Backend, pairs: Mapping[Statistic, Array], count: int) -> Pairs:
    """Of double-floats whose first axis after the pair runs over groups, and clusters in each."""
    xp = backend.xp
    # A statistic without that axis, such as the error code, is of all the rows already.
    rest = {s: xp.reshape(x, (2, -1, count, *s.shape[1:])) for s, x in pairs.items() if s.shape}
    while count > 1:
        half = count // 2
        a, b = ({s: x[:, :, at : at + half] for s, x in rest.items()} for at in (0, half))
        merged = _merged(backend, a, b)
        rest = {s: xp.concat([merged[s], x[:, :, 2 * half :]], axis=2) for s, x in rest.items()}
        count -= half
    return {s: rest[s][:, :, 0] if s.shape else x for s, x in pairs.items()}


def _merged(backend: Backend, a: Pairs, b: Pairs) -> Pairs:
    xp, result = backend.xp, {}
    merging = Merging(backend, lambda s: (backend.halves(a[s]), backend.halves(b[s])), {})
    for s in a:
        (x,), (y,) = s.addends(merging, [s], xp.reshape(a[s], (2, -1)), xp.reshape(b[s], (2, -1)))
        limit = None if s.float32_up_to == inf else s.float32_up_to
        result[s] = xp.reshape(double_float.add(backend, x, y, limit), a[s].shape)
    return result

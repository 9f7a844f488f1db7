"""Finds which classes occur, for eager calls that do not declare them."""

from collections.abc import Iterator, Mapping

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..backends.program import MASK
from .faults import Cause, error_for

Classes = tuple[tuple[int, ...], ...]

_SAMPLE = 2048


def guesses(backend: Backend, columns: Mapping[str, Array]) -> Iterator[tuple[Classes, bool]]:
    """The labels of ``y_true`` and ``y_pred``, and whether they are certain to be all of them.

    A sample of the rows usually shows every class, and the pass that follows checks that it did.
    """
    rows = columns["y_true"].shape[0]
    if backend.host and rows > _SAMPLE:
        step = rows // _SAMPLE | 1  # Odd, so as not to fall in step with alternating labels.
        classes = _distinct(backend, columns, slice(None, None, step))
        if 0 < len(classes[0]) <= _SAMPLE // 16:
            yield classes, False
    yield _distinct(backend, columns, None), True


def _distinct(backend: Backend, columns: Mapping[str, Array], rows: slice | None) -> Classes:
    keep = columns.get(MASK)
    found = []
    for name in ("y_true", "y_pred"):
        if name not in columns:
            continue
        if rows is None:
            labels = backend.distinct(columns[name], keep)
        else:
            labels = backend.distinct(columns[name][rows], None if keep is None else keep[rows])
        if labels.dtype.kind not in "iu":
            labels = labels.astype(np.float64)
            if not np.isfinite(labels).all():
                raise error_for(Cause.NOT_FINITE.at(name))
            if (labels != labels.round()).any() or (abs(labels) > 2**53).any():
                raise error_for(Cause.NOT_WHOLE.at(name))
            labels = labels.astype(np.int64)
        found.append(tuple(labels.tolist()))
    return tuple(found)

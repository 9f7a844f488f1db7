"""Finds which classes occur, for eager calls that do not declare them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..backends.program import MASK
from .errors import Cause, error_for

Classes = tuple[Sequence[int], ...]

_SAMPLES = (2**10, 2**14, 2**18)


def guesses(backend: Backend, columns: Mapping[str, Array]) -> Iterator[tuple[Classes, bool]]:
    """The labels of ``y_true`` and ``y_pred``, and whether they are certain to be all of them.

    A sample of the rows usually shows every class, and the pass that follows checks that it did.
    """
    names = ("y_true", "y_pred") if "y_pred" in columns else ("y_true",)

    def labels_in(part: Mapping[str, Array]) -> list[Array]:
        return [backend.distinct(part[name], part.get(MASK)) for name in names]

    for size in _SAMPLES if backend.host else ():
        if columns["y_true"].shape[0] > 2 * size:
            wanted = columns.keys() & {*names, MASK}
            found = labels_in({name: backend.sample(columns[name], size).copy() for name in wanted})
            if 0 < len(found[0]) <= size // 12:  # Each has then been seen a dozen times or so.
                yield tuple(map(_as_classes, names, found)), False
                break
    yield tuple(map(_as_classes, names, labels_in(columns))), True


def _as_classes(name: str, labels: Array) -> Sequence[int]:
    if labels.dtype.kind not in "iu":
        labels = labels.astype(np.float64)
        if not np.isfinite(labels).all():
            raise error_for(Cause.NOT_FINITE.at(name))
        if (labels != labels.round()).any() or (abs(labels) > 2**53).any():
            raise error_for(Cause.NOT_WHOLE.at(name))
        labels = labels.astype(np.int64)
    # Plans are looked up by their classes, and a range is hashed at once however long it is.
    span = range(labels.item(0), labels.item(-1) + 1) if len(labels) else range(0)
    return span if span.stop - span.start == len(labels) else tuple(labels.tolist())

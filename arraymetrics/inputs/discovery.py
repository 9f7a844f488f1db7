"""Finds which classes occur, for eager calls that do not declare them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._typing import Array
from ..backends import Backend
from ..graph.program import MASK
from .errors import Cause, error_for
from .limits import FEW_CLASSES, MOST_CLASSES, check_classes

Found = tuple[Sequence[int], ...]
"""The sorted labels of ``y_true``, and of ``y_pred`` if that holds labels."""

_SAMPLES = (2**10, 2**14, 2**18)
_MANY_ON_A_DEVICE = 2**22  # Rows. It reads fewer in less time than a wrong guess would cost.


def guesses(
    backend: Backend, columns: Mapping[str, Array], names: Sequence[str], *, few: bool = False
) -> Iterator[tuple[Found, bool]]:
    """The labels of these arguments, and whether they are certain to be all of them.

    A sample of the rows usually shows every class, and the pass that follows checks that it did.
    """
    rows = columns["y_true"].shape[0]
    on_a_device = _SAMPLES[-1:] if rows > _MANY_ON_A_DEVICE else ()
    for size in _SAMPLES if backend.host else on_a_device:
        if rows > 2 * size and (found := _in_a_sample(backend, columns, names, size)):
            yield found, False
            break
    yield labels_in(backend, columns, names, few=few), True


def _in_a_sample(
    backend: Backend, columns: Mapping[str, Array], names: Sequence[str], size: int
) -> Found | None:
    """None unless each label has been seen a dozen times or so."""
    wanted = columns.keys() & {*names, MASK}
    sample = {name: backend.sample(columns[name], size) for name in wanted}
    if backend.host:
        sample = {name: x.copy() for name, x in sample.items()}
    found = labels_in(backend, sample, names)
    return found if 0 < len(found[0]) <= size // 12 else None


def labels_in(
    backend: Backend, columns: Mapping[str, Array], names: Sequence[str], *, few: bool = False
) -> Found:
    """If only a ``few`` are of use, an argument that has more gives none."""
    mask, most = columns.get(MASK), FEW_CLASSES if few else MOST_CLASSES
    arrays = [columns[name] for name in names]
    found = zip(names, backend.distinct_of_each(arrays, mask, most), strict=True)
    return tuple([() if few and len(x) > most else _as_classes(name, x) for name, x in found])


def _as_classes(name: str, labels: Array) -> Sequence[int]:
    if labels.dtype.kind not in "iu":
        labels = labels.astype(np.float64)
        if not np.isfinite(labels).all():
            raise error_for(Cause.NOT_FINITE.at(name))
        if (labels != labels.round()).any() or (abs(labels) > 2**53).any():
            raise error_for(Cause.NOT_WHOLE.at(name))
        labels = labels.astype(np.int64)
    check_classes(len(labels))
    # Plans are looked up by their classes, and a range is hashed at once however long it is.
    span = range(labels.item(0), labels.item(-1) + 1) if len(labels) else range(0)
    return span if span.stop - span.start == len(labels) else tuple(labels.tolist())

"""Several metrics in one pass, in one shot or as a stream."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from .._typing import ArrayLike, Namespace, Result
from ..backends import NUMPY, backend_of_namespace, library_of
from ..inputs.text import group_ids
from . import checkpoint
from .metric import declaration_of
from .one_shot import evaluate
from .plan import check_count
from .stream import State, Stream

Function = Callable[..., Any]


class MetricSet:
    """Metrics that share one pass over the rows, and every statistic that they have in common.

    ``metrics`` maps names to metric functions, or to ``functools.partial`` objects that set their
    options; in a list, each is named after its function. Each metric takes what it needs from the
    data arguments. Labels and probabilities are derived from ``logits``, and labels from
    ``y_proba``, when they are not given.

    ``num_classes`` says that labels are ids in ``range(num_classes)``, of any shape. With
    ``num_groups``, ``groups`` gives each row's id and every value gains a leading axis.
    ``capacity`` fixes how many rows a stream can keep for exact ranks and medians.

    >>> metrics = MetricSet([mean_absolute_error, max_error])
    >>> state = metrics.update(None, [1, 2, 3], [2, 3, 4])
    >>> metrics.compute(metrics.update(state, [5], [0]))
    {'mean_absolute_error': 2.0, 'max_error': 5.0}
    """

    def __init__(
        self,
        metrics: Mapping[str, Function] | Iterable[Function],
        *,
        num_classes: int | None = None,
        num_groups: int | None = None,
        capacity: int | None = None,
    ) -> None:
        self.metrics = dict(metrics) if isinstance(metrics, Mapping) else _by_name(list(metrics))
        if not self.metrics:
            raise ValueError("a MetricSet needs at least one metric")
        declarations = {name: declaration_of(function) for name, function in self.metrics.items()}
        counts = {num_classes, *(x.num_classes for x in declarations.values())} - {None}
        if len(counts) > 1:
            raise ValueError(f"num_classes must be the same throughout a set, but it is {counts}")
        sizes = {
            "num_classes": next(iter(counts), None),
            "num_groups": num_groups,
            "capacity": capacity,
        }
        for name, size in sizes.items():
            check_count(name, size)
        self.num_classes, self.num_groups, self.capacity = (x and int(x) for x in sizes.values())
        declared = {name: declaration.metric for name, declaration in declarations.items()}
        self._declared = tuple(declared.values())
        self._stream = Stream(declared, self.num_classes, self.num_groups, self.capacity)

    def __repr__(self) -> str:
        sizes = ((name, getattr(self, name)) for name in ("num_classes", "num_groups", "capacity"))
        return f"MetricSet({list(self.metrics)}{''.join(f', {n}={x}' for n, x in sizes if x)})"

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> dict[str, Result]:
        """Every metric's value on these rows.

        Without ``num_groups``, ``groups`` may hold any keys that are on the host. The result then
        lists them, in the order of the values' leading axis, under ``"groups"``.
        """
        num_groups, keys = self.num_groups, {}
        if groups is not None and num_groups is None and library_of(groups) is None:
            if "groups" in self.metrics:
                raise ValueError('the name "groups" is needed for the keys; rename that metric')
            groups, keys["groups"] = group_ids(groups, mask)
            num_groups = len(keys["groups"])
        data = _data(
            num_groups, y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups
        )
        values = evaluate(self._declared, data, self.num_classes, num_groups)
        return keys | dict(zip(self.metrics, values, strict=True))

    def init(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> State:
        """A state with no rows, for batches of these shapes, dtypes and devices."""
        if groups is None and self.num_groups is not None:
            groups = 0
        data = _data(
            self.num_groups, y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups
        )
        return self._stream.init(data)

    def update(
        self,
        state: State | None,
        y_true: ArrayLike,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> State:
        """A new state that also has these rows. Bad values are reported by ``compute``."""
        data = _data(
            self.num_groups, y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups
        )
        return self._stream.update(state, data)

    def merge(self, state: State | None, other: State | None) -> State | None:
        """A new state with the rows of both."""
        if state is not None and other is not None:
            return self._stream.merge(state, other)
        only = other if state is None else state
        if only is not None:
            self._stream.opened(only)
        return only

    def all_reduce(self, state: State, axis_name: Hashable) -> State:
        """Inside ``jax.shard_map`` or ``jax.pmap``: the merged states of all devices on an axis."""
        return self._stream.all_reduce(state, axis_name)

    def compute(self, state: State | None) -> dict[str, Result]:
        """Every metric's value on the rows so far; NaN if there are none."""
        if state is None:
            return dict.fromkeys(self.metrics, float("nan"))
        return self._stream.compute(state)

    def save(self, state: State | None, path: str | os.PathLike[str]) -> None:
        """Write a state to one ``.npz`` file, atomically. Every later release can load it."""
        checkpoint.save(self._stream, state, path)

    def load(self, path: str | os.PathLike[str], xp: Namespace | None = None) -> State | None:
        """A state that an equal set saved, as arrays of ``xp``, or of NumPy by default."""
        return checkpoint.load(
            self._stream, path, NUMPY if xp is None else backend_of_namespace(xp)
        )


def _by_name(functions: list[Function]) -> dict[str, Function]:
    names = [getattr(getattr(f, "func", f), "__name__", repr(f)) for f in functions]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two metrics are called {name}; pass a dict that names each")
    return dict(zip(names, functions, strict=True))


_ARGUMENTS = ("y_pred", "y_proba", "y_score", "logits", "sample_weight", "mask", "groups")


def _data(
    num_groups: int | None, y_true: ArrayLike, *others: ArrayLike | None
) -> dict[str, ArrayLike]:
    data = {"y_true": y_true} | {
        n: x for n, x in zip(_ARGUMENTS, others, strict=True) if x is not None
    }
    if "groups" in data and num_groups is None:
        raise ValueError("groups= in a stream or on a device needs MetricSet(..., num_groups=)")
    if "groups" not in data and num_groups is not None:
        raise ValueError(f"this set has num_groups={num_groups}, so pass each row's id as groups=")
    return data

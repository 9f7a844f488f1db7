"""Several metrics in one pass, in one shot or as a stream."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

from ._typing import Array, ArrayLike, Namespace, Result
from .backends import NUMPY, backend_of_namespace, library_of
from .core import checkpoint
from .core.arguments import data_for
from .core.declarations import by_name, declared_together
from .core.metric import Function
from .core.parts import Parts
from .core.state import State, arguments_of
from .inputs.groups import group_ids
from .inputs.limits import check_groups
from .inputs.schema import CLUSTERS
from .inputs.task import input_options, positive_integer

_USUAL = (
    "y_true",
    "y_pred",
    "y_proba",
    "y_score",
    "logits",
    "sample_weight",
    "mask",
    "groups",
    CLUSTERS,
)


class GroupedValues(dict[str, Result]):
    """A set's values for groups that have keys, which are under ``"groups"``."""

    rows: Array | None
    """How many rows each group has. None under a trace."""


class MetricSet:
    """Metrics that share one pass over the rows, and every statistic that they have in common.

    ``metrics`` maps names to metric functions, or to ``functools.partial`` objects that set their
    options; in a list, each is named after its function. Each metric takes what it needs from the
    data arguments. Labels and probabilities are derived from ``logits``, and labels from
    ``y_proba``, when they are not given.

    Args:
        metrics: The metrics, as a list or by name.
        num_classes: The labels are ids in ``range(num_classes)``, of any shape.
        labels: Every class. Beside scores they must be sorted, as the columns then are.
        multilabel: Whether a truth with several entries in each row has independent yes-or-no
            labels (True), or a distribution over the classes, one-hot or soft (False).
        pos_label: The class that a single score is for, and the positive class of each metric
            that does not name its own.
        class_axis: The axis of the scores that runs over the classes; by default the last.
        ignore_index: A true label whose rows are left out, as its class is of averages.
        threshold: The probability from which a single score, or each of a multilabel row,
            predicts its label; or one for each label. By default 0.5.
        num_groups: ``groups`` gives each row's id, and every value gains a leading axis.
        num_clusters: ``clusters`` gives each row's id, such as its document's number modulo this.
            A stream keeps their statistics apart, so that ``bootstrap`` can take its state.
        capacity: How many rows a stream can keep for exact ranks and medians.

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
        labels: ArrayLike | None = None,
        multilabel: bool | None = None,
        pos_label: Any = None,
        class_axis: int | None = None,
        ignore_index: Any = None,
        threshold: ArrayLike | None = None,
        num_groups: int | None = None,
        num_clusters: int | None = None,
        capacity: int | None = None,
    ) -> None:
        self.metrics = by_name(metrics)
        self.options = input_options(
            num_classes,
            multilabel,
            class_axis,
            ignore_index,
            pos_label,
            labels,
            threshold,
            num_groups,
        )
        self._declared, options = declared_together(self.metrics, self.options)
        self.num_clusters = positive_integer("num_clusters", num_clusters)
        check_groups((self.num_clusters or 1) * (options.num_groups or 1))
        self._options = options._replace(num_clusters=self.num_clusters)
        self.num_classes, self.num_groups = self._options.num_classes, self.options.num_groups
        self.capacity = positive_integer("capacity", capacity)
        self._optional = {name for x in self._declared.values() for name in x.definition.optional}
        self._usual = Parts(self._declared, self._options, self.capacity)
        self._variants = {frozenset[str](): self._usual}

    def __repr__(self) -> str:
        options = self._options.given() | ({"capacity": self.capacity} if self.capacity else {})
        return (
            f"MetricSet({list(self.metrics)}{''.join(f', {n}={x!r}' for n, x in options.items())})"
        )

    def __call__(
        self,
        y_true: ArrayLike | None = None,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> dict[str, Result]:
        """Every metric's value on these rows.

        Without ``num_groups``, ``groups`` may hold any keys that are on the host. The result then
        lists them, in the order of the values' leading axis, under ``"groups"``, and has each
        group's count of rows as its attribute ``rows``.

        Args:
            y_true: The true values or labels.
            y_pred: The predicted values or labels.
            y_proba: The probability of the positive class, or of each class.
            y_score: A score for each row, or for each class; higher means likelier.
            logits: Values before a sigmoid or softmax, from which the others are derived.
            sample_weight: A weight for each row, which counts as that many copies of it.
            mask: False for the rows to leave out, such as padding.
            groups: Each row's group; every value then has a leading axis of groups.
            clusters: Each row's cluster, in ``range(num_clusters)``. It changes no value.
            **columns: Any other data that the metrics read, such as ``queries``, by name.
        """
        num_groups, options, keys = self.num_groups, self._options, {}
        if groups is not None and num_groups is None and library_of(groups) is None:
            if "groups" in self.metrics:
                raise ValueError('the name "groups" is needed for the keys; rename that metric')
            given = (y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups, None)
            named = dict(zip(_USUAL, given, strict=True)) | columns
            groups, keys["groups"] = group_ids(groups, mask, named)
            num_groups = len(keys["groups"])
            options = options._replace(num_groups=num_groups)
        usual = y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups, None
        parts, data = self._read(num_groups, usual, columns)
        values, rows = parts.evaluate(data, options)
        if not keys:
            return values
        grouped = GroupedValues(keys | values)
        grouped.rows = None if rows is None else rows.astype(int)
        return grouped

    def init(
        self,
        y_true: ArrayLike | None = None,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> State:
        """A state with no rows, for batches of these shapes, dtypes and devices.

        Args:
            y_true: The true values or labels.
            y_pred: The predicted values or labels.
            y_proba: The probability of the positive class, or of each class.
            y_score: A score for each row, or for each class; higher means likelier.
            logits: Values before a sigmoid or softmax, from which the others are derived.
            sample_weight: A weight for each row, which counts as that many copies of it.
            mask: False for the rows to leave out, such as padding.
            groups: Each row's group; every value then has a leading axis of groups.
            clusters: Each row's cluster, in ``range(num_clusters)``. It changes no value.
            **columns: Any other data that the metrics read, such as ``queries``, by name.
        """
        if groups is None and self.num_groups is not None:
            groups = 0
        if clusters is None and self.num_clusters is not None:
            clusters = 0
        usual = y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups, clusters
        parts, data = self._read(self.num_groups, usual, columns)
        self._check_clusters(clusters)
        return parts.init(data)

    def update(
        self,
        state: State | None,
        y_true: ArrayLike | None = None,
        y_pred: ArrayLike | None = None,
        *,
        y_proba: ArrayLike | None = None,
        y_score: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> State:
        """A new state that also has these rows. Bad values are reported by ``compute``.

        Args:
            state: The rows so far, or None if there are none.
            y_true: The true values or labels.
            y_pred: The predicted values or labels.
            y_proba: The probability of the positive class, or of each class.
            y_score: A score for each row, or for each class; higher means likelier.
            logits: Values before a sigmoid or softmax, from which the others are derived.
            sample_weight: A weight for each row, which counts as that many copies of it.
            mask: False for the rows to leave out, such as padding.
            groups: Each row's group; every value then has a leading axis of groups.
            clusters: Each row's cluster, in ``range(num_clusters)``. It changes no value.
            **columns: Any other data that the metrics read, such as ``queries``, by name.
        """
        usual = y_true, y_pred, y_proba, y_score, logits, sample_weight, mask, groups, clusters
        parts, data = self._read(self.num_groups, usual, columns)
        self._check_clusters(clusters)
        if self._optional and state is not None:
            self._check_alike(parts, state)
        return parts.update(state, data)

    def merge(self, state: State | None, other: State | None) -> State | None:
        """A new state with the rows of both.

        Args:
            state: The rows so far, or None if there are none.
            other: More rows, or None.
        """
        if state is not None and other is not None:
            self._check_alike(parts := self._parts_of(state), other)
            return parts.merge(state, other)
        only = other if state is None else state
        if only is not None:
            self._parts_of(only).check(only)
        return only

    def all_reduce(self, state: State, axis_name: Hashable) -> State:
        """Inside ``jax.shard_map`` or ``jax.pmap``: the merged states of all devices on an axis.

        Args:
            state: This device's rows.
            axis_name: The mapped axis whose devices to merge.
        """
        return self._parts_of(state).all_reduce(state, axis_name)

    def compute(self, state: State | None) -> dict[str, Result]:
        """Every metric's value on the rows so far; NaN if there are none.

        Args:
            state: The rows so far, or None if there are none.
        """
        if state is None:
            return dict.fromkeys(self.metrics, float("nan"))
        return self._parts_of(state).compute(state)

    def save(self, state: State | None, path: str | os.PathLike[str]) -> None:
        """Write a state to one ``.npz`` file, atomically. Every later release can load it.

        Args:
            state: The rows so far, or None if there are none.
            path: The file.
        """
        checkpoint.save(self._usual if state is None else self._parts_of(state), state, path)

    def load(self, path: str | os.PathLike[str], xp: Namespace | None = None) -> State | None:
        """A state that an equal set saved, as arrays of ``xp``, or of NumPy by default.

        Args:
            path: The file.
            xp: The namespace of an array library, such as ``jax.numpy``.
        """
        return checkpoint.load(
            self._beside, path, NUMPY if xp is None else backend_of_namespace(xp)
        )

    def _read(
        self, num_groups: int | None, usual: tuple[ArrayLike, ...], columns: Mapping[str, ArrayLike]
    ) -> tuple[Parts, dict[str, ArrayLike]]:
        """The metrics as they read these arguments, and the data that they read."""
        data = {name: x for name, x in zip(_USUAL, usual, strict=True) if x is not None}
        if "groups" in data and num_groups is None:
            raise ValueError("groups= in a stream or on a device needs MetricSet(..., num_groups=)")
        if "groups" not in data and num_groups is not None:
            raise ValueError(
                f"this set has num_groups={num_groups}, so pass each row's id as groups="
            )
        if not (columns or self._usual.reads_columns or not data):
            return self._usual, data
        data |= {name: columns[name] for name in sorted(columns) if columns[name] is not None}
        parts = self._beside(data)
        return parts, data_for(parts.declared, data)

    def _check_clusters(self, clusters: ArrayLike | None) -> None:
        if clusters is not None and self.num_clusters is None:
            raise ValueError("clusters= in a stream needs MetricSet(..., num_clusters=)")
        if clusters is None and self.num_clusters is not None:
            raise ValueError(
                f"this set has num_clusters={self.num_clusters}, so pass each row's id as clusters="
            )

    def _beside(self, names: Collection[str]) -> Parts:
        """An optional column, such as ``queries``, changes what a metric computes and keeps."""
        given = frozenset(self._optional.intersection(names))
        if given not in self._variants:
            metrics = {name: metric.beside(given) for name, metric in self._declared.items()}
            self._variants[given] = Parts(metrics, self._options, self.capacity)
        return self._variants[given]

    def _parts_of(self, state: State) -> Parts:
        return self._beside(arguments_of(state)) if self._optional else self._usual

    def _check_alike(self, parts: Parts, state: State) -> None:
        if parts is not self._parts_of(state):
            names = " and ".join(f"{name}=" for name in sorted(self._optional))
            raise ValueError(f"some batches have {names} and others do not; pass it in all or none")

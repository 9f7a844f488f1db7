"""What the caller, and the metrics, say about the data before any of it is read."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from math import inf
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from ..backends import backend_of, library_of
from .limits import check_groups

Reads = Literal["values", "labels", "clusters", "probabilities", "scores", "logits", "columns"]

SOURCES = {
    "values": ("y_pred",),
    "labels": ("y_pred", "logits", "y_proba"),
    "clusters": ("y_pred",),
    "probabilities": ("y_proba", "logits"),
    "scores": ("y_score", "y_proba", "logits"),
    "logits": ("logits",),
    "columns": (),
}
"""What a metric can read, and the arguments that supply it, in order of preference."""

OF_SCORES = frozenset({"probabilities", "scores", "logits"})
OF_CLASSES = OF_SCORES | {"labels"}
"""What is read beside a truth of classes."""


class InputOptions(NamedTuple):
    """The options that say what the arguments mean, and so hold for every metric of a call."""

    num_classes: int | None = None
    multilabel: bool | None = None
    class_axis: int | None = None
    ignore_index: Any = None
    pos_label: Any = None
    labels: tuple[Any, ...] | None = None
    threshold: float | tuple[float, ...] | None = None
    num_groups: int | None = None
    num_clusters: int | None = None

    def given(self) -> dict[str, Any]:
        return {name: x for name, x in self._asdict().items() if x is not None}


NO_OPTIONS = InputOptions()


def input_options(
    num_classes: Any = None,
    multilabel: Any = None,
    class_axis: Any = None,
    ignore_index: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    threshold: Any = None,
    num_groups: Any = None,
) -> InputOptions:
    """The options, checked and as plain data."""
    if multilabel is class_axis is ignore_index is pos_label is labels is threshold is None:
        if num_classes is num_groups is None:
            return NO_OPTIONS
        if num_groups is None and type(num_classes) is int and num_classes > 0:
            return InputOptions(num_classes)
    if multilabel not in (None, True, False):
        raise ValueError(f"multilabel must be True, False or None, not {multilabel!r}")
    if not isinstance(labels := frozen(labels), tuple | None):
        raise ValueError(f"labels must be a list of classes, not {labels!r}")
    if num_groups := positive_integer("num_groups", num_groups):
        check_groups(num_groups)
    return InputOptions(
        positive_integer("num_classes", num_classes),
        None if multilabel is None else bool(multilabel),
        _integer("class_axis", class_axis, "an integer"),
        _label("ignore_index", ignore_index),
        _label("pos_label", pos_label),
        labels,
        _threshold(threshold),
        num_groups,
    )


def frozen(option: Any) -> Any:
    """An option as plain, hashable data."""
    if library_of(option) is not None:
        try:
            option = backend_of({"option": option}).to_host(option)
        except TypeError as error:
            raise ValueError(
                "an option, such as data_range or k, is traced, but must be known when a metric is "
                "planned. Pass a Python number, or bind it with functools.partial"
            ) from error
    if isinstance(option, set | frozenset):
        option = sorted(option)
    if isinstance(option, Mapping):
        return tuple(sorted((key, frozen(value)) for key, value in option.items()))
    if hasattr(option, "__array__"):
        option = np.asarray(option).tolist()
    return tuple(map(frozen, option)) if isinstance(option, list | tuple | range) else option


def positive_integer(name: str, value: Any) -> int | None:
    count = _integer(name, value, "a positive integer")
    if count is not None and count < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return count


def _integer(name: str, value: Any, wanted: str) -> int | None:
    try:
        return None if value is None else operator.index(frozen(value))
    except TypeError:
        raise ValueError(f"{name} must be {wanted}, not {value!r}") from None


def _label(name: str, value: Any) -> Any:
    label = frozen(value)
    if isinstance(label, tuple) or (isinstance(label, Real) and label % 1 != 0):
        raise ValueError(f"{name} must be one label, an integer or text, not {value!r}")
    return int(label) if isinstance(label, float) else label


def _threshold(value: Any) -> Any:
    if any(isinstance(key, str) for key in getattr(value, "keys", tuple)()):
        raise ValueError(
            "threshold has names, but is paired with the labels by position. Pass a list, in the "
            "order of y_true's columns"
        )
    value = frozen(value)
    each = value if isinstance(value, tuple) else (value,)
    if value is not None and not all(
        isinstance(x, int | float) and (0 <= x <= 1 or x == inf) for x in each
    ):
        raise ValueError(f"threshold must be a probability, or one for each label, not {value!r}")
    return value


class Known(Enum):
    """How much a metric must know of the classes."""

    NOTHING = 0
    TWO = 1
    COLUMNS = 2
    """Which class each column of the scores is for."""
    ALL = 3
    FEW = 4
    """All of them, if they are few enough for a table. It can do without."""


class Needs(NamedTuple):
    """What one metric asks of the arguments."""

    reads: Reads
    classes: Known
    labels: tuple[Any, ...] | None = None
    pos_label: Any = None
    """The class that it names as positive."""
    table: bool = False
    """Whether it compares the entries within each row of the truth, as a ranking of labels does."""
    ordinal: bool = False
    """Whether it depends on how far apart the classes are."""
    truth: bool = True
    """Whether it reads ``y_true``."""
    columns: tuple[str, ...] = ()
    """The data that it reads under names of its own."""
    pooled: bool = False
    """Whether it treats all the entries of those alike, whatever their axes."""
    row_ndim: int | None = None
    """How many trailing axes of the truth make one row, if that is not left to its shape."""
    any_width: bool = False
    """Whether the rows of a stream's batches may differ in width."""
    depth: int = 0
    """How many of each row's highest scores it needs selected."""
    quantiles: tuple[float, ...] = ()
    """Those that the columns of ``y_pred`` are for."""


class Task(NamedTuple):
    """The options, and what follows from all the metrics of a call together.

    It is the same for a whole set, even where some of its metrics are planned on their own.
    """

    options: InputOptions = NO_OPTIONS
    reads: frozenset[Reads] = frozenset()
    """What is read beside a truth of classes or values. Metrics of a ``table`` are left out."""
    table: bool = False
    ordinal: bool = False
    column_labels: tuple[Any, ...] | None = None
    """The classes of the scores, as ``labels=`` gave them to the set or to a metric of scores."""
    chosen_labels: tuple[tuple[Any, ...], ...] = ()
    """The classes that metrics of labels report on, which need not be all."""
    predicted_positives: tuple[Any, ...] = ()
    """The classes that metrics of labels name as positive."""
    scored_positives: tuple[Any, ...] = ()
    """The class that each metric of scores takes a single score to be for. None for the usual."""
    truth: bool = True
    columns: tuple[str, ...] = ()
    pooled: frozenset[str] = frozenset()
    """The columns that no metric needs the last axis of."""
    row_ndim: int | None = None
    any_width: bool = False
    depth: int = 0
    """One selection of so many scores serves all the metrics."""
    few_classes: bool = False
    """Whether the search for classes may give up once it has found too many for a table."""
    quantiles: tuple[float, ...] = ()

    @property
    def names_text(self) -> bool:
        """Whether any option names a class that is not a number."""
        named = [self.options.pos_label, *self.predicted_positives, *self.scored_positives]
        named += [x[0] for x in (self.column_labels, *self.chosen_labels) if x]
        return any(not isinstance(x, Real | None) for x in named)


def task_of(options: InputOptions, needs: Sequence[Needs]) -> Task:
    beside_truth = [x for x in needs if x.truth and not x.table]
    of_labels = [x for x in beside_truth if x.reads == "labels"]
    of_scores = [x for x in beside_truth if x.reads in OF_SCORES]
    columns = {name for x in needs for name in x.columns}
    column_labels = _distinct([options.labels, *(x.labels for x in of_scores)])
    if len(set(map(frozenset, column_labels))) > 1:
        first, second, *_ = map(list, column_labels)
        raise ValueError(
            f"labels= names the classes of the scores as {first} and as {second}; it must be the "
            "same throughout a set"
        )
    if len({x.row_ndim for x in needs}) > 1:
        raise ValueError(
            "these metrics differ in what they take for a row, such as a pixel or a whole image. "
            "Pass each kind in a call of its own"
        )
    return Task(
        options,
        frozenset(x.reads for x in beside_truth),
        any(x.table for x in needs),
        any(x.ordinal for x in needs),
        min(column_labels, key=is_sorted, default=None),  # One that is unsorted must be noticed.
        _distinct(x.labels for x in of_labels),
        _distinct(x.pos_label for x in of_labels),
        tuple(dict.fromkeys(x.pos_label for x in of_scores)),
        any(x.truth for x in needs),
        tuple(sorted(columns)),
        frozenset(columns.difference(*(x.columns for x in needs if not x.pooled))),
        needs[0].row_ndim,
        {x.any_width for x in needs if x.truth} == {True},
        max(x.depth for x in needs),
        all(x.classes is Known.FEW for x in needs),
        max(x.quantiles for x in needs),
    )


def is_sorted(labels: Sequence[Any]) -> bool:
    try:
        return list(labels) == sorted(labels)
    except TypeError:
        raise ValueError(f"labels mixes types: {list(labels)}. Convert them to one") from None


def _distinct(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(x for x in items if x is not None))

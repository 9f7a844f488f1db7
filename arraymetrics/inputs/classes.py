"""Decides what the classes are, which column of the scores is whose, and which is positive.

Labels are integers here. Text labels have been replaced by their positions in ``schema.names``.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from .schema import SCORES, Column, Schema
from .task import OF_CLASSES, Known, Needs, is_sorted

_USUAL_PAIRS = ({0, 1}, {-1, 1})
_USUAL_PADDING = (-100, -1, 255)


class Binary(NamedTuple):
    """At most two classes."""

    classes: Sequence[int] | None
    """None under a trace or in a stream, where the negative class is whichever other occurs."""
    positive: int | None
    """None if it is the greater class, and that is not known yet."""
    usual: bool = False
    """Whether unknown classes must be 0 and 1, or -1 and 1."""


def to_discover(schema: Schema, needs: Sequence[Needs]) -> list[Known]:
    """For each metric, how much of the classes must be found in the data before it is planned."""
    options = schema.task.options
    is_declared = options.num_classes is not None or options.labels is not None
    if schema.mode != "eager" or schema.found is not None or is_declared or schema.width:
        return []

    def of_metric(need: Needs) -> Known:
        source = schema.source(need.reads)
        if not need.truth:
            return Known.NOTHING
        if source is None or need.table or source.name == "y_pred":
            return need.classes if source else Known.NOTHING
        if schema.task.column_labels or schema.metadata.score_classes:
            return Known.NOTHING
        if source.shape:
            return Known.NOTHING if _are_column_numbers(schema) else Known.COLUMNS
        return Known.TWO if need.reads == "labels" else need.classes

    return [x for x in map(of_metric, needs) if x is not Known.NOTHING]


def with_likely_classes(schema: Schema, wanted: Sequence[Known], can_sample: bool) -> Schema | None:
    """Two classes are nearly always 0 and 1, and those of columns the columns' numbers.

    The pass that computes the metrics can confirm either, which spares a search. For columns that
    takes a count of each class, which costs more than a sample does on the host.
    """
    task, widths = schema.task, {x.shape for x in schema.columns if x.name in SCORES and x.shape}
    named = (task.options.pos_label, *task.predicted_positives, *task.scored_positives)
    if schema.names is not None:
        return None
    if set(wanted) == {Known.TWO} and all(x in (None, 0, 1) for x in named):
        return schema._replace(found=(range(2), range(2)))
    if set(wanted) == {Known.COLUMNS} and len(widths) == 1 and not (schema.partial or can_sample):
        return schema._replace(found=(range(*widths.pop()),), guessed=True)
    return None


def _are_column_numbers(schema: Schema) -> bool:
    logits = schema.column("logits")
    cannot_look = schema.mode != "eager" or schema.streamed
    return schema.names is None and (cannot_look or bool(logits and logits.shape))


class Classes:
    """The classes of one schema, as far as some metrics need them."""

    def __init__(self, schema: Schema, needs: Sequence[Needs]) -> None:
        self._schema, self._task, options = schema, schema.task, schema.task.options
        self._codes = {name: code for code, name in enumerate(schema.names or ())}
        self.declared: Sequence[int] | None = None
        """Every class, if the options or the columns of a one-hot truth have fixed them."""
        self.columns: Sequence[int] | None = None
        """The class of each column of the scores, if they have columns."""
        self.ignored: int | None = None
        """The class that stays out of averages."""
        self._pair: Sequence[int] | None = None

        reading = {x.reads for x in needs if x.reads in OF_CLASSES and x.truth and not x.table}
        truth = Column("y_true", "", schema.width)
        if not reading or (truth.shape and options.multilabel is not False):
            return
        if options.num_classes is not None and schema.names is not None:
            raise ValueError(
                "num_classes= needs integer ids, but the labels are text. Flatten them to one "
                "axis, and use labels="
            )
        if options.labels is not None:
            self.declared = self.codes(options.labels)
            if options.num_classes not in (None, len(self.declared)):
                count = options.num_classes
                raise ValueError(
                    f"labels has {len(self.declared)} classes, but num_classes={count}"
                )
        elif options.num_classes is not None:
            self.declared = range(options.num_classes)
        if options.ignore_index is not None and self._is_like_the_labels(options.ignore_index):
            self.ignored = self.code(options.ignore_index, "ignore_index")

        sources = {reads: schema.source(reads) for reads in sorted(reading)}
        for reads, source in sources.items():
            if truth.shape or (source and source.shape):
                self.columns = self._of_columns(source if source and source.shape else truth)
            elif source and source.name != "y_pred":
                self._pair = self._of_single_score(source.name, derives_labels=reads == "labels")
        if truth.shape:
            self.declared = self.columns

    # Labels as the caller writes them, and as the columns hold them

    def _is_like_the_labels(self, label: Any) -> bool:
        names = self._schema.names
        if names is None:
            return isinstance(label, Real) and label % 1 == 0
        return not names or isinstance(label, Real) == isinstance(names[0], Real)

    def codes(self, labels: Sequence[Any], option: str = "labels") -> tuple[int, ...]:
        """Text that no row has is numbered after the rest."""
        if len(set(labels)) != len(labels) or not labels:
            raise ValueError(
                f"{option} must name at least one class, and each class once: {labels}"
            )
        names = self._schema.names
        for label in labels:
            if not self._is_like_the_labels(label):
                kind = "integers" if names is None else f"like {names[0]!r}"
                raise ValueError(
                    f"{option} has {label!r}, but the labels in y_true are {kind}. Set {option}= "
                    "accordingly"
                )
        if names is None:
            return tuple(map(int, labels))
        return tuple(self._codes.setdefault(label, len(self._codes)) for label in labels)

    def code(self, label: Any, option: str = "pos_label") -> int:
        return self.codes([label], option)[0]

    def spelled(self, classes: Sequence[int]) -> list[Any]:
        """Classes as the caller wrote them."""
        schema = self._schema
        if schema.names is not None:
            names = list(self._codes)
            return [names[code] for code in classes]
        of_labels = (x for x in schema.columns if x.name in ("y_true", "y_pred") and not x.shape)
        dtypes = " ".join(x.dtype for x in of_labels)
        kind = float if "float" in dtypes else bool if set(dtypes.split()) == {"bool"} else int
        return [kind(code) for code in classes]

    def listed(self, classes: Sequence[int]) -> str:
        return ", ".join(map(repr, self.spelled(classes[:6]))) + ", ..." * (len(classes) > 6)

    # Any number of classes

    def found(self, *, predicted: bool) -> Sequence[int] | None:
        """The sorted classes of ``y_true``, and perhaps of ``y_pred``, if they were looked for."""
        if self._schema.found is None:
            return None
        true, *others = self._schema.found[: 1 + predicted]
        if all(x == true for x in others):
            return true or None
        return tuple(sorted(set(true).union(*others)))

    def every(self, *, derived: bool) -> Sequence[int]:
        """Every class, in the order of results. ``derived`` labels can be no others."""
        fixed = (self.columns or self._derivable_pair()) if derived else self.declared
        classes = fixed or self.found(predicted=not derived)
        if classes is None and self._schema.mode != "eager":
            raise ValueError(
                "the classes cannot be discovered under a trace or in a stream. Pass num_classes=, "
                "or labels= to the MetricSet"
            )
        return classes or (0,)

    def ordinal(self) -> Sequence[int] | None:
        """The categories of ordered labels, from the lowest up."""
        orders = self._schema.metadata.orders
        if len(orders) > 1:
            first, second = map(list, orders)
            raise ValueError(
                f"the labels have the ordered categories {first} on one side and {second} on the "
                "other. Give the order with labels="
            )
        return self.codes(orders[0]) if orders else None

    def _of_columns(self, source: Column) -> Sequence[int]:
        schema, (name, _, (count,)) = self._schema, source
        labels, named = self._task.column_labels, schema.metadata.score_classes
        declared = self._task.options.num_classes
        if declared not in (None, count) or (labels is not None and len(labels) != count):
            said = f"num_classes is {declared}" if labels is None else f"labels has {len(labels)}"
            raise ValueError(f"{name} has columns for {count} classes, but {said}")
        if named is not None and labels is not None and set(named) != set(labels):
            raise ValueError(f"{name} has the columns {list(named)}, but labels is {list(labels)}")
        if named is not None or labels is not None:
            return self.codes(named or self._in_sorted_order(labels or (), name))
        if declared or schema.width or _are_column_numbers(schema):
            return range(count)
        found = self.found(predicted=False)
        if found is not None and len(found) == count:
            return self._without_padding(found)
        if chosen := self._chosen(count):
            return chosen
        if schema.mode != "eager":
            raise ValueError(
                f"text labels in a stream or trace need labels= for the columns of {name}"
            )
        if found is None:  # There is no row, so any classes will do.
            return range(count)
        raise ValueError(
            f"y_true has {len(found)} {'class' if len(found) == 1 else 'classes'}, "
            f"{self.listed(found)}, but {name} has scores for {count}. If the labels are column "
            f"numbers pass num_classes={count}; otherwise name the class of each column with "
            "labels=. Leave out padding with mask= or ignore_index="
        )

    def _without_padding(self, found: Sequence[int]) -> Sequence[int]:
        """Padding may take the place of an absent class, and so make the count come out right."""
        odd = [x for x in (*found[:1], *found[1:][-1:]) if not 0 <= x < len(found)]
        if self._schema.names is not None or len(odd) != 1 or odd[0] not in _USUAL_PADDING:
            return found
        are_usual = tuple(found) in ((-1, 1), (0, 255), (-1, 0, 1))
        if not are_usual and all(0 <= x < len(found) for x in found if x != odd[0]):
            raise ValueError(
                f"y_true has the labels {self.listed(found)}, of which {odd[0]} looks like "
                "padding. Leave it out with mask= or ignore_index=; or, if it is a class, name all "
                "the classes with labels="
            )
        return found

    def _chosen(self, count: int) -> Sequence[int] | None:
        """Text cannot be column numbers, so a metric that chooses so many classes names all."""
        fitting = (x for x in self._task.chosen_labels if len(x) == count and is_sorted(x))
        labels = None if self._schema.names is None else next(fitting, None)
        return None if labels is None else self.codes(labels)

    def _in_sorted_order(self, labels: Sequence[Any], source: str) -> Sequence[Any]:
        if not is_sorted(labels):
            raise ValueError(
                f"labels is not sorted, so {source} could be in that order or in the sorted one. "
                f"Pass labels={sorted(labels)} with the scores in that order; or a frame whose "
                "columns are named after the classes; or, for a single score, pos_label="
            )
        return labels

    # Two classes

    def _of_single_score(self, source: str, *, derives_labels: bool) -> Sequence[int] | None:
        """The classes that the score chooses between, in sorted order, as far as they are known."""
        task, pos_label = self._task, self._task.options.pos_label
        labels, declared = task.column_labels, task.options.num_classes
        is_unnamed = pos_label is None and (derives_labels or None in task.scored_positives)
        if labels is not None and len(labels) != 2:
            raise ValueError(
                f"{source} has a single score for each label, which suits two classes, but labels "
                f"has {len(labels)}. It needs a column for each"
            )
        pair: Sequence[int] | None
        if labels is not None:
            pair = self.codes(
                self._in_sorted_order(labels, source) if is_unnamed else sorted(labels)
            )
        elif declared is not None:
            if declared > 2 and self._schema.row_axes not in (None, 1):
                raise ValueError(
                    f"{source} has the shape of y_true, so a single score for each label, which "
                    f"suits two classes, but num_classes is {declared}. It needs an axis of that "
                    "length; if that is not the last, name it with class_axis="
                )
            pair = range(max(declared, 2))
        else:
            pair = self.found(predicted=False)
            if pair is not None and len(pair) == 2 and is_unnamed:
                self._without_padding(pair)
            pair = pair if pair is not None and len(pair) > 1 else self._chosen(2) or pair

        scored = {x for x in task.scored_positives if x is not None}
        is_usual = self._schema.names is None and (pair is None or set(pair[:3]) in _USUAL_PAIRS)
        lesser = self.spelled(pair[:1])[0] if pair is not None and len(pair) == 2 else None
        if pos_label is not None:
            clash = scored - {pos_label}
        elif is_usual:  # A metric of scores may turn 0 and 1 around for itself alone.
            clash = scored - {1} if derives_labels else set()
        elif is_unnamed:
            clash = {lesser} & {*scored, *task.predicted_positives}
        else:
            clash = {lesser} & scored if len(scored) > 1 else set()
        if clash:
            taken = "the greater class" if pos_label is None else f"pos_label={pos_label!r}"
            raise ValueError(
                f"the single score in {source} is taken to be for {taken}, but a metric has "
                f"pos_label={clash.pop()!r}. Say which class the score is for with the set's "
                "pos_label=, or pass a column for each class"
            )
        return pair

    def of_labels(
        self, pos_label: Any, hint: str, labels: Sequence[Any] | None, *, derived: bool
    ) -> Binary:
        """The classes of ``y_true`` and ``y_pred``. A ``pos_label`` of None is the greater."""
        options = self._task.options
        known = self.columns if derived else self.declared or self.found(predicted=True)
        pair = self.codes(labels) if labels else known
        pos_label = options.pos_label if pos_label is None else pos_label
        return self.binary(range(2) if options.num_classes == 1 else pair, pos_label, hint)

    def of_score(
        self, source: str, pos_label: Any = None, *, needs_both: bool = False, strict: bool = False
    ) -> Binary:
        """The classes of ``y_true``, and the one that a single score is for.

        A metric that ``needs_both`` classes is undefined with one, whichever that is taken to be.
        A ``strict`` one does not take the later of two words for the positive one unasked.
        """
        task, names = self._task, self._schema.names
        pos_label = task.options.pos_label if pos_label is None else pos_label
        is_text = names is not None and not (names and isinstance(names[0], Real))
        if pos_label is None and is_text and strict and task.column_labels is None:
            raise ValueError(
                f"y_true holds text, so it is not clear which class {source} is for. Name it with "
                "pos_label="
            )
        hint = f"For more classes, {source} needs a column for each."
        return self.binary(self._pair, pos_label, hint, needs_both=needs_both)

    def of_decision(self, source: str) -> Binary:
        """As ``of_score``, for labels that come from a threshold on the score.

        The classes are None if the one that is not scored has no name.
        """
        task, pos_label = self._task, self._task.options.pos_label
        is_assumed = pos_label is None and len(self._pair or ()) < 2
        if is_assumed:
            named = {*task.predicted_positives, *self.spelled(self._pair or ())}
            if self._schema.names is not None or not named <= {-1, 0, 1}:
                raise ValueError(
                    f"it is not clear which class {source} is for. Name it with the set's "
                    "pos_label=, or name both classes with labels="
                )
        pair, positive, _ = self.of_score(source, 1 if is_assumed else pos_label)
        assert positive is not None
        known = {positive, *(pair or ())}
        if len(known) == 1:
            known |= {self.code(x) for x in task.predicted_positives}
        if len(known) > 2:
            raise ValueError(f"the metrics name the classes {self.listed(sorted(known))}, not two")
        ordered = sorted(known, key=lambda code: self.spelled([code])[0])
        return Binary(ordered if len(known) == 2 else None, positive, is_assumed)

    def settled_positive(self, pos_label: Any, labels: Sequence[Any] | None) -> Any:
        """The class that a single score is for, as written; None if the rows have yet to show."""
        schema, options = self._schema, self._task.options
        pos_label = options.pos_label if pos_label is None else pos_label
        if pos_label is not None or schema.mode != "stream":
            return pos_label
        return max(labels or options.labels or schema.metadata.score_classes or [1])

    def require_usual(self) -> None:
        """Raises unless the classes of the scores are 0 and 1, or -1 and 1."""
        known = self.columns or self._pair or ()
        if self._schema.names is not None or not any({*known[:3]} <= x for x in _USUAL_PAIRS):
            raise ValueError(
                f"y_true has labels such as {self.listed(known)}, so the positive one is not "
                "obvious. Name it with pos_label="
            )

    def positive_column(self, source: str, pos_label: Any) -> int:
        """Of scores with a column for each class. Without any ``pos_label``, the last."""
        assert self.columns is not None
        pos_label = self._task.options.pos_label if pos_label is None else pos_label
        positive = self.columns[-1] if pos_label is None else self.code(pos_label)
        if positive not in self.columns:
            raise ValueError(
                f"pos_label={pos_label!r} is not one of the classes of {source}, "
                f"{self.listed(self.columns)}"
            )
        return self.columns.index(positive)

    def of_constant(self) -> Sequence[int]:
        """The sorted classes that a prediction made without a model has a column for."""
        labels, pos_label = self._task.column_labels, self._task.options.pos_label
        known = self.columns or (self.codes(sorted(labels)) if labels else self.declared)
        classes = known or self.found(predicted=False) or ()
        if len(classes) > 1:
            return classes
        if self._schema.names is None and set(classes) <= {-1, 0, 1}:
            return (-1, 1) if -1 in classes else range(2)
        return self.codes(sorted({*self.spelled(classes), pos_label} - {None}))

    def _derivable_pair(self) -> Sequence[int]:
        source = self._schema.source("labels")
        assert source is not None
        pair, positive, _ = self.of_decision(source.name)
        if pair is None and (self._schema.names is not None or positive not in (0, 1)):
            raise ValueError(
                f"only the class that {source.name} is for is known, but this metric needs both. "
                "Name them with the set's labels="
            )
        return pair or range(2)

    def binary(
        self, pair: Sequence[int] | None, pos_label: Any, hint: str, *, needs_both: bool = False
    ) -> Binary:
        positive = None if pos_label is None else self.code(pos_label)
        if pair is None and self._schema.mode == "eager":  # There is no row.
            return Binary((0, 1), 1 if positive is None else positive)
        if pair is None:
            if positive is None and self._schema.names is not None:
                raise ValueError(
                    "text labels in a stream or trace need pos_label= or labels=, to tell which "
                    "is positive"
                )
            if positive is None and self._schema.mode == "stream":
                # A batch of ones could be the lesser of 1 and 2.
                return Binary(None, 1, usual=True)
            return Binary(None, positive)
        if len(pair) > 2:
            raise ValueError(f"there are {len(pair)} classes, {self.listed(pair)}, not two. {hint}")
        if positive is None:
            # A lone class is taken for one of 0 and 1, or of -1 and 1, if it can be.
            usual = self._schema.names is None and tuple(pair) in ((-1,), (0,), (1,))
            if len(pair) == 1 and not (usual or needs_both):
                raise ValueError(
                    f"y_true has one class, {self.listed(pair)}. Name the positive one with "
                    "pos_label=, or both with labels="
                )
            return Binary(pair, 1 if usual else pair[-1])
        if len(pair) == 2 and positive not in pair:
            listed = self.listed(pair)
            raise ValueError(f"pos_label={pos_label!r} is not one of the labels, {listed}")
        return Binary(pair, positive)

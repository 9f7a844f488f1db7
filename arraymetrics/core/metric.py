"""A metric: a function, what is known about it, and its options."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from ..inputs import checks
from ..inputs.schema import PREDICTIONS, STANDARD
from ..inputs.task import (
    OF_CLASSES,
    OF_SCORES,
    SOURCES,
    InputOptions,
    Known,
    Needs,
    frozen,
    input_options,
)
from ..statistics.rows import Rows
from ..statistics.values import Formula
from ..tracing.trace import traced
from .signature import OF_MEANING, Signature

Function = Callable[..., Any]
Kind = Literal["fixed", "per row", "curve", "report"]

_PLAIN = frozenset({str, int, float, bool, type(None)})


class Source(NamedTuple):
    """What ``mean_of`` and its kin summarise."""

    name: str
    """It tells sources apart, in saved states too."""
    public: Function
    inputs: tuple[str, ...]
    computed: Function | None


class Definition:
    """A metric's function, and what the engine must know about it."""

    def __init__(
        self,
        function: Function,
        *,
        best: Literal["highest", "lowest"] | None = None,
        reads: Literal["values", "labels", "clusters"] = "values",
        stable: bool = False,
        row_ndim: int | Callable[..., int | None] | None = None,
        optional: tuple[str, ...] = (),
        cellwise: bool = True,
        keeps_rows: bool | Callable[..., bool] = False,
        result: Kind | Callable[..., Kind] = "fixed",
        aliases: Mapping[str, str] | None = None,
        needs: Callable[..., Needs] | None = None,
        smooth: bool | None = None,
        no_interval: str = "",
        prepare: Callable[..., dict[str, Any]] | None = None,
        rewrite: Callable[[dict[str, Any], dict[str, Any]], None] | None = None,
        source: Source | None = None,
    ) -> None:
        if best not in ("highest", "lowest", None):
            raise ValueError(f"best must be 'highest', 'lowest' or None, not {best!r}")
        if reads not in ("values", "labels", "clusters"):
            raise ValueError(f"reads must be 'values' or 'labels', not {reads!r}")
        self.function, self.best, self.stable = function, best, stable
        self.name = source.name if source else function.__name__
        self.row_ndim = row_ndim
        """How many trailing axes of the truth make one row; or a function of the options."""
        self.optional = optional
        """Keyword-only parameters that are columns. As options, they are True where given."""
        self.rewrite = rewrite
        """Changes the data and the options of a direct call in place, before either is read."""
        self.no_interval = no_interval
        """Why resampling gives it no valid interval, if that is so."""
        self.cellwise = cellwise
        """Whether a mask may leave out single outputs of a row."""
        self.keeps_rows = keeps_rows
        """Whether a stream must keep the rows themselves; or a function of the options."""
        self.result = result
        """Curves and reports cannot be traced. Only curves and per-row results see the rows."""
        self.aliases = {} if source else dict(aliases or {})
        """What the function calls a data argument, where that is not the usual name."""
        self.needs = needs
        """From the options: what it asks of the arguments, where that is not the usual."""
        self.prepare = prepare
        """From the options as they were given: any that must be changed before they are frozen."""
        self.signature = Signature(function, aliases or {})
        data = self.signature.data
        of_y_pred = {"y_pred": reads}
        kinds = (of_y_pred.get(x) or _READ_AS[x] for x in data.values() if x in PREDICTIONS)
        self.all_reads = tuple(kinds) or ("labels" if reads == "labels" else "columns",)
        self.reads = self.all_reads[0]
        self.columns = tuple(x for x in data.values() if x not in STANDARD)
        self.smooth = self.reads not in ("labels", "clusters") if smooth is None else smooth
        """Whether it has derivatives."""
        self.pooled = source is not None
        """Whether it takes its columns as they are: of any shape, and finite or not."""
        self.computed = source.computed if source else None
        """A function of real arrays that gives its one column."""
        self.inputs = source.inputs if source else self.columns
        """The data that it is given under names of its own, or that ``computed`` takes."""
        self.public: Function = source.public if source else function
        """What users call, once there is such a thing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return definition_of, (self.public,)

    def with_options(self, options: tuple[Any, ...]) -> Metric:
        if self.prepare is not None:
            named = dict(zip(self.signature.options, options, strict=True))
            options = tuple((named | self.prepare(**named)).values())
        for option in options:
            if type(option) not in _PLAIN:
                return Metric(self, tuple(map(frozen, options)))
        return tuple.__new__(Metric, (self, options))  # Skips a call that small inputs notice.


_READ_AS: dict[str, Any] = {names[0]: kind for kind, names in SOURCES.items() if names}


class Metric(NamedTuple):
    """A definition with its options."""

    definition: Definition
    options: tuple[Any, ...]

    @property
    def named_options(self) -> dict[str, Any]:
        return dict(zip(self.definition.signature.options, self.options, strict=True))

    @property
    def optional_columns(self) -> tuple[str, ...]:
        """Those that it is given."""
        return tuple(x for x in self.definition.optional if self.named_options[x])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.definition.columns + self.optional_columns

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.definition.inputs + self.optional_columns

    def beside(self, names: Collection[str]) -> Metric:
        """As it reads data of these names, some of which may be its optional columns."""
        given = {name: name in names or None for name in self.definition.optional}
        return Metric(self.definition, tuple((self.named_options | given).values()))

    @property
    def keeps_rows(self) -> bool:
        keeps = self.definition.keeps_rows
        return keeps(**self.named_options) if callable(keeps) else keeps

    @property
    def result(self) -> Kind:
        result = self.definition.result
        return result(**self.named_options) if callable(result) else result

    @property
    def needs(self) -> list[Needs]:
        """For each kind of prediction that it reads."""
        definition, options = self.definition, self.named_options
        definition.signature.check(options)
        ndim = (
            definition.row_ndim(**options) if callable(definition.row_ndim) else definition.row_ndim
        )
        if ndim is not None:
            checks.integer("row_ndim", ndim, 0)
        data: dict[str, Any] = {"columns": self.columns, "row_ndim": ndim}
        if ndim is not None:
            data["any_width"] = not OF_CLASSES.intersection(definition.all_reads)
        if definition.needs is not None:
            return [definition.needs(**options)._replace(**data)]
        data |= {
            "truth": "y_true" in definition.signature.data.values(),
            "pooled": definition.pooled,
        }
        usual = (
            Needs(x, Known.TWO if x in OF_SCORES else Known.NOTHING) for x in definition.all_reads
        )
        named: dict[str, Any] = {name: options.get(name) for name in ("labels", "pos_label")}
        return [x._replace(**data, **named if x.classes is Known.TWO else {}) for x in usual]

    def formula(self, rows: Rows) -> Formula:
        definition = self.definition
        meaning = {
            name: getattr(rows.schema.task.options, name) for name in definition.signature.meaning
        }
        data, source = definition.signature.data, rows.schema.source(definition.reads)
        if definition.signature.takes_logits and source and source.name == "logits":
            data = data | {"logits": "logits"}
        data = data | {name: name for name in self.optional_columns}
        rows.is_stable = definition.stable
        return traced(
            rows,
            partial(definition.function, **self.named_options, **meaning),
            data,
            definition.all_reads,
            checked=not definition.pooled,
        )


class Declaration(NamedTuple):
    metric: Metric
    options: InputOptions


def unwrapped(function: Function) -> Function:
    while isinstance(function, partial):
        function = function.func
    return function


def definition_of(function: Function) -> Definition | None:
    """Of a metric, or of a ``partial`` of one. A wrapper may have copied it, but is no metric."""
    definition = getattr(function := unwrapped(function), "definition", None)
    is_own = isinstance(definition, Definition) and definition.public is function
    return definition if is_own else None


def declaration_of(function: Function) -> Declaration:
    """What a metric function, or a ``partial`` of one, would compute."""
    if (definition := definition_of(function)) is None:
        raise TypeError(
            f"{function!r} is not an arraymetrics metric over rows, or a functools.partial of one. "
            "Decorate a function of your own with @arraymetrics.metric, or pass it to mean_of"
        )
    keywords: dict[str, Any] = {}
    while isinstance(function, partial):
        if function.args:
            raise TypeError(f"a partial of {definition.name} may set only its options, by keyword")
        keywords = function.keywords | keywords
        function = function.func
    signature, name = definition.signature, definition.name
    accepted = inspect.signature(definition.public).parameters if keywords else {}
    for keyword in keywords:
        if keyword not in accepted:
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
        if keyword not in (*signature.options, *OF_MEANING) or keyword in definition.optional:
            raise TypeError(f"pass {keyword}= with the data, not in a partial")
    options = signature.options | {
        key: x for key, x in keywords.items() if key in signature.options
    }
    for missing in (key for key, x in options.items() if x is inspect.Parameter.empty):
        raise TypeError(f"{name}() is missing a required keyword-only argument: {missing!r}")
    meaning = input_options(**{key: x for key, x in keywords.items() if key not in options})
    return Declaration(definition.with_options(tuple(options.values())), meaning)

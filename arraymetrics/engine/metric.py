"""How a metric is declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from .._typing import ArrayLike, Result
from ..inputs.naming import renamed
from ..inputs.task import NO_OPTIONS, InputOptions, Known, Needs, Reads, frozen
from ..statistics.totals import Formula
from .one_shot import evaluate

_PROBE = object()
_PLAIN = frozenset({str, int, float, bool, type(None)})


@dataclass(eq=False)
class Definition:
    """A function from ``Rows`` and options to a formula, and what the engine must know about it."""

    build: Callable[..., Formula]
    reads: Reads
    best: Literal["highest", "lowest"] | None
    cellwise: bool = False
    """Whether a mask may leave out single outputs of a row."""
    keeps_rows: bool = False
    """Whether a stream must keep the rows themselves, unless the metric is given ``bins``."""
    result: Literal["fixed", "per row", "curve", "report"] = "fixed"
    """Curves and reports cannot be traced. Only curves and per-row results see the rows."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """What the public function calls a data argument, where that is not the usual name."""
    needs: Callable[..., Needs] | None = None
    """From the options, by name: what it asks of the arguments, where that is not the usual."""
    smooth: bool | None = None
    """Whether it has derivatives. By default, if it reads values or probabilities."""

    def __post_init__(self) -> None:
        if self.smooth is None:
            self.smooth = self.reads in ("values", "probabilities") and self.result != "report"
        self.name = self.build.__name__.lstrip("_")
        self.parameters = tuple(inspect.signature(self.build).parameters)[1:]
        self.__module__ = self.build.__module__

    def __call__(self, *options: Any) -> Metric:
        for option in options:
            if type(option) not in _PLAIN:
                return Metric(self, tuple(map(frozen, options)))
        return tuple.__new__(Metric, (self, options))  # Skips a call that small inputs notice.

    def __reduce__(self) -> str:
        return self.build.__name__


def metric(**facts: Any) -> Callable[[Callable[..., Formula]], Definition]:
    """Declares a ``Definition``. Calling that with the options gives a ``Metric``."""
    return lambda build: Definition(build, **facts)


def _usual_needs(reads: Reads, options: Mapping[str, Any]) -> Needs:
    labels, pos_label = options.get("labels"), options.get("pos_label")
    if reads == "values":
        return Needs(reads, Known.NOTHING)
    if reads != "labels":
        return Needs(reads, Known.TWO, labels, pos_label)
    average = options.get("average")
    if average == "binary" or (average == "auto" and labels is None):
        return Needs(reads, Known.TWO, None, pos_label)
    return Needs(reads, Known.ALL if labels is None else Known.NOTHING, labels)


class Metric(NamedTuple):
    """A definition with its options."""

    definition: Definition
    options: tuple[Any, ...]

    @property
    def named_options(self) -> dict[str, Any]:
        return dict(zip(self.definition.parameters, self.options, strict=True))

    @property
    def keeps_rows(self) -> bool:
        return self.definition.keeps_rows and self.named_options.get("bins") is None

    @property
    def needs(self) -> Needs:
        definition, options = self.definition, self.named_options
        for option, value in options.items():
            if definition.build.__annotations__.get(option) is bool and value not in (True, False):
                raise ValueError(f"{option} must be True or False, not {value!r}")
            if option == "labels" and not isinstance(value, tuple | None):
                raise ValueError(f"labels must be a list of classes, not {value!r}")
        own = definition.needs
        return _usual_needs(definition.reads, options) if own is None else own(**options)

    def score(
        self,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None,
        mask: ArrayLike | None,
        options: InputOptions = NO_OPTIONS,
        **predictions: ArrayLike | None,
    ) -> Result:
        if y_true is _PROBE:
            return Declaration(self, options)
        data = {"y_true": y_true}
        for name, x in predictions.items():
            if x is not None:
                data[name] = x
        if len(data) != 2:
            names = (self.definition.aliases.get(name, name) for name in predictions)
            raise TypeError(f"pass exactly one of these as the predictions: {', '.join(names)}")
        if sample_weight is not None:
            data["sample_weight"] = sample_weight
        if mask is not None:
            data["mask"] = mask
        try:
            return evaluate((self,), data, options)[0]
        except ValueError:
            with renamed(**self.definition.aliases):
                raise


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    return function


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether a function is this library's, so that probing it calls no one else's code."""
    return str(getattr(unwrapped(function), "__module__", "")).startswith("arraymetrics.")


class Declaration(NamedTuple):
    metric: Metric
    options: InputOptions


def declaration_of(function: Callable[..., Any]) -> Declaration:
    """What a metric function, or a ``partial`` of one, would compute."""
    refusal = TypeError(
        f"{function!r} is not an arraymetrics metric over rows, or a functools.partial of one "
        "that sets its options"
    )
    if getattr(function, "keywords", {}).keys() & {"sample_weight", "mask", "logits"}:
        raise TypeError("pass sample_weight=, mask= and logits= with the data, not in a partial")
    try:
        declaration = function(_PROBE, _PROBE)
    except Exception as error:
        if is_ours(function) and "mask" in inspect.signature(unwrapped(function)).parameters:
            raise  # The options are at fault, and the error says how.
        raise refusal from error
    if not isinstance(declaration, Declaration):
        raise refusal
    return declaration

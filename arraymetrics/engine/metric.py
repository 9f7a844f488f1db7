"""How a metric is declared."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from .._typing import ArrayLike, Result
from ..backends import backend_of, library_of
from ..inputs.naming import renamed
from ..statistics.totals import Formula
from .one_shot import evaluate

_PROBE = object()
_PLAIN = frozenset({str, int, float, bool, type(None)})


@dataclass(eq=False)
class Definition:
    """A function from ``Rows`` and options to a formula, and what the engine must know about it."""

    build: Callable[..., Formula]
    reads: Literal["values", "labels", "probabilities", "scores"]
    best: Literal["highest", "lowest"] | None
    cellwise: bool = False
    """Whether a mask may leave out single outputs of a row."""
    keeps_rows: bool = False
    """Whether a stream must keep the rows themselves, unless the metric is given ``bins``."""
    result: Literal["fixed", "per row", "curve", "report"] = "fixed"
    """Curves and reports cannot be traced. Only curves and per-row results see the rows."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """What the public function calls a data argument, where that is not the usual name."""

    def __post_init__(self) -> None:
        self.name = self.build.__name__.lstrip("_")
        self.parameters = tuple(inspect.signature(self.build).parameters)[1:]
        self.__module__ = self.build.__module__

    def __call__(self, *options: Any) -> Metric:
        for option in options:
            if type(option) not in _PLAIN:
                return Metric(self, tuple(map(_frozen, options)))
        return tuple.__new__(Metric, (self, options))  # Skips a call that small inputs notice.

    def __reduce__(self) -> str:
        return self.build.__name__


def metric(**facts: Any) -> Callable[[Callable[..., Formula]], Definition]:
    """Declares a ``Definition``. Calling that with the options gives a ``Metric``."""
    return lambda build: Definition(build, **facts)


def _frozen(option: Any) -> Any:
    """An option as plain, hashable data."""
    if library_of(option) is not None:
        option = backend_of({"option": option}).to_host(option)
    if isinstance(option, Mapping):
        return tuple(sorted((key, _frozen(value)) for key, value in option.items()))
    if hasattr(option, "__array__"):
        option = np.asarray(option).tolist()
    return tuple(map(_frozen, option)) if isinstance(option, list | tuple | range) else option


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

    def score(
        self,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None,
        mask: ArrayLike | None,
        num_classes: int | None = None,
        **predictions: ArrayLike | None,
    ) -> Result:
        if y_true is _PROBE:
            return Declaration(self, num_classes)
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
            return evaluate((self,), data, num_classes)[0]
        except ValueError:
            with renamed(**self.definition.aliases):
                raise


class Declaration(NamedTuple):
    metric: Metric
    num_classes: int | None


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
        raise refusal from error
    if not isinstance(declaration, Declaration):
        raise refusal
    return declaration

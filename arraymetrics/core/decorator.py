"""How a plain function becomes a metric that users can call."""

from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, Literal, TypeAlias, TypeVar, overload

from .._typing import ArrayLike, P, Public, Score
from ..inputs.naming import renamed
from ..inputs.task import OF_CLASSES, InputOptions
from .arguments import data_for
from .metric import Definition, Function
from .one_shot import evaluate
from .signature import public_function

R = TypeVar("R")
OfData: TypeAlias = Callable[Concatenate[Any, Any, P], Any]


@overload
def metric(function: Callable[P, R], /) -> Public[P, R]: ...
@overload
def metric(  # This takes a function of a single column too, which the next cannot.
    *, best: Literal["highest", "lowest"]
) -> Callable[[Function], Score[...]]: ...
@overload
def metric(
    *,
    best: Literal["highest", "lowest"],
    reads: Literal["values", "labels", "clusters"] = "values",
    stable: bool = False,
    row_ndim: int | Callable[..., int | None] | None = None,
    **traits: Any,
) -> Callable[[OfData[P]], Score[P]]: ...
@overload
def metric(
    *,
    best: None = None,
    reads: Literal["values", "labels", "clusters"] = "values",
    stable: bool = False,
    row_ndim: int | Callable[..., int | None] | None = None,
    **traits: Any,
) -> Callable[[Callable[P, R]], Public[P, R]]: ...
def metric(
    function: Function | None = None,
    /,
    *,
    best: Literal["highest", "lowest"] | None = None,
    reads: Literal["values", "labels", "clusters"] = "values",
    stable: bool = False,
    row_ndim: int | Callable[..., int | None] | None = None,
    **traits: Any,
) -> Any:
    """Makes a metric of a function that is written against the Array API standard.

    The function is run once on symbolic arrays. What it computes for each row, and reduces over the
    rows, then runs on any backend, with weights and masks, in sets, streams and resamples. Its
    positional parameters name the data, and its keyword-only ones are options.

    Args:
        function: The function, if the decorator is used without options.
        best: Whether the ``"highest"`` or the ``"lowest"`` value is best; ``evaluate`` needs it.
        reads: Whether ``y_pred`` holds ``"values"``, class ``"labels"`` or ``"clusters"``.
        stable: True if no term loses digits in float32, and none overflows, so that float32 data
            need not be widened. By default that is worked out, cautiously, from the operations.
        row_ndim: How many trailing axes of ``y_true`` make one row, such as 3 for an image; the
            function sees them as one axis. With 0 each entry is a row, and other data may have a
            last axis more. By default a row is the last axis, if there are several.
        **traits: For metrics of counts and ranks; see the page on the architecture.

    Returns:
        The function, which now also takes ``sample_weight`` and ``mask``. The original is its
        ``__wrapped__``.

    >>> from array_api_compat import array_namespace
    >>> @metric(best="lowest")
    ... def wape(y_true, y_pred):
    ...     xp = array_namespace(y_true, y_pred)
    ...     return xp.sum(xp.abs(y_true - y_pred)) / xp.sum(xp.abs(y_true))
    >>> wape([10, 30, 99], [12, 28, 0], mask=[True, True, False])
    0.1
    """
    traits |= {"best": best, "reads": reads, "stable": stable, "row_ndim": row_ndim}
    if function is None:
        return partial(metric, **traits)
    return published(Definition(function, **traits))


def published(definition: Definition) -> Function:
    has_truth = "y_true" in definition.signature.data.values()
    definition.public = public_function(
        definition.function,
        definition.signature,
        partial(score, definition),
        of_classes=has_truth and bool(OF_CLASSES.intersection(definition.all_reads)),
    )
    definition.public.definition = definition  # type: ignore[attr-defined]
    return definition.public


def _without_data(
    definition: Definition, data: dict[str, ArrayLike], options: tuple[Any, ...]
) -> tuple[Any, ...]:
    """The options, with those that are columns moved to the data."""
    named = dict(zip(definition.signature.options, options, strict=True))
    if definition.rewrite:
        definition.rewrite(data, named)
    for name in definition.optional:
        if named[name] is not None:
            data[name], named[name] = named[name], True
    return tuple(named.values())


def score(
    definition: Definition,
    data: dict[str, ArrayLike],
    options: tuple[Any, ...],
    meaning: InputOptions,
) -> Any:
    if definition.optional or definition.rewrite:
        options = _without_data(definition, data, options)
    metrics = (definition.with_options(options),)
    try:
        return evaluate(metrics, data_for(metrics, data) if definition.pooled else data, meaning)[
            0
        ][0]
    except ValueError:
        with renamed(**definition.aliases):
            raise

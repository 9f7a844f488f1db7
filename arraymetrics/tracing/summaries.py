"""What follows a reduction over the rows: the formula that turns statistics into a value."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from .._typing import Array
from ..graph.terms import Shape
from ..statistics.values import Formula, StatisticValues
from .errors import cannot
from .symbol import Symbol

OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "pow": "**",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}


class Summary(Symbol):
    """``function(stats, *operands)``. Groups add a leading axis to ``shape``."""

    def __init__(
        self,
        function: Callable[..., Array] | str,
        shape: Shape,
        *operands: Any,
        is_bool: bool = False,
        on_root: Callable[[], None] | None = None,
    ) -> None:
        self.function, self.shape, self.operands, self.is_bool = function, shape, operands, is_bool
        self.ndim, self.size = len(shape), prod(shape)
        self.on_root = on_root
        """Called if its square root is taken, which would show squares that have vanished."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "Summary":
        key = key if isinstance(key, tuple) else (key,)
        if any(isinstance(x, Symbol) for x in key):
            raise cannot("a statistic cannot be indexed by another", "Use xp.where")
        example = np.broadcast_to(0, self.shape)[key]
        given = sum(x is not None and x is not ... for x in key)
        at = next((at for at, x in enumerate(key) if x is ...), len(key))
        whole = (..., *key[:at], *[slice(None)] * (self.ndim - given), *key[at + 1 :])
        return Summary(lambda _, x: x[whole], example.shape, self, is_bool=self.is_bool)


def numeric(x: Any) -> Any:
    """Booleans as 0 and 1."""
    if not (isinstance(x, Summary) and x.is_bool):
        return x
    return Summary(
        lambda stats, x: stats.xp.where(x, stats.constant(1), stats.constant(0)), x.shape, x
    )


def _constant(x: Any) -> Summary:
    values = np.asarray(x, np.float64)
    return Summary(lambda stats: stats.constant(values), values.shape)


def _aligned(operands: Sequence[Any], *, scalars: bool) -> tuple[list[Any], Shape]:
    """With as many axes as each other, so that a leading axis of groups stays in front."""
    lifted = [
        x if isinstance(x, Summary) or (scalars and np.ndim(x) == 0) else _constant(x)
        for x in operands
    ]
    shape = np.broadcast_shapes(*(x.shape for x in lifted if isinstance(x, Summary)))
    return [
        x[(None,) * (len(shape) - x.ndim)] if isinstance(x, Summary) and x.ndim < len(shape) else x
        for x in lifted
    ], shape


def elementwise(name: str, operands: Sequence[Any], *, is_bool: bool) -> Summary:
    if name.startswith("logical"):
        operands = [x if getattr(x, "is_bool", False) else _flag(x) for x in operands]
    elif name == "where":
        condition = operands[0] if getattr(operands[0], "is_bool", False) else _flag(operands[0])
        operands = [condition, *map(numeric, operands[1:])]
    else:
        operands = [numeric(x) for x in operands]
    if name == "sqrt" and operands[0].on_root is not None:
        operands[0].on_root()
    operands, shape = _aligned(operands, scalars=name in OPERATORS)
    if name in OPERATORS:
        plain = [x if isinstance(x, Summary) else float(x) for x in operands]
        return Summary(OPERATORS[name], shape, *plain, is_bool=is_bool)
    special = {"sqrt": StatisticValues.root, "abs": lambda stats, x: stats.backend.magnitude(x)}
    return Summary(special.get(name, partial(_called, name, {})), shape, *operands, is_bool=is_bool)


def as_totals(a: Summary, b: Summary) -> tuple[Summary, Summary]:
    """Two values with the same ratio. Means over the same rows are not divided, nor so rounded."""
    if a.function == b.function == "/":
        weights = [x.operands[1] for x in (a, b)]
        if all(isinstance(x, Summary) and not x.operands for x in weights) and (
            weights[0].function is weights[1].function
        ):
            return a.operands[0], b.operands[0]
    return a, b


def _flag(x: Any) -> Summary:
    return elementwise(
        "not_equal", [x if isinstance(x, Summary) else _constant(x), 0], is_bool=True
    )


def _called(name: str, options: dict[str, Any], stats: StatisticValues, *operands: Array) -> Array:
    return getattr(stats.xp, name)(*operands, **options)


def along(name: str, x: Summary, axis: Any, **options: Any) -> Summary:
    """A function of the standard that reduces, sorts or accumulates along axes."""
    if not x.ndim:
        options.pop("keepdims", None)
        return along(name, x[None], axis, **options)
    is_bool = name in ("any", "all")
    x = (x if x.is_bool else _flag(x)) if is_bool else numeric(x)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    last = tuple(at % x.ndim - x.ndim for at in axes)
    options["axis"] = last[0] if len(last) == 1 else last
    shape = np.shape(getattr(np, name)(np.ones(x.shape), **options))

    def function(stats: StatisticValues, values: Array) -> Array:
        result = _called(name, options, stats, values)
        return result if is_bool else stats.xp.astype(result, stats.backend.real, copy=False)

    return Summary(function, shape, x, is_bool=is_bool)


def joined(name: str, arrays: Sequence[Any], axis: int, zero: Summary) -> Summary:
    """``stack`` or ``concat``. Adding ``zero`` gives a constant the axis of groups."""
    parts = [numeric(x) if isinstance(x, Summary) else zero + x for x in arrays]
    shape = getattr(np, name)([np.ones(x.shape) for x in parts], axis=axis).shape
    last = axis % len(shape) - len(shape)
    return Summary(lambda stats, *xs: getattr(stats.xp, name)(xs, axis=last), shape, *parts)


def compiled(result: Any) -> Formula:
    """Straight-line Python for summaries, and for tuples and dicts of them."""
    lines: list[str] = []
    scope: dict[str, Any] = {}
    names: dict[int, str] = {}

    def constant(x: Any) -> str:
        scope[f"k{len(scope)}"] = x
        return f"k{len(scope) - 1}"

    def name_of(x: Any) -> str:
        if not isinstance(x, Summary):
            return constant(x)
        if id(x) not in names:
            constant(x)  # Keeps it alive, and so its id its own.
            operands = [name_of(operand) for operand in x.operands]
            if isinstance(x.function, str):
                value = f" {x.function} ".join(operands)
            else:
                value = f"{constant(x.function)}({', '.join(['stats', *operands])})"
            names[id(x)] = f"v{len(names)}"
            lines.append(f"{names[id(x)]} = {value}")
        return names[id(x)]

    def built(x: Any) -> str:
        if isinstance(x, dict):
            return f"{{{', '.join(f'{constant(key)}: {built(item)}' for key, item in x.items())}}}"
        if isinstance(x, tuple):
            kind = getattr(type(x), "_make", tuple)
            return f"{constant(kind)}([{', '.join(map(built, x))}])"
        return name_of(numeric(x))

    returned = built(result)
    exec("\n    ".join(["def formula(stats):", *lines, f"return {returned}"]), scope)
    return scope["formula"]


def with_effect(
    value: Array, condition: Array, effect: Callable[[StatisticValues, Array], None]
) -> Array:
    """The value, whose formula also acts on a condition. A real array stays as it is."""
    if not isinstance(value, Summary):
        return value

    def function(stats: StatisticValues, x: Array, holds: Array) -> Array:
        effect(stats, holds)
        return x

    return Summary(function, value.shape, value, condition)

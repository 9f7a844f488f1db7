"""The Array API namespace of symbolic arrays: what ``array_namespace`` gives inside a metric.

Given only constants, each function is NumPy's.
"""

import builtins
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from . import expressions, reductions, summaries
from .errors import cannot
from .expressions import COMPARISONS, Expression
from .summaries import Summary
from .symbol import Symbol

_FROM_NUMPY = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 e inf nan pi
newaxis isdtype"""
_OF_REALS = """acos acosh add asin asinh atan atan2 atanh ceil copysign cos cosh divide exp expm1
floor floor_divide hypot log log10 log1p log2 maximum minimum negative remainder round sin sinh
sqrt subtract tan tanh trunc"""
_LOGICAL = "logical_and logical_or logical_xor logical_not"
_REDUCTIONS = "sum mean var std min max any all argmin argmax prod"
_NOT_MERGEABLE = (
    "For a median or a ranking of all the rows use this library's own metrics, such as "
    "median_absolute_error or roc_auc_score. Within each row, pass axis=-1"
)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("__"):
        raise AttributeError(name)
    raise cannot(
        f"xp.{name} cannot be traced",
        "A metric may use elementwise functions, work within each row, and sum, mean, var, std, "
        "min, max, any and all over the rows. For any other term, pass a function to mean_of",
    )


def _apply(name: str, *operands: Any) -> Any:
    kinds = {type(x) for x in operands if isinstance(x, Symbol)}
    if not kinds:
        return getattr(np, name)(*operands)
    if len(kinds) > 1:
        raise cannot(
            "this combines each row with a statistic of all the rows, which takes a second pass",
            "For squares about the mean write xp.var(x) or xp.std(x), and for products "
            "covariance(x, y) from arraymetrics.formulas. Otherwise reduce first and combine "
            "afterwards, as in xp.mean(x) / xp.mean(y), or pass the statistic in as an option",
        )
    is_bool = name in COMPARISONS or name.startswith("logical")
    module = expressions if Expression in kinds else summaries
    return module.elementwise(name, operands, is_bool=is_bool)


def _elementwise(name: str) -> Callable[..., Any]:
    return lambda *operands: _apply(name, *operands)


def _of_booleans(name: str) -> Callable[..., Any]:
    def is_boolean(x: Any) -> builtins.bool:
        if not isinstance(x, Symbol):
            return np.asarray(x).dtype == np.bool
        return x.is_bool or "int" not in (getattr(x, "given_dtype", "") or "int")

    def function(*operands: Any) -> Any:
        if not builtins.all(map(is_boolean, operands)):
            raise cannot(
                "&, |, ^ and ~ can be traced only for booleans",
                "Compare first, as in (x == 1) & (y == 1); for the bit of value k, x // k % 2",
            )
        return _apply(f"logical_{name}", *operands)

    return function


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(
        x: Any, axis: Any = None, *, keepdims: Any = False, dtype: Any = None, **options: Any
    ) -> Any:
        if "ddof" in options:
            options["correction"] = options.pop("ddof")
        for unknown in options.keys() - {"correction"}:
            raise cannot(
                f"the standard's {name} has no {unknown}=",
                "Name an axis with axis=, and choose entries with xp.where",
            )
        if isinstance(x, Summary):
            return summaries.along(name, x, axis, keepdims=keepdims, **options)
        if not isinstance(x, Expression):
            return getattr(np, name)(x, axis, keepdims=keepdims, **options)
        axes = _axes(x, axis)
        if 0 not in axes:
            result = reductions.within_row(name, x, **options)
            return result[:, None] if keepdims else result
        if name in ("argmin", "argmax", "prod"):
            raise cannot(f"{name} over the rows is not a statistic that merges", _NOT_MERGEABLE)
        summary = reductions.over_rows(name, x, pooled=1 in axes, **options)
        return summary[(None,) * len(axes)] if keepdims else summary

    return reduce


def _axes(x: Expression, axis: Any) -> set[int]:
    if axis is None:
        return set(range(x.ndim))
    axes = axis if isinstance(axis, tuple) else (axis,)
    if axes == (1,):
        expressions.require_one_leading_axis(x, "axis=1", "axis=-1")
    if x.ndim == 1 and axes != (0,):
        raise cannot(
            f"axis={axis} asks for the axis within each row, but {x.text} has a single value there",
            "For the rows write axis=0. A last axis of length 1 is dropped from the arguments",
        )
    if not builtins.all(-2 <= at < 2 for at in axes):
        raise cannot(
            f"axis={axis} is out of range",
            "All the leading axes of the arguments have become one axis of rows; write axis=-1",
        )
    return {at % 2 for at in axes}


globals().update({name: getattr(np, name) for name in _FROM_NUMPY.split()})
globals().update({name: _reduction(name) for name in _REDUCTIONS.split()})
globals().update({x: _elementwise(x) for x in (*f"{_OF_REALS} {_LOGICAL}".split(), *COMPARISONS)})
globals().update({f"bitwise_{x}": _of_booleans(x) for x in ("and", "or", "xor")})
bitwise_invert = _of_booleans("not")


# Elementwise functions that are written in terms of others


def abs(x: Any) -> Any:
    return _apply("abs", expressions.unsigned(x) if _is_difference(x) else x)


def _is_difference(x: Any) -> builtins.bool:
    return isinstance(x, Expression) and builtins.all(
        getattr(a, "op", "") != "log1p" for a in x.operands
    )


def square(x: Any) -> Any:
    return expressions.square(x) if isinstance(x, Expression) else _apply("multiply", x, x)


def multiply(x: Any, y: Any) -> Any:
    is_square = isinstance(x, Expression) and isinstance(y, Expression) and x.text == y.text
    return square(x) if is_square else _apply("multiply", x, y)


def pow(x: Any, y: Any) -> Any:
    if isinstance(y, int | float) and y in (0.5, 1, 2):
        return _apply("sqrt", x) if y == 0.5 else square(x) if y == 2 else x
    return _apply("pow", x, y)


def positive(x: Any) -> Any:
    return x


real = conj = positive


def reciprocal(x: Any) -> Any:
    return 1.0 / x


def sign(x: Any) -> Any:
    return where(x != x, x, _apply("subtract", x > 0, x < 0))


def signbit(x: Any) -> Any:
    return _apply("copysign", 1.0, x) < 0


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(x) == np.inf


def isfinite(x: Any) -> Any:
    return abs(x) < np.inf


def logaddexp(x: Any, y: Any) -> Any:
    x, y = (y, x) if isinstance(y, Expression) and not isinstance(x, Symbol) else (x, y)
    if isinstance(x, Expression) and not isinstance(y, Summary):
        return expressions.log_of_sum(x, y)
    return _apply("logaddexp", x, y)


def where(condition: Any, x: Any, y: Any) -> Any:
    if isinstance(condition, builtins.bool | np.bool):
        return x if condition else y
    result = _apply("where", condition, x, y)
    are_flags = builtins.all(getattr(a, "is_bool", isinstance(a, builtins.bool)) for a in (x, y))
    return result != 0 if are_flags and isinstance(result, Symbol) else result


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else _apply("maximum", x, min)
    return x if max is None else _apply("minimum", x, max)


# Dtypes and constants


def astype(x: Any, dtype: Any, *, copy: builtins.bool = True, device: Any = None) -> Any:
    """Floats keep all their digits, and integers do not wrap around."""
    if not isinstance(x, Symbol):
        return np.astype(np.asarray(x), dtype)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return x if x.is_bool else x != 0
    if x.is_bool:
        return expressions.as_number(x) if isinstance(x, Expression) else summaries.numeric(x)
    return x if kind == "f" else _apply("trunc", x)


def asarray(x: Any, *, dtype: Any = None, device: Any = None, copy: Any = None) -> Any:
    if isinstance(x, list | tuple) and builtins.any(isinstance(item, Symbol) for item in x):
        x = stack(x)
    if not isinstance(x, Symbol):
        return np.asarray(x, dtype)
    return x if dtype is None else astype(x, dtype)


def _creating(name: str) -> Callable[..., Any]:
    return lambda *args, device=None, **options: getattr(np, name)(*args, **options)


globals().update({x: _creating(x) for x in ("arange", "linspace", "zeros", "ones", "full", "eye")})


def full_like(x: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    filled = _apply("where", x == x, fill_value, fill_value)
    return astype(filled, x.dtype if dtype is None else dtype)


def zeros_like(x: Any, **options: Any) -> Any:
    return full_like(x, 0, **options)


def ones_like(x: Any, **options: Any) -> Any:
    return full_like(x, 1, **options)


def finfo(x: Any) -> Any:
    return np.finfo(x.dtype if isinstance(x, Symbol) else x)


def result_type(*items: Any) -> Any:
    return np.result_type(*(x.dtype if isinstance(x, Symbol) else x for x in items))


# Along an axis


def count_nonzero(x: Any, axis: Any = None, *, keepdims: builtins.bool = False) -> Any:
    return _reduction("sum")(astype(x, np.bool), axis, keepdims=keepdims)


def _within_row(name: str, x: Expression, axis: Any) -> None:
    if axis == 1:
        expressions.require_one_leading_axis(x, "axis=1", "axis=-1")
    if not x.width or axis not in (1, -1):
        raise cannot(
            f"{name} over the rows depends on their order or on all of them", _NOT_MERGEABLE
        )


def _along(name: str, x: Any, axis: Any, **options: Any) -> Any:
    options = {key: value for key, value in options.items() if value}
    if isinstance(x, Expression):
        _within_row(name, x, axis)
        width = (x.width[0] + options.get("include_initial", False),)
        return reductions.rearranged(name, x, width, **options)
    if options.pop("descending", False):
        ordered = _along(name, -x, axis, **options)
        return -ordered if name == "sort" else ordered
    if isinstance(x, Summary):
        return summaries.along(name, x, axis, **options)
    return getattr(np, name)(x, axis=axis, **options)


def sort(x: Any, axis: int = -1, *, descending: Any = False, stable: Any = True) -> Any:
    return _along("sort", x, axis, descending=descending)


def argsort(x: Any, axis: int = -1, *, descending: Any = False, stable: Any = True) -> Any:
    return _along("argsort", x, axis, descending=descending, stable=True)


def cumulative_sum(
    x: Any, *, axis: int = 0, dtype: Any = None, include_initial: Any = False
) -> Any:
    return _along("cumulative_sum", x, axis, include_initial=include_initial)


def flip(x: Any, axis: Any = None) -> Any:
    return _along("flip", x, axis)


def _before(axis: int, ndim: int) -> tuple[Any, ...]:
    """The start of an index that goes on with this axis."""
    return (...,) if axis == -1 and ndim > 1 else (slice(None),) * (axis % ndim)


def diff(x: Any, *, axis: int = -1) -> Any:
    if isinstance(x, Expression):
        _within_row("diff", x, axis)
    rest = _before(axis, x.ndim)
    return x[(*rest, slice(1, None))] - x[(*rest, slice(None, -1))]


def take(x: Any, indices: Any, *, axis: int = 0) -> Any:
    if isinstance(indices, Expression) and not isinstance(x, Symbol):
        return reductions.looked_up(np.asarray(x, np.float64), indices)
    return x[(*_before(axis, x.ndim), indices)]


def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    if not (isinstance(x, Expression) and isinstance(indices, Expression)):
        raise cannot("take_along_axis needs two arrays of rows", "For fixed columns, write x[:, k]")
    _within_row("take_along_axis", x, axis)
    return reductions.taken(x, indices)


def expand_dims(x: Any, axis: int = 0) -> Any:
    return x[(*[slice(None)] * (axis % (x.ndim + 1)), None)]


def squeeze(x: Any, axis: int) -> Any:
    return x[(*_before(axis, x.ndim), 0)]


def concat(arrays: Sequence[Any], *, axis: int = 0) -> Any:
    return _joined("concat", arrays, axis)


def stack(arrays: Sequence[Any], *, axis: int = 0) -> Any:
    return _joined("stack", arrays, axis)


def _joined(name: str, arrays: Sequence[Any], axis: int) -> Any:
    symbols = [x for x in arrays if isinstance(x, Symbol)]
    if not symbols:
        return getattr(np, name)(arrays, axis=axis)
    if builtins.all(isinstance(x, Summary) for x in symbols):
        return summaries.joined(name, arrays, axis, zeros_like(_reduction("sum")(symbols[0])))
    if not builtins.all(isinstance(x, Expression) for x in arrays):
        raise cannot(f"{name} cannot join arrays of rows with others", "Use xp.full_like(x, value)")
    parts = [x[:, None] for x in arrays] if name == "stack" else arrays
    _within_row(name, parts[0], axis)
    return reductions.side_by_side(parts)


def vecdot(x: Any, y: Any, *, axis: int = -1) -> Any:
    product = x * y
    return _reduction("sum")(product, 0 if product.ndim == 1 else axis)


def matmul(x: Any, y: Any) -> Any:
    if isinstance(x, Expression) and x.width and not isinstance(y, Symbol) and np.ndim(y) == 2:
        return stack([vecdot(x, column) for column in np.transpose(y)], axis=-1)
    if getattr(y, "ndim", 1) != 1:
        raise cannot("this product of matrices cannot be traced", "Write xp.sum(a * b, axis=...)")
    return vecdot(x, y)

"""What the two kinds of symbolic array share: operators and methods, by way of the namespace."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from .errors import USE_XP, cannot

_NUMPY_NAMES = {
    "absolute": "abs",
    "power": "pow",
    "true_divide": "divide",
    "invert": "bitwise_invert",
    "rint": "round",
    **{f"arc{x}": f"a{x}" for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}


def namespace() -> Any:
    return import_module(".namespace", __package__)


def _function(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **options: Any) -> Any:
        operands = (*args, self) if reflected else (self, *args)
        return getattr(namespace(), name)(*operands, **options)

    return method


def _refused(name: str, instead: str) -> property:
    def getter(self: Any) -> NoReturn:
        raise cannot(f".{name} cannot be traced", instead)

    return property(getter)


def _operators(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _function(name), _function(name, reflected=True)


class Symbol:
    """An array whose values are not known yet."""

    ndim: int
    is_bool: bool

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return namespace()

    @property
    def dtype(self) -> np.dtype[Any]:
        """Numbers are computed with as floats, whatever dtype they came in."""
        return np.dtype(bool if self.is_bool else np.float64)

    @property
    def device(self) -> None:
        return None

    def __bool__(self) -> NoReturn:
        raise cannot(
            "the data's values are not known when a metric is traced, so Python cannot branch on "
            "them",
            "Write xp.where(condition, a, b) for `if`, xp.maximum(a, b) for `max`, and & or | for "
            "`and` or `or`",
        )

    def __float__(self, *_: Any) -> NoReturn:
        raise cannot(
            "the data's values are not known when a metric is traced",
            "Keep the array, and use xp's functions on it in place of math's. The result becomes "
            "a float by itself",
        )

    __int__ = __index__ = __round__ = item = tolist = __float__

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise cannot("a traced array cannot become a NumPy one", USE_XP)

    def __array_function__(self, function: Any, *_: Any) -> NoReturn:
        raise cannot(f"numpy.{function.__name__} cannot take a traced array", USE_XP)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        """NumPy's operators come here when the array on their left is its own."""
        name = _NUMPY_NAMES.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options:
            raise cannot(f"numpy.{ufunc.__name__} cannot take a traced array", USE_XP)
        return getattr(namespace(), name)(*args)

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise cannot("torch's functions cannot take a traced array", USE_XP)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise cannot("a traced array cannot be changed in place", "Write xp.where(chosen, new, x)")

    __neg__, __pos__, __abs__ = _function("negative"), _function("positive"), _function("abs")
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __invert__ = _function("bitwise_invert")
    __lt__, __le__ = _function("less"), _function("less_equal")
    __gt__, __ge__ = _function("greater"), _function("greater_equal")
    __eq__, __ne__ = _function("equal"), _function("not_equal")
    __hash__ = object.__hash__

    # The standard has these as functions only, but nearly every library as methods too.
    sum, mean, var, std = _function("sum"), _function("mean"), _function("var"), _function("std")
    min, max, any, all = _function("min"), _function("max"), _function("any"), _function("all")
    argmin, argmax = _function("argmin"), _function("argmax")
    astype, clip, abs = _function("astype"), _function("clip"), _function("abs")

    reshape, ravel, flatten, T = (
        _refused(name, "A reduction without an axis takes all entries; x[:, None] adds an axis")
        for name in ("reshape", "ravel", "flatten", "T")
    )

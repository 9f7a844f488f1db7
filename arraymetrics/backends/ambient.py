"""The device, or mesh, that the caller has made current, which need not be that of the data."""

from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from . import backend_of, library_of

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def on_the_datas_device(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For an eager function that works on its arguments one operation at a time."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        x = next(_device_arrays([*args, *kwargs.values()]), None)
        with backend_of({"data": x}).active():
            return function(*args, **kwargs)

    return wrapped


def _device_arrays(items: Iterable[Any]) -> Iterator[Any]:
    for x in items:
        if library_of(x):
            yield x
        elif isinstance(x, dict):
            yield from _device_arrays(x.values())
        elif isinstance(x, tuple | list):  # A pair of arrays, a stack of them, or plain rows.
            yield from _device_arrays(x[:2])

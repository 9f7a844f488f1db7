"""Caches that are bounded by bytes, and that hold no lock which a fork could leave taken."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

MOST_BYTES = 16 * 2**20
"""Of labels and lookup tables, in all the caches together. The newest entry may go beyond."""

_caches: list[Any] = []
_held = 0


def cached(function: Function) -> Function:
    """Remembers 512 results. For any function whose arguments or result can refer to labels."""
    _caches.append(lru_cache(maxsize=512)(function))
    return cast(Function, _caches[-1])


def reserve(size: int) -> None:
    """Makes room for so many bytes that are about to be cached.

    Entries of different caches refer to each other, so all are emptied together.
    """
    global _held
    if _held + size > MOST_BYTES:
        _held = 0
        for cache in _caches:
            cache.cache_clear()
    _held += size


class lazy_property(Generic[Value]):
    """``functools.cached_property``, without the lock that its instances share in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return cast(Value, self)
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))

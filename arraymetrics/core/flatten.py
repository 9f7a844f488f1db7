"""Results as plain numbers."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import backend_of, library_of


def flatten(values: Mapping[Any, Any] | tuple[Any, ...], prefix: str = "") -> dict[str, float]:
    """The values of a set as a flat dict of Python floats, for loggers and JSON.

    The parts of a name are joined by ``/``: the metric, then any field, group and position. A
    group of several columns reads like ``region=north,sex=f``.

    Args:
        values: What a ``MetricSet``, ``bootstrap`` or ``compare`` gave.
        prefix: Put before every name as it is, such as ``"eval/"``.

    Returns:
        A float for each name. A classification report's text is left out.

    >>> flatten({"loss": 0.5, "f1": np.array([1.0, 0.25])}, prefix="eval/")
    {'eval/loss': 0.5, 'eval/f1/0': 1.0, 'eval/f1/1': 0.25}
    """
    if not isinstance(values, Mapping) and not hasattr(values, "_asdict"):
        raise TypeError(f"flatten takes a dict of values by name, not {type(values).__name__}")
    flat: dict[str, float] = {}
    for name, number in _numbers(values, None):
        if (key := prefix + "/".join(name)) in flat:
            raise ValueError(f"two values would be called {key!r}; rename one of their metrics")
        flat[key] = number
    return flat


def _numbers(value: Any, groups: list[str] | None) -> Iterator[tuple[tuple[str, ...], float]]:
    if (parts := parts_of(value)) is not None:
        if (keys := popped_keys(parts)) is not None:
            groups = _group_names(keys)
        for key, item in parts.items():
            yield from (((str(key), *name), x) for name, x in _numbers(item, groups))
    elif not isinstance(value, str | None):
        for index, x in np.ndenumerate(np.asarray(on_host(value), np.float64)):
            first = [groups[at] for at in index[:1]] if groups else index[:1]
            yield tuple(map(str, (*first, *index[1:]))), float(x)


def _group_names(keys: Array) -> list[str]:
    if keys.dtype.names is None:
        return [str(key) for key in keys]
    return [",".join(f"{name}={key[name]!s}" for name in keys.dtype.names) for key in keys]


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The entries of a dict or a tuple, by name or else by position. None for any other value."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, tuple) else None


def popped_keys(parts: dict[Any, Any]) -> Array | None:
    """Takes out the keys of the groups, unless ``"groups"`` is only the name of a metric."""
    keys: Any = parts.get("groups")
    are_keys = len(parts) > 1 and not isinstance(keys, tuple) and np.ndim(on_host(keys)) == 1
    return on_host(parts.pop("groups")) if are_keys else None


def on_host(x: ArrayLike) -> Array:
    return np.asarray(backend_of({"value": x}).to_host(x) if library_of(x) else x)

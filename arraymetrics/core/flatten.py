"""Results as plain numbers."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..backends import backend_of, library_of


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """The values of a set as a flat dict of Python floats, for loggers and JSON.

    The parts of a name are joined by ``/``: the metric, then any field, group and position.

    Args:
        values: What a ``MetricSet``, ``bootstrap`` or ``compare`` gave for several metrics.
        prefix: Put before every name as it is, such as ``"eval/"``.

    Returns:
        A float for each name. A classification report's text is left out.

    >>> flatten({"loss": 0.5, "f1": np.array([1.0, 0.25])}, prefix="eval/")
    {'eval/loss': 0.5, 'eval/f1/0': 1.0, 'eval/f1/1': 0.25}
    """
    if not isinstance(values, Mapping):
        raise TypeError(f"flatten takes a dict of values by name, not {type(values).__name__}")
    values, keys = dict(values), None
    if np.ndim(values.get("groups", 0)) == 1 and len(values) > 1:
        keys = [str(key) for key in values.pop("groups")]
    flat: dict[str, float] = {}
    for name, number in _numbers(values, keys):
        if (key := prefix + "/".join(name)) in flat:
            raise ValueError(f"two values would be called {key!r}; rename one of their metrics")
        flat[key] = number
    return flat


def _numbers(value: Any, groups: list[str] | None) -> Iterator[tuple[tuple[str, ...], float]]:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from (((str(key), *name), x) for name, x in _numbers(item, groups))
    elif not isinstance(value, str | None):
        array = backend_of({"value": value}).to_host(value) if library_of(value) else value
        for index, x in np.ndenumerate(np.asarray(array, np.float64)):
            first = [groups[at] for at in index[:1]] if groups else index[:1]
            yield tuple(map(str, (*first, *index[1:]))), float(x)

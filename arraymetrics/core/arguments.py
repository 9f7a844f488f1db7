"""The data that some metrics read, from the keywords of a call."""

import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from .._typing import ArrayLike
from ..backends import library_of
from ..inputs.schema import PREDICTIONS, STANDARD
from ..inputs.task import SOURCES
from ..inputs.transfer import is_description
from .metric import Metric


def data_for(metrics: Collection[Metric], given: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """With the columns that functions compute, and without what only those functions read."""
    definitions = [metric.definition for metric in metrics]
    inputs = {name for x in metrics for name in x.inputs}
    for name in given:
        if name not in STANDARD and name not in inputs:
            own = f"; they read {', '.join(sorted(inputs))}" if inputs else ""
            if any(name in x.signature.options for x in definitions):
                own = "; it is an option, so set it with functools.partial"
            raise TypeError(f"no metric here reads the keyword argument {name!r}{own}")
    read = {name for x in definitions for reads in x.all_reads for name in SOURCES[reads]}
    read |= {name for x in metrics for name in x.columns}
    is_unread = (name for name in given if name in PREDICTIONS or name not in STANDARD)
    unread = set(is_unread) - read if any(x.columns for x in definitions) else set()
    data = {name: x for name, x in given.items() if name not in unread}
    for definition in (x for x in definitions if x.computed is not None):
        for name in (name for name in definition.inputs if name not in given):
            raise ValueError(f"{definition.public!r} needs data that was not given: pass {name}=")
        arguments = {name: given[name] for name in definition.inputs}
        data[definition.columns[0]] = _called(definition.computed, arguments)
    if not any(name not in STANDARD or name in ("y_true", *PREDICTIONS) for name in data):
        raise TypeError("there is no data to score; pass what the metrics read, such as y_true")
    return data


def _called(function: Callable[..., Any] | None, arguments: dict[str, ArrayLike]) -> ArrayLike:
    assert function is not None
    if any(library_of(x) == "jax" and is_description(x) for x in arguments.values()):
        return sys.modules["jax"].eval_shape(lambda x: _called(function, x), arguments)
    arrays = {n: np.asarray(x) if isinstance(x, list) else x for n, x in arguments.items()}
    return function(**_without_lone_axis(arrays))


def _without_lone_axis(arrays: dict[str, ArrayLike]) -> dict[str, ArrayLike]:
    """``(n,)`` beside ``(n, 1)`` means the same rows, which must not be broadcast into a square."""
    shapes = {n: tuple(np.shape(x)) for n, x in arrays.items() if n in ("y_true", *PREDICTIONS)}
    longer = [n for n, x in shapes.items() if x[-1:] == (1,) and x[:-1] in shapes.values()]
    return arrays | {
        n: (arrays[n] if library_of(arrays[n]) else np.asarray(arrays[n]))[..., 0] for n in longer
    }

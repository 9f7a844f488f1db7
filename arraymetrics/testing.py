"""Checks for a metric of one's own."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ._typing import Array, ArrayLike
from .backends import backend_of, library_of
from .core.flatten import flatten
from .core.metric import declaration_of
from .metric_set import MetricSet

__all__ = ["check_metric"]

Data = dict[str, Array]


def check_metric(metric: Callable[..., Any], /, **data: ArrayLike) -> None:
    """Raises an ``AssertionError`` unless a metric obeys the laws that this library's own do.

    Its value must be that of its undecorated function in float64. It must be the same whatever the
    order of the rows, in batches, merged, saved and loaded, and in groups. A masked row, or one of
    no weight, must count as deleted, and a weight as that many copies.

    Args:
        metric: A function decorated with ``metric``, a ``partial`` of one, or a ``mean_of``.
        **data: Its data, by name: at least four rows, without weights or a mask.

    >>> check_metric(r2_score, y_true=[1, 2, 3, 5], y_pred=[1, 3, 2, 4])
    """
    rows = {name: _on_host(x) for name, x in data.items()}
    lengths = {len(x) for x in rows.values() if x.ndim}
    if len(lengths) != 1 or min(lengths) < 4 or rows.keys() & {"sample_weight", "mask", "groups"}:
        raise ValueError("check_metric needs four rows or more, without weights, a mask or groups")
    expected = _value(MetricSet({"value": metric}), rows)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for law, actual, wanted in _laws(metric, rows, min(lengths), expected):
            ours, theirs = flatten(actual), flatten(wanted)
            is_close = partial(np.allclose, rtol=1e-9, atol=1e-12, equal_nan=True)
            if ours.keys() != theirs.keys() or not is_close(
                *([x[key] for key in ours] for x in (ours, theirs))
            ):
                raise AssertionError(f"{law}: it gave {ours}, where {theirs} was expected")


def _on_host(x: ArrayLike) -> Array:
    x = np.asarray(backend_of({"data": x}).to_host(x) if library_of(x) else x)
    return x.astype(np.float64) if "float" in x.dtype.name else x


def _value(metrics: MetricSet, rows: Data, **more: Array) -> dict[str, Any]:
    return metrics(**rows, **more)


def _taken(rows: Data, at: Array) -> Data:
    return {name: x[at] if x.ndim else x for name, x in rows.items()}


def _laws(
    metric: Callable[..., Any], rows: Data, count: int, expected: dict[str, Any]
) -> Iterator[tuple[str, Any, Any]]:
    """What must hold, a value, and the value that it must equal."""
    metrics, rng, every = MetricSet({"value": metric}), np.random.default_rng(0), np.arange(count)
    if (plain := _undecorated(metric, rows)) is not None:
        yield "it must equal its undecorated function", expected, {"value": plain}
    yield "the rows' order must not matter", metrics(**_taken(rows, every[::-1])), expected

    repeats = rng.integers(1, 4, count)
    repeated = metrics(**_taken(rows, every.repeat(repeats)))
    yield "a weight must equal copies", _value(metrics, rows, sample_weight=repeats), repeated
    padded, is_real = _taken(rows, np.r_[every, every[:2]]), np.arange(count + 2) < count
    yield (
        "a row of no weight must not count",
        _value(metrics, padded, sample_weight=is_real),
        expected,
    )
    for x in (x for x in padded.values() if x.ndim and x.dtype.kind == "f"):
        x[count:] = np.nan
    yield "a masked row must not count", _value(metrics, padded, mask=is_real), expected

    first, second, third = (_taken(rows, at) for at in np.split(every, [1, count // 2]))
    with tempfile.TemporaryDirectory() as folder:
        metrics.save(metrics.update(metrics.update(None, **first), **second), Path(folder, "state"))
        state = metrics.merge(metrics.load(Path(folder, "state")), metrics.update(None, **third))
    yield "batches, saved and merged, must equal one call", metrics.compute(state), expected

    if declaration_of(metric).metric.result == "fixed":
        both = np.r_[every, every.repeat(repeats)]
        grouped = metrics(**_taken(rows, both), groups=(np.arange(len(both)) >= count) * 1)
        for group, alone in enumerate((expected, repeated)):
            value = _of_group(grouped["value"], group)
            yield "a group must equal a call on its rows", {"value": value}, alone


def _of_group(value: Any, group: int) -> Any:
    if isinstance(value, dict):
        return {key: _of_group(x, group) for key, x in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_of_group(x, group) for x in value)
    return None if value is None else value[group]


@np.errstate(all="ignore")
def _undecorated(metric: Callable[..., Any], rows: Data) -> Any:
    """None if it needs symbolic arrays, or data that would have to be derived."""
    declared = declaration_of(metric).metric
    definition = declared.definition
    if definition.computed is not None:
        column = definition.computed(**{name: rows[name] for name in definition.inputs})
        rows = {definition.columns[0]: np.asarray(column)}
    if not set(definition.signature.data.values()) <= rows.keys():
        return None
    arguments = {parameter: rows[name] for parameter, name in definition.signature.data.items()}
    if declared.needs[0].row_ndim or definition.optional:
        return None
    try:
        return definition.function(**arguments, **declared.named_options)
    except AttributeError as error:
        if error.name in ("rows", "text"):  # It uses a named statistic, such as a count of classes.
            return None
        raise

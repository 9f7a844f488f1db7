"""Results as the rows of a table."""

from collections.abc import Iterator
from datetime import date, time
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..core.flatten import on_host, parts_of, popped_keys
from .bias_variance import BiasVariance
from .reports import Report

_MARKS = ({"low", "high"}, {"threshold", "value"}, {"test", "baseline"})
"""Fields that mark a named tuple as one result, unlike the several values of one metric."""


class _Groups(NamedTuple):
    keys: dict[str, list[Any]]
    """For each column, its value in each group."""
    rows: list[int] | None


class _Entry(NamedTuple):
    """What some records are made of. Each field is an array whose first axis is any groups'."""

    name: tuple[str, ...]
    groups: _Groups | None
    fields: dict[str, Array]


def to_records(result: Any) -> list[dict[str, Any]]:
    """A result as a list of flat dicts of plain values, for a data frame, CSV or JSON.

    There is a record for each metric, group, and class or output. Its keys are ``"metric"``; the
    columns of the groups, or ``"group"``; their count of ``"rows"``; the ``"index"`` of the class
    or output, and ``"index_2"`` for a matrix; then ``"value"``, or the fields of the result.

    Args:
        result: What a ``MetricSet``, ``bootstrap``, ``compare``, ``evaluate``, ``best_threshold``
            or ``bias_variance`` gave; or a dict of those, whose keys are joined by ``/``.

    Returns:
        Dicts that all have the same keys, with None where one does not apply. Keys that apply to
        none are left out. Dates become ISO text, and a classification report's text is left out.
        Where a key starts with 100 Nones, ``polars.DataFrame`` needs ``infer_schema_length=None``.

    >>> to_records(MetricSet([max_error])([1, 2], [1, 5], groups={"city": ["Oslo", "Rome"]}))[1]
    {'metric': 'max_error', 'city': 'Rome', 'rows': 1, 'value': 3.0}
    """
    if not isinstance(result, Report | BiasVariance) and parts_of(result) is None:
        raise TypeError(
            f"result must be what a MetricSet or a tool such as bootstrap gave, not "
            f"{type(result).__name__}. Name a lone value, as in {{'f1': value}}"
        )
    entries = list(_entries(result, (), None))
    blank = dict.fromkeys(_columns(entries))
    return [blank | record for entry in entries for record in _records(entry)]


def _entries(value: Any, name: tuple[str, ...], groups: _Groups | None) -> Iterator[_Entry]:
    value = value.metrics if isinstance(value, Report) else value
    parts = dict(vars(value)) if isinstance(value, BiasVariance) else parts_of(value)
    if parts is None:
        if not isinstance(value, str | None):
            yield _Entry(name, groups, {"value": np.asarray(on_host(value), np.float64)})
        return
    if (keys := popped_keys(parts)) is not None:
        columns = {x: keys[x] for x in keys.dtype.names or ()} or {"group": keys}
        rows = getattr(value, "rows", None)
        if isinstance(value, tuple):
            parts.pop("rows", None)
        counts = None if rows is None else on_host(rows).tolist()
        groups = _Groups({x: _plain(column) for x, column in columns.items()}, counts)
    fields = set(getattr(value, "_fields", ()))
    if isinstance(value, BiasVariance) or any(mark <= fields for mark in _MARKS):
        yield _Entry(name, groups, dict(_fields(parts)))
    else:
        for key, part in parts.items():
            yield from _entries(part, (*name, str(key)), groups)


def _fields(parts: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    """An interval within a result, such as ``test``, becomes ``test``, ``test_low`` and so on."""
    for name, x in parts.items():
        if hasattr(x, "_asdict"):
            for field, array in _fields(x._asdict()):
                yield name if field == "estimate" else f"{name}_{field}", array
        else:
            yield name, on_host(x)


def _plain(keys: Array) -> list[Any]:
    if keys.dtype.kind in "Mm":
        return [str(key) for key in keys]
    return [_plain_key(key) for key in keys.tolist()]


def _plain_key(key: Any) -> Any:
    if isinstance(key, bytes):
        return key.decode(errors="backslashreplace")
    if isinstance(key, date | time):
        return key.isoformat()
    return key if type(key) in (str, int, float, bool) else str(key)


def _shape(entry: _Entry) -> tuple[int, ...]:
    """Of the field with the most axes. The others lack the last ones."""
    shape = max((x.shape for x in entry.fields.values()), key=len)
    lengths = {len(x) for x in entry.groups.keys.values()} if entry.groups else set(shape[:1])
    if lengths != set(shape[:1]) or any(x.shape != shape[: x.ndim] for x in entry.fields.values()):
        shapes = {field: x.shape for field, x in entry.fields.items()}
        raise ValueError(
            f"in result, {'/'.join(entry.name) or 'the value'} has the shapes {shapes}, which do "
            "not fit each other or the groups beside it. Convert it on its own"
        )
    return shape


def _indexes(axes: int) -> list[str]:
    return ["index", *(f"index_{axis + 1}" for axis in range(1, axes))][:axes]


def _columns(entries: list[_Entry]) -> list[str]:
    grouped = [x.groups for x in entries if x.groups]
    keys = dict.fromkeys(name for x in grouped for name in x.keys)
    metric = ["metric"] * any(x.name for x in entries)
    others = ["rows"] * any(x.rows is not None for x in grouped)
    others += _indexes(max((len(_shape(x)) - bool(x.groups) for x in entries), default=0))
    others += dict.fromkeys(name for x in entries for name in x.fields)
    if clashes := [name for name in keys if name in metric + others]:
        raise ValueError(
            f"the groups in result have a column called {clashes[0]!r}, which the records need "
            "for themselves. Rename it in groups="
        )
    return [*metric, *keys, *others]


def _records(entry: _Entry) -> Iterator[dict[str, Any]]:
    shape, groups = _shape(entry), entry.groups
    places = list(np.indices(shape).reshape(len(shape), np.prod(shape, dtype=int)))
    columns = {
        name: np.broadcast_to(x.T, shape[::-1]).T.ravel().tolist()
        for name, x in entry.fields.items()
    }
    if groups:
        group = places.pop(0).tolist()
        of_groups = groups.keys | ({} if groups.rows is None else {"rows": groups.rows})
        columns |= {name: [x[at] for at in group] for name, x in of_groups.items()}
    columns |= zip(_indexes(len(places)), (x.tolist() for x in places), strict=True)
    metric = {"metric": "/".join(entry.name)} if entry.name else {}
    for values in zip(*columns.values(), strict=True):
        yield metric | dict(zip(columns, values, strict=True))

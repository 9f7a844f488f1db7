"""Decides whether ``groups`` is one column of keys or several, and what those are called."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._typing import ArrayLike
from .frames import column_names


def key_columns(groups: ArrayLike, rows: ArrayLike | None) -> dict[str, ArrayLike] | None:
    """The columns by name, or None for a single one. ``rows`` is another argument of the call."""
    names: Sequence[Any]
    if isinstance(groups, np.ndarray):
        return {name: groups[name] for name in groups.dtype.names or ()} or None
    if isinstance(groups, Mapping):
        names = list(groups)
    elif isinstance(groups, list | tuple):
        return _named(groups) if _are_columns(groups, rows) else None
    elif (in_frame := column_names(groups)) is not None:
        names = in_frame
    else:
        return None
    if not names or len(set(map(str, names))) < len(names):
        raise ValueError(
            f"groups has the columns {list(names)}; give it at least one, and each its own name"
        )
    return {str(name): groups[name] for name in names}


def _named(columns: Sequence[ArrayLike]) -> dict[str, ArrayLike]:
    numbered = [f"group_{at}" for at in range(len(columns))]
    own = (getattr(x, "name", None) for x in columns)
    names = [x if isinstance(x, str) and x else y for x, y in zip(own, numbered, strict=True)]
    return dict(zip(names if len(set(names)) == len(names) else numbered, columns, strict=True))


def _are_columns(items: Sequence[Any], rows: ArrayLike | None) -> bool:
    """Arrays in a list could also be the lines of one table, with a key for each row of rows."""
    if not items or not all(map(_leading_shape, items)):
        return False
    if all(isinstance(x, list | tuple) for x in items):
        return False
    shape, table = _leading_shape(rows), (len(items), _leading_shape(items[0])[0])
    if any(len(_leading_shape(x)) > 1 for x in items):
        return False
    if shape == table and table[0] == table[1] > 1:
        raise ValueError(
            f"groups lists {table[0]} arrays of {table[1]} keys, which could be columns or the "
            "lines of one table. Pass columns as a dict, and a table as numpy.stack(groups)"
        )
    return table[0] != shape[0] or table[1] == shape[0] if shape else table[1] > 1


def _leading_shape(x: Any) -> tuple[int, ...]:
    """The lengths of at most two axes, without converting anything."""
    if hasattr(x, "shape"):
        return tuple(x.shape[:2])
    if isinstance(x, list | tuple):
        return (len(x), *(_leading_shape(x[0])[:1] if x else ()))
    return (len(x),) if hasattr(x, "__array__") else ()

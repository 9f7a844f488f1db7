"""What dataframes know beyond their values: the index, the columns' names, ordered categories."""

from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..graph.program import MASK
from .conversion import Coded
from .lazy import whole
from .schema import PREDICTIONS, SCORES, Metadata
from .task import Task, is_sorted

_PACKAGES = ("pandas", "polars", "pyarrow", "dask")


def _package(x: ArrayLike) -> str:
    return type(x).__module__.partition(".")[0]


def has_metadata(data: Mapping[str, ArrayLike]) -> bool:
    return any(_package(x) in _PACKAGES for x in data.values())


def check_indexes(data: Mapping[str, ArrayLike]) -> None:
    """Rows are paired by position. Indexes with the same values in another order say otherwise."""
    indexed = [(n, x.index) for n, x in data.items() if _has_index(x)]
    for (first, a), (second, b) in combinations(indexed, 2):
        if len(a) == len(b) and not a.equals(b) and _same_values(a, b):
            raise ValueError(
                f"{first} and {second} have the same index in different orders, so their rows "
                f"could be paired in two ways. To pair them by index pass {second}.loc[{first}"
                f".index], and by position {second}.to_numpy()"
            )


def _has_index(x: ArrayLike) -> bool:
    return _package(x) == "pandas" and hasattr(x, "iloc")


def _same_values(a: Any, b: Any) -> bool:
    if a.dtype.kind in "iu" and b.dtype.kind in "iu" and a.max() != b.max():
        return False  # The usual case, a split's index beside a fresh one, costs no hashing.
    return a.nlevels == b.nlevels and bool(a.isin(b).all() and b.isin(a).all())


def match_columns(data: Mapping[str, ArrayLike], arrays: dict[str, Array], task: Task) -> Metadata:
    """Puts the columns of ``arrays`` in the order that the names in ``data`` imply, in place."""
    outputs, named = column_names(data.get("y_true")), set()
    for argument in (*PREDICTIONS, MASK, *task.columns):
        names = column_names(data.get(argument))
        if names is None:
            continue
        if task.options.class_axis in (0, -2):
            raise ValueError(
                f"{argument} is a frame, whose columns would be its rows beside class_axis=0. "
                "Transpose the frames and drop class_axis, or pass them with .to_numpy()"
            )
        if outputs is not None:
            order = matching_order(_as_text(outputs), _as_text(names), "y_true", argument)
            arrays[argument] = in_order(arrays[argument], order)
        elif argument == "y_pred" and set(_as_text(names)) == set(
            levels := _as_text(task.quantiles)
        ):
            arrays[argument] = in_order(arrays[argument], list(map(_as_text(names).index, levels)))
        elif (
            argument in SCORES
            and "y_true" in arrays
            and (classes := _classes(names, arrays["y_true"], task))
        ):
            order = sorted(range(len(classes)), key=classes.__getitem__)
            arrays[argument] = in_order(arrays[argument], order)
            named.add(tuple(sorted(classes)))
    for argument in (x for x in SCORES if x in data and "y_true" in data and not named):
        _check_implied_classes(data, arrays, argument, task)
    if len(named) > 1:
        raise ValueError("the frames of scores have different classes as their columns")
    orders = (_categories(data.get(name)) for name in ("y_true", "y_pred") if task.ordinal)
    return Metadata(
        None if outputs is None else _as_text(outputs),
        next(iter(named), None),
        tuple(dict.fromkeys(filter(None, orders))),
    )


def _check_implied_classes(
    data: Mapping[str, ArrayLike], arrays: Mapping[str, Array], argument: str, task: Task
) -> None:
    """Scores are for the sorted classes. A column's name, or ordered categories, may disagree."""
    y, shape = arrays["y_true"], tuple(getattr(arrays[argument], "shape", ()))
    is_single = shape[1:] in ((), (1,))
    positives = {task.options.pos_label} - {None} or set(task.scored_positives) or {None}
    classes = {*(y.names if isinstance(y, Coded) else ()), *(task.column_labels or ())}
    name = _only_name(data[argument])
    if is_single and isinstance(name, str) and name in classes:
        for positive in positives:
            taken = max(classes, key=str) if positive is None else positive
            if taken != name:
                raise ValueError(
                    f"{argument} is named {name!r}, but is taken to be the score of {taken!r}. "
                    f"Pass pos_label={name!r}, or if the name misleads, {argument}.to_numpy()"
                )
        return
    # A polars Enum has an order whether or not one was meant.
    order = None if _package(data["y_true"]) == "polars" else _categories(data["y_true"])
    is_settled = None not in positives if is_single else task.column_labels is not None
    if order is not None and not is_sorted(order) and not is_settled:
        cure = "pos_label=" if is_single else f"labels={sorted(order)}, with scores in that order"
        raise ValueError(
            f"y_true has the ordered categories {list(order)}, so {argument} could follow that "
            f"order or the sorted one. Pass {cure}, or name the scores after their classes"
        )


def _only_name(x: ArrayLike) -> Any:
    if _package(x) not in _PACKAGES:
        return None
    if not hasattr(type(x), "columns"):
        return getattr(x, "name", None)
    return next(iter(x.column_names if _package(x) == "pyarrow" else x.columns), None)


def order_like(leader: ArrayLike, x: ArrayLike, first: str, second: str) -> list[int] | None:
    """As ``matching_order``, for any two arguments."""
    wanted, names = column_names(leader), column_names(x)
    if wanted is None or names is None:
        return None
    return matching_order(_as_text(wanted), _as_text(names), first, second)


def check_models(y_true: ArrayLike, models: Mapping[str, ArrayLike]) -> None:
    """A truth without names cannot say which of the models' orders of columns is its own."""
    frames = [(name, x) for name, x in models.items() if column_names(x) is not None]
    if column_names(y_true) is None and np.shape(y_true)[1:] not in ((), (1,)):
        for (first, a), (second, b) in pairwise(frames):
            if order_like(a, b, first, second):
                raise ValueError(
                    f"{first} and {second} have their columns in different orders, and y_true has "
                    "no names to match them by. Make y_true a frame, or give them one order"
                )


def matching_order(
    wanted: tuple[str, ...], names: tuple[str, ...], first: str, second: str
) -> list[int] | None:
    """Where each wanted name stands among the others. None if they are paired by position."""
    position = {name: at for at, name in enumerate(names)}
    moved = [x for x, y in zip(wanted, names, strict=False) if x != y and x in position]
    if len(wanted) != len(names) or not moved:
        return None
    if set(wanted) != position.keys() or len(position) < len(names):
        raise ValueError(
            f"{first} and {second} have the column {moved[0]!r} in different places, but cannot "
            "be matched by name. Give both the same distinct columns, or pair them by position "
            "with .to_numpy()"
        )
    return [position[name] for name in wanted]


def in_order(x: Array, order: list[int] | None) -> Array:
    if order is None or order == sorted(order):
        return x
    return x._replace(codes=x.codes[:, order]) if isinstance(x, Coded) else whole(x)[:, order]


def column_names(x: ArrayLike) -> tuple[Any, ...] | None:
    if _package(x) not in _PACKAGES or not hasattr(type(x), "columns"):
        return None
    names = tuple(x.column_names if _package(x) == "pyarrow" else x.columns)
    return names if len(names) > 1 else None


def _as_text(names: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple(map(str, names))


def _classes(names: tuple[Any, ...], y: Array, task: Task) -> list[Any] | None:
    """The names of a frame of scores as labels like those of ``y``, if that is what they are."""
    values = y.codes if isinstance(y, Coded) else y
    if values.shape[1:] not in ((), (1,)):
        return None
    classes: list[Any] = [x.item() if isinstance(x, np.generic) else x for x in names]
    if isinstance(y, Coded) or getattr(y.dtype, "kind", "") in ("O", "U"):  # Or lazy text.
        if classes != list(range(len(classes))) and isinstance(y, Coded):
            classes = [str(x) if str(x) in y.names else x for x in classes]
            classes = list(map(str, classes)) if len(set(map(type, classes))) > 1 else classes
        seen = {*getattr(y, "names", classes), *(task.column_labels or ())}
        is_named = len(set(map(type, classes))) == 1 and not seen.isdisjoint(classes)
    else:
        classes = [_integer(x) for x in classes]
        # Columns 0, 1, 2 and so on are what a frame has when no one has named them.
        is_named = None not in classes and classes != list(range(len(classes)))
        is_named = is_named and (not isinstance(y, np.ndarray) or bool(np.isin(y, classes).any()))
    if is_named and len(set(classes)) < len(classes):
        raise ValueError("two columns of the scores are named after the same class; rename one")
    return classes if is_named else None


def _integer(name: Any) -> int | None:
    """Names become text in polars, and on their way through a CSV file."""
    try:
        number = float({"False": 0, "True": 1}.get(str(name).title(), name))
        return int(name if isinstance(name, int) else number) if number % 1 == 0 else None
    except (TypeError, ValueError):
        return None


def _categories(x: ArrayLike) -> tuple[Any, ...] | None:
    """Of an ordered categorical, from the lowest up."""
    package = _package(x)
    if package in ("pandas", "polars") and hasattr(type(x), "columns") and x.shape[1] == 1:
        x = x.iloc[:, 0] if package == "pandas" else x.to_series()
    if package == "pyarrow" and getattr(getattr(x, "type", None), "ordered", False):
        x = x.combine_chunks() if hasattr(x, "combine_chunks") else x
        return tuple(x.dictionary.to_pylist())
    dtype = getattr(x, "dtype", None)
    is_ordered = type(dtype).__name__ == "Enum" or getattr(dtype, "ordered", False)
    return tuple(dtype.categories.to_list()) if dtype is not None and is_ordered else None

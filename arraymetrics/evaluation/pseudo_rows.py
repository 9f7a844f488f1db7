"""Rows that stand for the outcomes that a sample may have been too small to show.

Resamples of fifty right answers are all right. So each end of an interval is found with about half
a row more of the outcomes that would move it outwards, as Jeffreys's interval has.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..core.metric import Metric
from ..core.plan import Plan
from ..graph.program import MASK
from ..graph.terms import BOOL, Term
from ..inputs.batch import Batch
from ..inputs.classes import Classes
from ..inputs.discovery import labels_in
from ..inputs.schema import CELLS, CLUSTERS, PREDICTIONS, QUERIES, SCORES, Column, Schema
from ..inputs.task import OF_CLASSES
from ..statistics.runs import dense_ids

_MOST_CLASSES = 64  # For an average, so many stand for all.
_MOST_ENTRIES = 2**22
_TEMPLATES = 16
_DOCUMENTS = 100
_MASS = 0.5
_ABOUT_ROWS = ("sample_weight", MASK, CELLS, "groups", CLUSTERS)


class PseudoRows(NamedTuple):
    """On the host, like ``columns``."""

    columns: dict[str, Array]
    """The truth, and any predictions that are not those of the ``templates``."""
    templates: Array
    """For each, the row of the data that its other columns are copied from."""
    mass: Array
    """The mean weight of each, in rows; for flat queries, of each query."""
    is_wrong: Array
    are_extreme: bool
    """Whether they are as right and as wrong as any row can be."""


def pseudo_rows(
    metric: Metric, schema: Schema, seen: Sequence[int], rows: int, *, for_each_class: bool
) -> PseudoRows | None:
    """For a metric of classes, of which those ``seen`` occur in so many rows."""
    (needs, *others), definition = metric.needs, metric.definition
    if others or needs.reads not in OF_CLASSES or not needs.truth:
        return None
    if needs.table or QUERIES in metric.optional_columns:
        return _of_lists(schema, needs.depth, are_flat=QUERIES in metric.optional_columns)
    classes = Classes(schema, metric.needs)
    is_multilabel = bool(schema.width) and classes.columns is None
    chosen = [0, 1] if is_multilabel else _at_least_two(seen, classes)
    if not for_each_class:
        chosen = chosen[:: -(-len(chosen) // _MOST_CLASSES)]
    if len(chosen) * max(sum(x.shape) for x in schema.columns) > _MOST_ENTRIES:
        return None

    def truth(labels: Array) -> Array:
        if is_multilabel:
            return labels[:, None].repeat(*schema.width, axis=1)
        return _one_hot(labels, classes.columns or ()) if schema.width else labels

    if definition.smooth:  # A loss has no bound, so its predictions are the model's own.
        if not rows:
            return None
        labels = np.resize(chosen, max(len(chosen), 2 * _TEMPLATES))
        templates = np.random.default_rng(0).integers(rows, size=len(labels))
        masses = np.full(len(labels), _MASS / len(labels))
        return PseudoRows(
            {"y_true": truth(labels)}, templates, masses, masses > 0, are_extreme=False
        )
    labels, guesses = np.tile(chosen, 2), np.append(chosen, np.roll(chosen, 1))
    columns = {"y_true": truth(labels)}
    for column in (x for x in schema.columns if x.name in PREDICTIONS):
        if is_multilabel or (column.name in SCORES and not column.shape):
            flags = truth(guesses) == 1 if is_multilabel else guesses == max(chosen)
            columns[column.name] = _certain(column, flags)
        elif column.shape:
            flags = _one_hot(guesses, classes.columns or ())
            must_sum_to_one = column.name == "y_score" and "multi_class" in metric.named_options
            columns[column.name] = flags * 1 if must_sum_to_one else _certain(column, flags)
        else:
            columns[column.name] = guesses
    return PseudoRows(
        columns,
        np.zeros(len(labels), int),
        np.full(len(labels), _MASS),
        labels != guesses,
        are_extreme=True,
    )


def _of_lists(schema: Schema, depth: int, *, are_flat: bool) -> PseudoRows:
    """Queries whose one relevant document ranks first, and last; and one of relevant ones alone."""
    scores = [x for x in schema.columns if x.name in SCORES]
    width = max(depth + 1, _DOCUMENTS) if are_flat else scores[0].shape[0]
    is_first = np.arange(width) == 0
    relevant = np.array([is_first, is_first, is_first | True])
    columns = {"y_true": relevant if are_flat or schema.width else np.zeros(3, int)}
    for x in scores:
        columns[x.name] = _certain(x, np.array([is_first, ~is_first, is_first]))
        if x.name != "y_proba" and "float" in x.dtype:
            columns[x.name][1, 0] = -np.inf  # Not even retrieved.
    if are_flat:
        columns = {name: x.ravel() for name, x in columns.items()}
        columns[QUERIES] = np.arange(3).repeat(width)
    templates, is_wrong = np.zeros(len(columns["y_true"]), int), np.array([False, True, False])
    return PseudoRows(columns, templates, np.full(3, _MASS), is_wrong, are_extreme=True)


def rows_of_shares(plan: Plan, is_flag: Callable[[str], bool]) -> PseudoRows | None:
    """For a share of rows that meet a condition: rows whose columns agree, and are far apart.

    ``is_flag`` says whether a column has nothing but 0 and 1.
    """
    program = plan.reducer.program
    columns = [x for x in plan.schema.columns if x.name in set(program.columns) - {*_ABOUT_ROWS}]
    terms = [x for r in program.reductions for x in (r.value, r.index) if x is not None]
    if plan.rows.of_order or not columns:
        return None
    first, is_wrong = columns[0], np.arange(4) >= 2
    if len(columns) == 1 and is_flag(first.name):
        values = ~is_wrong
    elif all(map(_reads_only_flags, terms)):
        values = np.append([True, True], _certain(first, np.array([False, first.dtype != "bool"])))
    else:
        return None
    made: dict[str, Array] = {x.name: np.ones((4, *x.shape)) for x in columns}
    made[first.name] = np.broadcast_to(values, (*first.shape, 4)).T
    return PseudoRows(made, np.zeros(4, int), np.full(4, _MASS), is_wrong, are_extreme=True)


def holds_flags(batch: Batch, name: str) -> bool:
    xp = batch.backend.xp
    x = xp.astype(batch.arrays[name], batch.backend.real, copy=False)
    return bool(xp.all((x == 0) | (x == 1)))


def _reads_only_flags(term: Term) -> bool:
    """Whether the data reaches it only through conditions, so that no row can move it far."""
    if term.dtype == BOOL:
        return True
    if term.op == "column":
        return term.args[0] in _ABOUT_ROWS
    return all(_reads_only_flags(x) for x in term.args if isinstance(x, Term))


def classes_seen(metric: Metric, batch: Batch) -> Sequence[int]:
    """A class that no row has must stay out of the averages of resamples too."""
    arrays, schema, backend, _ = batch
    if metric.definition.reads not in OF_CLASSES or metric.needs[0].table or "y_true" not in arrays:
        return ()
    if schema.width:
        columns = Classes(schema, metric.needs).columns or ()
        present = backend.to_host(backend.xp.any(arrays["y_true"] != 0, axis=0))
        return [label for label, is_present in zip(columns, present, strict=False) if is_present]
    names = [x for x in ("y_true", "y_pred") if x in arrays and arrays[x].ndim == 1]
    return sorted(
        set().union(*labels_in(backend, arrays, names[: 1 + (metric.definition.reads == "labels")]))
    )


def appended(batch: Batch, pseudo: PseudoRows) -> Batch:
    backend, xp, arrays = batch.backend, batch.backend.xp, {}
    for name, x in batch.arrays.items():
        more = backend.lookup(x, backend.asarray(pseudo.templates, backend.index))
        if name == QUERIES and name in pseudo.columns:
            x = dense_ids(backend, x, None, 1)[0] + 3  # Apart from those that are added.
        if name in pseudo.columns:
            more = backend.asarray(pseudo.columns[name], x.dtype)
        elif name in (MASK, CELLS):
            more = xp.ones_like(more)
        elif name == "sample_weight":
            x = xp.astype(x, backend.real, copy=False)
            more = xp.broadcast_to(xp.mean(x), more.shape)
        arrays[name] = xp.concat([x, more])
    columns = tuple(
        x._replace(dtype=backend.dtype_name(arrays[x.name])) for x in batch.schema.columns
    )
    return batch._replace(arrays=arrays, schema=batch.schema._replace(columns=columns))


def _at_least_two(seen: Sequence[int], classes: Classes) -> list[int]:
    kept = [x for x in seen if x != classes.ignored]
    usual = (0, 1) if set(kept) <= {0, 1} else (1, kept[0] + 1)
    others = (x for x in classes.columns or classes.declared or usual if x != classes.ignored)
    for other in others:
        if len(kept) < 2 and other not in kept:
            kept.append(other)
    return kept


def _one_hot(labels: Array, columns: Sequence[int]) -> Array:
    return labels[:, None] == np.array(columns)


def _certain(column: Column, flags: Array) -> Array:
    """Scores at the two ends of what the column can hold."""
    if column.name in ("y_proba", "y_pred") or column.dtype == "bool":
        return flags * 1
    if "int" in column.dtype:
        limits = np.iinfo(column.dtype)
        return np.where(flags, limits.dtype.type(limits.max), limits.dtype.type(limits.min))
    return np.where(flags, 1, -1) * (2.0**15 if column.dtype == "float16" else 1e30)

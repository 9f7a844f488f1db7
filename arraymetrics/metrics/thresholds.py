"""Any metric of hard predictions, at every threshold of a score."""

from collections.abc import Callable, Mapping
from functools import partial
from math import isfinite, prod
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends import Backend
from ..backends.ambient import on_the_datas_device
from ..core.metric import Metric, declaration_of, definition_of
from ..core.one_shot import delivered
from ..core.outcomes import of_counts
from ..core.plan import check_traceable
from ..graph.program import MASK
from ..inputs.batch import read_batch
from ..inputs.columns import flattened
from ..inputs.lazy import whole
from ..inputs.schema import CELLS
from ..inputs.task import InputOptions, Task, input_options
from .curves import confusion_matrix_at_thresholds


@on_the_datas_device
def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Callable[..., Any],
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: Mapping[str, Any] | None = None,
    mask: ArrayLike | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result]:
    """``metric_func(y_true, y_score >= t)`` at each distinct score ``t``, and those, falling.

    The labels are 0 and 1. Metrics of labels take one sort in all; any other function
    is called once for each threshold.

    Args:
        y_true: The true labels.
        y_score: A score for each row; higher means likelier to be positive.
        metric_func: A function of true and predicted labels.
        sample_weight: A weight for each row, which counts as that many copies of it.
        metric_params: Keyword arguments for ``metric_func``.
        mask: False for the rows to leave out, such as padding.
        ignore_index: A true label whose rows are left out.

    >>> metric_at_thresholds([0, 1, 1], [0.1, 0.4, 0.8], recall_score)
    (array([0.5, 1. , 1. ]), array([0.8, 0.4, 0.1]))
    """
    function = partial(metric_func, **metric_params or {})
    given = {"y_true": y_true, "y_score": y_score, "sample_weight": sample_weight, "mask": mask}
    given = {name: x for name, x in given.items() if x is not None}
    if is_table(y_true, y_score):
        raise ValueError(
            f"y_true has shape {tuple(np.shape(y_true))}, but thresholds need one label for each "
            "row. Pass one column of y_true and y_score, or flatten both to pool their entries"
        )
    task = Task(options_for_thresholds(function, ignore_index))
    arrays, schema, backend, output_backend = read_batch(given, task)
    if backend.traced:
        check_traceable(declaration_of(confusion_matrix_at_thresholds).metric)
    columns = {name: whole(x) for name, x in flattened(backend, schema, arrays).items()}
    labels = backend.distinct(columns["y_true"], columns.get(MASK)).tolist()
    if schema.names is not None or any(x not in (0, 1) and isfinite(x) for x in labels):
        raise ValueError("y_true must hold 0 and 1, as the predictions will; pass y_true == label")
    *counts, thresholds = confusion_matrix_at_thresholds(
        **{n: x for n, x in columns.items() if n != CELLS}
    )
    metric = count_metric(function)
    if metric is None:
        values = _one_by_one(backend, function, columns, thresholds)
    else:
        values = of_counts(backend, metric, counts, whole=sample_weight is None)
    values, thresholds = delivered(output_backend, [values, thresholds])
    return values, thresholds


def is_table(y_true: ArrayLike, y_score: ArrayLike) -> bool:
    shape = tuple(np.shape(y_true))
    return prod(shape[1:]) > 1 and shape == tuple(np.shape(y_score))


def options_for_thresholds(function: Callable[..., Any] | None, ignore_index: Any) -> InputOptions:
    """The rows that a metric ignores are left out before the thresholds are found."""
    if function is None or definition_of(function) is None:
        return input_options(ignore_index=ignore_index)
    own = declaration_of(function).options.ignore_index
    if None not in (own, ignore_index) and own != ignore_index:
        raise ValueError(f"ignore_index is {ignore_index!r}, but the metric's own is {own!r}")
    return input_options(ignore_index=own if ignore_index is None else ignore_index)


def count_metric(function: Callable[..., Any]) -> Metric | None:
    """What a function computes, if it is a metric that confusion counts determine."""
    if definition_of(function) is None:
        return None
    metric, options = declaration_of(function)
    if options.given().keys() - {"num_classes", "ignore_index"}:
        return None
    counts_suffice = (
        metric.definition.all_reads == ("labels",)
        and metric.result == "fixed"
        and not metric.definition.columns
    )
    return metric if counts_suffice else None


def _one_by_one(
    backend: Backend, function: Callable[..., Any], columns: Mapping[str, Array], thresholds: Array
) -> Array:
    xp = backend.xp
    if MASK in columns:
        keep = xp.astype(columns[MASK], xp.bool)
        columns = {name: x[keep] for name, x in columns.items()}
    weights = {name: x for name, x in columns.items() if name == "sample_weight"}
    predictions = (xp.astype(columns["y_score"] >= t, xp.int32) for t in xp.unstack(thresholds))
    values = (function(columns["y_true"], p, **weights) for p in predictions)
    return xp.stack([backend.asarray(value) for value in values])

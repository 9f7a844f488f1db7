"""Scores with a column for each class or label, as one binary problem for each."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends.ambient import on_the_datas_device
from ..core.flatten import on_host
from ..core.metric import declaration_of
from ..core.one_shot import measured
from ..core.plan import task_for
from ..evaluation.batches import gathered
from ..graph.program import MASK
from ..inputs.batch import read_batch
from ..inputs.columns import flattened
from ..inputs.errors import error_for
from ..inputs.lazy import whole
from ..inputs.schema import CELLS
from ..metrics.ranking import average_precision_score
from .drawing import names_for

Problem = tuple[str, dict[str, Array] | None]
"""A class's name, and the arguments of its curve; None if it lacks positives or negatives."""

_OF_ROWS = ("sample_weight", MASK)
_OF_CURVES = ("pos_label", "drop_intermediate")


@on_the_datas_device
def one_against_rest(
    y_true: ArrayLike,
    y_score: ArrayLike,
    class_names: Sequence[str] | None,
    options: dict[str, Any],
) -> list[Problem] | None:
    """None if the input is binary already. Any other is read as by average precision."""
    data = {"y_true": y_true, "y_score": y_score} | {x: options.get(x) for x in _OF_ROWS}
    data, _ = gathered({name: x for name, x in data.items() if x is not None})
    settings = {name: x for name, x in options.items() if name not in _OF_ROWS + _OF_CURVES}
    metric, meaning = declaration_of(partial(average_precision_score, **settings))
    arrays, schema, backend, _ = batch = read_batch(data, task_for((metric,), meaning))
    multilabel = bool(schema.width) and meaning.multilabel is not False
    width = sum(sum(x.shape) for x in schema.columns if x.name == "y_score")
    if batch.is_empty or not (multilabel or width > 2):
        if class_names is not None:
            raise ValueError(
                "class_names is for a curve of each class; name a lone one with label="
            )
        return None
    plan, _, error_code = measured((metric,), batch)
    if error_code:
        raise error_for(int(error_code))
    columns = {name: on_host(whole(x)) for name, x in flattened(backend, schema, arrays).items()}
    y, pos_label = columns["y_true"], options.get("pos_label")
    wanted: Sequence[int] = range(width)
    if multilabel:
        if pos_label is not None:
            raise ValueError("pos_label picks a class, but y_true is multilabel; pass one column")
        names = names_for(schema.metadata.outputs or range(width), class_names)
    else:
        classes = plan.rows.classes
        codes = classes.columns or ()
        names = names_for(classes.spelled(codes), class_names)
        wanted = [at for at in wanted if codes[at] != classes.ignored]
        wanted = wanted if pos_label is None else [classes.positive_column("y_score", pos_label)]
        y = y.argmax(1)[:, None] == np.arange(width) if y.ndim > 1 else y[:, None] == codes
    problems = [(names[at], _problem(columns, y[:, at] == 1, at)) for at in wanted]
    if all(arguments is None for _, arguments in problems):
        raise ValueError(
            "there is no curve to draw: each class of y_true is in no kept row, or in all. Pass "
            "rows both of the class and of others"
        )
    return problems


def _problem(columns: dict[str, Array], positive: Array, at: int) -> dict[str, Array] | None:
    keep = columns[CELLS][:, at] if CELLS in columns else columns.get(MASK, np.ones_like(positive))
    weights = columns.get("sample_weight")
    counted = positive[(keep != 0) & (True if weights is None else weights > 0)]
    if counted.all() or not counted.any():
        return None
    score = columns["y_score"][:, at]
    return {"y_true": positive, "y_score": score, "sample_weight": weights, MASK: keep}

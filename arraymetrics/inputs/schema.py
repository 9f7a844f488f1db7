"""Which axes of the arguments are rows. Plans depend on a schema, never on the number of rows."""

from collections.abc import Sequence
from math import prod
from typing import Any, Literal, NamedTuple

from .._cache import cached
from ..graph.program import MASK
from ..graph.terms import Shape
from .task import OF_CLASSES, SOURCES, Task

SCORES = ("y_score", "y_proba", "logits")
PREDICTIONS = ("y_pred", *SCORES)
CLUSTERS = "clusters"
_OF_ROWS = ("sample_weight", MASK, "groups", CLUSTERS)
STANDARD = ("y_true", *PREDICTIONS, *_OF_ROWS)
"""The data arguments that mean the same to every metric. Any other is a named column."""
QUERIES = "queries"
"""The named column that says which query each row belongs to."""
CELLS = "mask of cells"
"""The column that a mask becomes when it has an entry for each output of each row."""

Mode = Literal["eager", "traced", "stream"]
Arguments = tuple[tuple[str, Any, Shape], ...]
"""The name, dtype and shape of each, with ``y_true`` first."""


class Column(NamedTuple):
    name: str
    dtype: str
    shape: Shape


class Metadata(NamedTuple):
    """What dataframes and categoricals say about their own contents."""

    outputs: tuple[str, ...] | None = None
    """The names of the truth's columns."""
    score_classes: tuple[Any, ...] | None = None
    """The sorted classes that the columns of the scores were named after."""
    orders: tuple[tuple[Any, ...], ...] = ()
    """The categories of ordered labels, if a metric needs them; several if the arguments differ."""


class Schema(NamedTuple):
    columns: tuple[Column, ...]
    row_axes: int | None
    """How many leading axes of ``y_true`` index rows. None if the columns are flat already."""
    mode: Mode
    bits: int
    task: Task
    ignored: int | None = None
    """A value of ``y_true`` that is to be masked when the arguments are flattened."""
    names: tuple[Any, ...] | None = None
    """If the labels were text: the sorted labels, whose positions the columns hold."""
    metadata: Metadata = Metadata()
    found: tuple[Sequence[int], ...] | None = None
    """The labels that ``y_true``, and ``y_pred`` if given, were found to hold."""
    guessed: bool = False
    """Whether the pass over the rows has yet to confirm that every class of ``found`` occurs."""
    partial: bool = False
    """Whether formulas will also see some of those rows alone, which may lack a class."""
    streamed: bool = False
    """Whether these rows were kept by a stream, and are to be read as its batches were."""
    state_bits: int = 64
    """The width of the floats of a stream's state, which may be less than ``bits``."""
    row_source: str = "y_true"
    """The argument whose leading axes are the rows."""
    has_dtypes: bool = True
    """False if it was rebuilt from a state, which remembers only the columns' widths."""
    truth_shape: Shape = ()
    """If a row has several axes: the shape that ``y_true`` came in, with 0 along the rows."""

    @property
    def anchor(self) -> str:
        """A column that has an entry for each row."""
        return next(x.name for x in self.columns if x.name not in (MASK, CELLS))

    @property
    def shows_all_rows(self) -> bool:
        """Whether these are all the rows, and their values can be read."""
        return self.mode == "eager"

    @property
    def clusters(self) -> int | None:
        """How many a stream keeps its statistics apart for, within each group."""
        return self.task.options.num_clusters if self.mode == "stream" else None

    @property
    def width(self) -> Shape:
        """Of the truth."""
        truth = self.column("y_true")
        return () if truth is None else truth.shape

    def column(self, name: str) -> Column | None:
        return next((x for x in self.columns if x.name == name), None)

    def source(self, reads: str) -> Column | None:
        """The argument that supplies what a metric reads."""
        return next(filter(None, map(self.column, SOURCES[reads])), None)


@cached
def schema_of(arguments: Arguments, mode: Mode, bits: int, task: Task, ignored: Any) -> Schema:
    shapes = {name: shape for name, _, shape in arguments}
    if not task.truth:
        return _without_truth(arguments, mode, bits, task, ignored)
    if "y_true" not in shapes:
        raise ValueError("y_true is needed, but was not given")
    truth, options = shapes["y_true"], task.options
    if not truth:
        raise ValueError("y_true must be an array with an entry for each row, not a single value")
    if task.row_ndim is not None:
        return _with_row_ndim(arguments, mode, bits, task, ignored)
    labels = truth if task.table or options.multilabel else _squeezed(truth)
    per_class = [] if options.multilabel else _per_class(shapes, labels, task)
    rows = labels[:-1] if not per_class and _is_table(shapes, labels, task) else labels
    width = labels[len(rows) :]
    if 0 in width:
        raise ValueError(f"y_true has shape {truth}, which leaves no outputs to score")
    is_one_hot = bool(width) and options.multilabel is False
    columns = []
    for name, dtype, shape in arguments:
        if name in per_class:
            trailing = shape[-1:]
        elif name == "y_pred" and is_one_hot and _squeezed(shape) == rows:
            trailing = ()
        elif name == "y_true" or name in PREDICTIONS:
            if shape not in (labels, truth, (*labels, 1), _squeezed(truth)):
                raise _mismatch(name, shape, truth, task)
            trailing = width
        elif name in task.columns:
            trailing = _width_of(name, shape, rows, task)
        elif _covers(shape, rows):
            trailing = ()
        elif name == MASK and shape == labels and not is_one_hot:
            name, trailing = CELLS, width
        else:
            raise ValueError(
                f"{name} has shape {shape}, but y_true has shape {truth}, so its rows have shape "
                f"{rows}. Give {name} one entry for each row"
            )
        columns.append(Column(name, str(getattr(dtype, "name", dtype)), tuple(trailing)))
    flat = _are_flat(arguments, columns, rows)
    if ignored is not None:
        columns, flat = _with_mask(columns, () if is_one_hot else width, ignored, task), False
    return Schema(tuple(columns), None if flat else len(rows), mode, bits, task, ignored)


def _with_row_ndim(
    arguments: Arguments, mode: Mode, bits: int, task: Task, ignored: int | None
) -> Schema:
    """A row is one entry of the truth, beside which other data may have an axis; or an image."""
    truth, ndim = arguments[0][2], task.row_ndim or 0
    rows = truth[:-ndim] if ndim else _squeezed(truth)
    size = prod(truth[len(rows) :])
    if not size:
        raise ValueError(f"y_true has shape {truth}, which leaves nothing in each row")
    if ndim and ignored is not None:
        raise ValueError("these metrics score whole arrays, so ignore_index= does not apply")
    columns = []
    for name, dtype, shape in arguments:
        width: Shape = ()
        if name in (*_OF_ROWS, QUERIES):
            if not _covers(shape, rows):
                raise ValueError(
                    f"{name} has shape {shape}, but y_true has shape {truth}, so its rows have "
                    f"shape {rows}. Give {name} one entry for each row"
                )
        elif shape == truth or (not ndim and _squeezed(shape) == rows):
            width = (size,) * bool(ndim)
        elif name in task.columns and not shape:
            pass  # A single number stands for each row.
        elif not ndim and shape[:-1] in (rows, truth) and shape[-1]:
            width = shape[-1:] * (shape[-1] > 1)
        else:
            hint = (
                "Both need the same shape"
                if ndim
                else "Give it that shape; any members or quantiles go along one more axis, the last"
            )
            raise ValueError(f"{name} has shape {shape}, but y_true has shape {truth}. {hint}")
        columns.append(Column(name, str(getattr(dtype, "name", dtype)), width))
    flat = _are_flat(arguments, columns, rows)
    if ignored is not None:
        columns, flat = _with_mask(columns, (), ignored, task), False
    schema = Schema(tuple(columns), None if flat else len(rows), mode, bits, task, ignored)
    return schema._replace(truth_shape=(0,) * len(rows) + truth[len(rows) :]) if ndim else schema


def _without_truth(
    arguments: Arguments, mode: Mode, bits: int, task: Task, ignored: int | None
) -> Schema:
    """The rows are the leading axes that all the data have. ``y_true`` may show them too."""
    shapes = {name: shape for name, _, shape in arguments}
    data = {n: x for n, x in shapes.items() if x and n not in ("y_true", *_OF_ROWS)}
    choices = {n: _squeezed(x) if n in task.pooled else x[:-1] or x for n, x in data.items()}
    if ignored is not None and "y_true" not in shapes:
        raise ValueError("ignore_index= needs the labels; pass them as y_true")
    if ignored is not None:
        source, rows = "y_true", _squeezed(shapes["y_true"])
    elif choices:
        source, rows = min(choices.items(), key=lambda choice: len(choice[1]))
    else:  # Each of the data is a single number.
        others = {n: _squeezed(x) for n, x in shapes.items() if n in _OF_ROWS}
        others |= {"y_true": shapes["y_true"][:1]} if "y_true" in shapes else {}
        source, rows = max(others.items(), key=lambda x: len(x[1]), default=(arguments[0][0], ()))
    columns = []
    for name, dtype, shape in arguments:
        if name not in _OF_ROWS:
            width = () if name == "y_true" else _width_of(name, shape, rows, task)
        elif _covers(shape, rows):
            width = ()
        elif name == MASK and shape in data.values():
            name, width = CELLS, (prod(shape[len(rows) :]),)
        else:
            raise ValueError(
                f"{name} has shape {shape}, but the rows of {source} have shape {rows}. Give "
                f"{name} one entry for each row"
            )
        columns.append(Column(name, str(getattr(dtype, "name", dtype)), width))
    flat = _are_flat(arguments, columns, rows) and "y_true" not in shapes
    if ignored is None:
        columns = [x for x in columns if x.name != "y_true"]
    else:
        cells = next((x.shape for x in columns if x.name == CELLS), ())
        columns = _with_mask(columns, cells, ignored, task)
    row_axes = None if flat else len(rows)
    return Schema(tuple(columns), row_axes, mode, bits, task, ignored, row_source=source)


def _width_of(name: str, shape: Shape, rows: Shape, task: Task) -> Shape:
    """Of a named column. A single number stands for each row."""
    width = shape[len(rows) :]
    if shape and (shape[: len(rows)] != rows or (len(width) > 1 and name not in task.pooled)):
        raise ValueError(
            f"{name} has shape {shape}, but the rows have shape {rows}. Give it one number, one "
            "for each row, or one more axis than that"
        )
    if 0 in width:
        raise ValueError(f"{name} has shape {shape}, which leaves nothing in each row")
    return () if prod(width) == 1 else (prod(width),)


def _are_flat(arguments: Arguments, columns: Sequence[Column], rows: Shape) -> bool:
    return all(
        shape == (prod(rows), *column.shape) and column.name != CELLS
        for (_, _, shape), column in zip(arguments, columns, strict=True)
    )


def _per_class(shapes: dict[str, Shape], labels: Shape, task: Task) -> list[str]:
    """The arguments that have a score for each class."""
    rows = (shapes["y_true"], labels)
    names = [x for x in SCORES if x in shapes and shapes[x][:-1] in rows and shapes[x][-1] > 1]
    for name in names if task.options.class_axis is None else ():
        if len(shapes[name]) >= 4 and _fits_channels_first(shapes[name], labels):
            raise _either_axis(name, shapes[name])
    return names


def _is_table(shapes: dict[str, Shape], labels: Shape, task: Task) -> bool:
    """Whether the truth's last axis holds the outputs, labels or classes of one row."""
    truth, (count, multilabel, class_axis, *_) = shapes["y_true"], task.options
    scores = [name for name in SCORES if shapes.get(name) == truth]
    if multilabel:
        if len(truth) < 2 or count not in (None, truth[-1]):
            wanted = "a column" if count is None else f"num_classes={count} columns, one"
            raise ValueError(
                f"with multilabel=True, y_true needs {wanted} for each label, but has shape {truth}"
            )
        if len(truth) >= 4 and scores and class_axis is None:
            raise _either_axis(scores[0], truth)
        return True
    if len(labels) == 1 or labels != truth:
        return False
    if count is not None:
        if count == truth[-1] == 2 and scores and multilabel is None:
            raise ValueError(
                f"y_true has shape {truth} and num_classes is 2, so its rows could be one-hot, two "
                "labels, or two class ids. Pass multilabel=False, multilabel=True, or for ids "
                "y_true[..., None]"
            )
        return count == truth[-1] and (multilabel is False or bool(scores))
    all_fit = all(_squeezed(shapes[x]) == truth for x in PREDICTIONS if x in shapes)
    if len(truth) > 2 and multilabel is None and all_fit and task.reads & {"labels", "scores"}:
        raise ValueError(
            f"y_true has shape {truth}, so it could hold class ids or rows of several labels. For "
            "ids, such as a mask of pixels, pass num_classes=; for yes-or-no labels along the last "
            "axis, multilabel=True; for one-hot rows, multilabel=False. Flatten text labels"
        )
    return True


def _with_mask(columns: list[Column], width: Shape, ignored: int, task: Task) -> list[Column]:
    """``ignore_index`` masks the rows of class ids, and the cells of a table."""
    if width and ignored in (0, 1) and task.reads & OF_CLASSES:
        raise ValueError(
            f"ignore_index={ignored} would leave out every {ignored} of a table of labels. If its "
            "rows are one-hot pass multilabel=False, and if it holds class ids num_classes="
        )
    given = next((x for x in columns if x.name in (MASK, CELLS)), None)
    mask = Column(CELLS if width else MASK, given.dtype if given else "bool", width)
    return [*(x for x in columns if x is not given), mask]


def _squeezed(shape: Shape) -> Shape:
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape


def _covers(shape: Shape, rows: Shape) -> bool:
    while shape != _squeezed(shape):
        shape = shape[:-1]
    return shape == rows[: len(shape)]


def _fits_channels_first(scores: Shape, truth: Shape) -> bool:
    rows = scores[:1] + scores[2:]
    return len(scores) > 2 and truth in (rows, (rows[0], 1, *rows[1:]))


def _either_axis(name: str, shape: Shape) -> ValueError:
    return ValueError(
        f"{name} has shape {shape}, which fits y_true with the classes along axis 1 or along the "
        "last. Say which with class_axis=1 or class_axis=-1"
    )


def _mismatch(name: str, shape: Shape, truth: Shape, task: Task) -> ValueError:
    class_axis, found = task.options.class_axis, f"{name} has shape {shape}"
    hint = "Both need the same number of rows, in the same order; nothing is broadcast"
    if name != "y_pred":
        if class_axis is None and _fits_channels_first(shape, truth):
            hint = "If the classes lie along axis 1, pass class_axis=1"
        elif class_axis is None and shape[1:] == truth:
            hint = "If the classes lie along axis 0, pass class_axis=0"
    elif shape[:-1] == _squeezed(truth) or _fits_channels_first(shape, truth):
        hint = "If it has a score for each class, take the argmax, or pass y_proba= or logits="
        if "labels" not in task.reads:
            hint = "Score several models one by one; list several quantiles in the pinball's alpha="
    elif truth[:-1] == _squeezed(shape) and "labels" in task.reads:
        hint = "If y_true is one-hot, pass multilabel=False"
    if class_axis is not None:
        found = f"with class_axis={class_axis} moved last, {found}"
    return ValueError(f"{found}, but y_true has shape {truth}. {hint}")

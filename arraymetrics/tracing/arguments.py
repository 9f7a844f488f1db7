"""The symbolic arrays that a metric's function is called with."""

from collections.abc import Collection

from ..graph.terms import Term
from ..inputs.task import OF_SCORES, SOURCES
from ..statistics import counts, predictions
from ..statistics.labels import true_column, truth
from ..statistics.rows import Rows
from .expressions import Expression, Facts


def argument(rows: Rows, name: str, reads: Collection[str], *, checked: bool) -> Expression:
    """The data of this name, for a metric that ``reads`` these kinds of prediction.

    Unless it is ``checked``, a named column may hold values that are not finite.
    """
    x = _argument(rows, name, reads, checked=checked)
    if name in rows.columns:
        x.given_dtype = rows.columns[name].dtype if rows.schema.has_dtypes else "unknown"
    return x


def _argument(rows: Rows, name: str, reads: Collection[str], *, checked: bool) -> Expression:
    if name in ("y_true", "y_pred") and "labels" in reads:
        return _labels(rows, name)
    if name == "y_true":
        sources = [rows.schema.source(kind) for kind in reads if kind in OF_SCORES]
        return (
            _truth_beside_scores(rows, sources[0].name)
            if sources and sources[0]
            else _values(rows, name)
        )
    if name in ("y_proba", "y_score", "logits"):
        return _scores(rows, name, reads)
    if checked:
        return _values(rows, name)
    _, dtype, width = rows.columns[name]
    x = Expression(rows, name, width, lambda: rows.real(name, finite=False), Facts(finite=False))
    x.column = name if "int" in dtype else None  # Long integers then keep their digits.
    return x


def _values(rows: Rows, name: str) -> Expression:
    return Expression(rows, name, rows.columns[name].shape, lambda: rows.real(name), column=name)


def _labels(rows: Rows, name: str) -> Expression:
    """Classes, or for multilabel whether each label holds."""
    has_both = rows.schema.task.truth

    def make() -> Term:
        if not has_both:
            return rows.label(name)
        pair = counts.label_pairs(rows) if rows.multilabel else counts.labels_of(rows)
        return pair[name == "y_pred"]

    width, text = rows.shape if rows.multilabel else (), f"labels of {name}"
    labels = Expression(rows, text, width, make, is_bool=rows.multilabel)
    labels.op = "labels" if has_both else ""
    return labels


def _truth_beside_scores(rows: Rows, source: str) -> Expression:
    """Column numbers. Beside one score, numbers as they are; text, or given a positive, 0 and 1."""
    options = rows.schema.task.options
    if rows.shape:
        return _values(rows, "y_true")
    if rows.columns[source].shape:
        return Expression(rows, "column of y_true", (), lambda: true_column(rows))

    def make() -> Term:
        if rows.schema.names is None and options.pos_label is None:
            return rows.real("y_true") if options.num_classes is None else truth(rows)
        return predictions.positive_rows(rows, source, strict=True)

    return Expression(rows, "class of y_true", (), make)


def _scores(rows: Rows, name: str, reads: Collection[str]) -> Expression:
    kind = next(kind for kind, sources in SOURCES.items() if sources[:1] == (name,))
    source = rows.schema.source(kind)
    assert source is not None
    softmax = not rows.schema.task.options.multilabel

    def make() -> Term:
        if name == "y_score":
            return predictions.scores(rows)
        if name == "logits":
            return predictions.logits(
                rows, softmax=softmax and ("probabilities" in reads or not rows.shape)
            )
        if source.name == "logits":
            rows.widen_unless_stable()
        return predictions.probabilities(rows, softmax=softmax)

    is_probability = name == "y_proba"
    x = Expression(rows, name, source.shape, make, Facts(False, is_probability, is_probability))
    x.source = source.name
    return x

"""Compares two labellings by the pairs of rows that they put together, or by their table."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Namespace, Result
from ..core.decorator import metric
from ..graph import symbolic
from ..inputs import checks
from ..inputs.limits import MOST_TABLE_ENTRIES
from ..inputs.task import Known, Needs
from ..statistics.contingency import (
    Sizes,
    classes_of_sides,
    contingency,
    positions_of_sides,
    require_classes,
    table_of,
)
from ..statistics.rows import Rows
from ..statistics.values import Formula, StatisticValues
from ..tracing.expressions import Expression
from ..tracing.summaries import Summary
from ..tracing.trace import deferred

OF_LABELLINGS: dict[str, Any] = {
    "reads": "clusters",
    "cellwise": False,
    "aliases": {"y_true": "labels_true", "y_pred": "labels_pred"},
    "needs": lambda **_: Needs("clusters", Known.FEW),
}
_score = metric(best="highest", **OF_LABELLINGS)

# With how many others each row is together on neither side, on one, and on both, itself included


def _neither(xp: Namespace, n: Sizes) -> Any:
    return (n.total - n.true) - (n.predicted - n.cell)


def _only_predicted(xp: Namespace, n: Sizes) -> Any:
    return n.predicted - n.cell


def _only_true(xp: Namespace, n: Sizes) -> Any:
    return n.true - n.cell


def _both(xp: Namespace, n: Sizes) -> Any:
    return n.cell


def _pair_counts(rows: Rows, *, exact: bool) -> list[Formula]:
    """The ordered pairs of distinct rows: tn, fp, fn and tp.

    A weight counts as copies, which pair with each other; a weight below 1 has no such pairs.
    """
    table = contingency(rows)
    total = table.count if exact else table.sum
    *apart, together = map(total, (_neither, _only_predicted, _only_true, _both))
    share = None if rows.weight is None else symbolic.minimum(rows.weight, 1.0)
    itself = rows.sum("weight paired with itself", share)

    def distinct(stats: StatisticValues) -> Array:
        pairs = together(stats)
        if pairs.dtype.kind == "i":
            return pairs - itself.counts(stats)
        rounding = (
            4
            * float(np.finfo(f"float{min(rows.schema.bits, rows.schema.state_bits)}").eps)
            * pairs
            * stats.fractional
        )
        return stats.xp.where(pairs - itself(stats) > rounding, pairs - itself(stats), 0.0)

    return [*apart, distinct]


def _pair_shares(labels: Expression) -> list[Array]:
    """As shares of all the pairs, whose products cannot overflow. All 0 for a single row."""
    counts = [Summary(x, ()) for x in _pair_counts(labels.rows, exact=False)]
    pairs = counts[0] + counts[1] + counts[2] + counts[3]
    return [x / array_namespace(labels).where(pairs > 0, pairs, 1.0) for x in counts]


@_score
def rand_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of pairs of rows that both labellings put together, or both keep apart.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(rand_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.8333
    """
    tn, fp, fn, tp = _pair_shares(labels_true)
    return array_namespace(tn).where(fp + fn == 0, 1.0, tn + tp)


@_score
def adjusted_rand_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The Rand index, rescaled so that chance is 0 and agreement is 1.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(adjusted_rand_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.5714
    """
    tn, fp, fn, tp = _pair_shares(labels_true)
    score = 2 * (tp * tn - fn * fp) / ((tp + fn) * (fn + tn) + (tp + fp) * (fp + tn))
    return array_namespace(score).where(fp + fn == 0, 1.0, score)


@_score
def fowlkes_mallows_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The geometric mean of the precision and the recall of pairs; 0 if no pair is found.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(fowlkes_mallows_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.7071
    """
    _, fp, fn, tp = _pair_shares(labels_true)
    xp = array_namespace(tp)
    return xp.where(tp > 0, xp.sqrt(tp / (tp + fp)) * xp.sqrt(tp / (tp + fn)), 0.0)


@metric(**OF_LABELLINGS)
def pair_confusion_matrix(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """``[[tn, fp], [fn, tp]]`` of the ordered pairs of rows, where together is positive.

    The counts are exact integers. Under a trace, with fractional weights, or where they could
    overflow, they are floats.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    >>> pair_confusion_matrix([0, 0, 1, 1], [0, 0, 1, 2])
    array([[8, 0],
           [2, 2]])
    """
    counts = _pair_counts(labels_true.rows, exact=True)

    def formula(stats: StatisticValues) -> Array:
        flat = stats.xp.stack([count(stats) for count in counts], axis=-1)
        return stats.xp.reshape(flat, (*flat.shape[:-1], 2, 2))

    return deferred(formula)


_TABLE: dict[str, Any] = {
    "needs": lambda sparse, **_: Needs("clusters", Known.NOTHING if sparse else Known.ALL),
    "keeps_rows": lambda sparse, **_: sparse,
    "result": lambda sparse, **_: "curve" if sparse else "fixed",
    "prepare": lambda dtype, **_: {"dtype": np.dtype(dtype).name},
}


@metric(**OF_LABELLINGS | _TABLE)
def contingency_matrix(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    eps: float | None = None,
    sparse: bool = False,
    dtype: Any = np.int64,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """How many rows of each class (down) are in each cluster (across), both in sorted order.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        eps: A number to add to every count.
        sparse: Whether to give a SciPy matrix on the host, for any number of clusters.
        dtype: Of the counts. By default, fractional weights give floats.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    >>> contingency_matrix(["a", "a", "b"], [7, 9, 9])
    array([[1, 1],
           [0, 1]])
    """
    rows = labels_true.rows
    if eps is not None:
        checks.number("eps", eps, "None for a sparse matrix", lambda _: not sparse)
    table = _sparse_table(rows) if sparse else _dense_table(rows)

    def formula(stats: StatisticValues) -> Array:
        counts = table(stats)
        if dtype != "int64":
            exact, counts = counts, counts.astype(dtype)
            if "float" not in dtype and stats.warns and (counts != exact).sum():
                raise ValueError(f"dtype={dtype} cannot hold these counts; choose a wider one")
        return counts if eps is None else counts + float(eps)

    return deferred(formula)


def _dense_table(rows: Rows) -> Formula:
    true, predicted = sides = require_classes(rows)
    if len(true) * len(predicted) > MOST_TABLE_ENTRIES:
        raise ValueError(
            f"a table of {len(true):,} classes and {len(predicted):,} clusters is past the limit "
            f"of {MOST_TABLE_ENTRIES:,} entries. Pass sparse=True"
        )
    return table_of(rows, sides).counts


def _sparse_table(rows: Rows) -> Formula:
    from scipy.sparse import csr_matrix

    sides = classes_of_sides(rows)
    terms = positions_of_sides(rows, sides)

    def read(stats: StatisticValues) -> Any:
        backend = stats.rows.backend
        (((y, p), weight, _, _),) = stats.rows.pieces(tuple(terms), rows.weight)
        weight = backend.xp.ones_like(y) if weight is None else weight
        kept = slice(None) if stats.rows.keep is None else backend.to_host(stats.rows.keep)
        y, p, weight = (backend.to_host(x)[kept] for x in (y, p, weight))
        cells = (y, p) if sides else tuple(np.unique_inverse(x)[1] for x in (y, p))
        weight = weight if stats.fractional else weight.astype(np.int64)
        return csr_matrix((weight, cells), tuple(map(len, sides)) if sides else None)

    return read

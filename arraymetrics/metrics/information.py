"""Compares two labellings by the information that they share, in nats."""

from math import inf
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from array_api_compat import array_namespace

from .._typing import Array, ArrayLike, Namespace, Result
from ..core.decorator import metric
from ..inputs import checks
from ..inputs.task import frozen
from ..statistics.contingency import OfRow, Sizes, contingency
from ..tracing.expressions import Expression
from ..tracing.summaries import Summary
from .clustering import OF_LABELLINGS

AverageMethod: TypeAlias = Literal["min", "geometric", "arithmetic", "max"]

_score = metric(best="highest", **OF_LABELLINGS)

# Each row's part. Logarithms near 1 are taken of differences, so that a giant cluster keeps digits.


def _surprise_of_class(xp: Namespace, n: Sizes) -> Any:
    return xp.log1p((n.total - n.true) / n.true)


def _surprise_of_cluster(xp: Namespace, n: Sizes) -> Any:
    return xp.log1p((n.total - n.predicted) / n.predicted)


def _pointwise_information(xp: Namespace, n: Sizes) -> Any:
    only_true, only_predicted = n.true - n.cell, n.predicted - n.cell
    excess = (n.total - n.true - only_predicted) / n.true * (n.cell / n.predicted)
    excess = excess - only_true / n.true * (only_predicted / n.predicted)
    of_rare = xp.log(n.cell / n.true * (n.total / n.predicted))
    return xp.where(excess < -0.5, of_rare, xp.log1p(xp.maximum(excess, -0.5)))


def _surprise_within_cluster(xp: Namespace, n: Sizes) -> Any:
    return xp.log1p((n.predicted - n.cell) / n.cell)


def _surprise_within_class(xp: Namespace, n: Sizes) -> Any:
    return xp.log1p((n.true - n.cell) / n.cell)


def _log_size(xp: Namespace, n: Sizes) -> Any:
    return xp.log(n.cell)


def _others_in_class(xp: Namespace, n: Sizes) -> Any:
    return n.true - 1


def _others_in_cluster(xp: Namespace, n: Sizes) -> Any:
    return n.predicted - 1


def _mean(labels: Expression, of_row: OfRow) -> Array:
    return Summary(contingency(labels.rows).sum(of_row), ()) / labels.shape[0]


def _entropies(labels: Expression) -> tuple[Array, Array, Array]:
    """The mutual information, and the entropy of the classes and of the clusters."""
    xp = array_namespace(labels)
    true, predicted = _mean(labels, _surprise_of_class), _mean(labels, _surprise_of_cluster)
    most = xp.minimum(true, predicted)
    return xp.clip(_mean(labels, _pointwise_information), 0.0, most), true, predicted


def _average(a: Array, b: Array, method: AverageMethod) -> Array:
    checks.one_of("average_method", method, get_args(AverageMethod))
    xp = array_namespace(a, b)
    if method in ("min", "max"):
        return xp.minimum(a, b) if method == "min" else xp.maximum(a, b)
    return xp.sqrt(a * b) if method == "geometric" else (a + b) / 2


def _homogeneity_completeness_v(labels: Expression, beta: float) -> tuple[Array, Array, Array]:
    checks.number("beta", beta, "finite and at least 0", lambda x: 0 <= x < inf)
    xp, (shared, *entropies) = array_namespace(labels), _entropies(labels)
    homogeneity, completeness = (xp.where(x > 0, shared / x, 1.0) for x in entropies)
    divisor = beta * homogeneity + completeness
    v = xp.where(divisor > 0, (1 + beta) * homogeneity * completeness / divisor, 0.0)
    return homogeneity, completeness, v


def _table_as_rows(data: dict[str, Any], options: dict[str, Any]) -> None:
    """A given table stands for a weighted row for each of its cells."""
    table, options["contingency"] = options["contingency"], None
    if table is None:
        return
    if data.keys() & {"sample_weight", "mask"}:
        raise ValueError("contingency= has counted the rows already; leave out weights and mask=")
    if hasattr(table, "tocoo"):
        cells = table.tocoo()
        data.update(y_true=cells.row, y_pred=cells.col, sample_weight=cells.data)
    elif (counts := np.array(frozen(table))).ndim == 2:
        rows, columns = np.indices(counts.shape).reshape(2, -1)
        data.update(y_true=rows, y_pred=columns, sample_weight=counts.ravel())
    else:
        raise ValueError(f"contingency must have two axes, but has shape {counts.shape}")
    if not (data["sample_weight"] >= 0).all():
        raise ValueError("contingency holds negative or missing values, where counts are needed")


@metric(best="highest", rewrite=_table_as_rows, **OF_LABELLINGS)
def mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    contingency: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The mean of ``log(P(class, cluster) / (P(class) * P(cluster)))`` over the rows.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        contingency: A table of counts to use in place of the labels, which may then be None.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.6931
    """
    if contingency is not None:
        raise ValueError("contingency= applies to a direct call; in a set, pass the labels")
    return _entropies(labels_true)[0]


@_score
def normalized_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The mutual information over an average of the entropies; 1 if both have a single cluster.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        average_method: ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``, of the entropies.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(normalized_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.8
    """
    xp, (shared, true, predicted) = array_namespace(labels_true), _entropies(labels_true)
    score = xp.where(shared > 0, shared / _average(true, predicted, average_method), 0.0)
    return xp.where(true + predicted == 0, 1.0, score)


@_score
def adjusted_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The normalised mutual information, rescaled so that chance is 0 and agreement is 1.

    Weights must be whole numbers. Under a trace, the chance level is computed by a host callback.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        average_method: ``"arithmetic"``, ``"geometric"``, ``"min"`` or ``"max"``, of the entropies.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(adjusted_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.5714
    """
    xp, (shared, true, predicted) = array_namespace(labels_true), _entropies(labels_true)
    chance = Summary(contingency(labels_true.rows).information_by_chance(), (2,))
    # With many small clusters the information is nearly all chance, and so is taken in another way.
    by_cells = _mean(labels_true, _log_size) - chance[1]
    excess = xp.where(chance[0] < chance[1], shared - chance[0], by_cells)
    # The entropies exceed the shared information by these.
    a, b = _mean(labels_true, _surprise_within_cluster), _mean(labels_true, _surprise_within_class)
    unshared = _average(a, b, average_method)
    if average_method == "geometric":
        unshared = (shared * (a + b) + a * b) / (xp.sqrt(true * predicted) + shared)
    score = excess / (excess + unshared)
    # Against one cluster, or singletons, every way to deal the rows shares as much as any other.
    others = _mean(labels_true, _others_in_class) * _mean(labels_true, _others_in_cluster)
    score = xp.where((others == 0) | (true * predicted == 0), 0.0, score)
    return xp.where(a + b == 0, 1.0, score)


@_score
def homogeneity_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of the classes' entropy that the clusters explain; 1 if no cluster mixes classes.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(homogeneity_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    1.0
    """
    return _homogeneity_completeness_v(labels_true, 1)[0]


@_score
def completeness_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The share of the clusters' entropy that the classes explain; 1 if no class is split.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(completeness_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.6667
    """
    return _homogeneity_completeness_v(labels_true, 1)[1]


@_score
def v_measure_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> Result:
    """The weighted harmonic mean of homogeneity and completeness.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        beta: How many times as much completeness counts as homogeneity.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    Returns:
        A float, or for device arrays an array of their library.

    >>> round(v_measure_score([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.8
    """
    return _homogeneity_completeness_v(labels_true, beta)[2]


@metric(**OF_LABELLINGS)
def homogeneity_completeness_v_measure(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    num_classes: int | None = None,
    ignore_index: Any = None,
) -> tuple[Result, Result, Result]:
    """Homogeneity, completeness and the V-measure, from one pass.

    Args:
        labels_true: One labelling, such as the true classes.
        labels_pred: The other, such as the clusters. Its labels may be of another type.
        beta: How many times as much completeness counts as homogeneity.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.
        num_classes: Says that both sides are ids in ``range(num_classes)``, of any shape.
        ignore_index: A true label whose rows are left out.

    >>> homogeneity_completeness_v_measure([0, 0, 1], ["b", "b", "a"])
    (1.0, 1.0, 1.0)
    """
    return _homogeneity_completeness_v(labels_true, beta)

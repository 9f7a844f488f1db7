"""A metric of two classes, for many sets of confusion counts at once."""

from collections.abc import Sequence

import numpy as np

from .._cache import cached
from .._typing import Array
from ..backends import NUMPY, Backend
from ..inputs.batch import Batch, read_batch
from ..inputs.errors import error_for
from ..inputs.task import InputOptions
from ..statistics.statistic import Statistic
from ..statistics.values import HostValues
from .metric import Metric
from .one_shot import evaluate_batch, measured
from .plan import Plan, task_for

_MATRICES_IN_CACHE = 2**15


def of_counts(backend: Backend, metric: Metric, counts: Sequence[Array], *, whole: bool) -> Array:
    """A metric of labels for each set of ``tn, fp, fn, tp``, which are ``whole`` or weighted.

    Sums are those of one row of each outcome, times the counts. For any other statistic, each set
    becomes a group of four weighted rows.
    """
    plan, of_one_row = _of_one_row(metric, whole)
    are_sums = all(x.section == Statistic.section for x in plan.rows.statistics.values())
    counts = backend.fetch(counts)

    @np.errstate(all="ignore")
    def of_block(start: int) -> Array:
        weights = np.stack([x[start : start + _MATRICES_IN_CACHE] for x in counts])
        if are_sums:
            # The sets lie along contiguous memory, because NumPy is slow along the short axes.
            values = [np.einsum("k...,kn->n...", x, weights, order="F") for x in of_one_row]
            stats = HostValues(values, plan.fractional)
            (value,) = plan.on_host(stats, 0, may_be_empty=False)
        else:
            batch = _outcomes(metric, weights.T.ravel(), np.arange(weights.size) // 4)
            (value,) = evaluate_batch((metric,), batch, False)
        if isinstance(value, tuple):
            return np.stack([x for x in value if x is not None], axis=1, dtype=np.float64)
        return value

    blocks = NUMPY.map(of_block, range(0, len(counts[0]), _MATRICES_IN_CACHE))
    return backend.from_host(np.concatenate(blocks))


def _outcomes(metric: Metric, weights: Array, groups: Array) -> Batch:
    """Rows that go through the four outcomes, ``tn`` to ``tp``, again and again."""
    data = {
        "y_true": np.resize([False, False, True, True], len(weights)),
        "y_pred": np.resize([False, True, False, True], len(weights)),
        "sample_weight": weights,
        "groups": groups,
    }
    options = InputOptions(num_classes=2, num_groups=int(groups[-1]) + 1)
    return read_batch(data, task_for((metric,), options))


@cached
def _of_one_row(metric: Metric, whole: bool) -> tuple[Plan, Sequence[Array]]:
    """The plan for four groups that have one outcome each, and their statistics."""
    batch = _outcomes(metric, np.ones(4, int if whole else float), np.arange(4))
    plan, stats, error_code = measured((metric,), batch)
    if error_code:
        raise error_for(int(error_code))
    return plan, stats.values

"""One metric on resamples of clusters, from nothing but each cluster's statistics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY
from ..statistics.moments import CentralMoment, Deviation, Mean, Move
from ..statistics.statistic import Statistic
from ..statistics.values import HostValues
from .metric import Metric
from .plan import Plan
from .resampled import check_interval, estimated, of_resamples


class OfClusters:
    """Serves as ``Resampled`` does. The plan has a group for each cluster, and ``values`` are its.

    Of those, only the ``chosen`` count. Each mean among the values is a large and a small number.
    """

    backend = NUMPY

    @np.errstate(all="ignore")
    def __init__(self, metric: Metric, plan: Plan, values: Sequence[Array], chosen: Array) -> None:
        check_interval(metric, plan)
        self.plan, self.rows = plan, len(chosen)
        self.columns: dict[str, Array] = {}
        self.is_biased = metric.definition.reads == "clusters"
        self.takes_fractions = not self.is_biased
        self._shifts: dict[str, Array] = {}
        self._totals = self._about_common_shifts(plan.rows.statistics.values(), values, chosen)
        self.sizes = self._totals[plan.rows.count]
        self.mean_weight = self._totals[plan.rows.total_weight].sum() / self.sizes.sum()
        stats = HostValues(self._combined(np.ones((1, self.rows))), True)
        value, self.warnings = estimated(plan, stats, 0, quiet=False)
        self.estimate: Any = value if isinstance(value, tuple | dict) else value[0]

    def add_rows(self, totals: Mapping[str, Array]) -> None:
        """More units after the clusters, with these sums, by name, and none of any other."""
        count = len(next(iter(totals.values())))
        for statistic, x in self._totals.items():
            more = totals.get(statistic.name)
            is_usable = more is not None and statistic.op == "add" and more.shape[1:] == x.shape[1:]
            filler = np.full((count, *x.shape[1:]), statistic.initial)
            self._totals[statistic] = np.concatenate([x, more if is_usable else filler])

    def discrete_terms(self) -> None:
        """There are no rows to tell apart."""

    def prepare(self, *_: object) -> None:
        """The totals are all there is."""

    @np.errstate(all="ignore")
    def __call__(self, counts: Array) -> Array:
        step = max(NUMPY.working_set // max(x[0].size for x in self._totals.values()), 1)
        parts = (self._combined(counts[at : at + step]) for at in range(0, len(counts), step))
        return np.concatenate([of_resamples(self.plan, x, self.warnings) for x in parts])

    def _about_common_shifts(
        self, statistics: Iterable[Statistic], values: Sequence[Array], chosen: Array
    ) -> dict[Statistic, Array]:
        """Then means and central moments add up over the clusters, as sums do."""
        totals: dict[Statistic, Array] = {}
        moves: dict[Statistic, Move] = {}
        for x in statistics:
            if not x.shape:  # It serves a check, which all the rows have passed.
                totals[x] = np.zeros(len(chosen))
            elif isinstance(x, Mean):
                high, low = (np.broadcast_to(part, x.shape)[chosen] for part in values[x.position])
                weight = np.broadcast_to(totals[x.weight], high.shape)
                heaviest = np.take_along_axis(high, weight.argmax(0)[None], 0)[0]
                shift = heaviest + np.sum(weight * ((high - heaviest) + low), 0) / weight.sum(
                    0
                ).clip(1e-300)
                offset = (high - shift) + low
                self._shifts |= x.shifts(NUMPY, shift, 0 * shift)
                totals[x], moves[x] = (
                    weight * offset,
                    Move(weight, Deviation(high + low, shift, offset)),
                )
            else:
                totals[x] = values[x.position][chosen] * 1.0
                if isinstance(x, CentralMoment):
                    totals[x] += x.excess(NUMPY.xp, [moves[mean] for mean in x.means])
        return totals

    def _combined(self, counts: Array) -> list[Array]:
        values = []
        for x in self._totals.values():
            total = NUMPY.weighted_totals(counts, x.reshape(len(x), -1).T)
            values.append(total.reshape(len(counts), *x.shape[1:]))
        self.plan.reducer.shifts.corrected(values, self._shifts)
        return [x[0] + x[1] if isinstance(x, tuple) else x for x in values]

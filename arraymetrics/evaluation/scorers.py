"""A scorer gives one metric's value on resamples of one set of predictions."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from .._typing import Array, Result
from ..backends import library_of
from ..core.metric import Function, Metric
from ..core.of_clusters import OfClusters
from ..core.resampled import Resampled, check_interval, rows_at
from ..inputs.batch import Batch
from ..inputs.schema import CELLS, CLUSTERS, PREDICTIONS, QUERIES
from ..statistics.all_rows import Units
from .batches import row_count


class Called:
    """Serves as ``Resampled`` does for a function from elsewhere, by calling it on each."""

    takes_fractions = is_biased = False

    def __init__(self, function: Function, batch: Batch) -> None:
        self._function, self._batch = function, batch
        self.backend, self.columns = batch.backend, batch.arrays
        if CELLS in self.columns:
            raise ValueError("for a function from elsewhere, mask needs one entry for each row")
        self._predictions, *others = self.columns.keys() & PREDICTIONS
        if others or self._predictions == "logits":
            raise TypeError("for a function from elsewhere, pass the predictions by position")
        self.rows = row_count(batch)
        self.warnings: list[str] = []
        self.estimate = self._score(self.columns)

    def discrete_terms(self) -> None:
        """What the function reads of a row is not known."""

    def prepare(self, rows: Array | None = None, units: Units | None = None) -> None:
        self._units = units

    def __call__(self, counts: Array) -> Array:
        backend = self.backend
        if self._units is not None:
            counts = backend.asarray(counts[:, self._units.of_row], backend.index)
        resamples = (backend.repeated(x) for x in backend.xp.unstack(counts))
        values = np.array([self._score(rows_at(backend, self.columns, x)) for x in resamples])
        return np.where(np.isfinite(values), values, np.nan)

    def _score(self, columns: Mapping[str, Array]) -> Result:
        given = {name: self._as_given(name, x) for name, x in columns.items() if name != CLUSTERS}
        y_true, predictions = given.pop("y_true"), given.pop(self._predictions)
        value = self._function(y_true, predictions, **given)  # Only weights can be left.
        if isinstance(value, tuple | dict):
            return value
        return np.asarray(
            self._batch.output_backend.to_host(value) if library_of(value) else value, float
        )[()]

    def _as_given(self, name: str, column: Array) -> Array:
        """A column as text again, or back in the caller's library."""
        _, schema, backend, output_backend = self._batch
        if schema.names is None:
            return column if output_backend is backend else output_backend.from_host(column)
        if name not in ("y_true", "y_pred"):
            return column
        if np.isnan(column).any():
            raise ValueError("a label is missing. Repair those rows, or use mask=")
        return np.array(schema.names)[column.astype(np.intp)]


Scorer: TypeAlias = Resampled | Called | OfClusters


def scorer(metric: Metric | Function, batch: Batch, *, quiet: bool = False) -> Scorer:
    made = (
        Resampled(metric, batch, quiet=quiet)
        if isinstance(metric, Metric)
        else Called(metric, batch)
    )
    if isinstance(made, Resampled) and isinstance(metric, Metric):
        check_interval(metric, made.plan)
        if made.plan.rows.units is not None and batch.arrays.keys() >= {QUERIES, CLUSTERS}:
            _check_whole_queries(batch)
    check_result(made)
    return made


def _check_whole_queries(batch: Batch) -> None:
    queries, clusters = (batch.backend.to_host(batch.arrays[x]) for x in (QUERIES, CLUSTERS))
    _, first, of_row = np.unique(queries, return_index=True, return_inverse=True)
    if (clusters != clusters[first][of_row]).any():
        raise ValueError(
            "clusters differs between the rows of one query. A query is scored as a whole, so give "
            "all its rows one cluster; without clusters=, each query is its own"
        )


def check_result(made: Scorer) -> None:
    if isinstance(made.estimate, tuple | dict):
        raise ValueError(
            "the metric gives several results. Pass one that gives a single number, or an array"
        )

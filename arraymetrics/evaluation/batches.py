"""The rows that an evaluation tool is given: flat, concrete, on one device, and unmasked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of, library_of
from ..core.resampled import rows_at
from ..graph.program import MASK
from ..inputs.batch import Batch, read_batch
from ..inputs.columns import flattened
from ..inputs.errors import Cause, error_for
from ..inputs.groups import group_ids
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from ..inputs.schema import CLUSTERS, PREDICTIONS, Column
from ..inputs.task import Task
from ..inputs.transfer import moved


def kept_rows(data: Mapping[str, ArrayLike], task: Task) -> tuple[Batch, Array | None]:
    """Flat columns without the masked rows; and which rows were kept, unless all were.

    Any ``clusters`` become ids among the arrays, of which the schema and the metrics know nothing.
    """
    without = {name: x for name, x in data.items() if x is not None and name != CLUSTERS}
    if "groups" in without:
        raise TypeError("this tool takes no groups=; judge one group at a time with mask=")
    batch, kept = unmasked(_read(without, task))
    if data.get(CLUSTERS) is not None:
        ids = ids_of(CLUSTERS, data[CLUSTERS], without, task)[0]
        batch = batch._replace(
            arrays={**batch.arrays, CLUSTERS: batch.backend.asarray(ids, batch.backend.index)}
        )
    return batch, kept


def ids_of(
    name: str, keys: ArrayLike, data: Mapping[str, ArrayLike], task: Task
) -> tuple[Array, Array]:
    """On the host: an id for each row that ``kept_rows`` keeps, and the keys of the ids."""
    if library_of(keys):
        keys = gathered({name: keys})[0][name]
    rows = {n: x for n, x in data.items() if n != CLUSTERS}
    with renamed(groups=name):
        ids, found = group_ids(keys, data.get(MASK), rows)
        is_hidden = np.ma.is_masked(ids)
        batch, _ = unmasked(_read({**rows, "groups": whole(ids)}, task))
    ids = batch.backend.to_host(batch.arrays["groups"])
    if np.isnan(ids).any() or is_hidden:
        raise ValueError(
            f"{name} has missing keys. Fill them in, or leave those rows out with mask="
        )
    ids, present = without_gaps(ids.astype(np.intp))
    return ids, found[present]


def without_gaps(ids: Array) -> tuple[Array, Array]:
    """The ids numbered afresh from 0, in the same order; and the old ones that occur."""
    is_present = np.bincount(ids) > 0
    return (is_present.cumsum() - 1)[ids], np.flatnonzero(is_present)


def unmasked(batch: Batch) -> tuple[Batch, Array | None]:
    """As ``kept_rows``, of a batch that has been read."""
    arrays, schema, backend, output_backend = batch
    columns = dict(flattened(backend, schema, arrays))
    kept = _kept(backend, columns.pop(MASK)) if MASK in columns else None
    if kept is not None:
        columns = rows_at(backend, columns, kept)
    described = tuple(column for column in schema.columns if column.name != MASK)
    schema = schema._replace(columns=described, row_axes=None, ignored=None)
    schema = schema._replace(row_source=schema.anchor)
    return Batch(columns, schema, backend, output_backend), kept


def _read(given: dict[str, ArrayLike], task: Task) -> Batch:
    arrays, schema, backend, output_backend = batch = read_batch(given, task)
    require_concrete(backend)
    if batch.is_empty:
        raise ValueError(f"there are no rows to score: {schema.row_source} is empty")
    arrays = {name: backend.on_one_device(whole(x)) for name, x in arrays.items()}
    # The backend of sharded arrays spans devices, which these no longer do.
    return Batch(arrays, schema, backend if backend.host else backend_of(arrays), output_backend)


def _kept(backend: Backend, mask: Array) -> Array | None:
    xp = backend.xp
    if mask.dtype != xp.bool and not xp.all((mask == 0) | (mask == 1)):
        raise error_for(Cause.NOT_BOOLEAN.at(MASK))
    (kept,) = xp.nonzero(mask)
    if not kept.shape[0]:
        raise ValueError("there are no rows to score: mask keeps no row")
    return None if kept.shape[0] == mask.shape[0] else kept


def gathered(data: dict[str, ArrayLike]) -> tuple[dict[str, ArrayLike], Backend]:
    """Concrete arguments, in this process even if their rows lay elsewhere, and their backend."""
    backend: Any = backend_of(data)
    require_concrete(backend)
    return (backend.gathered(data), NUMPY) if backend.lazy else (data, backend)


def require_concrete(backend: Backend) -> None:
    if backend.traced:
        raise ValueError(
            "this tool reads the values, so it cannot run under a trace such as jax.jit. Call it "
            "outside, on concrete arrays"
        )


def row_count(batch: Batch) -> int:
    return int(batch.arrays[batch.schema.anchor].shape[0])


def with_task(batch: Batch, task: Task) -> Batch:
    return batch._replace(schema=batch.schema._replace(task=task))


def with_predictions(batch: Batch, **predictions: Array) -> Batch:
    """The same rows, with these predictions in place of any that they had."""
    arrays = {name: x for name, x in batch.arrays.items() if name not in PREDICTIONS}
    columns = [column for column in batch.schema.columns if column.name not in PREDICTIONS]
    for name, x in predictions.items():
        columns.append(Column(name, batch.backend.dtype_name(x), tuple(x.shape[1:])))
    schema = batch.schema._replace(columns=tuple(columns))
    return batch._replace(arrays=arrays | predictions, schema=schema)


def on_one_backend(batches: Mapping[str, Batch]) -> dict[str, Batch]:
    """Rows on the host join those that are on a device."""
    away = {name: batch for name, batch in batches.items() if batch.output_backend is not NUMPY}
    if not away:
        return dict(batches)
    if len({batch.output_backend for batch in away.values()}) > 1:
        # Raises if they are of different libraries, or on different devices.
        backend_of(
            {name: x.output_backend.zeros((1,), x.output_backend.real) for name, x in away.items()}
        )
    leader = min(away.values(), key=lambda batch: batch.backend.host)
    return {name: _beside(leader, batch) for name, batch in batches.items()}


def _beside(leader: Batch, batch: Batch) -> Batch:
    backend = leader.backend
    if batch.backend is backend:
        return batch._replace(output_backend=leader.output_backend)
    arrays = {name: moved(name, x, backend) for name, x in batch.arrays.items()}
    columns = [x._replace(dtype=backend.dtype_name(arrays[x.name])) for x in batch.schema.columns]
    schema = batch.schema._replace(columns=tuple(columns), bits=backend.bits)
    return Batch(arrays, schema, backend, leader.output_backend)

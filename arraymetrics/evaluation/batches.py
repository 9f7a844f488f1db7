"""The rows that a judging tool is given: flat, concrete, on one device, and none of them masked."""

from collections.abc import Mapping
from typing import Any

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of
from ..core.resampled import rows_at
from ..graph.program import MASK
from ..inputs.batch import Batch, read_batch
from ..inputs.columns import flattened
from ..inputs.errors import Cause, error_for
from ..inputs.lazy import whole
from ..inputs.schema import PREDICTIONS, Column
from ..inputs.task import Task
from ..inputs.transfer import moved


def kept_rows(data: Mapping[str, ArrayLike], task: Task) -> tuple[Batch, Array | None]:
    """Flat columns without the masked rows; and which rows were kept, unless all were."""
    arrays, schema, backend, output_backend = _read(data, task)
    columns = dict(flattened(backend, schema, arrays))
    kept = _kept(backend, columns.pop(MASK)) if MASK in columns else None
    if kept is not None:
        columns = rows_at(backend, columns, kept)
    described = tuple(column for column in schema.columns if column.name != MASK)
    schema = schema._replace(columns=described, row_axes=None, ignored=None)
    schema = schema._replace(row_source=schema.anchor)
    return Batch(columns, schema, backend, output_backend), kept


def _read(data: Mapping[str, ArrayLike], task: Task) -> Batch:
    given = {name: x for name, x in data.items() if x is not None}
    if "groups" in given:
        raise TypeError("this tool takes no groups=; judge one group at a time with mask=")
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

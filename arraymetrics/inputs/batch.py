"""Reads the data arguments of one call."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from .._warnings import warn
from ..backends import NUMPY, Backend, backend_of, library_of
from ..backends.numpy.halves import from_bfloat16
from ..graph.program import MASK
from . import frames
from .conversion import Coded, is_plain, to_numpy
from .lazy import mapped, whole
from .queries import query_ids
from .schema import QUERIES, SCORES, Arguments, Metadata, Mode, Schema, schema_of
from .task import InputOptions, Task
from .text import number_each_side, share_names, share_names_lazily
from .transfer import is_description, moved

_is_plain = cache(is_plain)


class Batch(NamedTuple):
    arrays: Mapping[str, Array]
    schema: Schema
    backend: Backend
    """The backend that ``arrays`` are on, and that does the work."""
    output_backend: Backend
    """The backend that results go to. It differs when NumPy works on another library's memory."""

    @property
    def is_empty(self) -> bool:
        return 0 in self.arrays[self.schema.row_source].shape


def read_batch(
    data: dict[str, ArrayLike],
    task: Task,
    *,
    mode: Mode = "eager",
    state: Array | None = None,
    mergeable: Callable[[], bool] = bool,
    output_backend: Backend | None = None,
) -> Batch:
    """``data`` has the arguments that were given, ``y_true`` first if at all.

    Rows that lie elsewhere are gathered, unless ``mergeable()`` says that chunks will do.
    """
    is_on_host = state is None or type(state) is np.ndarray
    if is_on_host and (arguments := plain_arguments(data, task.options)):
        schema = schema_of(arguments, mode, 64, task, None)
        if schema.row_axes is not None:
            _refuse_one_hot_ids(data.get("y_true"), schema)
        return Batch(data, schema, NUMPY, NUMPY)

    output_backend = output_backend or backend_of(
        data if state is None else {**data, "the state": state}
    )
    if output_backend.lazy and not mergeable():
        message = (
            "This needs all the rows at once, so the Dask arrays are gathered into this process. "
            "With bins=, ROC AUC and average precision leave them on the workers."
        )
        warn(message, UserWarning)
        return read_batch(output_backend.gathered(data), task, mode=mode)  # type: ignore[attr-defined]
    backend = NUMPY if output_backend.shares_host_memory else output_backend
    arrays = {
        name: read_argument(name, query_ids(x) if name == QUERIES else x, output_backend)
        for name, x in data.items()
    }
    metadata = Metadata()
    if frames.has_metadata(data):
        frames.check_indexes(data)
        metadata = frames.match_columns(data, arrays, task)
    with backend.active():
        names, ignored = _prepare(data, arrays, backend, task, mode)
    if not backend.host:
        arrays = {name: moved(name, x, backend) for name, x in arrays.items()}
    described = tuple((n, _dtype(n, x, backend), tuple(x.shape)) for n, x in arrays.items())
    mode = "traced" if backend.traced and mode == "eager" else mode
    schema = schema_of(described, mode, backend.bits, task, ignored)
    _refuse_one_hot_ids(arrays.get("y_true"), schema)
    output_backend = NUMPY if output_backend.lazy else output_backend
    state_bits = output_backend.bits if mode == "stream" else 64
    schema = schema._replace(names=names, metadata=metadata, state_bits=state_bits)
    return Batch(arrays, schema, backend, output_backend)


def plain_arguments(data: Mapping[str, ArrayLike], options: InputOptions) -> Arguments | None:
    """Their names, dtypes and shapes, if all are NumPy arrays that can be used as they are."""
    arguments = []
    for name, x in data.items():
        if type(x) is not np.ndarray or not _is_plain(x.dtype):
            return None
        arguments.append((name, x.dtype, x.shape))
    return tuple(arguments) if options.class_axis is options.ignore_index is None else None


def read_argument(name: str, x: ArrayLike, output_backend: Backend) -> Array:
    """As a NumPy array, unless it lies where NumPy cannot work on it."""
    if library_of(x) is None:
        if output_backend.lazy and isinstance(x, np.ma.MaskedArray):
            raise TypeError("beside Dask arrays, pass a masked array as its data and mask=")
        return whole(to_numpy(name, x)) if output_backend.lazy else to_numpy(name, x)
    if is_description(x):
        return x
    if output_backend.lazy:
        return output_backend.asarray(x)
    if not output_backend.shares_host_memory:
        return x
    if (bits := output_backend.bfloat16_bits(x)) is not None:
        return mapped(from_bfloat16, bits)
    return to_numpy(name, output_backend.to_host(x))


def with_outputs(batch: Batch, outputs: tuple[str, ...] | None, first: str, second: str) -> Batch:
    """The batch with its columns in the order of another's, if the truths of both name them."""
    schema, own = batch.schema, batch.schema.metadata.outputs
    if outputs is None or own is None or outputs == own:
        return batch
    if (order := frames.matching_order(outputs, own, first, second)) is None:
        return batch
    backend, arrays = batch.backend, dict(batch.arrays)
    with backend.active():
        for name, x in arrays.items():
            if tuple(x.shape[1:]) == (len(order),):
                arrays[name] = backend.xp.take(whole(x), backend.asarray(order), axis=1)
    schema = schema._replace(metadata=schema.metadata._replace(outputs=outputs))
    return batch._replace(arrays=arrays, schema=schema)


def _prepare(
    data: Mapping[str, ArrayLike],
    arrays: dict[str, Array],
    backend: Backend,
    task: Task,
    mode: Mode,
) -> tuple[tuple[Any, ...] | None, int | None]:
    """In place, makes the classes the last axis, all masks one mask, and text labels numbers.

    Gives the text, and a value of ``y_true`` that has yet to be masked.
    """
    axis, ignored = task.options.class_axis, task.options.ignore_index
    hidden = {n: np.ma.getmask(x) for n, x in data.items() if np.ma.is_masked(x)}
    if axis is not None:
        ndim = _axes_with_classes(arrays, axis)
        for group in (arrays, hidden):
            group.update({n: _last(x, axis, backend) for n, x in group.items() if _ndim(x) == ndim})
    if ignored is not None and isinstance(y := arrays.get("y_true"), Coded):
        _refuse_number_for_text(ignored, y.names)
        code = next((at for at, label in enumerate(y.names) if label == ignored), -2)
        hidden["y_true"], ignored = hidden.get("y_true", False) | (y.codes == code), None
    for name, flags in hidden.items():
        arrays[MASK] = _hide(name, flags, arrays, backend)
    if "clusters" in task.reads and task.options.labels is None and mode == "eager":
        number_each_side(arrays)
    names = share_names_lazily(backend, arrays) if backend.lazy else share_names(arrays)
    if ignored is not None and names is not None:
        _refuse_number_for_text(ignored, names)
        return names, names.index(ignored) if ignored in names else None
    if not isinstance(ignored, int | None) and "y_true" in arrays and prod(arrays["y_true"].shape):
        raise ValueError(f"ignore_index is {ignored!r}, but the labels in y_true are numbers")
    return names, ignored if isinstance(ignored, int) else None


def _refuse_number_for_text(ignored: Any, names: Sequence[Any]) -> None:
    if ignored not in names and str(ignored) in names:
        raise ValueError(
            f"ignore_index is the number {ignored}, but the labels in y_true are text. Pass "
            f"ignore_index={str(ignored)!r}"
        )


def _refuse_one_hot_ids(y: Array, schema: Schema) -> None:
    """``num_classes`` makes ids of any shape, which is seldom meant if they look like this."""
    count = schema.task.options.num_classes
    if count is None or not (schema.task.truth and isinstance(y, np.ndarray)):
        return
    are_ids = schema.row_axes == y.ndim > 1 and not any(x.shape for x in schema.columns)
    if are_ids and y.shape[-1] == count > 2 and y.size > 2 * count:
        first = y[np.unravel_index(np.arange(min(y.size // count, 256)), y.shape[:-1])]
        if ((first == 1).sum(-1) == 1).all() and np.count_nonzero(first) == len(first):
            raise ValueError(
                f"y_true is one-hot, but beside num_classes={count} each 0 and 1 would be a class "
                "id. Pass multilabel=False; or, if they are ids, y_true[..., None]"
            )


def _ndim(x: Array) -> int:
    return len((x.codes if isinstance(x, Coded) else x).shape)


def _axes_with_classes(arrays: Mapping[str, Array], axis: int) -> int:
    """How many axes the arguments have that ``class_axis`` is about."""
    ndim = max(_ndim(x) for name, x in arrays.items() if name not in ("sample_weight", MASK))
    if not -ndim <= axis < ndim:
        raise ValueError(f"class_axis is {axis}, but the arguments have at most {ndim} axes")
    return ndim


def _last(x: Array, axis: int, backend: Backend) -> Array:
    if isinstance(x, Coded):
        return x._replace(codes=np.moveaxis(x.codes, axis, -1))
    if library_of(x) is None:
        return np.moveaxis(whole(x), axis, -1)
    if is_description(x):
        return x.update(shape=np.moveaxis(np.broadcast_to(0, x.shape), axis, -1).shape)
    return backend.xp.moveaxis(x, axis, -1)


def _dtype(name: str, x: Array, backend: Backend) -> Any:
    if backend.host:
        if backend.lazy and not _is_plain(x.dtype):
            raise TypeError(f"{name} must be an array of real numbers")
        return x.dtype
    dtype = backend.dtype_name(x)
    if dtype != "bool" and "int" not in dtype and "float" not in dtype:
        raise TypeError(f"{name} must be an array of real numbers or labels, not dtype {dtype}")
    return dtype


def _hide(name: str, hidden: Array, arrays: Mapping[str, Array], backend: Backend) -> Array:
    """The mask, less some entries of an argument."""
    truth = arrays.get("y_true", hidden[..., 0] if hidden.ndim else hidden)
    truth_shape = (truth.codes if isinstance(truth, Coded) else truth).shape
    if name in SCORES and hidden.shape != truth_shape and hidden.ndim > 1:
        hidden = hidden.any(-1)
    if hidden.ndim > 1 and (hidden.all(-1) == hidden.any(-1)).all():
        hidden = hidden[..., 0]
    if MASK not in arrays:
        return ~hidden
    xp, keep, mask = backend.xp, backend.asarray(~hidden), backend.asarray(arrays[MASK])
    if any(a != b and 1 not in (a, b) for a, b in zip(keep.shape, mask.shape, strict=False)):
        raise ValueError(f"mask has shape {mask.shape}, but {name} has shape {hidden.shape}")
    axes = max(keep.ndim, mask.ndim)
    keep, mask = (xp.reshape(x, (*x.shape, *[1] * (axes - x.ndim))) for x in (keep, mask))
    return xp.where(keep, mask, xp.zeros_like(mask))

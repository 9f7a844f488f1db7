"""Reads the data arguments of one call."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, ArrayLike
from .._warnings import warn
from ..backends import NUMPY, Backend, backend_of, library_of
from ..backends.program import MASK
from .conversion import Coded, is_plain, to_numpy
from .schema import SCORES, Mode, Schema, schema_of
from .text import share_names, share_names_lazily

_is_plain = cache(is_plain)


class Batch(NamedTuple):
    arrays: Mapping[str, Array]
    schema: Schema
    backend: Backend
    """The backend that ``arrays`` are on, and that does the work."""
    home: Backend
    """The backend that results go to. It differs when NumPy works on another library's memory."""


def read_batch(
    data: dict[str, ArrayLike],
    num_classes: int | None,
    num_groups: int | None = None,
    *,
    mode: Mode = "eager",
    state: Array | None = None,
    mergeable: Callable[[], bool] = bool,
) -> Batch:
    """``data`` has the arguments that were given, ``y_true`` first.

    Rows that lie elsewhere are gathered, unless ``mergeable()`` says that chunks will do.
    """
    arguments = []
    for name, x in data.items():
        if type(x) is not np.ndarray or not _is_plain(x.dtype):
            break
        arguments.append((name, x.dtype, x.shape))
    else:
        if state is None or type(state) is np.ndarray:
            schema = schema_of(tuple(arguments), mode, 64, num_classes, num_groups)
            return Batch(data, schema, NUMPY, NUMPY)

    home = backend_of(data if state is None else {**data, "the state": state})
    if home.lazy:
        return _read_lazily(data, home, mergeable, mode, num_classes, num_groups)
    backend = NUMPY if home.shares_host_memory else home
    arrays = {name: read_argument(name, x, home) for name, x in data.items()}
    for name, x in data.items():
        if isinstance(x, np.ma.MaskedArray) and x.mask.any():
            with backend.active():
                arrays[MASK] = _hide(name, np.ma.getmaskarray(x), arrays, backend)
    names = share_names(arrays)
    if backend is not NUMPY:
        arrays = {name: moved(name, x, backend) for name, x in arrays.items()}
    described = tuple(
        (name, _dtype(name, x, backend), tuple(x.shape)) for name, x in arrays.items()
    )
    mode = "traced" if backend.traced and mode == "eager" else mode
    schema = schema_of(described, mode, backend.bits, num_classes, num_groups)
    return Batch(arrays, schema._replace(names=names), backend, home)


def _read_lazily(
    data: dict[str, ArrayLike],
    backend: Any,
    mergeable: Callable[[], bool],
    mode: Mode,
    *counts: int | None,
) -> Batch:
    if not mergeable():
        message = (
            "This needs all the rows at once, so the Dask arrays are gathered into this process. "
            "With bins=, ROC AUC and average precision leave them on the workers."
        )
        warn(message, UserWarning)
        return read_batch(backend.gathered(data), counts[0], counts[1], mode=mode)
    if any(isinstance(x, np.ma.MaskedArray) for x in data.values()):
        raise TypeError("beside Dask arrays, pass a masked array as its data and mask=")
    arrays = {n: backend.asarray(x) if library_of(x) else to_numpy(n, x) for n, x in data.items()}
    names = share_names_lazily(backend, arrays)
    for name, x in arrays.items():
        if isinstance(x, Coded) or not _is_plain(x.dtype):
            raise TypeError(f"{name} must be an array of real numbers")
    schema = schema_of(tuple((n, x.dtype, x.shape) for n, x in arrays.items()), mode, 64, *counts)
    return Batch(arrays, schema._replace(names=names), backend, NUMPY)


def read_argument(name: str, x: ArrayLike, home: Backend) -> Array:
    """As a NumPy array, unless it lies where NumPy cannot work on it."""
    if library_of(x) is None:
        return to_numpy(name, x)
    if _is_description(x):
        return x
    return to_numpy(name, home.to_host(x)) if home.shares_host_memory else x


def _is_description(x: Array) -> bool:
    """Whether this has only a shape and a dtype, which is all that ``init`` reads."""
    return not hasattr(x, "__getitem__")


def _dtype(name: str, x: Array, backend: Backend) -> Any:
    if backend is NUMPY:
        return x.dtype
    dtype = backend.dtype_name(x)
    if dtype != "bool" and "int" not in dtype and "float" not in dtype:
        raise TypeError(f"{name} must be an array of real numbers or labels, not dtype {dtype}")
    return dtype


def moved(name: str, x: Array, backend: Backend) -> Array:
    """An argument on the device."""
    if _is_description(x):
        return x
    if library_of(x) is None:
        x = np.asarray(x)
        if x.dtype.name in ("float16", "bfloat16"):
            x = x.astype(np.float32)
        if backend.bits == 32 and x.dtype.kind in "iu" and x.itemsize == 8:
            if not np.array_equal(x, x.astype(np.int32)):
                raise ValueError(
                    f"{name} holds integers that the 32 bits of the other arguments' device would "
                    "truncate. Pass values as floats and labels as small ids, or enable 64 bits"
                )
            x = x.astype(np.int32)
    return backend.asarray(x)


def _hide(name: str, hidden: Array, arrays: Mapping[str, Array], backend: Backend) -> Array:
    """The mask, less what a NumPy masked array hides."""
    truth = arrays["y_true"]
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

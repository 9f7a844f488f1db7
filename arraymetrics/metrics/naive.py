"""The error of the naive forecast of a training series, which MASE is scaled by."""

from typing import Any

import numpy as np

from .._typing import Array, ArrayLike
from ..backends import NUMPY, Backend, backend_of, library_of
from ..inputs import checks, frames
from ..inputs.conversion import Coded, to_numpy
from ..inputs.lazy import whole
from ..tracing.expressions import Expression

NaiveErrors = tuple[tuple[float, ...], tuple[str, ...] | None]
"""That of each series, and the series' names if they came as a frame."""


def _mean_steps(backend: Backend, history: Array, seasonality: int) -> Array:
    """Over the pairs of values of which neither is NaN."""
    checks.integer("seasonality", seasonality, 1)
    if history.ndim not in (1, 2) or history.shape[0] <= seasonality:
        raise ValueError(
            f"y_train has shape {tuple(history.shape)}, but needs more than seasonality="
            f"{seasonality} steps along its first axis, and at most a column for each series"
        )
    xp, now, before = backend.xp, history[seasonality:, ...], history[:-seasonality, ...]
    is_known = (now == now) & (before == before)
    if history.dtype.kind not in "iu":
        now, before = (xp.astype(x, backend.real) for x in (now, before))
    steps = xp.astype(xp.maximum(now, before) - xp.minimum(now, before), backend.real)
    if history.dtype.kind == "i":  # A step can be too large for its signed dtype, and wrap.
        steps = xp.where(steps < 0, steps + 2.0 ** (8 * history.dtype.itemsize), steps)
    return backend.total(xp.where(is_known, steps, 0.0), axis=0) / xp.sum(is_known, axis=0)


@np.errstate(all="ignore")
def naive_errors(y_train: ArrayLike | None, seasonality: int) -> NaiveErrors | None:
    if y_train is None:
        return None
    history = y_train
    if library_of(history):
        backend: Any = backend_of({"y_train": history})
        history = backend.gathered({"": history})[""] if backend.lazy else backend.to_host(history)
    history = np.ma.filled(history.astype(float), np.nan) if np.ma.is_masked(history) else history
    if isinstance(history := to_numpy("y_train", history), Coded):
        raise ValueError("y_train must hold numbers, with NaN where a value is missing")
    errors = np.atleast_1d(_mean_steps(NUMPY, whole(history), seasonality))
    if not np.isfinite(errors).all():
        raise ValueError(
            "y_train holds infinity, or has a series without two known values a season apart"
        )
    names = frames.column_names(y_train)
    return tuple(errors.tolist()), names and tuple(map(str, names))


def scale_of_outputs(errors: NaiveErrors | Any, y_true: Expression) -> Array:
    (scales, names), outputs = errors, y_true.rows.schema.metadata.outputs
    _check_series(len(scales), sum(y_true.width) or 1)
    order = names and outputs and frames.matching_order(outputs, names, "y_true", "y_train")
    return np.array(scales)[list(order) if order else slice(None) if y_true.width else 0]


def _check_series(of_history: int, of_truth: int) -> None:
    if of_history != of_truth:
        raise ValueError(
            f"y_train has {of_history} series, but y_true has {of_truth}. In both, time runs along "
            "the first axis, and each series has a column"
        )


def as_column_if_traced(data: dict[str, ArrayLike], options: dict[str, Any]) -> None:
    """A traced history cannot be an option, so its error becomes each row's ``scale``."""
    history = options["y_train"]
    if library_of(history) and options["scale"] is None:
        backend = backend_of({"y_train": history})
        if backend.traced:
            with backend.active():
                scale = _mean_steps(backend, history, options["seasonality"])
            shape = np.shape(data["y_true"])
            _check_series(scale.size, shape[-1] if len(shape) > 1 else 1)
            options.update(
                y_train=None,
                seasonality=1,
                scale=backend.xp.broadcast_to(scale, shape),
            )

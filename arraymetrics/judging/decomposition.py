"""Where a learner's error comes from: bias, variance or noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends import NUMPY, Backend, backend_of, library_of
from ..backends.ambient import on_the_datas_device
from ..engine.one_shot import delivered
from ..inputs.batch import moved
from ..inputs.containers import to_numpy
from ..metrics import options
from ..metrics.accuracy import zero_one_loss
from ..metrics.errors import mean_absolute_error, mean_squared_error
from .arguments import gathered, renamed, require_concrete, shared_codes


@dataclass(frozen=True)
class BiasVariance:
    """``total = bias_squared + variance + noise``."""

    total: Result
    bias_squared: Result
    variance: Result
    noise: Result
    bias_includes_noise: bool
    """True if nothing was known of the noise, which is then given as 0."""


@on_the_datas_device
def bias_variance(
    y_true: ArrayLike,
    predictions: ArrayLike,
    *,
    loss: Literal["squared", "zero_one"] = "squared",
    y_noiseless: ArrayLike | None = None,
    noise_variance: float | None = None,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> BiasVariance:
    """Splits the mean loss of models that were fitted on resampled training sets into three terms.

    ``predictions`` is (models, rows). Bias is the loss of the main prediction, the models' mean or
    for ``"zero_one"`` their commonest label, against ``y_noiseless``. Variance is what the models'
    disagreement adds to that; under ``"zero_one"`` it can be negative (Domingos's net variance).
    Noise comes from how ``y_true`` differs from ``y_noiseless``, or else is ``noise_variance``.

    >>> bias_variance([0, 0], [[1, 1], [3, 3]], noise_variance=0.5)
    BiasVariance(total=5.0, bias_squared=3.5, variance=1.0, noise=0.5, bias_includes_noise=False)
    """
    options.one_of("loss", loss, ("squared", "zero_one"))
    if noise_variance is not None:
        if y_noiseless is not None or loss != "squared":
            raise TypeError("noise_variance= is for squared loss, in place of y_noiseless=")
        noise_variance = float(noise_variance)
        options.number("noise_variance", noise_variance, "at least 0", lambda x: 0 <= x < inf)
    targets = {"y_true": y_true, **({} if y_noiseless is None else {"y_noiseless": y_noiseless})}
    rows = {"sample_weight": sample_weight, "mask": mask}
    backend, home, arrays = _read(targets | {"predictions": predictions} | rows, loss)
    predictions = arrays["predictions"]
    rows = {name: arrays[name] for name in rows if name in arrays}
    targets = {name: _shaped(name, arrays[name], predictions) for name in targets}
    terms, losses = _squared if loss == "squared" else _zero_one, {}
    for name, y in targets.items():
        with renamed(y_true=name, y_pred="predictions"), np.errstate(all="ignore"):
            losses[name] = terms(backend, y, predictions, rows)
    bias, variance = losses.get("y_noiseless", losses["y_true"])
    if y_noiseless is None:
        noise = 0 * variance + (noise_variance or 0.0)
        bias = bias - noise
    elif loss == "squared":
        noise = mean_squared_error(*targets.values(), **rows)
    else:
        noise = sum(losses["y_true"]) - (bias + variance)
    values = [bias + variance + noise, bias, variance, noise]
    if backend.host:
        values = delivered(home, [np.float64(x) for x in values])
    total, bias, variance, noise = values
    return BiasVariance(
        total, bias, variance, noise, y_noiseless is None and noise_variance is None
    )


def _read(given: dict[str, ArrayLike], loss: str) -> tuple[Backend, Backend, dict[str, Array]]:
    models = given["predictions"]
    if isinstance(models, list | tuple) and models and library_of(models[0]):
        given["predictions"] = backend_of({"predictions": models[0]}).xp.stack(list(models))
    given = gathered(given)
    home = backend_of(given)
    require_concrete(home)
    backend, arrays = NUMPY if home.shares_host_memory else home, {}
    for name, x in given.items():
        if np.ma.is_masked(x):
            raise ValueError(f"{name} is a masked array; pass plain arrays, and mask=")
        if library_of(x) is not None:
            arrays[name] = to_numpy(name, home.to_host(x)) if backend.host else x
        elif x is not None:
            arrays[name] = to_numpy(name, x)
    labels = {name: x for name, x in arrays.items() if name not in ("sample_weight", "mask")}
    codes, text = shared_codes(labels)
    if text is not None and loss == "squared":
        raise ValueError(f"y_true holds labels, such as {text[0]!r}; pass loss='zero_one'")
    arrays.update(zip(labels, codes, strict=True))
    if not backend.host:
        arrays = {
            name: backend.on_one_device(moved(name, x, backend)) for name, x in arrays.items()
        }
    if arrays["predictions"].ndim < 2 or arrays["predictions"].shape[0] < 2:
        raise ValueError(
            f"predictions has shape {tuple(arrays['predictions'].shape)}, but must be (models, "
            "rows), with at least two models"
        )
    return backend, home, arrays


def _shaped(name: str, y: Array, predictions: Array) -> Array:
    """A target in the shape of one model's predictions."""
    shape, wanted = tuple(y.shape), tuple(predictions.shape[1:])
    if wanted not in (shape, (*shape, 1)) and shape != (*wanted, 1):
        raise ValueError(
            f"predictions has shape {tuple(predictions.shape)}, but {name} has shape {shape}. "
            "Stack the models along the first axis"
        )
    return y if shape == wanted else y[..., 0] if len(shape) > len(wanted) else y[..., None]


def _squared(backend: Backend, y: Array, models: Array, rows: Mapping[str, Array]) -> list[Any]:
    """The loss of the main prediction, and what the models' disagreement adds to it."""
    xp = backend.xp

    def moments(span: slice) -> tuple[Array, Array]:
        # Errors, not predictions, so that a large common offset costs no digits.
        errors = xp.astype(models[:, span, ...], backend.real) - xp.astype(
            y[span, ...], backend.real
        )
        mean = xp.mean(errors, axis=0)
        errors -= mean
        return mean, xp.mean(errors * errors, axis=0)

    mean_absolute_error(y, models[0, ...], **rows)  # Blames y_true for what is wrong with it.
    parts = backend.map(moments, _spans(backend, models))
    error, spread = (xp.concat(x) for x in zip(*parts, strict=True))
    zeros = xp.zeros_like(error)
    return [mean_squared_error(zeros, error, **rows), mean_absolute_error(zeros, spread, **rows)]


def _zero_one(backend: Backend, y: Array, models: Array, rows: Mapping[str, Array]) -> list[Any]:
    xp = backend.xp
    if models.ndim > 2 and tuple(models.shape[2:]) != (1,):
        raise ValueError("loss='zero_one' needs one label from each model for each row")
    y, models = xp.reshape(y, (-1,)), xp.reshape(models, (models.shape[0], -1))
    total = sum(zero_one_loss(y, model, **rows) for model in xp.unstack(models)) / models.shape[0]
    parts = backend.map(lambda span: _commonest(backend, models[:, span]), _spans(backend, models))
    bias = zero_one_loss(y, xp.concat(parts), **rows)
    return [bias, total - bias]


def _spans(backend: Backend, models: Array) -> list[slice]:
    count, rows = models.shape[:2]
    step = max(2**17 // count, 1024) if backend.host else rows
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def _commonest(backend: Backend, models: Array) -> Array:
    """The commonest label in each column; the least, on a tie."""
    xp = backend.xp
    models = xp.astype(models, xp.int8) if models.dtype == xp.bool else models
    previous, *others = xp.unstack(xp.sort(models, axis=0, stable=False))
    best = previous
    run = longest = backend.zeros(best.shape, backend.index)
    for labels in others:
        run = (run + 1) * xp.astype(labels == previous, backend.index)
        best, longest, previous = (
            xp.where(run > longest, labels, best),
            xp.maximum(run, longest),
            labels,
        )
    return best

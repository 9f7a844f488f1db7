"""Where a learner's error comes from: bias, variance or noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, Literal

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends import NUMPY, Backend, backend_of, library_of
from ..backends.ambient import on_the_datas_device
from ..core.one_shot import delivered
from ..inputs import checks
from ..inputs.batch import read_argument
from ..inputs.frames import check_indexes, check_models, in_order, order_like
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from ..inputs.text import share_names
from ..inputs.transfer import moved
from ..metrics.classification import zero_one_loss
from ..metrics.regression import mean_absolute_error, mean_squared_error
from .batches import gathered

_LABELS = ("y_true", "y_noiseless", "predictions")
_CELLS_IN_CACHE = 2**18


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

    Args:
        y_true: The true values or labels.
        predictions: Each model's predictions, stacked along the first axis.
        loss: ``"squared"`` for values, or ``"zero_one"`` for labels.
        y_noiseless: The truth without its noise, if that is known.
        noise_variance: The variance of the noise, if only that is known.
        sample_weight: A weight for each row, which counts as that many copies of it.
        mask: False for the rows to leave out, such as padding.

    >>> bias_variance([0, 0], [[1, 1], [3, 3]], noise_variance=0.5)
    BiasVariance(total=5.0, bias_squared=3.5, variance=1.0, noise=0.5, bias_includes_noise=False)
    """
    checks.one_of("loss", loss, ("squared", "zero_one"))
    if noise_variance is not None:
        if y_noiseless is not None or loss != "squared":
            raise TypeError("noise_variance= is for squared loss, in place of y_noiseless=")
        noise_variance = float(noise_variance)
        checks.number("noise_variance", noise_variance, "at least 0", lambda x: 0 <= x < inf)
    arrays, backend, output_backend = _read(
        loss,
        y_true=y_true,
        y_noiseless=y_noiseless,
        predictions=predictions,
        sample_weight=sample_weight,
        mask=mask,
    )
    rows = {name: x for name, x in arrays.items() if name not in _LABELS}

    def bias_and_variance(target: str) -> tuple[Any, Any]:
        terms = _squared if loss == "squared" else _zero_one
        with renamed(y_true=target, y_pred="predictions"), np.errstate(all="ignore"):
            return terms(backend, arrays[target], arrays["predictions"], rows)

    if y_noiseless is None:
        bias, variance = bias_and_variance("y_true")
        noise = 0 * variance + (noise_variance or 0.0)  # An array wherever the others are.
        bias = bias - noise
    elif loss == "squared":
        bias, variance = bias_and_variance("y_noiseless")
        noise = mean_squared_error(arrays["y_true"], arrays["y_noiseless"], **rows)
    else:
        bias, variance = bias_and_variance("y_noiseless")
        noise = sum(bias_and_variance("y_true")) - (bias + variance)
    values = [bias + variance + noise, bias, variance, noise]
    if backend is not output_backend:
        values = delivered(output_backend, [np.float64(x) for x in values])
    total, bias, variance, noise = values
    includes_noise = y_noiseless is None and noise_variance is None
    return BiasVariance(total, bias, variance, noise, includes_noise)


def _read(loss: str, **given: ArrayLike) -> tuple[dict[str, Array], Backend, Backend]:
    """The arguments as arrays, the backend that works on them, and the one that results go to."""
    models = given["predictions"]
    rows = {name: x for name, x in given.items() if name != "predictions"}
    if isinstance(models, list | tuple):
        each = {f"predictions[{number}]": x for number, x in enumerate(models)}
        check_models(given["y_true"], each)
        for name, x in each.items():
            check_indexes(rows | {name: x})
        given["predictions"] = models = [_like(rows["y_true"], n, x) for n, x in each.items()]
    else:  # A frame has a row for each model, so its columns are the others' index.
        check_indexes(rows | {"predictions.T": models.T if hasattr(models, "iloc") else None})
    given["y_noiseless"] = _like(rows["y_true"], "y_noiseless", rows["y_noiseless"])
    if isinstance(models, list | tuple) and models and library_of(models[0]):
        given["predictions"] = backend_of({"predictions": models[0]}).xp.stack(list(models))
    required = ("y_true", "predictions")
    given, output_backend = gathered(
        {n: x for n, x in given.items() if x is not None or n in required}
    )
    backend = NUMPY if output_backend.shares_host_memory else output_backend
    arrays = {name: _array(name, x, output_backend) for name, x in given.items()}
    text = share_names(arrays, _LABELS)
    if text is not None and loss == "squared":
        raise ValueError(f"y_true holds labels, such as {text[0]!r}; pass loss='zero_one'")
    if not backend.host:
        arrays = {n: backend.on_one_device(moved(n, x, backend)) for n, x in arrays.items()}
    models = arrays["predictions"]
    if models.ndim < 2 or models.shape[0] < 2:
        raise ValueError(
            f"predictions has shape {tuple(models.shape)}, but must be (models, rows), with at "
            "least two models"
        )
    for name in ("y_true", "y_noiseless"):
        if name in arrays:
            arrays[name] = _shaped(name, arrays[name], models)
    return arrays, backend, output_backend


def _like(y_true: ArrayLike, name: str, x: ArrayLike) -> ArrayLike:
    """With its columns in the truth's order, if both have names."""
    order = order_like(y_true, x, "y_true", name)
    return x if order is None else in_order(_array(name, x, NUMPY), order)


def _array(name: str, x: ArrayLike, output_backend: Backend) -> Array:
    if np.ma.is_masked(x):
        raise ValueError(f"{name} is a masked array; pass plain arrays, and mask=")
    return whole(read_argument(name, x, output_backend))


def _shaped(name: str, y: Array, predictions: Array) -> Array:
    """A target in the shape of one model's predictions."""
    shape, wanted = tuple(y.shape), tuple(predictions.shape[1:])
    if wanted not in (shape, (*shape, 1)) and shape != (*wanted, 1):
        raise ValueError(
            f"predictions has shape {tuple(predictions.shape)}, but {name} has shape {shape}. "
            "Stack the models along the first axis"
        )
    return y if shape == wanted else y[..., 0] if len(shape) > len(wanted) else y[..., None]


def _squared(
    backend: Backend, y: Array, models: Array, rows: Mapping[str, Array]
) -> tuple[Any, Any]:
    """The loss of the mean prediction, and the models' variance about it."""
    xp, count = backend.xp, models.shape[0]

    def real(x: Array) -> Array:
        return xp.astype(x, backend.real, copy=False)

    def difference(a: Array, b: Array) -> Array:
        long = f"int{backend.bits}", "int64"
        if not all(backend.dtype_name(x).endswith(long) for x in (a, b)):
            return real(a) - real(b)
        # Such integers may be too long for a float, but neither of their halves is.
        half = 2 ** (backend.bits // 2)
        return (real(a // half) - real(b // half)) * half + (real(a % half) - real(b % half))

    def moments(span: slice) -> tuple[Array, Array]:
        # Errors, not predictions, so that a large common offset costs no digits.
        errors = difference(models[:, span, ...], y[span, ...])
        mean = xp.sum(errors, axis=0) / count
        errors -= mean
        errors *= errors
        return mean, xp.sum(errors, axis=0) / count

    mean_absolute_error(y, models[0, ...], **rows)  # Blames y_true for what is wrong with it.
    means, variances = zip(*backend.map(moments, _spans(backend, models)), strict=True)
    error, variance = xp.concat(means), xp.concat(variances)
    # Against zeros, these metrics are means that heed the weights and the mask.
    zeros = backend.zeros(error.shape, backend.real)
    return mean_squared_error(zeros, error, **rows), mean_absolute_error(zeros, variance, **rows)


def _zero_one(
    backend: Backend, y: Array, models: Array, rows: Mapping[str, Array]
) -> tuple[Any, Any]:
    """The loss of the commonest prediction, and what the models' disagreement adds to it."""
    xp = backend.xp
    if models.ndim > 2 and tuple(models.shape[2:]) != (1,):
        raise ValueError("loss='zero_one' needs one label from each model for each row")
    y, models = xp.reshape(y, (-1,)), xp.reshape(models, (models.shape[0], -1))
    total = sum(zero_one_loss(y, model, **rows) for model in xp.unstack(models)) / models.shape[0]
    parts = backend.map(lambda span: _commonest(backend, models[:, span]), _spans(backend, models))
    bias = zero_one_loss(y, xp.concat(parts), **rows)
    return bias, total - bias


def _spans(backend: Backend, models: Array) -> list[slice]:
    count, rows = models.shape[:2]
    step = max(_CELLS_IN_CACHE // count, 1024) if backend.host else rows
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def _commonest(backend: Backend, models: Array) -> Array:
    """The commonest label in each column; the least, on a tie."""
    xp = backend.xp
    models = xp.astype(models, xp.int8) if models.dtype == xp.bool else models
    ordered = xp.unstack(xp.sort(models, axis=0, stable=False))
    best = ordered[0]
    run = longest = backend.zeros(best.shape, backend.index)
    for previous, labels in pairwise(ordered):
        run = (run + 1) * xp.astype(labels == previous, backend.index)
        best = xp.where(run > longest, labels, best)
        longest = xp.maximum(run, longest)
    return best

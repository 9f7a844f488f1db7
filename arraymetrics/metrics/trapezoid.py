"""The area under a curve that is given as points."""

from math import nan

import numpy as np

from .._typing import Array, ArrayLike, Result
from ..backends import Backend
from ..graph.program import MASK
from ..inputs.batch import Batch, read_batch
from ..inputs.lazy import whole
from ..inputs.naming import renamed
from ..inputs.task import Task


def auc(x: ArrayLike, y: ArrayLike) -> Result:
    """The area under the points ``(x, y)`` by the trapezoid rule. ``x`` must be monotonic.

    Args:
        x: The points' first coordinates, rising or falling.
        y: Their second coordinates.

    Returns:
        The area.

    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    with renamed(y_true="x", y_pred="y"):
        batch = read_batch({"y_true": x, "y_pred": y}, Task())
    with batch.output_backend.active():
        area = _area(batch)
    if recording := batch.output_backend.for_gradients([x, y]):
        again = read_batch({"y_true": x, "y_pred": y}, Task(), output_backend=recording)
        return recording.with_gradient(area, _area(again))
    return area


def _area(batch: Batch) -> Result:
    arrays, schema, backend, output_backend = batch
    xp = backend.xp
    x, y = (xp.reshape(whole(arrays[name]), (-1,)) for name in ("y_true", "y_pred"))
    flat = x.shape[0] == arrays["y_true"].shape[0]
    if flat and MASK in arrays:  # Of a masked array.
        x, y = (array[xp.reshape(arrays[MASK], (-1,))] for array in (x, y))
    if schema.names is not None or not flat or x.shape[0] < 2:
        raise ValueError("x and y must be one-dimensional, numeric, and have at least two points")
    floating = "float" in schema.columns[0].dtype
    with np.errstate(all="ignore"):
        spans = [slice(span.start, span.stop + 1) for span in backend.blocks(x.shape[0] - 1)]
        parts = backend.map(lambda span: _trapezoids(backend, x[span], y[span], floating), spans)
    area, rises, falls = (sum(part) for part in zip(*parts, strict=True))
    area = area * xp.where(falls > 0, -xp.ones_like(area), xp.ones_like(area))
    if backend.traced:
        return xp.where(xp.isfinite(area) & (rises * falls == 0), area, nan)
    if not xp.isfinite(area):
        raise ValueError("x or y holds NaN or infinity; drop those points")
    if rises * falls != 0:
        raise ValueError("x both rises and falls; sort the points by x")
    return output_backend.from_host(area) if backend.host else area


def _trapezoids(backend: Backend, x: Array, y: Array, floating: bool) -> tuple[Array, Array, Array]:
    xp, y = backend.xp, backend.xp.astype(y, backend.real, copy=False)
    x = xp.astype(x, backend.real if floating else backend.index, copy=False)
    widths = xp.astype(x[1:] - x[:-1], backend.real, copy=False)  # Integers are subtracted exactly.
    rises, falls = (xp.astype(xp.any(flags), backend.real) for flags in (widths > 0, widths < 0))
    return backend.total(widths * (y[1:] + y[:-1]), axis=0) / 2, rises, falls

"""Penalties on a model's parameters, for an objective ``loss + penalty``, and the L1 constraint.

``params`` is an array, or arrays nested in dicts, lists and tuples, or any pytree. Every entry
counts, so leave out what should go free, such as biases. All four functions are differentiable.
"""

from collections.abc import Callable, Iterator
from math import inf, nan, prod
from typing import Any

import numpy as np

from .._typing import Array, Result
from ..backends import Backend, backend_of, library_of
from ..backends.trees import leaves_of, map_leaves

_NOT_FINITE = "params holds NaN or infinity, or is too large to add up; check the last update"


def l1_penalty(params: Any, strength: Any = 1.0) -> Result:
    """``strength * sum(|w|)``, as in the lasso. Its gradient is 0 where ``w`` is 0.

    >>> l1_penalty({"kernel": np.array([3.0, -4.0]), "scale": np.array(1.0)}, 0.5)
    4.0
    """
    return _penalty(params, (_absolute,), strength=strength)


def l2_penalty(params: Any, strength: Any = 1.0) -> Result:
    """``strength * sum(w**2)``, as in ridge regression. There is no factor of a half.

    >>> l2_penalty(np.array([3.0, -4.0]), 0.5)
    12.5
    """
    return _penalty(params, (_square,), strength=strength)


def elastic_net_penalty(params: Any, strength: Any = 1.0, l1_ratio: Any = 0.5) -> Result:
    """``l1_ratio * l1_penalty + (1 - l1_ratio) * l2_penalty``, both at this ``strength``.

    >>> elastic_net_penalty(np.array([3.0, -4.0]), 0.5, l1_ratio=0.5)
    8.0
    """
    return _penalty(params, (_absolute, _square), strength=strength, l1_ratio=l1_ratio)


def project_l1_ball(params: Any, radius: Any = 1.0) -> Any:
    """The nearest parameters whose ``sum(|w|)``, over the whole tree, is at most ``radius``.

    The result has the structure, shapes and float dtypes of ``params``.

    >>> project_l1_ball(np.array([3.0, -1.5, 0.25]), 2.5)
    array([ 2. , -0.5,  0. ])
    """
    params = list(params) if isinstance(params, Iterator) else params
    backend, leaves, settings = _read(params, radius=radius)
    with np.errstate(all="ignore"):
        projected, total = backend.call(_projected, None, leaves, settings["radius"])
    _require_finite(backend, total)
    results = map(backend.placed_like, projected, leaves)

    def replaced(leaf: Any) -> Any:
        x = next(results)
        return x.item() if isinstance(leaf, int | float) and backend.host else x

    return map_leaves(replaced, params)


def _read(params: Any, **settings: Any) -> tuple[Backend, list[Array], dict[str, Any]]:
    """Arrays stay in their own library, even on the CPU, so that it can differentiate them."""
    leaves = leaves_of(params)
    if not leaves:
        raise ValueError("params holds no arrays; pass the model's parameters")
    backend = backend_of({f"leaf {at} of params": x for at, x in enumerate(leaves)} | settings)
    for at, x in enumerate(leaves):
        x = x if library_of(x) else np.asarray(x)
        kind = str(x.dtype).rpartition(".")[2]
        if not kind.startswith(("float", "bfloat", "int", "uint")):
            raise TypeError(f"params must hold real numbers, but a leaf has dtype {kind}")
        leaves[at] = x if library_of(x) or backend.host else backend.asarray(x)
    for name, x in settings.items():
        if (
            (not library_of(x) and np.asarray(x).dtype.kind not in "iuf")
            or getattr(x, "ndim", None)
            or isinstance(x, list | tuple)
        ):
            raise TypeError(f"{name} must be a single number, not {x!r}")
        if not backend_of({name: x}).traced and not _is_valid(name, x):
            wanted = {"l1_ratio": "between 0 and 1", "radius": "at least 0"}
            raise ValueError(f"{name} must be {wanted.get(name, 'finite and at least 0')}, not {x}")
        settings[name] = x if library_of(x) else float(x)
    return backend, leaves, settings


def _is_valid(name: str, x: Any) -> Any:
    return (x >= 0) & (x < inf if name == "strength" else x <= (1 if name == "l1_ratio" else inf))


def _require_finite(backend: Backend, total: Array) -> None:
    with backend.active():
        if not backend_of({"total": total}).traced and not backend.xp.isfinite(total):
            raise ValueError(_NOT_FINITE)


def _absolute(backend: Backend, w: Array) -> Array:
    xp = backend.xp  # The slope of abs at 0 differs between libraries; that of a constant is 0.
    return np.abs(w) if backend.host else xp.where(w == 0, xp.zeros_like(w), xp.abs(w))


def _square(backend: Backend, w: Array) -> Array:
    return w * w


Norm = Callable[[Backend, Array], Array]


def _penalty(params: Any, norms: tuple[Norm, ...], **settings: Any) -> Result:
    backend, leaves, settings = _read(params, **settings)
    with np.errstate(all="ignore"):
        value = backend.call(_weighted_norms, norms, leaves, settings)
    _require_finite(backend, value)
    return float(value) if backend.host else value


def _weighted_norms(
    norms: tuple[Norm, ...], backend: Backend, leaves: list[Array], settings: dict[str, Any]
) -> Array:
    xp = backend.xp

    def of_block(block: Array) -> list[Array]:
        w = xp.astype(block, backend.real, copy=False)
        return [backend.total(norm(backend, w), axis=0) for norm in norms]

    flat = [xp.reshape(x, (-1,)) for x in leaves]
    blocks = [x[span] for x in flat for span in backend.blocks(x.shape[0]) or [slice(0, 0)]]
    few = sum(x.shape[0] for x in flat) < 2**18  # Then threads cost more than they save.
    parts = list(map(of_block, blocks)) if few else backend.map(of_block, blocks)
    first, *second = (sum(x[1:], x[0]) for x in zip(*parts, strict=True))
    if second:
        first = settings["l1_ratio"] * first + (1 - settings["l1_ratio"]) * second[0]
    value = settings["strength"] * first
    if not backend.traced:
        return value
    valid = xp.isfinite(value)
    for name, x in settings.items():
        valid = valid & _is_valid(name, x)
    return value * xp.where(valid, 1.0, nan)


def _projected(
    _: None, backend: Backend, leaves: list[Array], radius: Any
) -> tuple[list[Array], Array]:
    """Every size shrinks by the one amount that leaves a total of ``radius``, but not past 0."""
    xp = backend.xp
    w = xp.concat([xp.astype(xp.reshape(x, (-1,)), backend.real, copy=False) for x in leaves])
    sizes = _absolute(backend, w)
    total = backend.total(sizes, axis=0)
    if w.shape[0] and not (backend.host and not radius < total < inf):
        inside = total <= radius
        # Measured from the largest, so that a small radius is not lost beside large parameters.
        below = sizes - xp.max(sizes)
        room = xp.where(inside, total, xp.zeros_like(total) + radius)
        survives = xp.astype(below >= _cut(backend, below, room), backend.real)
        cut = (backend.total(below * survives, axis=0) - room) / backend.total(survives, axis=0)
        shrunk = xp.sign(w) * xp.maximum((below - cut) * survives, xp.zeros_like(cut)) + 0.0
        w = shrunk if backend.host else xp.where(inside, w, shrunk)
    if backend.traced:
        w = w * xp.where(xp.isfinite(total) & (radius >= 0), 1.0, nan)
    results, start = [], 0
    for x in leaves:
        part = xp.reshape(w[start : (start := start + prod(x.shape))], x.shape)
        results.append(
            xp.astype(part, x.dtype, copy=False) if "float" in backend.dtype_name(x) else part
        )
    return results, total


def _cut(backend: Backend, below: Array, room: Array) -> Array:
    """The level above which the sizes add up to ``room``. It only chooses which of them survive."""
    xp = backend.xp
    if (
        backend.host
    ):  # The largest alone, and all together, each bound it; that spares most sorting.
        ordered = np.sort(below[below >= max(-room, (below.sum() - room) / len(below))])[::-1]
    else:
        ordered = backend.sort(below, descending=True).values
    counts = xp.astype(backend.arange(ordered.shape[0]) + 1, backend.real)
    return xp.max((xp.cumulative_sum(ordered) - room) / counts)

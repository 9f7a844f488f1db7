"""Penalties on a model's parameters, for an objective ``loss + penalty``, and the L1 constraint.

``params`` is an array, or arrays nested in dicts, lists and tuples, or any pytree. Every entry
counts, so leave out what should go free, such as biases. All four functions are differentiable.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate
from math import inf, isfinite, nan, prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._typing import Array, Result
from .backends import Backend, backend_of, library_of
from .backends.trees import flatten

_FEW_TO_JOIN = 2**15  # Up to here, copying the leaves into one is quicker than visiting each.
_FEW_FOR_THREADS = 2**20  # Up to here, threads cost more than they save.

Norm: TypeAlias = Callable[[Backend, Array], Array]


class _Range(NamedTuple):
    wanted: str
    holds: Callable[[Any], Any]
    """Of a number, or of a traced one."""


_RANGES = {
    "strength": _Range("finite and at least 0", lambda x: (x >= 0) & (x < inf)),
    "l1_ratio": _Range("between 0 and 1", lambda x: (x >= 0) & (x <= 1)),
    "radius": _Range("at least 0", lambda x: x >= 0),
}


def l1_penalty(params: Any, strength: Any = 1.0) -> Result:
    """``strength * sum(|w|)``, as in the lasso. Its gradient is 0 where ``w`` is 0.

    Args:
        params: An array, or any nest of dicts, lists and tuples of arrays.
        strength: The factor of the whole penalty.

    >>> l1_penalty({"kernel": np.array([3.0, -4.0]), "scale": np.array(1.0)}, 0.5)
    4.0
    """
    return _penalty(params, (_absolute,), strength=strength)


def l2_penalty(params: Any, strength: Any = 1.0) -> Result:
    """``strength * sum(w**2)``, as in ridge regression. There is no factor of a half.

    Args:
        params: An array, or any nest of dicts, lists and tuples of arrays.
        strength: The factor of the whole penalty.

    >>> l2_penalty(np.array([3.0, -4.0]), 0.5)
    12.5
    """
    return _penalty(params, (_square,), strength=strength)


def elastic_net_penalty(params: Any, strength: Any = 1.0, l1_ratio: Any = 0.5) -> Result:
    """``l1_ratio * l1_penalty + (1 - l1_ratio) * l2_penalty``, both at this ``strength``.

    Args:
        params: An array, or any nest of dicts, lists and tuples of arrays.
        strength: The factor of the whole penalty.
        l1_ratio: The share of the L1 penalty, from 0 to 1.

    >>> elastic_net_penalty(np.array([3.0, -4.0]), 0.5, l1_ratio=0.5)
    8.0
    """
    return _penalty(params, (_absolute, _square), strength=strength, l1_ratio=l1_ratio)


def project_l1_ball(params: Any, radius: Any = 1.0) -> Any:
    """The nearest parameters whose ``sum(|w|)``, over the whole tree, is at most ``radius``.

    The result has the structure, shapes and float dtypes of ``params``.

    Args:
        params: An array, or any nest of dicts, lists and tuples of arrays.
        radius: The largest ``sum(|w|)`` to allow.

    >>> project_l1_ball(np.array([3.0, -1.5, 0.25]), 2.5)
    array([ 2. , -0.5,  0. ])
    """
    given, rebuild = flatten(params)
    backend, leaves, settings = _read(given, {"radius": radius})
    with np.errstate(all="ignore"), backend.active():
        projected, total = backend.call(_projected, None, leaves, settings["radius"])
    _require_finite(backend, total)
    return rebuild(
        x.item() if backend.host and isinstance(leaf, int | float) else x
        for leaf, x in zip(given, map(backend.placed_like, projected, leaves), strict=True)
    )


# Reading the arguments


def _read(
    leaves: list[Any], settings: Mapping[str, Any]
) -> tuple[Backend, list[Array], dict[str, Any]]:
    """Arrays stay in their own library, even on the CPU, so that it can differentiate them."""
    if not leaves:
        raise ValueError("params holds no arrays; pass the model's parameters")
    named = {f"leaf {at} of params": x for at, x in enumerate(leaves) if library_of(x)}
    backend = backend_of({**named, **settings})
    arrays = [_leaf(backend, x) for x in leaves]
    return backend, arrays, {name: _setting(name, x) for name, x in settings.items()}


def _leaf(backend: Backend, x: Any) -> Array:
    on_host = backend.host or library_of(x) is None
    x = np.asarray(x) if on_host else x
    _require_real(x.dtype)
    return backend.asarray(x) if on_host and not backend.host else x


@lru_cache(typed=True)  # The dtypes of two libraries must not be compared.
def _require_real(dtype: Any) -> None:
    name = str(dtype).rpartition(".")[2]
    if not name.startswith(("float", "bfloat", "int", "uint")):
        raise TypeError(f"params must hold real numbers, but a leaf has dtype {name}")


def _setting(name: str, x: Any) -> Any:
    on_host = library_of(x) is None
    array = np.asarray(x) if on_host else x
    if array.ndim or (on_host and array.dtype.kind not in "iuf"):
        raise TypeError(f"{name} must be a single number, not {x!r}")
    if (on_host or not backend_of({name: x}).traced) and not _RANGES[name].holds(x):
        raise ValueError(f"{name} must be {_RANGES[name].wanted}, not {x}")
    return float(x) if on_host else x


def _require_finite(backend: Backend, total: Array) -> None:
    if backend.host:
        finite = isfinite(total)
    else:
        with backend.active():
            finite = backend_of({"total": total}).traced or bool(backend.xp.isfinite(total))
    if not finite:
        raise ValueError(
            "params holds NaN or infinity, or is too large to add up; check the last update"
        )


def _nan_unless_valid(
    backend: Backend, x: Array, total: Array, settings: Mapping[str, Any]
) -> Array:
    """Under a trace, where nothing can be raised. As a factor, NaN spoils the gradient too."""
    if not backend.traced:
        return x
    valid = backend.xp.isfinite(total)
    for name, setting in settings.items():
        valid = valid & _RANGES[name].holds(setting)
    return x * backend.xp.where(valid, 1.0, nan)


# Penalties


def _real(backend: Backend, w: Array) -> Array:
    return backend.xp.astype(w, backend.real, copy=False)


def _absolute(backend: Backend, w: Array) -> Array:
    if backend.host:
        return np.abs(w, dtype=backend.real)
    xp, w = backend.xp, _real(backend, w)
    # The slope of abs at 0 differs between libraries; that of a constant is 0.
    return xp.where(w == 0, xp.zeros_like(w), xp.abs(w))


def _square(backend: Backend, w: Array) -> Array:
    w = _real(backend, w)
    return w * w


def _penalty(params: Any, norms: tuple[Norm, ...], **settings: Any) -> Result:
    leaves, _ = flatten(params)
    backend, leaves, settings = _read(leaves, settings)
    with np.errstate(all="ignore"), backend.active():
        value = backend.call(_weighted_norms, norms, leaves, settings)
    _require_finite(backend, value)
    return float(value) if backend.host else value


def _weighted_norms(
    norms: tuple[Norm, ...], backend: Backend, leaves: list[Array], settings: dict[str, Any]
) -> Array:
    totals = _totals(backend, norms, leaves)
    if (ratio := settings.get("l1_ratio")) is None:
        value = settings["strength"] * totals[0]
    else:
        value = settings["strength"] * (ratio * totals[0] + (1 - ratio) * totals[1])
    return _nan_unless_valid(backend, value, value, settings)


def _totals(backend: Backend, norms: tuple[Norm, ...], leaves: list[Array]) -> list[Array]:
    """Of each norm's terms, over all the leaves."""
    xp, size = backend.xp, sum(prod(x.shape) for x in leaves)

    def of_block(w: Array) -> list[Array]:
        return [backend.total(norm(backend, w), axis=0) for norm in norms]

    if backend.host and size <= _FEW_TO_JOIN:
        return of_block(np.concatenate(leaves, axis=None, dtype=backend.real))
    flat = [xp.reshape(x, (-1,)) for x in leaves]
    blocks = [x[span] for x in flat for span in backend.blocks(x.shape[0])]
    parts = map(of_block, blocks) if size <= _FEW_FOR_THREADS else backend.map(of_block, blocks)
    return [sum(others, first) for first, *others in zip(*parts, strict=True)]


# The projection


def _projected(
    _: None, backend: Backend, leaves: list[Array], radius: Any
) -> tuple[list[Array], Array]:
    """The projected leaves, and the total size of those that were given."""
    xp = backend.xp
    w = xp.concat([_real(backend, xp.reshape(x, (-1,))) for x in leaves])
    sizes = _absolute(backend, w)
    total = backend.total(sizes, axis=0)
    if backend.host:
        w = _shrunk(backend, w, sizes, radius) if radius < total < inf else w
    elif w.shape[0]:
        inside = total <= radius
        room = xp.where(inside, total, xp.zeros_like(total) + radius)
        w = xp.where(inside, w, _shrunk(backend, w, sizes, room))
    w = _nan_unless_valid(backend, w, total, {"radius": radius})
    return _dealt_back(backend, w, leaves), total


def _shrunk(backend: Backend, w: Array, sizes: Array, room: Array) -> Array:
    """Every size shrinks by the one amount that leaves a total of ``room``, but not past 0."""
    xp = backend.xp
    # Measured from the largest, so that a small radius is not lost beside large parameters.
    below = sizes - xp.max(sizes)
    survives = xp.astype(below >= _rough_cut(backend, below, room), backend.real)
    cut = (backend.total(below * survives, axis=0) - room) / backend.total(survives, axis=0)
    left = xp.maximum((below - cut) * survives, xp.zeros_like(cut))
    return xp.sign(w) * left + 0.0  # Adding 0 turns -0.0 into 0.0.


def _rough_cut(backend: Backend, below: Array, room: Array) -> Array:
    """The level above which the sizes add up to ``room``. It only chooses which of them survive."""
    xp = backend.xp
    if backend.host:
        # The largest alone, and all together, each bound the level; that spares most sorting.
        bound = max(-room, (below.sum() - room) / len(below))
        ordered = np.sort(below[below >= bound])[::-1]
    else:
        ordered = backend.sort(below, descending=True).values
    counts = xp.astype(backend.arange(ordered.shape[0]) + 1, backend.real)
    return xp.max((xp.cumulative_sum(ordered) - room) / counts)


def _dealt_back(backend: Backend, w: Array, leaves: list[Array]) -> list[Array]:
    """A flat array in the shapes of the leaves, and in their dtypes where those are floats."""
    xp, parts = backend.xp, []
    for leaf, end in zip(leaves, accumulate(prod(x.shape) for x in leaves), strict=True):
        part = xp.reshape(w[end - prod(leaf.shape) : end], leaf.shape)
        is_float = "float" in backend.dtype_name(leaf)
        parts.append(xp.astype(part, leaf.dtype, copy=False) if is_float else part)
    return parts

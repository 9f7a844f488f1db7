"""What it takes for one piece of code to run on Auto, Explicit and Manual mesh axes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec

from ..._typing import Array


def _mesh_of(arrays: Any) -> Any:
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arrays))
    return next((mesh for mesh in meshes if not mesh.empty), None)


def is_partitioned(arrays: Any) -> bool:
    """Whether the compiler will split work on these arrays between devices."""
    meshes = (_mesh_of(arrays), jax.sharding.get_abstract_mesh())
    return any(mesh is not None and mesh.auto_axes for mesh in meshes)


def on_one_cpu(arrays: Any) -> bool:
    return jax.default_backend() == "cpu" and not is_partitioned(arrays)


def automatic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets the compiler partition ``function``: Explicit axes refuse sorts and scatters."""

    def arraymetrics(*arrays: Any) -> Any:  # Profiles and jaxprs show this name.
        mesh = _mesh_of(arrays)
        if mesh is None or not mesh.explicit_axes:
            return function(*arrays)
        with jax.sharding.use_abstract_mesh(mesh):
            axes, whole = mesh.explicit_axes, PartitionSpec()
            return jax.sharding.auto_axes(function, axes=axes, out_sharding=whole)(*arrays)

    return arraymetrics


def _varying_axes(x: Array) -> set[Any]:
    return set(jax.typeof(x).manual_axis_type.varying)


def typed_like(x: Array, arrays: Sequence[Array]) -> Array:
    """``x``, varying over the manual axes that the arrays do, as a ``scan`` carry must."""
    axes = set().union(*map(_varying_axes, arrays))
    axes = axes or set(jax.sharding.get_abstract_mesh().manual_axes)
    return lax.pcast(x, tuple(axes), to="varying") if axes else x


def gather(x: Array, axis_name: Any) -> Array:
    """Like ``all_gather``, but ``shard_map`` knows the result to be the same on every device."""
    devices = lax.axis_size(axis_name)
    mine = (jnp.arange(devices) == lax.axis_index(axis_name)).reshape(-1, *[1] * x.ndim)
    padded = jnp.where(mine, x, jnp.zeros((), x.dtype))
    return lax.psum(padded, axis_name).astype(x.dtype)

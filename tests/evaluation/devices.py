"""Arrays that take the path of a device, even where there is none."""


def on_device(lib, x):
    """Under JAX, spread over two devices: NumPy would do the work for an array on one CPU."""
    if not lib.is_jax or lib.on_gpu:
        return lib.array(x)
    import jax

    mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices()[:2])
    return jax.device_put(lib.array(x), jax.NamedSharding(mesh, jax.P("rows")))

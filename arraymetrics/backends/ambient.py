"""Settings that a caller has made for a whole library, and that some work must step out of."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def outside_any_mesh() -> Iterator[None]:
    """For work on one device: under ``jax.set_mesh``, every operation wants all of the mesh."""
    jax = sys.modules.get("jax")
    if jax is None or jax.sharding.get_abstract_mesh().empty:
        yield
    else:
        with jax.set_mesh(None):
            yield

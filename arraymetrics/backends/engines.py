"""Which engine runs programs on the CPU."""

import os
from functools import cache
from importlib import import_module
from typing import Literal

from .numpy import Engine, NumPyBackend

SETTING = "ARRAYMETRICS_ENGINE"


def set_engine(name: Literal["numpy", "numba"]) -> None:
    """Chooses how this process computes metrics of arrays in host memory.

    Args:
        name: ``"numpy"``, the default; or ``"numba"``, which compiles each kind of call to one
            pass over the rows, and needs the ``numba`` extra. The environment variable
            ``ARRAYMETRICS_ENGINE`` makes the same choice, also for the processes that this starts.

    Returns:
        Nothing.

    >>> set_engine("numpy")
    """
    if name not in ("numpy", "numba"):
        raise ValueError(f"the engine must be 'numpy' or 'numba', not {name!r}")
    if name == "numba":
        _numba()
    _choose(name)


def _choose(name: str) -> None:
    NumPyBackend.engine = (
        None if name == "numpy" else staticmethod(_numba if name == "numba" else _unknown)
    )


@cache
def _numba() -> Engine:
    try:
        return import_module(".numba", __package__).ENGINE
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the numba engine needs {error.name}, which the numba extra installs. In a clone of "
            'arraymetrics, run: pip install ".[numba]"'
        ) from error


def _unknown() -> Engine:
    raise ValueError(f"{SETTING} must be 'numpy' or 'numba', not {os.environ.get(SETTING)!r}")


_choose(os.environ.get(SETTING) or "numpy")  # An engine is loaded by the first call that needs it.

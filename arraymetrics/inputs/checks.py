"""Checks on options, made once when a metric is planned."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any


def one_of(name: str, value: Any, allowed: Sequence[Any]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def number(name: str, value: Any, wanted: str, test: Callable[[Any], bool]) -> None:
    if not (isinstance(value, Real) and test(value)):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def integer(name: str, value: Any, least: int, most: int | None = None) -> None:
    wanted = f"an integer of at least {least}" + ("" if most is None else f" and at most {most:,}")
    number(name, value, wanted, lambda x: x % 1 == 0 and least <= x <= (most or x))
    number(name, value, wanted, lambda x: isinstance(x, Integral))

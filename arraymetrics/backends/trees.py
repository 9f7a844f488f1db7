"""Nested containers of arrays, such as a model's parameters."""

import sys
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np


def flatten(tree: Any) -> tuple[list[Any], Callable[[Iterable[Any]], Any]]:
    """The leaves, and a function that puts others in their places. ``None`` is not a leaf."""
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    tree = _mapped(note, tree)  # Iterators can be read only once; in this copy they are lists.

    def rebuild(others: Iterable[Any]) -> Any:
        remaining = iter(others)
        return _mapped(lambda _: next(remaining), tree)

    return leaves, rebuild


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, np.ndarray):
        return function(tree)
    if tree is None:
        return None
    if type(tree) is dict:
        return {key: _mapped(function, x) for key, x in tree.items()}
    if isinstance(tree, tuple):
        items = (_mapped(function, x) for x in tree)
        return tree._make(items) if hasattr(tree, "_make") else tuple(items)
    if isinstance(tree, list | Iterator):
        return [_mapped(function, x) for x in tree]
    jax = sys.modules.get("jax")  # Flax and others register their containers there.
    if jax is not None and not jax.tree_util.all_leaves([tree]):
        return jax.tree.map(function, tree)
    if isinstance(tree, dict):
        rebuilt = copy(tree)
        rebuilt.update(_mapped(function, dict(tree)))
        return rebuilt
    return function(tree)

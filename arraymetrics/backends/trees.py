"""Nested containers of arrays, such as a model's parameters."""

import sys
from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same structure, with ``function`` of each leaf. ``None`` is not a leaf."""
    if tree is None:
        return None
    if type(tree) is dict:
        return {key: map_leaves(function, x) for key, x in tree.items()}
    if isinstance(tree, list | tuple | Iterator):
        items = [map_leaves(function, x) for x in tree]
        if isinstance(tree, tuple):
            return tree._make(items) if hasattr(tree, "_make") else tuple(items)
        return items
    if "jax" in sys.modules:  # Flax and others register their containers there.
        return sys.modules["jax"].tree.map(function, tree)
    if isinstance(tree, dict):
        rebuilt = tree.copy()
        rebuilt.update(map_leaves(function, dict(tree)))
        return rebuilt
    return function(tree)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []

    def note(leaf: Any) -> Any:
        leaves.append(leaf)
        return leaf

    map_leaves(note, tree)
    return leaves

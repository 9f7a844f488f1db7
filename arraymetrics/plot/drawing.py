"""What every plot needs: axes, and text that stays text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from ..core.flatten import on_host

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
UNIT = (-0.02, 1.02)


def axes_or_new(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def names_for(classes: Sequence[Any], class_names: Sequence[str] | None) -> list[str]:
    names = classes if class_names is None else on_host(class_names).tolist()
    if len(names) != len(classes):
        raise ValueError(
            f"class_names has {len(names)} names, but there are {len(classes)} classes"
        )
    return [literal(name) for name in names]


def literal(text: object) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


_labelled: WeakSet[Artist] = WeakSet()


def add_to_legend(ax: Axes, artist: Artist, place: Any, size: str | None = None) -> None:
    """Matplotlib would leave out an artist whose label starts with an underscore."""
    _labelled.add(artist)
    usual = ax.get_legend_handles_labels()[0]
    handles = [x for x in ax.get_children() if x in _labelled or x in usual]
    handles += [x for x in usual if x not in handles]
    legend = ax.legend(handles, ["."] * len(handles), loc=place, fontsize=size)
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set_text(handle.get_label())

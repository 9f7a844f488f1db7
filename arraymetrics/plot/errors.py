"""Residuals, and the parts of a model's error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._typing import ArrayLike
from ..core.flatten import on_host
from ..evaluation.bias_variance import BiasVariance
from ..inputs.batch import read_batch
from ..inputs.task import Task
from ..metrics import regression
from .drawing import GUIDE, add_to_legend, axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TERMS: dict[str, dict[str, Any]] = {
    "total": {"color": "black", "marker": "o"},
    "bias_squared": {"marker": "."},
    "variance": {"marker": "."},
    "noise": GUIDE,
}


def residuals(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    **options: Any,
) -> Axes:
    """Truth minus prediction, against the prediction. A trend or a funnel is a fault of the model.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        ax: The Matplotlib axes to draw on; by default new ones.
        label: The name in the legend.
        **options: ``sample_weight`` and ``mask``.

    Returns:
        The axes.

    >>> residuals([250, 300, 210], [260, 295, 225]).get_xlabel()
    'Prediction'
    """
    error = on_host(regression.residuals(y_true, y_pred, **options)).ravel()
    kept = ~np.isnan(error)
    as_read = read_batch({"y_true": y_true, "y_pred": y_pred}, Task()).arrays["y_pred"]
    predicted, count = on_host(as_read).ravel()[kept].astype(np.float64), np.count_nonzero(kept)
    ax = axes_or_new(ax)
    points = ax.scatter(
        predicted,
        error[kept],
        s=14 if count < 2000 else 4,
        alpha=float(np.clip(20 / count**0.5, 0.05, 0.7)),
        linewidths=0,
        rasterized=bool(count > 10_000),
        label=None if label is None else literal(label),
    )
    ax.axhline(0, **GUIDE)
    ax.set(xlabel="Prediction", ylabel="Residual (truth minus prediction)")
    if label is not None:
        add_to_legend(ax, points, "upper left")
    return ax


def bias_variance(
    complexity: ArrayLike,
    results: Sequence[BiasVariance],
    *,
    ax: Axes | None = None,
    xlabel: str = "Model complexity",
) -> Axes:
    """The terms of several decompositions, against the complexity of each one's model.

    Args:
        complexity: A number for each model, such as its depth.
        results: What ``bias_variance`` gave for each.
        ax: The Matplotlib axes to draw on; by default new ones.
        xlabel: The title of the horizontal axis.

    Returns:
        The axes.

    >>> results = [arraymetrics.bias_variance([0], [[d], [-d]]) for d in (1, 2)]
    >>> bias_variance([1, 2], results).get_ylabel()
    'Mean loss'
    """
    complexity, results = on_host(complexity), list(results)
    if not results or not all(isinstance(x, BiasVariance) for x in results):
        raise TypeError("results must be a list of what arraymetrics.bias_variance returns")
    if complexity.shape != (len(results),):
        raise ValueError(f"complexity has shape {complexity.shape}, for {len(results)} results")
    names = {"total": "total", "bias_squared": "bias²", "variance": "variance", "noise": "noise"}
    if any(x.bias_includes_noise for x in results):
        if not all(x.bias_includes_noise for x in results):
            raise ValueError("only some results know the noise; give it to all of them, or to none")
        names["bias_squared"] = f"bias² + {names.pop('noise')}"
    ax = axes_or_new(ax)
    for term, name in names.items():
        ax.plot(complexity, [float(getattr(x, term)) for x in results], label=name, **_TERMS[term])
    ax.set(xlabel=literal(xlabel), ylabel="Mean loss")
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top + 0.12 * (top - bottom))  # Room for the legend.
    ax.legend(loc="upper center", ncols=4, fontsize=8)
    return ax

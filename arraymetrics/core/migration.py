"""Brings a saved state of format 1, from release 0.1.0, up to date."""

import re
from typing import Any

import numpy as np

from .._typing import Array
from ..inputs.schema import SCORES
from .state import Key
from .state_layout import StateLayout
from .stream import Stream

# Counts that only raise an error or a warning. The old rows are taken to have given no cause.
_NEW_COUNTS = ("small ", "any(", "softness ", "highest label ", "lowest label ")

_ERROR, _LABELS = "(y_true - y_pred)", "(labels of y_true {} labels of y_pred)"
_CAPPED = f"minimum(maximum({_ERROR}, -\\1), \\1)"
_SIZE = "(abs(y_true) + abs(y_pred))"
_RENAMED = [
    ("absolute error", f"sum(abs({_ERROR}))"),
    ("squared error", f"sum({_ERROR} ** 2)"),
    ("squared log error", "sum((log1p(y_true) - log1p(y_pred)) ** 2)"),
    ("relative error", f"sum((abs({_ERROR}) / maximum(abs(y_true), {2.0**-52})))"),
    ("error over the sum of sizes", f"sum((abs({_ERROR}) / ({_SIZE} + ({_SIZE} == 0.0))))"),
    ("huber loss at (.*)", f"sum(({_CAPPED} * ({_ERROR} - (0.5 * {_CAPPED}))))"),
    ("largest error", f"max(abs({_ERROR}))"),
    ("positive errors", f"sum(maximum({_ERROR}, 0.0))"),
    ("negative errors", f"sum((maximum({_ERROR}, 0.0) - {_ERROR}))"),
    ("spread of the errors", f"squares about the mean of {_ERROR}"),
    ("right rows", f"sum({_LABELS.format('==')})"),
    ("right rows", f"sum(logical_not(any(logical_not({_LABELS.format('==')}), -1)))"),
    ("wrong rows", f"sum({_LABELS.format('!=')})"),
    ("wrong rows", f"sum(any({_LABELS.format('!=')}, -1))"),
    ("wrong labels", f"sum({_LABELS.format('!=')})"),
]
"""Old names, as patterns, and new ones. Of two that give the same new name, the later holds."""

_NEW_OPTIONS = {"pos_label": None, "queries": None, "gain": "linear", "no_relevant": "zero"}
"""Options that some metrics have gained, and what they then did."""

_RATIOS = {
    "precision_score": "precision",
    "recall_score": "recall",
    "specificity_score": "specificity",
    "negative_predictive_value": "negative predictive value",
    "jaccard_score": "Jaccard",
}
_SPECIAL_CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "f1_score": ("fbeta_score", {"beta": 1}),
    "mean_squared_error": ("mean_squared_error", {"root": 0}),
    "root_mean_squared_error": ("mean_squared_error", {"root": 1}),
    "mean_squared_log_error": ("mean_squared_log_error", {"root": 0}),
    "root_mean_squared_log_error": ("mean_squared_log_error", {"root": 1}),
    "mean_poisson_deviance": ("mean_tweedie_deviance", {"power": 1}),
    "mean_gamma_deviance": ("mean_tweedie_deviance", {"power": 2}),
    "d2_absolute_error_score": ("d2_pinball_score", {"alpha": 0.5}),
    **{name: ("count_ratio", {"ratio": ratio}) for name, ratio in _RATIOS.items()},
}
"""Metrics that were described as another with some options."""


def description(header: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """The saved set as it would be described now, if it means what this stream's set does."""
    saved, new = dict(header["set"]), stream.description
    saved |= {name: new[name] for name in ("class_axis", "ignore_index", "labels") if name in new}
    if new.get("multilabel"):
        saved["multilabel"] = new["multilabel"]
    widths = Key.parsed(f",{header.get('rows', '')}").widths
    has_columns = any(width for name, width in widths if name in SCORES)
    for key, metric in stream.metrics.items():
        old_name, old = saved["metrics"].get(str(key), (None, {}))
        name, options = _as_once_described(*new["metrics"][str(key)])
        if metric.definition.reads != "labels" and "labels" in old:
            # Rows that are kept can be read anew. Other columns were in sorted order.
            is_free = metric.keeps_rows and old["labels"] is None
            old["labels"] = (
                options["labels"] if is_free else old["labels"] and sorted(old["labels"])
            )
        if "calibration" in name and has_columns:
            old["pos_label"] = None  # It had no effect.
        if "spelt" in old:
            spelt = old.pop("spelt")
            old["target_names"] = old["target_names"] or spelt
        for option in options.keys() & _NEW_OPTIONS.keys():
            old.setdefault(option, _NEW_OPTIONS[option])
        if (old_name, old) == (name, options):
            saved["metrics"][str(key)] = new["metrics"][str(key)]
    return saved


def _as_once_described(name: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    name, implied = _SPECIAL_CASES.get(name, (name, {}))
    options = {key: x for key, x in options.items() if key != "ignore_ties"} | implied
    if options.pop("samplewise", False):
        name = "row_confusion_matrices"
    if "warn_for" in options:
        options["warn_for"] = sorted(options["warn_for"])
    return f"quantile_{name}" if options.get("strategy") == "quantile" else name, options


def statistics(saved: dict[str, Array], layout: StateLayout) -> dict[str, Array]:
    """The saved statistics, and those of the layout that follow from them."""
    result, schema = dict(saved), layout.plan.schema
    for old, new in _RENAMED:
        matches = (re.fullmatch(old, name) for name in saved)
        result |= {match.expand(new): saved[match[0]] for match in matches if match}
    for name, x in saved.items():
        if matrix := re.fullmatch(r"(weight|rows) in the matrix of (.*)", name):
            result |= _misses_and_hits(x.sum(0), *matrix.groups())
        if bins := re.fullmatch(r"(.* uniform bins for .*) with .* positive", name):
            result.setdefault(bins[1], x)
    for statistic in (x for x in layout.statistics if re.match(r"top (?!1 )\d+ hits", x.name)):
        result.setdefault(statistic.name, saved["weight"])  # Of two classes, every row is a hit.
    result["rows that are not one-hot"] = saved["rows"]  # They were read as multilabel.
    result["rows with text labels"] = saved["rows"] * (schema.names is not None)
    for statistic in layout.statistics:
        if statistic.name.startswith(_NEW_COUNTS):
            result.setdefault(statistic.name, np.zeros((2, *statistic.shape)))
    return result


def _misses_and_hits(matrix: Array, counted: str, classes: str) -> dict[str, Array]:
    """Many groups of a few classes once had a matrix each."""
    hits = matrix.diagonal(0, -2, -1)
    errors = matrix * ~np.eye(matrix.shape[-1], dtype=bool)
    tables = {}
    for side, axis in (("truth", -1), ("prediction", -2)):
        table = np.stack([errors.sum(axis), hits], axis=-1)
        high = table.astype(np.float32).astype(np.float64)
        tables[f"{counted} in the misses and hits by {side} of {classes}"] = np.stack(
            [high, table - high]
        )
    return tables

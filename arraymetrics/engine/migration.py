"""Brings a saved state of format 1, from release 0.1.0, up to date."""

import re
from typing import Any

import numpy as np

from .._typing import Array
from ..inputs.schema import SCORES
from .packing import Packing
from .stream import Stream

# Counts that only raise an error or a warning. The old rows are taken to have given no cause.
_NEW_COUNTS = ("small ", "targets of 0", "softness ", "highest label ", "lowest label ")


def description(header: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """The saved set, with the options that must now be given to mean what it meant."""
    saved, new = dict(header["set"]), stream.description
    saved |= {name: new[name] for name in ("class_axis", "ignore_index", "labels") if name in new}
    if new.get("multilabel"):
        saved["multilabel"] = new["multilabel"]
    widths = dict(part.split("=") for part in header.get("rows", "").split(",") if "=" in part)
    has_columns = any(widths.get(name, "0") != "0" for name in SCORES)
    for name, metric in stream.metrics.items():
        definition, options = saved["metrics"].get(str(name), (None, {}))
        if metric.definition.reads != "labels" and "labels" in options:
            # Rows that are kept can be read anew. Other columns were in sorted order.
            asked = new["metrics"][str(name)][1]["labels"]
            is_free = metric.keeps_rows and options["labels"] is None
            options["labels"] = (
                asked if is_free else options["labels"] and sorted(options["labels"])
            )
        if "calibration" in str(definition) and has_columns:
            options["pos_label"] = None  # It had no effect.
    return saved


def statistics(saved: dict[str, Array], packing: Packing) -> dict[str, Array]:
    """The saved statistics, and those of the packing that follow from them."""
    result, schema = dict(saved), packing.plan.schema
    for name, x in saved.items():
        if matrix := re.fullmatch(r"(weight|rows) in the matrix of (.*)", name):
            result |= _misses_and_hits(x.sum(0), *matrix.groups())
        if bins := re.fullmatch(r"(.* uniform bins for .*) with .* positive", name):
            result.setdefault(bins[1], x)
    result["rows that are not one-hot"] = saved["rows"]  # They were read as multilabel.
    result["rows with text labels"] = saved["rows"] * (schema.names is not None)
    for slot in packing.slots:
        if slot.name.startswith(_NEW_COUNTS):
            result.setdefault(slot.name, np.zeros((2, *slot.shape)))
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

"""States in ``.npz`` files.

Format 1 has a JSON ``header``, a float64 (high, low) pair of arrays for each named statistic, and
the kept rows. It says nothing of how a state is packed in memory, which is free to change.
"""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend, backend_of
from . import kept
from .stream import State, Stream

FORMAT_VERSION = 1


def save(stream: Stream, state: State | None, path: str | os.PathLike[str]) -> None:
    header = {"format": FORMAT_VERSION, "set": json.loads(stream.description)}
    arrays: dict[str, Array] = {}
    if state is not None:
        key, packed, rows = stream.opened(state)
        packing, packed = stream.packing(key), _on_host(packed).astype(np.float64)
        header |= {"rows": key.partition(",")[2], "statistics": [s.name for s in packing.slots]}
        for number, slot in enumerate(packing.slots):
            arrays[f"statistic {number}"] = packing.read(NUMPY, packed, slot)
        if chunks := [{name: _on_host(x) for name, x in chunk.items()} for chunk in rows]:
            arrays |= {f"kept {name}": x for name, x in kept.joined(NUMPY, chunks).items()}
    if any(x.dtype.kind == "O" for x in arrays.values()):
        raise TypeError("kept labels can be saved only if they are text or 64-bit numbers")
    _write(Path(path), {"header": np.array(json.dumps(header)), **arrays})


def load(stream: Stream, path: str | os.PathLike[str], home: Backend) -> State | None:
    header, arrays = _read(path)
    saved = json.dumps(header["set"], sort_keys=True)
    if saved != stream.description:
        raise ValueError(
            f"{path} holds the state of a differently configured MetricSet.\n"
            f"  saved: {saved}\n  this:  {stream.description}"
        )
    if "rows" not in header:
        return None
    key, real = f"{stream.fingerprint},{header['rows']}", f"float{home.bits}"
    by_name = {name: arrays[f"statistic {n}"] for n, name in enumerate(header["statistics"])}
    statistics = [by_name[slot.name].reshape(2, -1) for slot in stream.packing(key).slots]
    totals = {key: home.adopt(np.concat(statistics, axis=1).astype(real))}

    chunk = {n.removeprefix("kept "): x for n, x in arrays.items() if n.startswith("kept ")}
    if not chunk:
        return State(totals, ())
    if home is not NUMPY and chunk["y_true"].dtype.kind in "US":
        raise ValueError(f"{path} has kept text labels, so it can be loaded only with NumPy")
    if stream.capacity:
        chunk |= {name: x.astype(real) for name, x in chunk.items() if x.dtype.kind == "f"}
    return State(totals, (kept.stored(home, chunk),))


def _on_host(x: Array) -> Array:
    x = backend_of({"the state": x}).to_host(x)
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else np.asarray(x)


def _write(path: Path, arrays: dict[str, Array]) -> None:
    """Whatever goes wrong, the path holds either the old file or the whole new one."""
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with unfinished.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    with open(path, "rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays["header"].item())
            version = header["format"]
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a saved state") from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            "this release reads. Upgrade arraymetrics"
        )
    return header, arrays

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
    arrays: dict[str, Any] = {}
    if state is not None:
        key, packed, rows = stream.opened(state)
        packing, packed = stream.packing(key, NUMPY), _on_host(packed).astype(np.float64)
        header |= {"rows": key.partition(",")[2], "statistics": [s.name for s in packing.slots]}
        for number, slot in enumerate(packing.slots):
            arrays[f"statistic {number}"] = packing.read(NUMPY, packed, slot)
        chunks = [{name: _on_host(x) for name, x in chunk.items()} for chunk in rows]
        if chunks:
            arrays |= {f"kept {name}": x for name, x in kept.joined(NUMPY, chunks)[1].items()}
    path = Path(path)
    unfinished = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with unfinished.open("xb") as file:
            np.savez(
                file,
                header=np.array(json.dumps(header)),
                **{n: _plain(x) for n, x in arrays.items()},
            )
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _on_host(x: Array) -> Array:
    x = backend_of({"the state": x}).to_host(x)
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else np.asarray(x)


def _plain(x: Array) -> Array:
    if x.dtype.kind == "O":
        raise TypeError("kept labels can be saved only if they are text or 64-bit numbers")
    return x


def load(stream: Stream, path: str | os.PathLike[str], home: Backend) -> State | None:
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
    saved = json.dumps(header["set"], sort_keys=True)
    if saved != stream.description:
        raise ValueError(
            f"{path} holds the state of a differently configured MetricSet.\n"
            f"  saved: {saved}\n  this:  {stream.description}"
        )
    if "rows" not in header:
        return None
    key = f"{stream.fingerprint},{header['rows']}"
    by_name = {name: arrays[f"statistic {n}"] for n, name in enumerate(header["statistics"])}
    packed = np.concat(
        [by_name[s.name].reshape(2, -1) for s in stream.packing(key, NUMPY).slots], 1
    )
    chunk = {n.removeprefix("kept "): x for n, x in arrays.items() if n.startswith("kept ")}
    if home is not NUMPY and chunk and chunk["y_true"].dtype.kind in "US":
        raise ValueError(f"{path} has kept text labels, so it can be loaded only with NumPy")
    if stream.capacity:
        chunk = {
            n: x.astype(f"float{home.bits}") if x.dtype.kind == "f" else x for n, x in chunk.items()
        }
    rows = (kept.stored(home, chunk),) if chunk else ()
    return State({key: home.adopt(packed.astype(f"float{home.bits}"))}, rows)

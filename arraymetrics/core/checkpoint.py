"""States in ``.npz`` files.

A file has a JSON ``header``, a float64 (high, low) pair of arrays for each named statistic, and the
kept rows; a set of several parts has those for each. It says nothing of how a state is packed in
memory, which is free to change.
"""

import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array
from ..backends import NUMPY, Backend, backend_of
from ..statistics import double_float
from . import migration, row_buffer
from .parts import Parts, joined
from .state import Key, State
from .state_layout import StateLayout
from .stream import Stream

FORMAT_VERSION = 2


def save(parts: Parts, state: State | None, path: str | os.PathLike[str]) -> None:
    headers = []
    arrays: dict[str, Array] = {}
    for number, own in enumerate(parts.split(state)):
        header, of_part = _contents(parts.streams[number], own)
        headers.append(header)
        arrays |= {_prefix(number) + name: x for name, x in of_part.items()}
    if any(x.dtype.kind == "O" for x in arrays.values()):
        raise TypeError("kept labels can be saved only if they are text or 64-bit numbers")
    header = {"format": FORMAT_VERSION, **headers[0], "further parts": headers[1:]}
    _write(Path(path), {"header": np.array(json.dumps(header)), **arrays})


def load(
    parts_for: Callable[[Collection[str]], Parts],
    path: str | os.PathLike[str],
    output_backend: Backend,
) -> State | None:
    """``parts_for`` gives the set's metrics as they read data of some names."""
    header, arrays = _read(path)
    headers = [
        header,
        *({"format": header["format"], **x} for x in header.get("further parts", ())),
    ]
    keys = (Key.parsed(f",{x.get('rows', '')}") for x in headers)
    streams = parts_for([name for key in keys for name, _ in key.widths]).streams
    if len(streams) != len(headers):
        raise ValueError(f"{path} holds the state of a MetricSet with other metrics")
    states = []
    for number, (stream, header) in enumerate(zip(streams, headers, strict=True)):
        prefix = _prefix(number)
        own = {n.removeprefix(prefix): x for n, x in arrays.items() if n.startswith(prefix)}
        states.append(_restored(stream, header, own, path, output_backend))
    return joined(states)


def _prefix(part: int) -> str:
    return f"part {part} " if part else ""


def _contents(stream: Stream, state: State | None) -> tuple[dict[str, Any], dict[str, Array]]:
    header: dict[str, Any] = {"set": stream.description}
    arrays: dict[str, Array] = {}
    if state is not None:
        key, packed, rows = stream.opened(state)
        layout, packed = stream.layout(key), _on_host(packed).astype(np.float64)
        header |= {"rows": Key.parsed(key).rows, "statistics": [s.name for s in layout.statistics]}
        for number, statistic in enumerate(layout.statistics):
            arrays[f"statistic {number}"] = layout.read(NUMPY, packed, statistic)
        if chunks := [{name: _on_host(x) for name, x in chunk.items()} for chunk in rows]:
            chunk = row_buffer.without_spare_rows(row_buffer.joined(NUMPY, chunks))
            arrays |= {f"kept {name}": x for name, x in chunk.items()}
    return header, arrays


def _restored(
    stream: Stream,
    header: dict[str, Any],
    arrays: dict[str, Array],
    path: str | os.PathLike[str],
    output_backend: Backend,
) -> State | None:
    names = enumerate(header.get("statistics", ()))
    statistics = {name: arrays[f"statistic {number}"] for number, name in names}
    is_old = header["format"] == 1
    saved = migration.description(header, stream) if is_old else header["set"]
    if _text(saved) != _text(stream.description):
        raise ValueError(
            f"{path} holds the state of a differently configured MetricSet.\n"
            f"  saved: {_text(saved)}\n  this:  {_text(stream.description)}"
        )
    if "rows" not in header:
        return None
    key = stream.key(Key.parsed(f",{header['rows']}"))
    layout = stream.layout(key)
    if is_old:
        statistics = migration.statistics(statistics, layout)
    wanted = {statistic.name for statistic in layout.statistics}
    if changed := sorted(wanted - statistics.keys() if is_old else wanted ^ statistics.keys()):
        raise ValueError(
            f"{path} was saved by a metric whose terms have since changed: only one of the two "
            f"has the statistic {changed[0]!r}"
        )
    packed = np.concat(
        [statistics[statistic.name].reshape(2, -1) for statistic in layout.statistics], axis=1
    )
    totals = {
        key: output_backend.adopt(
            _in_float32(path, layout, packed) if output_backend.bits == 32 else packed
        )
    }

    chunk = {n.removeprefix("kept "): x for n, x in arrays.items() if n.startswith("kept ")}
    if not chunk:
        return State(totals, ())
    if output_backend is not NUMPY and chunk["y_true"].dtype.kind in "US":
        raise ValueError(f"{path} has kept text labels, so it can be loaded only with NumPy")
    if stream.capacity:
        chunk |= {name: x.astype(np.float64) for name, x in chunk.items() if x.dtype.kind == "f"}
    return State(totals, (row_buffer.stored(output_backend, chunk),))


def _text(description: dict[str, Any]) -> str:
    return json.dumps(description, sort_keys=True)


def _in_float32(path: str | os.PathLike[str], layout: StateLayout, packed: Array) -> Array:
    narrow, limits = double_float.in_float32(packed), np.finfo(np.float32)
    for statistic in layout.statistics:
        size = np.abs(layout.read(NUMPY, packed, statistic).sum(0))
        is_divisor = statistic.is_divisor or statistic is layout.plan.rows.total_weight
        too_small = is_divisor & (size > 0) & (size < limits.smallest_normal / limits.eps)
        if (too_small | ((size > limits.max) & (size < np.inf))).any():
            raise ValueError(
                f"{path} holds totals beyond the range of float32. Load it with NumPy, or enable "
                "64 bits"
            )
    return narrow


def _on_host(x: Array) -> Array:
    x = backend_of({"the state": x}).to_host(x)
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else np.asarray(x)


def _write(path: Path, arrays: dict[str, Array]) -> None:
    """Whatever goes wrong, the path holds either the old file or the whole new one.

    A link to the file stays a link, and the file keeps its mode.
    """
    path = path.resolve()
    unfinished = path.with_name(f".{uuid.uuid4().hex}.npz")
    mode = 0o600 if path.exists() else 0o666  # No one may open it who could not open the old one.
    try:
        with open(unfinished, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays."""
    content = Path(path).read_bytes()
    try:
        arrays = _arrays_in(content)
        header = json.loads(arrays["header"].item())
        is_newer = header["format"] > FORMAT_VERSION
    except Exception as error:  # A damaged directory makes zipfile raise almost anything.
        raise ValueError(f"{path} is truncated, damaged or not a saved state") from error
    if is_newer:
        raise ValueError(
            f"{path} has format version {header['format']}, which is newer than the "
            f"{FORMAT_VERSION} that this release reads. Upgrade arraymetrics"
        )
    return header, arrays


def _arrays_in(content: bytes) -> dict[str, Array]:
    """Each member is read to its end, which verifies its checksum, before any of it is trusted."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        # One entry of a damaged directory can swallow the next. The last record counts them.
        if min(len(members), 0xFFFF) != int.from_bytes(content[-12:-10], "little"):
            raise zipfile.BadZipFile("some members are missing")
        return {
            x.filename.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(x)))
            for x in members
        }

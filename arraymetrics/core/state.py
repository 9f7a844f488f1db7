"""A stream's state, and the key by which it remembers what its batches were like."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, SupportsIndex
from urllib.parse import quote, unquote

from .._typing import Array
from ..backends import library_of
from ..graph.program import MASK
from ..inputs.schema import CELLS, Column, Metadata, Schema
from ..inputs.task import Task, frozen
from .row_buffer import Chunks

_METADATA = "named:"


class State(NamedTuple):
    """What a ``MetricSet`` has seen so far. It is a pytree; its contents are not public.

    The one key of ``totals`` names the set and the widths of its rows, as in
    ``"<fingerprint>,y_true=0,logits=10"``. A key is the only static data that survives ``jit``,
    Orbax and pickle without a registered class.
    """

    totals: dict[str, Array]
    rows: Chunks

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # By default torch.load opens only tensors and a few containers. Every method takes these.
        if any(library_of(x) == "torch" for x in self.totals.values()):
            return OrderedDict, (list(self._asdict().items()),)
        return State, tuple(self)

    def __copy__(self) -> "State":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "State":
        return State(deepcopy(self.totals, memo), deepcopy(self.rows, memo))


def as_state(state: Any) -> State:
    """Orbax, given no example to follow, and ``torch.load`` restore a state as a dict."""
    if isinstance(state, Mapping) and "totals" in state:
        return State(state["totals"], tuple(state.get("rows") or ()))
    raise TypeError(f"expected a state from init or update, or None, not {type(state).__name__}")


def described(schema: Schema) -> str:
    """All of a batch's schema that its statistics, and the formulas over them, depend on."""
    columns = (x for x in schema.columns if x.name not in (MASK, CELLS))
    parts = [f"{quote(x.name, safe='')}={sum(x.shape)}" for x in columns]
    if schema.names is not None:
        parts.append("text")
    if any(schema.metadata):
        parts.append(_METADATA + quote(json.dumps(schema.metadata, default=_refuse), safe=""))
    return ",".join(parts)


def _refuse(label: Any) -> None:
    raise ValueError(
        f"a stream cannot remember classes such as {label!r}. Convert them to text or integers"
    )


def schema_of_description(description: str, task: Task, bits: int) -> Schema:
    """Like that of the batches, as far as statistics and formulas can tell."""
    parts = description.split(",")
    widths = (part.split("=") for part in parts if "=" in part)
    columns = tuple(
        Column(unquote(name), "int32", (int(n),) if int(n) else ()) for name, n in widths
    )
    metadata = Metadata()
    if parts[-1].startswith(_METADATA):
        metadata = Metadata(*frozen(json.loads(unquote(parts[-1].removeprefix(_METADATA)))))
    names = () if "text" in parts else None
    schema = Schema(columns, None, "stream", bits, task, None, names, metadata)
    return schema._replace(state_bits=bits, has_dtypes=False)

"""A stream's state, and the key by which it remembers what its batches were like."""

import json
from collections import OrderedDict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, SupportsIndex
from urllib.parse import quote, unquote

from .._cache import cached
from .._typing import Array
from ..backends import library_of
from ..graph.program import MASK
from ..inputs.schema import CELLS, Column, Metadata, Schema
from ..inputs.task import Task, frozen
from .row_buffer import Chunks

_METADATA = "named:"


class State(NamedTuple):
    """What a ``MetricSet`` has seen so far. It is a pytree; its contents are not public.

    Each key of ``totals`` is the text of a ``Key``, as in ``"<digest>,y_true=0,logits=10"``. A
    dict's key is the only static data that survives ``jit``, Orbax and pickle without a registered
    class.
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
    if isinstance(state, State):
        return state
    if isinstance(state, Mapping) and "totals" in state:
        return State(state["totals"], tuple(state.get("rows") or ()))
    raise TypeError(f"expected a state from init or update, or None, not {type(state).__name__}")


class Key(NamedTuple):
    """All that a state must remember of its set and its batches, to be used in another process."""

    digest: str
    """Of the set's configuration, and then of its statistics' names."""
    widths: tuple[tuple[str, int], ...]
    """Of each argument; 0 for a single value."""
    has_text: bool
    metadata: Metadata

    @classmethod
    def of(cls, schema: Schema) -> "Key":
        widths = tuple(
            (x.name, sum(x.shape)) for x in schema.columns if x.name not in (MASK, CELLS)
        )
        return cls("", widths, schema.names is not None, schema.metadata)

    @classmethod
    def parsed(cls, text: str) -> "Key":
        digest, *parts = text.split(",")
        pairs = (part.split("=") for part in parts if "=" in part)
        metadata = Metadata()
        if parts[-1].startswith(_METADATA):
            metadata = Metadata(*frozen(json.loads(unquote(parts[-1].removeprefix(_METADATA)))))
        return cls(digest, tuple((unquote(x), int(n)) for x, n in pairs), "text" in parts, metadata)

    def __str__(self) -> str:
        return f"{self.digest},{self.rows}"

    @property
    def rows(self) -> str:
        """The text after the digest. Saved states hold it."""
        parts = [f"{quote(name, safe='')}={width}" for name, width in self.widths]
        parts += ["text"] * self.has_text
        if any(self.metadata):
            parts.append(_METADATA + quote(json.dumps(self.metadata, default=_refuse), safe=""))
        return ",".join(parts)

    def schema(self, task: Task, bits: int) -> Schema:
        """Like that of the batches, as far as statistics and formulas can tell."""
        columns = tuple(Column(name, "int32", (n,) if n else ()) for name, n in self.widths)
        names = () if self.has_text else None
        schema = Schema(columns, None, "stream", bits, task, None, names, self.metadata)
        return schema._replace(state_bits=bits, has_dtypes=False)


def _refuse(label: Any) -> None:
    raise ValueError(
        f"a stream cannot remember classes such as {label!r}. Convert them to text or integers"
    )


def arguments_of(state: Any) -> list[str]:
    """The names of the data that its batches had."""
    return [name for key in as_state(state).totals for name, _ in _parsed(key).widths]


_parsed = cached(Key.parsed)

"""PyTorch tensors: NumPy does the work on the CPU, and torch's own operations elsewhere."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from math import inf
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as compat
from torch.autograd.forward_ad import unpack_dual

from .._typing import Array
from ..graph.program import Check, Program
from . import common_device
from .base import Backend, Columns
from .interpreter import Interpreter

_CPU = torch.device("cpu")
_BLOCKS = 16  # A pass keeps about four float64 terms alive: 16 times the bytes of bfloat16.
_SMALLEST_BLOCK = 2**21  # Entries. With fewer, launches would cost more than the work.

# torch's own isfinite takes four operations.
xp = SimpleNamespace(**vars(compat) | {"isfinite": lambda x: x.abs() < inf})


class TorchBackend(Backend):
    """Only one that ``records`` keeps tensors in the graph that autograd builds."""

    updates_sparsely = True

    def __init__(self, device: Any, records: bool = False) -> None:
        super().__init__(xp, device, bits_on(device))
        self.index = torch.int64  # Every device has it, and indexing takes no other.
        self._records = records
        self._powers: Array | None = None
        self.mutable = self.shares_host_memory = device.type == "cpu" and not records

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if isinstance(x, torch.Tensor):
            if dtype is None and x.dtype in (torch.uint16, torch.uint32):
                dtype = self.index  # Few operations take these.
            return (x if self._records else x.detach()).to(self.device, dtype)
        x = np.array(x, order="C")  # Tensors can be neither read-only nor reversed.
        if dtype is None and x.dtype == np.float64:
            dtype = self.real
        return torch.as_tensor(x, dtype=dtype, device=self.device)

    def to_host(self, x: Array) -> Array:
        try:
            x = x.float() if x.dtype == torch.bfloat16 else x
            return x.numpy(force=x.requires_grad or not x.is_cpu or x.is_neg())
        except RuntimeError as error:
            raise TypeError(
                "a tensor's values cannot be read, as under the transforms of torch.func. For "
                "derivatives use backward(), torch.autograd.grad or torch.autograd.functional"
            ) from error

    def bfloat16_bits(self, x: Array) -> Array | None:
        is_bfloat16 = x.dtype == torch.bfloat16 and x.ndim > 0
        return self.to_host(x.detach().view(torch.uint16)) if is_bfloat16 else None

    def adopt(self, x: Array, beside: Sequence[Array] = ()) -> Array:
        if self.shares_host_memory and isinstance(x, np.ndarray) and x.flags.carray:
            return torch.from_numpy(x)
        return self.asarray(x)

    def without_gradient(self, x: Array) -> Array:
        return x.detach()

    def for_gradients(self, arrays: Sequence[Any]) -> Backend | None:
        tensors = [x for x in arrays if isinstance(x, torch.Tensor)]
        backward = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        forward = any(unpack_dual(x).tangent is not None for x in tensors)
        return _backend(self.device, True) if backward or forward else None

    def with_gradient(self, value: Array, source: Array) -> Array:
        is_finite = torch.isfinite(value) & torch.isfinite(source)
        return value + torch.where(is_finite, source - source.detach(), 0.0)

    def run(self, program: Program, columns: Columns) -> tuple[list[Array], Array]:
        """In blocks of rows, since every operation makes a whole new tensor."""
        per_row = program.per_row(columns)
        rows = per_row[program.anchor].shape[0]
        step = max(-(-rows // _BLOCKS), _SMALLEST_BLOCK // program.width, 1)
        if rows <= step:
            return super().run(program, columns)
        blocks = ({n: x[at : at + step] for n, x in per_row.items()} for at in range(0, rows, step))
        results, error_code = super().run(program, {**columns, **next(blocks)})
        for block in blocks:
            more, code = super().run(program, {**columns, **block})
            parts = zip(program.reductions, results, more, strict=True)
            results = [a + b if r.op == "add" else torch.maximum(a, b) for r, a, b in parts]
            error_code = torch.maximum(error_code, code)
        return results, error_code

    def error_code(self, checks: Sequence[Check], value: Interpreter) -> Array:
        worst = self.zeros((), self.index)
        for check in sorted(checks, key=lambda check: check.error_code):
            x, bounds = value(check.value), check.bounds
            # A clamp is one operation, but would round the bounds of floats and wrap long ones.
            if bounds and x.dtype == self.index and max(map(abs, bounds)) < 2**31:
                failed = value.kept(self.clip(x, *bounds) != x)
            else:
                failed = value.violations(check)
            worst.masked_fill_(failed.any(), check.error_code)
        return worst

    def joined_reals(self, arrays: Sequence[Array]) -> Array:
        if {x.dtype for x in arrays} != {self.real, self.index}:
            return super().joined_reals(arrays)
        return torch.cat([x.reshape(-1) for x in arrays])  # This promotes as it copies.

    def sorts_apart(self, entries: int) -> bool:
        return True

    def clip(self, x: Array, low: float, high: float) -> Array:
        if self._records:  # At a bound, clamp has another derivative than the other backends.
            return super().clip(x, low, high)
        return x.clamp(low, high) if x.is_floating_point() else x.clamp(int(low), int(high))

    def powers_of_two(self) -> Array:
        """Made once, because a copy from the host waits for the device."""
        if self._powers is None:
            with torch.inference_mode(False):
                self._powers = super().powers_of_two()
        return self._powers

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        """Floats that a GPU adds in any order would drift, and differ from run to run."""
        if self._records or not x.is_floating_point():
            return self.zeros((size,), x.dtype).index_add_(0, index, x)
        add = partial(self.scatter_add, index, size=size)
        return self.added_as_integers(index, x, add(torch.ones_like(x, dtype=self.index)), add)

    def added(self, x: Array, key: tuple[int, Array], values: Array) -> Array:
        x[key[0]].index_add_(0, key[1], values)
        return x

    def scatter_max(self, index: Array, x: Array, size: int, initial: float) -> Array:
        return x.new_full((size,), initial).scatter_reduce_(0, index, x, "amax")

    def top(self, x: Array, count: int) -> Array:
        return torch.topk(x, count).indices

    def unsort(self, values: Array, origins: Array) -> Array:
        return torch.empty_like(values).scatter(0, origins, values)


def bits_on(device: Any) -> int:
    """Apple's GPUs have no float64."""
    return 32 if device.type == "mps" else 64


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    accelerated = {name: x for name, x in arrays.items() if not x.is_cpu}
    return _backend(common_device(accelerated) if accelerated else _CPU, False)


_backend = cache(TorchBackend)

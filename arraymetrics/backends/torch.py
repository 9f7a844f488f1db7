"""PyTorch tensors: NumPy does the work on the CPU, the portable primitives elsewhere."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as xp
from torch.autograd.forward_ad import unpack_dual

from .._typing import Array
from . import common_device
from .base import Backend


class TorchBackend(Backend):
    """Only one that ``records`` keeps tensors in the graph that autograd builds."""

    def __init__(self, device: Any, records: bool = False) -> None:
        super().__init__(xp, device, bits=32 if device.type == "mps" else 64)
        self._records = records
        self.mutable = self.shares_host_memory = device.type == "cpu" and not records

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if isinstance(x, torch.Tensor):
            if dtype is None and x.dtype in (torch.uint16, torch.uint32) and self.bits == 64:
                dtype = self.index  # Few operations take these.
            return (x if self._records else x.detach()).to(self.device, dtype)
        x = np.array(x, order="C")  # Tensors can be neither read-only nor reversed.
        if dtype is None and x.dtype == np.float64:
            dtype = self.real
        return torch.as_tensor(x, dtype=dtype, device=self.device)

    def to_host(self, x: Array) -> Array:
        try:
            return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)
        except RuntimeError as error:
            raise TypeError(
                "a tensor's values cannot be read, as under the transforms of torch.func. For "
                "derivatives use backward(), torch.autograd.grad or torch.autograd.functional"
            ) from error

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

    def scatter_add(self, index: Array, x: Array, size: int) -> Array:
        if not self._records:
            return super().scatter_add(index, x, size)
        return self.zeros((size,), x.dtype).index_add(0, index, x)


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    accelerated = {name: x for name, x in arrays.items() if x.device.type != "cpu"}
    return _backend(common_device(accelerated or arrays), False)


_backend = cache(TorchBackend)

"""PyTorch tensors: NumPy does the work on the CPU, the portable primitives elsewhere."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as xp

from .._typing import Array
from . import common_device
from .portable import Backend


class TorchBackend(Backend):
    def __init__(self, device: Any) -> None:
        super().__init__(xp, device, bits=32 if device.type == "mps" else 64)
        self.shares_host_memory = device.type == "cpu"

    def asarray(self, x: Any, dtype: Any = None) -> Array:
        if isinstance(x, torch.Tensor):
            return x.detach().to(self.device, dtype)
        x = np.array(x, order="C")  # Tensors can be neither read-only nor reversed.
        if dtype is None and x.dtype == np.float64:
            dtype = self.real
        return torch.as_tensor(x, dtype=dtype, device=self.device)

    def to_host(self, x: Array) -> Array:
        return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)


def backend_of(arrays: Mapping[str, Array]) -> Backend:
    accelerated = {name: x for name, x in arrays.items() if x.device.type != "cpu"}
    return _backend(common_device(accelerated or arrays))


_backend = cache(TorchBackend)

"""The array library under test, behind one small interface.

NumPy does the work for JAX arrays and tensors that lie on one CPU. The ``-device`` libraries turn
that off, so that the same arrays take the path that they would on an accelerator. With ``--gpu``
their arrays lie on a real one.
"""

from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from unittest.mock import patch

import numpy as np

CUDA = ("cupy", "cuda-emulated")
JAX = ("jax32", "jax64")
JAX_DEVICE = ("jax32-device", "jax64-device")
TORCH = ("torch", "torch-device")
NAMES = ("numpy", "strict", *JAX, *JAX_DEVICE, *TORCH, "torch32-device", *CUDA)


class Library:
    on_gpu = False

    def __init__(self, name):
        self.name, self.is_jax = name, name.startswith("jax")
        self.bits = 32 if "32" in name else 64
        self.float = np.float32 if self.bits == 32 else np.float64
        self.tolerance = 1e-6 if self.bits == 32 else 1e-12
        self.device = None
        if name == "strict":
            import array_api_strict

            # Arrays on this device refuse to become NumPy arrays behind our back.
            self.xp, self.device = array_api_strict, array_api_strict.Device("device1")
        elif self.is_jax:
            import jax

            jax.config.update("jax_platforms", "cuda,cpu" if self.on_gpu else "cpu")
            jax.config.update("jax_num_cpu_devices", 4)
            self.xp = jax.numpy
        elif name == "cuda-emulated":
            from .cuda import stand_in

            self.xp = stand_in.install()
        else:
            self.xp = __import__("torch" if name.startswith("torch") else name)
            self.device = "cuda" if self.on_gpu and name.startswith("torch") else None

    @contextmanager
    def active(self):
        if self.is_jax:
            __import__("jax").config.update("jax_enable_x64", self.bits == 64)
        if self.name in JAX_DEVICE:
            import jax

            from arraymetrics.backends.jax import placement

            of = placement.of
            with (
                patch.object(placement, "of", lambda x: of(x)._replace(on_one_cpu=False)),
                patch.object(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x)),
            ):
                yield
        elif self.name.endswith("-device"):
            from arraymetrics.backends import torch

            with patch.object(torch, "_backend", self._torch_backend):
                yield
        else:
            yield

    @contextmanager
    def strictly(self):
        """JAX's strictest settings, for a test that computes nothing on the device itself."""
        with ExitStack() as settings:
            if self.is_jax:
                jax = __import__("jax")
                settings.enter_context(jax.numpy_dtype_promotion("strict"))
                settings.enter_context(jax.numpy_rank_promotion("raise"))
            if self.name in JAX_DEVICE:
                settings.enter_context(jax.transfer_guard_host_to_device("disallow"))
            yield

    @cached_property
    def _torch_backend(self):
        """Makes backends for the CPU as they would be for CUDA, or in 32 bits for MPS."""
        from arraymetrics.backends import torch

        @cache
        def made(device, records):
            with patch.object(torch, "bits_on", lambda device: self.bits):
                backend = torch.TorchBackend(device, records)
            backend.shares_host_memory = backend.mutable = False
            return backend

        return made

    def array(self, x, dtype=None):
        x = np.asarray(x, dtype)
        if self.name == "strict":
            return self.xp.asarray(x, device=self.device)
        if self.name in JAX_DEVICE:
            return __import__("jax").device_put(x.copy())
        if self.name == "torch32-device" and x.dtype == np.float64:
            x = x.astype(np.float32)
        return self.xp.asarray(x.copy(), **{"device": self.device} if self.device else {})

    def arrays(self, data):
        return {name: self.array(x) for name, x in data.items()}

    def owns(self, x):
        """Whether a result has stayed where the data was."""
        if self.name == "numpy":
            return type(x) in (float, int, np.ndarray)
        example = self.array([0])
        return type(x) is type(example) and x.device == example.device

    def ways(self, function):
        """The function, and under JAX also its jitted form."""
        return [function, __import__("jax").jit(function)] if self.is_jax else [function]


def to_numpy(x):
    if type(x).__module__.startswith("array_api_strict"):
        return np.from_dlpack(x, device="cpu")
    if getattr(x, "is_cuda", False):
        return x.numpy(force=True)
    return x.get() if type(x).__module__.startswith("cupy") else np.asarray(x)


def assert_close(actual, expected, tolerance, *, bounded=True):
    """Relative agreement; for scores that are bounded by 1, absolute. Containers must match."""
    if isinstance(expected, dict):
        assert set(actual) == set(expected)
        for key in expected:
            assert_close(actual[key], expected[key], tolerance, bounded=bounded)
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for a, b in zip(actual, expected, strict=True):
            assert_close(a, b, tolerance, bounded=bounded)
    elif expected is None or isinstance(expected, str):
        assert actual == expected
    else:
        actual, expected = to_numpy(actual), to_numpy(expected).astype(np.float64)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * bounded)

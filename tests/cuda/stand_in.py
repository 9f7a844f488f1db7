"""A stand-in for CuPy, whose arrays are NumPy's and whose raw kernels run in the emulator.

It refuses what CuPy refuses: mixing with NumPy arrays, and work on another device's arrays. It also
notes each launch, wait and upload. Which calls wait or upload was read in the source of CuPy 14.
"""

import sys
from contextlib import contextmanager
from functools import cache
from types import ModuleType, SimpleNamespace

import numpy as np

from . import nvrtc
from .emulator import Emulated, scheduler

# The size of each one's result depends on the data, or it checks values on the host.
WAITING = {"argwhere", "bincount", "compress", "flatnonzero", "nonzero", "repeat", "unique"}
VIEWS = {"reshape", "broadcast_to", "broadcast_arrays", "flip", "transpose", "ravel", "__getitem__"}
METHODS = "all any argmax argsort astype copy fill max min ravel reshape sort sum view"
OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift"

machine = SimpleNamespace(device=0, backwards=False, compiles=False, events=None, kernels=None)


@contextmanager
def watched():
    """A list of what happens: a raw kernel's name, "operation", "wait", "upload" or "race"."""
    machine.events = []
    try:
        yield machine.events
    finally:
        machine.events = None


def _note(event):
    if machine.events is not None:
        machine.events.append(event)


class Device:
    def __init__(self, device=None):
        self.id, self._before = machine.device if device is None else int(device), []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        self._before.append(machine.device)
        machine.device = self.id
        return self

    def __exit__(self, *error):
        machine.device = self._before.pop()


class ndarray:
    __module__ = "cupy"
    __array_ufunc__ = None
    bytes_read = 0
    """By raw kernels, from this array and its views."""

    def __init__(self, shape, dtype=float):
        self._values, self.base, self._device = np.empty(shape, dtype), None, machine.device
        self._values.reshape(-1).view(np.uint8).fill(0xA5)  # What a kernel fails to write shows.

    device = property(lambda self: Device(self._device))
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data))
    T = property(lambda self: _wrapped(self._values.T, self))

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[number] for number in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a CuPy array does not become a NumPy array implicitly; use get")

    def __repr__(self):
        return f"emulated {self._values!r}"

    def get(self):
        # CuPy copies on the current device's stream, which does not wait for another's work.
        _note("wait" if self._device == machine.device else "race")
        return self._values.copy()


def _wrapped(x, parent=None):
    if isinstance(x, tuple | list):
        return type(x)(_wrapped(item, parent) for item in x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    result = object.__new__(ndarray)
    result._values, result.base, result._device = np.asarray(x), None, machine.device
    if parent is not None and x is parent._values:
        return parent
    if parent is not None and _memory(result) is _memory(parent):
        result.base, result._device = parent if parent.base is None else parent.base, parent._device
    return result


def _memory(x):
    return x._values if x._values.base is None else x._values.base


def _unwrapped(x, found):
    if isinstance(x, tuple | list):
        return type(x)(_unwrapped(item, found) for item in x)
    if isinstance(x, np.ndarray):
        raise TypeError("CuPy's operations do not take NumPy arrays")
    if not isinstance(x, ndarray):
        return x
    found.append(x)
    return x._values


def _check_device(arrays):
    if any(x._device != machine.device for x in arrays):
        raise ValueError(f"an array is not on the current device, which is {machine.device}")


def _like(function, name):
    def emulated(*args, **options):
        arrays = []
        args = _unwrapped(args, arrays)
        options = {key: _unwrapped(x, arrays) for key, x in options.items()}
        indexes = name in ("__getitem__", "__setitem__")
        if indexes and isinstance(args[1], int):
            args = (args[0], (args[1], ...), *args[2:])  # A view, as in CuPy.
        if name == "astype":
            args = _flushed(args, options)
        with np.errstate(all="ignore"):
            result = _wrapped(function(*args, **options), arrays[0] if arrays else None)
        unchanged = name == "astype" and result is arrays[0]
        if not (unchanged or (name in VIEWS and not (indexes and len(arrays) > 1))):
            _check_device(arrays)
            _note("operation")
        if name in WAITING or (indexes and any(_is_mask(x) for x in _items(args[1]))):
            _note("wait")
        if name in ("concatenate", "stack") and len(args[0]) > 8:
            _note("upload")
        return result

    return emulated


def _flushed(args, options):
    """CuPy's own kernels widen a subnormal float32 to zero."""
    x, dtype = args[0], options["dtype"] if "dtype" in options else args[1]
    if x.dtype == np.float32 and np.dtype(dtype) == np.float64:
        x = np.where(abs(x) < np.finfo(np.float32).tiny, np.float32(0), x)
    return (x, *args[1:])


def _items(key):
    return key if isinstance(key, tuple) else (key,)


def _is_mask(key):
    return isinstance(key, np.ndarray) and key.dtype == bool


def _on_host(name):
    return lambda self, *args: getattr(self.get(), name)(*args)


def _complete_ndarray():
    for name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
        setattr(ndarray, name, property(lambda self, name=name: getattr(self._values, name)))
    special = [side + name for name in OPERATORS.split() for side in ("", "r", "i")]
    special += ["eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "getitem", "setitem"]
    for name in (*METHODS.split(), *(f"__{name}__" for name in special)):
        setattr(ndarray, name, _like(getattr(np.ndarray, name), name))
    for name in ("__bool__", "__float__", "__int__", "item", "tolist"):
        setattr(ndarray, name, _on_host(name))
    ndarray.__hash__ = None


def array(x, dtype=None, copy=True, *, blocking=False):
    if isinstance(x, ndarray):
        if x._device != machine.device:
            return _wrapped(x._values.astype(dtype or x.dtype))
        return x.astype(dtype or x.dtype, copy=bool(copy))
    _note("upload")
    if blocking:
        _note("wait")
    x = np.array(x, dtype)
    if x.dtype.kind in "OSU":
        raise ValueError(f"Unsupported dtype {x.dtype}")
    return _wrapped(x)


def asarray(x, dtype=None):
    return array(x, dtype, copy=False)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args):
        (packed,) = args
        _note(self.name)
        if machine.kernels is not None:
            machine.kernels.add(self)
        # The caller's arrays say which addresses the kernel may read, and on which device they are.
        arrays = sys._getframe(1).f_locals["arrays"]
        _check_device(arrays)
        arrays = [x for x in arrays if x.size]
        ranges = [np.lib.array_utils.byte_bounds(x._values) for x in arrays]
        reads = self._emulated()(grid, block, packed, ranges, machine.backwards)
        for x, count in zip(arrays, reads, strict=True):
            (x if x.base is None else x.base).bytes_read += count

    @cache  # noqa: B019 - The backend keeps its kernels for good anyway.
    def _emulated(self):
        if machine.compiles:
            nvrtc.check(self.code, self.options)
        return Emulated(self.code, self.name)


def install():
    """Make ``import cupy`` give the stand-in."""
    scheduler()
    _complete_ndarray()
    cupy = sys.modules["cupy"] = ModuleType("cupy")
    for name in np.__all__:
        x = getattr(np, name)
        computes = callable(x) and not isinstance(x, type)
        setattr(cupy, name, _like(x, name) if computes and not name.startswith("_") else x)
    for name in ("linalg", "fft"):
        sys.modules[f"cupy.{name}"] = getattr(np, name)
    cupy.ndarray, cupy.array, cupy.asarray, cupy.RawKernel = ndarray, array, asarray, RawKernel
    cupy.cuda = sys.modules["cupy.cuda"] = SimpleNamespace(Device=Device)
    sys.modules["cupy.cuda.device"] = cupy.cuda
    return cupy

"""Compiles CUDA source for sm_90 with NVRTC, as CuPy does. It needs no GPU."""

import ctypes
import re
from functools import cache
from importlib.metadata import files

from .emulator import kept

# CuPy adds these to the options that it is given.
CUPY_OPTIONS = ("-ftz=true", "-arch=sm_90", "--device-as-default-execution-space")


@cache
def _library():
    paths = {path.name: str(path.locate()) for path in files("nvidia-cuda-nvrtc")}
    (builtins,) = (path for name, path in paths.items() if name.startswith("libnvrtc-builtins.so"))
    ctypes.CDLL(builtins, ctypes.RTLD_GLOBAL)  # NVRTC would not find it by itself.
    return ctypes.CDLL(next(path for name, path in paths.items() if name.startswith("libnvrtc.so")))


def _output(program, what):
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{what}")(program, buffer)
    return buffer


def check(source, options):
    """Fails unless the source compiles. What has compiled once in this run is not tried again."""
    cubin = kept(source, " ".join(options), ".cubin")
    if not cubin.exists():
        cubin.write_bytes(compiled(source, options)[0])


def longest_loop(source, options):
    """The PTX instructions from a label to the farthest branch back to it.

    Moves are left out, since the assembler turns them into operands.
    """
    lines = [x.strip() for x in compiled(source, options, "PTX")[0].decode().splitlines()]
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    branches = ((re.search(r"bra\S*\s+(\S+);", line), at) for at, line in enumerate(lines))
    loop = max((lines[labels[to[1]] : at + 1] for to, at in branches if to), key=len)
    return [line for line in loop if line.endswith(";") and not line.startswith((".", "mov."))]


def compiled(source, options, output="CUBIN"):
    """The machine code, and the compiler's log."""
    nvrtc, program = _library(), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    words = [option.encode() for option in (*options, *CUPY_OPTIONS)]
    argv = (ctypes.c_char_p * len(words))(*words)
    try:
        failed = nvrtc.nvrtcCompileProgram(program, len(words), argv)
        log = _output(program, "ProgramLog").value.decode()
        assert not failed, log
        return _output(program, output).raw, log
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

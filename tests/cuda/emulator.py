"""Compiles CUDA source with g++ and runs it on the CPU, through ``shim.h``."""

import atexit
import ctypes
import os
import shutil
import subprocess
import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path

HERE = Path(__file__).parent
ERRORS = (
    None,
    "the threads of a warp reached different barriers",
    "the warps of a block reached different barriers",
    "a read was misaligned, or outside the kernel's arrays",
    "a signed integer overflowed",
)
# Unoptimised code without libraries is by far the quickest to build, and most launches are tiny.
KERNEL_FLAGS = (
    "-O0 -nostdlib -ffp-contract=off -fno-exceptions -fno-use-linker-plugin "
    "-fsanitize=signed-integer-overflow"
)
SCHEDULER_FLAGS = "-O2 -U_FORTIFY_SOURCE -fcf-protection=none"


@cache
def _folder():
    """The workers of one run of pytest share what they build."""
    if "EMULATED_KERNELS" not in os.environ:
        os.environ["EMULATED_KERNELS"] = tempfile.mkdtemp(prefix="emulated-kernels-")
        atexit.register(shutil.rmtree, os.environ["EMULATED_KERNELS"])
    return Path(os.environ["EMULATED_KERNELS"])


def kept(source, flags, suffix):
    """Where to keep what a compiler makes of this source."""
    return _folder() / (sha256((flags + source).encode()).hexdigest() + suffix)


def _built(source, flags):
    library = kept(source, flags, ".so")
    if not library.exists():
        unfinished = library.with_suffix(f".{os.getpid()}")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-fvisibility-inlines-hidden"]
        command += [*flags.split(), "-o", unfinished, "-x", "c++", "-"]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        unfinished.replace(library)
    return str(library)


@cache
def scheduler():
    source = (HERE / "scheduler.cpp").read_text()
    library = ctypes.CDLL(_built(source, SCHEDULER_FLAGS), ctypes.RTLD_GLOBAL)
    library.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_uint] * 3 + [ctypes.c_bool]
    return library


class Emulated:
    """A kernel that takes one ``Arguments``."""

    def __init__(self, source, name):
        entry = f"""
            extern "C" void entry(const Arguments* packed) {{ {name}(*packed); }}
            extern "C" int argument_bytes() {{ return sizeof(Arguments); }}
        """
        scheduler()
        # Without this flag, kernels would share the statics that stand for shared memory.
        flags = f"{KERNEL_FLAGS} -fno-gnu-unique -Wl,-Bsymbolic"
        self._library = ctypes.CDLL(_built((HERE / "shim.h").read_text() + source + entry, flags))

    def __call__(self, grid, block, packed, ranges, backwards=False):
        """Gives the number of bytes that were read from each range of addresses."""
        (across, down), (threads,) = (*grid, 1)[:2], block
        assert 0 < across < 2**31
        assert 0 < down < 2**16
        assert threads in range(32, 1025, 32)
        assert packed.size == 1
        assert packed.nbytes == self._library.argument_bytes() <= 4096
        extents = (ctypes.c_ulong * 3 * (len(ranges) + 1))(*ranges)
        kernel, argument = self._library.entry, packed.ctypes.data
        error = scheduler().launch(kernel, argument, extents, across, down, threads, backwards)
        if error:
            raise RuntimeError(ERRORS[error])
        return [extent[2] for extent in extents[:-1]]

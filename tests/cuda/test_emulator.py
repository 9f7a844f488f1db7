"""The emulator catches the mistakes that it is there to catch."""

import numpy as np
import pytest

from .emulator import Emulated

pytestmark = pytest.mark.backends("cuda-emulated")


def run(body, backwards=False):
    source = f"""
        struct Arguments {{ double* x; }};
        extern "C" __global__ void probe(const Arguments args) {{ {body} }}
    """
    x = np.zeros(64)
    bounds = np.lib.array_utils.byte_bounds(x)
    Emulated(source, "probe")((1,), (64,), np.array(bounds[:1]), [bounds], backwards)
    return x


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x % 2) __syncwarp();", "threads of a warp"),
        ("if (threadIdx.x < 32) __syncthreads();", "warps of a block"),
        ("__ldg(args.x + threadIdx.x + 1);", "outside"),
        ("__ldg((double*)((char*)args.x + 4));", "misaligned"),
        ("args.x[0] = 0x7fffffff + (int)threadIdx.x;", "overflowed"),
    ],
)
def test_errors(body, message):
    with pytest.raises(RuntimeError, match=message):
        run(body)


@pytest.mark.parametrize("backwards", [False, True])
def test_a_missing_barrier_shows(backwards):
    mirror = """
        __shared__ double words[64];
        words[threadIdx.x] = 0;
        __syncthreads();
        words[threadIdx.x] = threadIdx.x;
        {}
        args.x[threadIdx.x] = words[63 - threadIdx.x];
    """.format
    assert run(mirror("__syncthreads();"), backwards).tolist() == list(range(63, -1, -1))
    assert run(mirror(""), backwards).tolist() != list(range(63, -1, -1))

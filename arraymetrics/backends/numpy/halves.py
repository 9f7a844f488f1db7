"""16-bit floats as float32, by integer operations. NumPy vectorises those, but not the cast."""

import numpy as np

from ..._typing import Array


def from_bfloat16(bits: Array) -> Array:
    """NumPy has no such dtype, so a tensor of it comes as unsigned integers."""
    wide = bits.astype(np.uint32)
    return np.left_shift(wide, 16, out=wide).view(np.float32)


def from_float16(x: Array) -> Array:
    signed, unsigned = x.view(np.int16), x.view(np.uint16)
    if x.size < 4096 or signed.max() >= 0x7C00 or unsigned.max() >= 0xFC00:  # Infinity or NaN.
        return x.astype(np.float32)
    bits = signed.astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign that have come to lie in the exponent.
    return np.multiply(bits.view(np.float32), 2.0**112, out=bits.view(np.float32))

"""What generated kernels call. All of it is free of branches, so that LLVM can vectorise loops.

Numba's own ``fastmath`` would reorder every operation, and undo the arithmetic that recovers
rounding errors. Here only the accumulators may be reordered.
"""

from collections.abc import Callable
from math import e, factorial, inf, log2, nan
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy import float32, float64, uint32, uint64

inlined = register_jitable(forceinline=True, error_model="numpy")


def _instruction(result: Callable[..., Any], build: Callable[..., Any]) -> Any:
    """A function of two or three values, from its result's type and ``build(builder, *values)``."""

    def lowered(*kinds: Any) -> Any:
        return result(*kinds)(*kinds), lambda _, builder, __, args: build(builder, *args)

    count = build.__code__.co_argcount - 1
    typings = {2: lambda _, a, b: lowered(a, b), 3: lambda _, a, b, c: lowered(a, b, c)}
    return intrinsic(typings[count])


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, in one instruction if the processor has it."""
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [a.type], kind), [a, b, c])


def _last(*kinds: Any) -> Any:
    return kinds[-1]


select = _instruction(_last, lambda builder, condition, a, b: builder.select(condition, a, b))
add_in_any_order = _instruction(_last, lambda builder, a, b: builder.fadd(a, b, flags=["reassoc"]))
multiply_add = _instruction(_last, _fused)


def _mirrored(builder: Any, bits: Any) -> Any:
    """Reverses the negative floats, whose bits grow as their values fall."""
    signs = builder.ashr(bits, bits.type(bits.type.width - 1))
    return builder.xor(bits, builder.lshr(signs, bits.type(1)))


def _nans(builder: Any, kind: Any, direction: Any) -> Any:
    """How many there are of each sign, times 1 or -1."""
    count = 2 ** {32: 23, 64: 52}[kind.width] - 1
    return builder.mul(builder.trunc(direction, kind), kind(count))


def _key_of(builder: Any, x: Any, direction: Any) -> Any:
    kind = ir.IntType(32 if isinstance(x.type, ir.FloatType) else 64)
    return builder.sub(
        _mirrored(builder, builder.bitcast(x, kind)), _nans(builder, kind, direction)
    )


def _float_of(builder: Any, key: Any, direction: Any) -> Any:
    bits = _mirrored(builder, builder.add(key, _nans(builder, key.type, direction)))
    return builder.bitcast(bits, ir.FloatType() if key.type.width == 32 else ir.DoubleType())


key_of = _instruction(lambda x, _: getattr(types, f"int{x.bitwidth}"), _key_of)
"""An integer that orders like a float. NaN is highest for a direction of 1, and lowest for -1.

LLVM vectorises the maximum of integers, but not that of floats.
"""
float_of = _instruction(lambda key, _: getattr(types, f"float{key.bitwidth}"), _float_of)


@intrinsic
def reinterpreted(_: Any, x: Any, kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return kind.instance_type(x, kind), build


@intrinsic(prefer_literal=True)
def on_the_stack(_: Any, kind: Any, size: Any) -> Any:
    """So many entries. The compiler knows that no array overlaps them."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(
            builder, context.get_data_type(kind.instance_type), size.literal_value
        )

    return types.CPointer(kind.instance_type)(kind, size), build


@inlined
def from_bfloat16(bits: Any) -> Any:
    return reinterpreted(uint32(uint32(bits) << 16), float32)


@inlined
def from_float16(bits: Any) -> Any:
    moved = uint32((uint32(bits) & 0x7FFF) << 13)
    scaled = reinterpreted(reinterpreted(moved, float32) * float32(2.0**112), uint32)
    size = select(moved >= uint32(0x7C00 << 13), uint32(moved | 0x7F800000), scaled)
    return reinterpreted(uint32(size | (uint32(bits) & 0x8000) << 16), float32)


@inlined
def clipped(index: Any, size: Any) -> Any:
    """Masked and faulty rows are computed like any other, so every index is forced into range."""
    return uint64(min(max(index, 0), size - 1))


@inlined
def add_exactly(out: Any, at: Any, errors: Any, x: Any) -> None:
    """Adds to ``out[at]``, and the rounding error of that to the entry ``errors`` places on."""
    before = out[at]
    after = out[at] = before + x
    added = after - before
    out[at + errors] += (before - (after - added)) + (x - added)


@inlined
def raise_to(out: Any, at: Any, x: Any) -> None:
    out[at] = select((x > out[at]) | (x != x), x, out[at])


@inlined
def count_below(table: Any, values: Any, counts: Any, length: Any) -> None:
    """Binary searches of a sorted table, a step of each in turn, so that none waits for a load."""
    for i in range(length):
        counts[uint64(i)] = 0
    size = len(table)
    while size:
        half = (size + 1) // 2
        for i in range(length):
            count, x = counts[uint64(i)], values[uint64(i)]
            entry = table[uint64(count + half - 1)]
            counts[uint64(i)] = count + half * (entry < x)
        size -= half


# exp and log. The library's own are calls, which would keep a whole loop from being vectorised.

_LN2_HIGH = float.fromhex("0x1.62e42fp-1")  # So short that its multiples are exact.
_LN2_LOW = float.fromhex("0x1.df473de6af279p-26")
_LOG2_E = log2(e)
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_BITS_OF_ONE, _BITS_OF_ROOT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD


def _polynomial(coefficients: list[float]) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """By Estrin's scheme, in which fewer steps wait for each other than in Horner's."""
        power, parts = args[0], list(map(args[0].type, coefficients))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            odd = parts[-1:] * (len(parts) % 2)
            parts = [*(_fused(builder, high, power, low) for low, high in pairs), *odd]
            power = builder.fmul(power, power)
        return parts[0]

    return intrinsic(lambda _, x: (x(x), build))


def _exponentials(degree: int) -> tuple[Any, Any]:
    series = _polynomial([1 / factorial(n) for n in range(1, degree + 1)])

    @inlined
    def parts(x: Any) -> Any:
        """``exp(x)`` is ``(1 + r * q) * a * b``. With two powers of two, it can be subnormal."""
        x = select(x < -746.0, -746.0, x)
        x = select(x > 710.0, 710.0, x)
        shifted = multiply_add(x, _LOG2_E, _ROUNDER)
        power = shifted - _ROUNDER
        r = multiply_add(power, -_LN2_LOW, multiply_add(power, -_LN2_HIGH, x))
        both = reinterpreted(shifted, uint64) + uint64(2 * 1023)
        half = both >> uint64(1)
        a = reinterpreted(half << uint64(52), float64)
        return r, series(r), a, reinterpreted((both - half) << uint64(52), float64)

    def exp(x: Any) -> Any:
        r, q, a, b = parts(x)
        return multiply_add(r, q, 1.0) * a * b

    def expm1(x: Any) -> Any:
        r, q, a, b = parts(x)
        near = multiply_add(r * q, a * b, a * b - 1.0)
        return select(x > 40.0, multiply_add(r, q, 1.0) * a * b, near)

    return inlined(exp), inlined(expm1)


def _logarithms(terms: int) -> tuple[Any, Any]:
    series = _polynomial([2 / (2 * n + 1) for n in range(terms)])

    @inlined
    def log(x: Any) -> Any:
        """``x`` is ``m * 2**power`` with ``m`` near 1, and ``log(m) = 2 atanh((m-1) / (m+1))``."""
        is_tiny = x < 2.0**-1022
        bits = reinterpreted(x * select(is_tiny, 2.0**54, 1.0), uint64)
        bits += uint64(_BITS_OF_ONE - _BITS_OF_ROOT_HALF)
        biased = reinterpreted(bits >> uint64(52) | reinterpreted(2.0**52, uint64), float64)
        power = biased - select(is_tiny, 2.0**52 + 1077, 2.0**52 + 1023)
        m = reinterpreted((bits & uint64(2**52 - 1)) + uint64(_BITS_OF_ROOT_HALF), float64)
        s = (m - 1.0) / (m + 1.0)
        usual = multiply_add(power, _LN2_HIGH, multiply_add(s, series(s * s), power * _LN2_LOW))
        return select(x > 0.0, select(x < inf, usual, x), select(x == 0.0, -inf, nan))

    def log1p(x: Any) -> Any:
        u = 1.0 + x
        lost = (x - (u - 1.0)) / u
        return log(u) + select(lost == lost, lost, 0.0)

    return log, inlined(log1p)


_FLOAT32_SERIES = _polynomial([1 / factorial(n) for n in range(1, 8)])
_ROUNDER_32, _LN2_HIGH_32 = float32(1.5 * 2.0**23), float32(float.fromhex("0x1.62ep-1"))
_LN2_LOW_32 = float32(1 / _LOG2_E - float(_LN2_HIGH_32))
SOFTMAX_SCALE = 2.0**100
LEAST_SOFTMAX_SUM = 1e-50
"""Below this, it may matter that ``scaled_exp`` stops falling at about 1e-68."""


@inlined
def scaled_exp(x: Any) -> Any:
    """``exp(x) * SOFTMAX_SCALE`` in float32, for an ``x`` of at most 0."""
    x = select(x < float32(-156), float32(-156), x)
    shifted = multiply_add(x, float32(_LOG2_E), _ROUNDER_32)
    power = shifted - _ROUNDER_32
    r = multiply_add(power, -_LN2_LOW_32, multiply_add(power, -_LN2_HIGH_32, x))
    scale = reinterpreted(uint32((reinterpreted(shifted, uint32) + 127 + 100) << 23), float32)
    return multiply_add(r, _FLOAT32_SERIES(r), float32(1)) * scale


exp, expm1 = _exponentials(13)
log, log1p = _logarithms(11)
# Good to 1e-9, for results that are held to float32's accuracy.
short_exp, short_expm1 = _exponentials(8)
short_log, short_log1p = _logarithms(6)

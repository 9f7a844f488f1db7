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
from numpy import float32, float64, int64, uint32, uint64

TILE = 1024
"""The most rows that a kernel works on at once."""

inlined = register_jitable(forceinline=True, error_model="numpy")


def _instruction(result: Callable[..., Any], build: Callable[..., Any]) -> Any:
    """A function of two or three values, from its result's type and ``build(builder, *values)``."""

    def lowered(*kinds: Any) -> Any:
        return result(*kinds)(*kinds), lambda _, builder, __, args: build(builder, *args)

    count = build.__code__.co_argcount - 1
    typings = {2: lambda _, a, b: lowered(a, b), 3: lambda _, a, b, c: lowered(a, b, c)}
    return intrinsic(typings[count])


def _llvm(builder: Any, name: str, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(args[0].type, [x.type for x in args])
    function = builder.module.declare_intrinsic(f"llvm.{name}", [args[0].type], kind)
    return builder.call(function, args, fastmath=flags)


def _last(*kinds: Any) -> Any:
    return kinds[-1]


def _extreme(of_floats: str, relation: str) -> Any:
    def build(builder: Any, a: Any, b: Any) -> Any:
        if isinstance(a.type, ir.IntType):
            return builder.select(builder.icmp_signed(relation, a, b), a, b)
        return _llvm(builder, of_floats, a, b, flags=("nnan", "nsz"))

    return _instruction(_last, build)


select = _instruction(_last, lambda builder, condition, a, b: builder.select(condition, a, b))
add_in_any_order = _instruction(_last, lambda builder, a, b: builder.fadd(a, b, flags=["reassoc"]))
multiply_add = _instruction(_last, lambda builder, a, b, c: _llvm(builder, "fmuladd", a, b, c))
greater_of, lesser_of = _extreme("maxnum", ">"), _extreme("minnum", "<")
"""Of two values of one type, neither of which may be NaN."""


@intrinsic
def reinterpreted(_: Any, x: Any, kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return kind.instance_type(x, kind), build


@intrinsic
def on_the_stack(_: Any, kind: Any) -> Any:
    """An entry for each row of a tile. The compiler knows that no array overlaps it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind.instance_type), TILE)

    return types.CPointer(kind.instance_type)(kind), build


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
    return uint64(lesser_of(greater_of(index, int64(0)), size - 1))


@inlined
def add_exactly(out: Any, at: Any, errors: Any, x: Any) -> None:
    """Adds to ``out[at]``, and the rounding error of that to the entry ``errors`` places on."""
    before = out[at]
    after = out[at] = before + x
    added = after - before
    out[at + errors] += (before - (after - added)) + (x - added)


@inlined
def count_below(table: Any, values: Any, counts: Any, length: Any, inclusive: Any) -> None:
    """Binary searches of a sorted table, a step of each in turn, so that none waits for a load."""
    for i in range(length):
        counts[uint64(i)] = 0
    size = len(table)
    while size:
        half = (size + 1) // 2
        for i in range(length):
            count, x = counts[uint64(i)], values[uint64(i)]
            entry = table[uint64(count + half - 1)]
            counts[uint64(i)] = count + half * (entry <= x if inclusive else entry < x)
        size -= half


# exp and log. The library's own are calls, which would keep a whole loop from being vectorised.

_LN2_HIGH = float.fromhex("0x1.62e42fp-1")  # So short that its multiples are exact.
_LN2_LOW = float.fromhex("0x1.df473de6af279p-26")
_LOG2_E = log2(e)
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_BITS_OF_ONE, _BITS_OF_ROOT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD


def _polynomial(coefficients: list[float]) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *others = (ir.Constant(args[0].type, x) for x in reversed(coefficients))
        for coefficient in others:
            total = _llvm(builder, "fmuladd", total, args[0], coefficient)
        return total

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


exp, expm1 = _exponentials(13)
log, log1p = _logarithms(11)
# Good to 1e-9, for results that are held to float32's accuracy.
short_exp, short_expm1 = _exponentials(8)
short_log, short_log1p = _logarithms(6)

// What the threads of a warp compute together. All 32 must make each call.

constexpr unsigned WHOLE_WARP = 0xffffffffu;

// Combines the threads whose numbers differ only in the bits from LOW up to, but without, HIGH.
template <class Op, int LOW, int HIGH, class T>
INLINE T butterfly(T x) {
#pragma unroll
    for (int bit = LOW; bit < HIGH; bit *= 2) x = Op::of(x, __shfl_xor_sync(WHOLE_WARP, x, bit));
    return x;
}

// Gathers the x of all live threads that have the same bin into the first of them, which it tells.
// Those threads form a chain, and each round doubles the length of it that a thread has covered.
template <class Op, class Bin, class T>
INLINE bool gathers(bool live, Bin bin, T& x) {
    const int me = threadIdx.x % 32;
    const unsigned peers = __match_any_sync(WHOLE_WARP, live ? bin : (Bin)(-1 - me));
    int next = __ffs(peers & (~1u << me)) - 1;
    while (__any_sync(WHOLE_WARP, next >= 0)) {
        const int source = next < 0 ? me : next;
        const T theirs = __shfl_sync(WHOLE_WARP, x, source);
        if (next >= 0) x = Op::of(x, theirs);
        next = __shfl_sync(WHOLE_WARP, next, source);
    }
    return live && __ffs(peers) - 1 == me;
}

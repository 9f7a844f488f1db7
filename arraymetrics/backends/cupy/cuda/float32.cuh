// How a kernel that computes in float32 notices that a value has left that format's range.

constexpr float LEAST_NORMAL = 0x1p-126f;

// CuPy's kernels take subnormal numbers for zero. Above 2^-100, not even a difference is one.
INLINE bool is_tiny(float x) { return ((unsigned)__float_as_int(x) << 1) - 1 < 27u << 24; }

// NaN counts too. Below 2^100, a few such numbers can be added safely.
INLINE bool is_huge(float x) { return !(magnitude(x) < 0x1p100f); }

INLINE bool left_range(float result, bool is_not_zero) {
    return is_huge(result) | (is_not_zero & (magnitude(result) < LEAST_NORMAL));
}

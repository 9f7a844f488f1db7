// The functions of terms that C lacks, or defines differently from the Array API.

INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

// Unlike fmax and fmin, these pass NaN on, so that a check of a row's maximum sees it.
template <class T>
INLINE T maximum(T a, T b) { return a > b || a != a ? a : b; }

template <class T>
INLINE T minimum(T a, T b) { return a < b || a != a ? a : b; }

#if __CUDA_ARCH__ >= 800
INLINE float maximum(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#endif

INLINE double magnitude(double x) { return fabs(x); }

INLINE float magnitude(float x) { return fabsf(x); }

INLINE i64 magnitude(i64 x) { return x < 0 ? -(u64)x : (u64)x; }

// Masked and faulty rows are computed like any other, so every index is forced into range.
INLINE i64 clipped(i64 index, i64 size) { return index < 0 ? 0 : index < size ? index : size - 1; }

// How many entries of an ascending table are below x.
template <class T, class Table>
INLINE i64 entries_below(T x, i64 size, Table entry) {
    i64 low = 0, high = size;
    while (low < high) {
        const i64 middle = (low + high) / 2;
        if (entry(middle) < x) low = middle + 1;
        else high = middle;
    }
    return low;
}

// `start` sets an accumulator to the result for no terms.
struct Add {
    template <class T>
    static INLINE void start(T& x) { x = 0; }

    template <class T>
    static INLINE T of(T a, T b) { return a + b; }
};

struct Max {
    static INLINE void start(double& x) { x = -infinity(); }
    static INLINE void start(float& x) { x = -infinity(); }
    static INLINE void start(int& x) { x = 0; }

    template <class T>
    static INLINE T of(T a, T b) { return maximum(a, b); }
};

struct Min {
    template <class T>
    static INLINE T of(T a, T b) { return minimum(a, b); }
};

// One result of an earlier pass, from the few partials that its blocks left, in their order.
template <class Op>
__device__ __noinline__ double folded(const char* partials, i64 bytes) {
    double result;
    Op::start(result);
#pragma unroll 4
    for (i64 at = 0; at < bytes; at += 8) result = Op::of(result, read<double>(partials + at));
    return result;
}

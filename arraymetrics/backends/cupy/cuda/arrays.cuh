// The one argument of every kernel, and how the elements of its arrays are read and written.
// NVRTC has no standard headers, so nothing here includes one.

typedef long long i64;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

// Strides are in bytes, and are zero for axes that the array lacks.
struct Array {
    char* data;
    i64 row_stride, column_stride;

    INLINE char* at(i64 row, i64 column = 0) const {
        return data + row * row_stride + column * column_stride;
    }
};

struct Arguments {
    i64 length;  // Of the axis that the grid covers.
    i64 extent;  // A second size, for the kernels that need one.
    Array arrays[$arrays];
};

// CuPy compiles with -ftz=true, under which a plain cast turns a subnormal float32 into zero.
#ifdef __CUDA_ARCH__
INLINE double from_float32(float x) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
    return wide;
}

INLINE float from_float16(unsigned short bits) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
}

INLINE float to_float32(double x) {
    float narrow;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(x));
    return narrow;
}
#endif

// No kernel writes what it reads through here, which lets the compiler issue loads early.
template <class T>
INLINE T read(const char* address) { return __ldg((const T*)address); }

template <class T>
INLINE void write(char* address, T x) { *(T*)address = x; }

INLINE float read_float32(const char* address) { return read<float>(address); }

INLINE float read_float16(const char* address) {
    return from_float16(read<unsigned short>(address));
}

INLINE float read_bfloat16(const char* address) {
    return __uint_as_float((unsigned)read<unsigned short>(address) << 16);
}

INLINE i64 first_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

INLINE i64 grid_size() { return (i64)gridDim.x * blockDim.x; }

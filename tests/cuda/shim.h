// What CUDA C++ has and C++ lacks, so that the kernels compile unchanged for the CPU.
// It includes nothing, because it is compiled with every kernel.

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static  // Blocks run one after another.

struct Dimensions {
    unsigned x, y;
};

extern "C" {
extern Dimensions threadIdx, blockIdx, blockDim, gridDim;

// Waits for the whole block.
void __syncthreads();
// Waits for the whole warp, and gives the word that each of its threads passed.
const unsigned long long* exchange(unsigned mask, unsigned long long word);
// Counts a read. It is an error unless the address is aligned and inside an array of the launch.
void check_address(const void* address, unsigned long size);
float from_float16(unsigned short bits);

double ceil(double), exp(double), expm1(double), fabs(double);
float fabsf(float);
double log(double), log1p(double), pow(double, double);
double acos(double), acosh(double), asin(double), asinh(double), atan(double), atanh(double);
double cos(double), cosh(double), sin(double), sinh(double), tan(double), tanh(double);
double floor(double), log10(double), log2(double), rint(double), sqrt(double), trunc(double);
double atan2(double, double), copysign(double, double), hypot(double, double);
}

template <class To, class From>
To bits_of(From x) {
    To result = 0;
    __builtin_memcpy(&result, &x, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

#define __double_as_longlong bits_of<long long, double>
#define __longlong_as_double bits_of<double, long long>
#define __float_as_int bits_of<int, float>
#define __uint_as_float bits_of<float, unsigned>
#define __ffs __builtin_ffs

inline double from_float32(float x) { return x; }

inline float to_float32(double x) { return x; }

template <class T>
T __ldg(const T* address) {
    check_address(address, sizeof(T));
    return *address;
}

inline void __syncwarp() { exchange(~0u, 0); }

template <class T>
T __shfl_sync(unsigned mask, T x, int lane) {
    return bits_of<T>(exchange(mask, bits_of<unsigned long long>(x))[lane]);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T x, int bits) {
    return __shfl_sync(mask, x, threadIdx.x % 32 ^ bits);
}

inline unsigned __match_any_sync(unsigned mask, unsigned long long x) {
    const unsigned long long* words = exchange(mask, x);
    unsigned equal = 0;
    for (int lane = 0; lane < 32; ++lane) equal |= unsigned(words[lane] == x) << lane;
    return equal;
}

inline unsigned __ballot_sync(unsigned mask, bool x) { return __match_any_sync(mask, x) ^ (x - 1u); }

inline int __popc(unsigned x) { return x ? 1 + __popc(x & (x - 1)) : 0; }

inline bool __any_sync(unsigned mask, bool x) { return __match_any_sync(mask, x) != ~0u || x; }

// Only one thread runs at a time, so these are atomic as they stand.

template <class T>
T atomicAdd(T* address, T x) {
    const T before = *address;
    *address = before + x;
    return before;
}

template <class T>
T atomicCAS(T* address, T expected, T x) {
    const T before = *address;
    if (before == expected) *address = x;
    return before;
}

template <class T>
void atomicMax(T* address, T x) { *address = *address < x ? x : *address; }

template <class T>
void atomicMin(T* address, T x) { *address = x < *address ? x : *address; }

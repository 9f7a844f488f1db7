// Bins in global memory. A warp first gathers what goes to one bin, since real data is skewed.

struct GlobalCounts {
    static INLINE void put(char* bins, bool live, i64 bin, i64 x) {
        if (gathers<Add>(live && x != 0, bin, x)) atomicAdd((u64*)bins + bin, (u64)x);
    }
};

// Atomic additions come in any order, and a long run of them drifts. Each one returns what it added
// to, so its rounding error is known exactly; a second word for each bin collects those errors.
struct GlobalSums {
    static INLINE void put(char* bins, bool live, i64 bin, double x) {
        if (!gathers<Add>(live && x != 0, bin, x)) return;
        double* const words = (double*)bins + 2 * bin;
        const double before = atomicAdd(words, x), after = before + x, added = after - before;
        const double error = (before - (after - added)) + (x - added);
        if (fabs(error) > 0) atomicAdd(words + 1, error);  // It is NaN once the sum is infinite.
    }
};

// There is no atomic maximum of floats. Their bits order like integers, in reverse if negative.
INLINE void raise_to(double* bin, double x) {
    if (!(x > *(volatile double*)bin)) return;
    const i64 bits = __double_as_longlong(x);
    if (bits >= 0) atomicMax((i64*)bin, bits);
    else atomicMin((u64*)bin, (u64)bits);
}

struct GlobalMaxima {
    static INLINE void put(char* bins, bool live, i64 bin, double x) {
        if (gathers<Max>(live && x == x, bin, x)) raise_to((double*)bins + bin, x);
    }
};

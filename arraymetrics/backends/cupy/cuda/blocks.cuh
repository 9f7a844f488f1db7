// What the threads of a block compute together, always in the same order.
// LANES threads share a row. If that is more than a warp, they are the whole block.

constexpr int WARPS = BLOCK / 32;

INLINE void* scratch() {
    __shared__ i64 words[LANES > 32 ? WARPS : WARPS * LANES];
    return words;
}

// Each warp offers WIDTH values, from its first threads. A thread gets the one in its own place.
template <class Op, int WIDTH, class T>
INLINE T across_warps(T x) {
    T* const offered = (T*)scratch();
    const int place = threadIdx.x % WIDTH;
    if (threadIdx.x % 32 < WIDTH) offered[threadIdx.x / 32 * WIDTH + place] = x;
    __syncthreads();
    x = offered[place];
    for (int warp = 1; warp < WARPS; ++warp) x = Op::of(x, offered[warp * WIDTH + place]);
    __syncthreads();
    return x;
}

template <class Op, class T>
INLINE T across_row(T x) {
    if constexpr (LANES > 32) return across_warps<Op, 1>(butterfly<Op, 1, 32>(x));
    else return butterfly<Op, 1, LANES>(x);
}

// Combines the threads that are the same lane of different rows.
template <class Op, class T>
INLINE T across_rows(T x) {
    if constexpr (LANES > 32) return x;
    else return across_warps<Op, LANES>(butterfly<Op, LANES, 32>(x));
}

template <class Op, class T>
INLINE T across_block(T x) { return across_warps<Op, 1>(butterfly<Op, 1, 32>(x)); }

// Reductions within one row. Past the row's end, lanes see its last entry again.

template <class T>
struct RowSum {
    T own = 0;
    INLINE void put(int, bool inside, int, T x) { own += inside ? x : 0; }
    INLINE T result() const { return across_row<Add>(own); }
};

// For a thread that has so many float32 terms that their sum could drift.
struct LongRowSum {
    double own = 0;
    float recent = 0;

    INLINE void put(int step, bool inside, int, float x) {
        recent += inside ? x : 0.f;
        if (step % 16 == 15) own += recent, recent = 0;
    }

    INLINE float result() const { return across_row<Add>((float)(own + recent)); }
};

template <class Op, class T>
struct RowExtreme {
    T own = 0;
    INLINE void put(int step, bool, int, T x) { own = step ? Op::of(own, x) : x; }
    INLINE T result() const { return across_row<Op>(own); }
};

// The first of equal entries wins. A row that holds NaN gives column 0, and fails a check.
template <class T>
struct RowArgmax {
    T own = 0;
    int column = 0;

    INLINE void put(int step, bool, int j, T x) {
        if (step == 0 || x > own) own = x, column = j;
    }

    INLINE int result() const {
        const int none = 0x7fffffff;
        const int first = across_row<Min>(own == across_row<Max>(own) ? column : none);
        return first == none ? 0 : first;
    }
};

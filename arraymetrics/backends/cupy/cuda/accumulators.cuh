// Where a block keeps a reduction of SIZE entries. At the end it leaves them, as float64, in its
// own column of the partials, from row FIRST on. Sums do not depend on how threads are scheduled.

INLINE void leave(const Array& partials, int entry, double x) {
    write(partials.at(entry, blockIdx.x), x);
}

// One entry for the whole row, or one for each column. Only a fully unrolled loop may vary `step`.
template <class Op, class T, int SIZE, int FIRST>
struct InRegisters {
    static constexpr int STEPS = (SIZE + LANES - 1) / LANES;
    T own[STEPS];

    INLINE InRegisters() {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) Op::start(own[step]);
    }

    INLINE void put(bool live, int step, T x) {
        if (live) own[step] = Op::of(own[step], x);
    }

    INLINE void finish(const Array& partials) const {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const T x = SIZE == 1 ? across_block<Op>(own[step]) : across_rows<Op>(own[step]);
            const int entry = step * LANES + threadIdx.x;
            if (threadIdx.x < LANES && entry < SIZE) leave(partials, FIRST + entry, (double)x);
        }
    }
};

// Adds up the few terms of one tile in float32, and only their sum in float64.
template <int SIZE, int FIRST>
struct Float32Sums : InRegisters<Add, double, SIZE, FIRST> {
    static constexpr int STEPS = (SIZE + LANES - 1) / LANES;
    float recent[STEPS] = {};

    INLINE void put(bool live, int step, float x) { recent[step] += live ? x : 0.f; }

    INLINE void end_tile() {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) this->own[step] += recent[step], recent[step] = 0;
    }
};

template <class Op, class T, int WORDS>
INLINE void clear(T (&words)[WORDS]) {
    for (int word = threadIdx.x; word < WORDS; word += BLOCK) Op::start(words[word]);
}

template <int FIRST, class T, int SIZE>
INLINE void leave_all(const Array& partials, const T (&bins)[SIZE]) {
    for (int bin = threadIdx.x; bin < SIZE; bin += BLOCK) leave(partials, FIRST + bin, bins[bin]);
}

// 32 bits are what the hardware adds atomically, and no block is given enough rows to fill them.
template <int SIZE, int FIRST>
struct SharedCounts {
    unsigned bins[SIZE];

    INLINE void put(bool live, int bin, bool x) {
        if (live && x) atomicAdd(bins + bin, 1u);
    }

    INLINE void finish(const Array& partials) const { leave_all<FIRST>(partials, bins); }
};

template <int SIZE, int FIRST>
struct SharedMaxima {
    double bins[SIZE];

    INLINE void put(bool live, int bin, double x) {
        if (live) raise_to(bins + bin, x);
    }

    INLINE void finish(const Array& partials) const { leave_all<FIRST>(partials, bins); }
};

// Float sums need an order, so in place of atomics each warp has a copy of the bins to itself.
template <int SIZE, int FIRST>
struct WarpSums {
    double bins[WARPS * SIZE];

    INLINE void put(bool live, int bin, double x) {
        if (gathers<Add>(live, bin, x)) bins[threadIdx.x / 32 * SIZE + bin] += x;
        __syncwarp();
    }

    INLINE void finish(const Array& partials) const {
        for (int bin = threadIdx.x; bin < SIZE; bin += BLOCK) {
            double total = 0;
            for (int warp = 0; warp < WARPS; ++warp) total += bins[warp * SIZE + bin];
            leave(partials, FIRST + bin, total);
        }
    }
};

// With very few bins, each thread can have a copy.
template <int SIZE, int FIRST>
struct ThreadSums {
    double bins[SIZE * BLOCK];

    INLINE void put(bool live, int bin, double x) {
        if (live) bins[bin * BLOCK + threadIdx.x] += x;
    }

    INLINE void finish(const Array& partials) const {
#pragma unroll 1
        for (int bin = 0; bin < SIZE; ++bin) {
            const double total = across_block<Add>(bins[bin * BLOCK + threadIdx.x]);
            if (threadIdx.x == 0) leave(partials, FIRST + bin, total);
        }
    }
};

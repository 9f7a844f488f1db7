// One pass over the rows: every term, check and reduction of a program, or the terms' own values.

constexpr int BLOCK = $block;
constexpr int LANES = $lanes;    // Threads that share a row, and take its columns in turn.
constexpr int UNROLL = $unroll;  // Rows that a thread loads before it computes any of them.
constexpr bool REDUCES = $reduces;
// After a kernel in float32: the entry of the partials that says which blocks must go again.
constexpr int REDO_FLAG = $redo_flag;

#include "arrays.cuh"
#include "functions.cuh"
#include "float32.cuh"
#include "warps.cuh"
#include "blocks.cuh"
#include "global_bins.cuh"
#include "accumulators.cuh"

$tables

// The inputs that have one value for each row.
struct Row {
    i64 number;
    bool exists, keep;
    $row_fields
};

struct Bins {
    $shared_fields
};

// What is generated from the terms.
struct Terms {
    bool needed = true;
    $fields

    INLINE void start(const Arguments& args, Bins& shared) {
        $start
    }

    INLINE void load(const Arguments& args, Row& row) const {
        $load
    }

    INLINE void visit(const Arguments& args, Bins& shared, const Row& row, const int lane) {
        $visit
    }

    INLINE void end_tile() {
        $end_tile
    }

    INLINE void finish(const Arguments& args, const Bins& shared) const {
        $finish
    }
};

// Left to itself, the compiler spills registers of long loops to fit more blocks on the device.
extern "C" __global__ void __launch_bounds__(BLOCK$least_blocks) arraymetrics_rows(const Arguments args) {
    constexpr int ABREAST = BLOCK / LANES, TILE = ABREAST * UNROLL;
    if (REDO_FLAG >= 0 && *(double*)args.arrays[0].at(REDO_FLAG, blockIdx.x) == 0) return;
    __shared__ Bins shared;
    Terms terms;
    terms.start(args, shared);
    __syncthreads();

    const i64 length = terms.needed ? args.length : 0;
    for (i64 tile = (i64)blockIdx.x * TILE; tile < length; tile += (i64)gridDim.x * TILE) {
        // Threads past the end take the last row again, so that a warp never has to part.
        const int last = (int)minimum<i64>(length - tile, TILE) - 1;
        Row rows[UNROLL];
#pragma unroll
        for (int turn = 0; turn < UNROLL; ++turn) {
            const int place = turn * ABREAST + threadIdx.x / LANES;
            rows[turn].keep = rows[turn].exists = place <= last;
            rows[turn].number = tile + (unsigned)minimum(place, last);
            terms.load(args, rows[turn]);
        }
#pragma unroll
        for (int turn = 0; turn < UNROLL; ++turn) {
            // A masked row that has whole warps to itself need not even be read.
            if (REDUCES && LANES >= 32 && !rows[turn].keep) continue;
            terms.visit(args, shared, rows[turn], threadIdx.x % LANES);
        }
        terms.end_tile();
    }

    __syncthreads();
    terms.finish(args, shared);
}

// Combines what many blocks left, in a fixed order. Each block of this kernel takes one entry.
// The first `extent` entries are sums, and the others maxima. With several rows of blocks, each
// takes a share of the entry, and leaves a partial of its own.

constexpr int BLOCK = $block, LANES = 1;

#include "arrays.cuh"
#include "functions.cuh"
#include "warps.cuh"
#include "blocks.cuh"

template <class Op>
INLINE double combined(const Array& partials, i64 count) {
    double own;
    Op::start(own);
    for (i64 at = blockIdx.y * BLOCK + threadIdx.x; at < count; at += gridDim.y * BLOCK) {
        own = Op::of(own, read<double>(partials.at(blockIdx.x, at)));
    }
    return across_block<Op>(own);
}

extern "C" __global__ void arraymetrics_partials(const Arguments args) {
    const Array &partials = args.arrays[0], &results = args.arrays[1];
    const double result = blockIdx.x < args.extent ? combined<Add>(partials, args.length)
                                                   : combined<Max>(partials, args.length);
    if (threadIdx.x == 0) write(results.at(blockIdx.x, blockIdx.y), result);
}

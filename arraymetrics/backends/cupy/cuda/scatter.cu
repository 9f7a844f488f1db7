// Reduces values into `extent` bins, a number that may depend on the length of the input.

#include "arrays.cuh"
#include "functions.cuh"
#include "warps.cuh"
#include "global_bins.cuh"

typedef $bins Bins;
typedef $value Value;

extern "C" __global__ void arraymetrics_scatter(const Arguments args) {
    const Array &index = args.arrays[0], &values = args.arrays[1], &bins = args.arrays[2];
    // The loop ends for a whole block at once, since a warp must not part.
    for (i64 i = first_index(); i - threadIdx.x < args.length; i += grid_size()) {
        const i64 at = minimum(i, args.length - 1);
        const i64 bin = clipped(read<i64>(index.at(at)), args.extent);
        Bins::put(bins.data, i < args.length, bin, read<Value>(values.at(at)));
    }
}

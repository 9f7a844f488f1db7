// From the prefix sums of some flags: where the flags are set, and then the last position again.

#include "arrays.cuh"

extern "C" __global__ void arraymetrics_positions(const Arguments args) {
    const Array &sums = args.arrays[0], &result = args.arrays[1];
    const i64 found = read<i64>(sums.at(args.length));
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        const i64 before = read<i64>(sums.at(i));
        if (read<i64>(sums.at(i + 1)) != before) write(result.at(before), i);
        if (i >= found) write(result.at(i), args.length - 1);
    }
}

// float32 to float64, with the subnormal numbers that CuPy's own cast turns into zero.

#include "arrays.cuh"

extern "C" __global__ void arraymetrics_widen(const Arguments args) {
    const Array &narrow = args.arrays[0], &wide = args.arrays[1];
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        write(wide.at(i), from_float32(read_float32(narrow.at(i))));
    }
}

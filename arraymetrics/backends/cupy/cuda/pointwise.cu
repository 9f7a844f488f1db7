// Arithmetic on statistics. The result is cut into stretches that each have one formula, and each
// stretch has its own row of blocks, so that no warp waits for the loads of another formula.

#include "arrays.cuh"
#include "functions.cuh"

INLINE void compute(const Arguments& args, const int stretch, const i64 i, double* result) {
    switch (stretch) {
        $cases
    }
}

extern "C" __global__ void arraymetrics_pointwise(const Arguments args) {
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        compute(args, blockIdx.y, i, (double*)args.arrays[0].data);
    }
}

// Takes sorted keys apart. Values come out as float64, in which CuPy's own kernels can tell the
// smallest float32 numbers from zero.

#include "arrays.cuh"
#include "keys.cuh"

extern "C" __global__ void arraymetrics_unpack_keys(const Arguments args) {
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        const u64 key = read<u64>(args.arrays[KEYS].at(i)), upper = key >> args.extent;
        write(args.arrays[VALUES].at(i), from_float32(__uint_as_float(unordered((unsigned)upper))));
        if constexpr (SEGMENTED) write(args.arrays[SEGMENTS].at(i), upper >> 32);
        if constexpr (NUMBERED) write(args.arrays[PAYLOAD].at(i), key ^ upper << args.extent);
#pragma unroll
        for (int flag = 0; flag < FLAGS; ++flag) {
            write<bool>(args.arrays[PAYLOAD + flag].at(i), key >> flag & 1);
        }
    }
}

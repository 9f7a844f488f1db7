// Packs all that a sort must order and carry into 64-bit keys.

#include "arrays.cuh"
#include "keys.cuh"

extern "C" __global__ void arraymetrics_pack_keys(const Arguments args) {
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        u64 key = ordered(read<unsigned>(args.arrays[VALUES].at(i)));
        if constexpr (SEGMENTED) key |= read<u64>(args.arrays[SEGMENTS].at(i)) << 32;
        key = key << args.extent | (NUMBERED ? i : 0);
#pragma unroll
        for (int flag = 0; flag < FLAGS; ++flag) {
            key |= (u64)(read<unsigned char>(args.arrays[PAYLOAD + flag].at(i)) != 0) << flag;
        }
        write(args.arrays[KEYS].at(i), key);
    }
}

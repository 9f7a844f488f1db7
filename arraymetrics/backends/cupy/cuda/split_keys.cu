// Turns floats into integers that ascend as they descend. The keys of flagged rows fill an array
// from its start, and those of the other kept rows from its end, in no particular order.
// COUNTS starts as two zeros, and ends as how many there are of each.

#include "arrays.cuh"
#include "functions.cuh"
#include "warps.cuh"

typedef $key Key;

constexpr int KEYS = 0, COUNTS = 1, VALUES = 2, FLAGS = 3, KEEP = 4;
constexpr bool MASKED = $masked;
constexpr int EACH = $each;  // Rows for each thread, so that a warp seldom has to ask for room.

INLINE Key descending(Key bits) {
    constexpr Key SIGN = ~(~(Key)0 >> 1);
    return bits > SIGN ? bits : ~(bits | SIGN);  // Both zeros get the same key.
}

extern "C" __global__ void arraymetrics_split_keys(const Arguments args) {
    const int lane = threadIdx.x % 32;
    const unsigned earlier = (1u << lane) - 1;
    for (i64 start = (first_index() - lane) * EACH; start < args.length;
         start += grid_size() * EACH) {
        Key keys[EACH];
        int sides[EACH], counts[2] = {0, 0};  // A side is 0 if flagged, 1 if not, 2 if left out.
#pragma unroll
        for (int turn = 0; turn < EACH; ++turn) {
            const i64 row = start + 32 * turn + lane, i = minimum(row, args.length - 1);
            bool is_kept = row < args.length;
            if constexpr (MASKED) is_kept &= read<unsigned char>(args.arrays[KEEP].at(i)) != 0;
            const bool is_other = read<unsigned char>(args.arrays[FLAGS].at(i)) == 0;
            keys[turn] = descending(read<Key>(args.arrays[VALUES].at(i)));
            sides[turn] = is_kept ? is_other : 2;
            counts[0] += is_kept & !is_other, counts[1] += is_kept & is_other;
        }
        const int flagged = butterfly<Add, 1, 32>(counts[0]);
        const int others = butterfly<Add, 1, 32>(counts[1]);
        const double wanted = lane ? others : flagged;
        double before = 0;
        if (lane < 2) before = atomicAdd((double*)args.arrays[COUNTS].at(lane), wanted);
        i64 front = __shfl_sync(WHOLE_WARP, (i64)before, 0);
        i64 back = args.length - 1 - __shfl_sync(WHOLE_WARP, (i64)before, 1);
#pragma unroll
        for (int turn = 0; turn < EACH; ++turn) {
            const unsigned to_front = __ballot_sync(WHOLE_WARP, sides[turn] == 0);
            const unsigned to_back = __ballot_sync(WHOLE_WARP, sides[turn] == 1);
            const i64 place = sides[turn] ? back - __popc(to_back & earlier)
                                          : front + __popc(to_front & earlier);
            if (sides[turn] < 2) write(args.arrays[KEYS].at(place), keys[turn]);
            front += __popc(to_front), back -= __popc(to_back);
        }
    }
}

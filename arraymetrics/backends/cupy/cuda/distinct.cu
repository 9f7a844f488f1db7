// Finds the distinct values of the kept rows with a hash table of 2^extent slots, which starts as
// zeros. FOUND counts them in its first entry, and lists them after that while the table is at most
// half full. Keys are 64-bit values, scrambled so that an empty slot is like no usual label.

#include "arrays.cuh"

constexpr int SLOTS = 0, FOUND = 1, VALUES = 2, KEEP = 3;
constexpr u64 SCRAMBLE = $scramble;

INLINE u64 bits_of_value(u64 x) { return x; }

INLINE u64 bits_of_value(double x) { return x == 0 ? 0 : __double_as_longlong(x); }

extern "C" __global__ void arraymetrics_distinct(const Arguments args) {
    u64 *const slots = (u64*)args.arrays[SLOTS].data, *const count = (u64*)args.arrays[FOUND].data;
    const u64 size = 1ULL << args.extent;
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        if (!($is_kept)) continue;
        const u64 key = bits_of_value($value) ^ SCRAMBLE;
        if (key == 0) atomicAdd(count, size);  // It cannot be held, so the search has failed.
        u64 slot = key * 0x9e3779b97f4a7c15ULL >> (64 - args.extent);
        for (;; slot = (slot + 1) & (size - 1)) {
            u64 held = slots[slot];  // A slot is written once, so only a zero can be out of date.
            if (held == 0) {
                if (*(volatile u64*)count > size / 2) return;
                held = atomicCAS(slots + slot, 0ULL, key);
            }
            if (held == 0) {
                const u64 number = atomicAdd(count, 1ULL) + 1;
                if (number <= size / 2) write(args.arrays[FOUND].at(number), key);
            }
            if (held == 0 || held == key) break;
        }
    }
}

// result[i] = table[index[i]], with the index clipped to the table's `extent`.

#include "arrays.cuh"
#include "functions.cuh"

typedef $word Word;

extern "C" __global__ void arraymetrics_gather(const Arguments args) {
    const Array &table = args.arrays[0], &index = args.arrays[1], &result = args.arrays[2];
    for (i64 i = first_index(); i < args.length; i += grid_size()) {
        write(result.at(i), read<Word>(table.at(clipped(read<i64>(index.at(i)), args.extent))));
    }
}

// Putting search results in order. A sort gives one thread one row, in place: O(m log m) for m entries.
#include "search/queries.cuh"

__global__ void sort_lists(Lists lists, int rows) {
    const i64 row = thread_number();
    if (row < rows) lists.of(row).sort();
}

__global__ void sort_columns(double* squared, int* columns, const i64* row_starts, int rows) {
    const i64 row = thread_number();
    if (row >= rows) return;
    const i64 start = row_starts[row];
    const Heap<double, int, true> heap{squared + start, columns + start, (int)(row_starts[row + 1] - start), 1};
    heap.heapify();
    heap.sort();
}

// One thread a record that a radius search kept.
__global__ void place_pairs(const int2* ends, const double* squared, i64 count, int sides, Pairs out) {
    const i64 i = thread_number();
    if (i >= count) return;
    out.write(atomicAdd((u64*)out.cursors + ends[i].x, 1ull), ends[i].y, squared[i]);
    if (sides == 2) out.write(atomicAdd((u64*)out.cursors + ends[i].y, 1ull), ends[i].x, squared[i]);
}

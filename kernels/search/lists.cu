// Putting search results in order. One thread heap-sorts one row in place: O(m log m) for m entries.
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

// `contract` of gpuclust/backends/protocol/links.py. Links meet in an open-addressed table that is under half full.
#include "common/common.cuh"

struct Cell {
    u64 key, weight;  // lower group << 32 | higher group, which is never 0
};

// One thread a link. The table and `counts` start at zero. counts[0] counts the cells taken, which `cells` lists, and
// counts[1 + g] gets the weight that falls within group g.
__global__ void contract_links(
    const i64* first, const i64* second, const double* weights, i64 size, const int* numbers, Cell* table, int bits,
    i64* cells, u64* counts) {
    const i64 link = thread_number();
    if (link >= size) return;
    const int a = numbers[first[link]], b = numbers[second[link]];
    u64* sum = counts + 1 + a;
    const u64 key = (u64)min(a, b) << 32 | max(a, b);
    for (i64 cell = key * 0x9e3779b97f4a7c15ull >> (64 - bits); a != b; cell = (cell + 1) & ((1ll << bits) - 1)) {
        const u64 held = atomicCAS(&table[cell].key, 0ull, key);
        if (!held) cells[atomicAdd(counts, 1ull)] = cell;
        sum = &table[cell].weight;
        if (!held || held == key) break;
    }
    atomicAdd(sum, (u64)weights[link]);
}

// One thread a cell that was taken.
__global__ void read_links(const Cell* table, const i64* cells, i64 size, i64* first, i64* second, double* weights) {
    const i64 link = thread_number();
    if (link >= size) return;
    const Cell cell = table[cells[link]];
    first[link] = cell.key >> 32, second[link] = (u32)cell.key, weights[link] = cell.weight;
}

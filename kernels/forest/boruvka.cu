// The steps of a Boruvka round that need no search, one thread a row, edge or component.
// Edges are ordered by (weight, lower index, higher index). Only integer atomics, so results are repeatable.
#include "search/queries.cuh"

__global__ void lightest_listed(
    Lists lists, const int* component, const double* core, const int* rows, int count, int* partners, double* weights) {
    const i64 i = thread_number();
    if (i >= count) return;
    const int row = rows[i], own = component[row];
    const Heap<> list = lists.of(row);
    Entry best{infinity(), -1};
    for (int rank = 0; rank < lists.k; ++rank) {
        const int partner = list.indices[rank];
        if (component[partner] == own) continue;
        const double distance = list.weights[rank];
        if (distance > best.weight) break;
        const Entry edge{core ? max(distance, max(core[row], core[partner])) : distance, partner};
        if (Heap<>::less(edge, best)) best = edge;
        if (!core) break;  // the list is already in the order of edges
    }
    partners[i] = best.index;
    weights[i] = best.weight;
}

// First pass: each component's least weight. Non-negative doubles order as their bits do.
__global__ void least_weights(const int* rows, const double* weights, i64 count, const int* component, double* least) {
    const i64 i = thread_number();
    if (i >= count || weights[i] == infinity()) return;
    double* best = least + component[rows[i]];
    if (weights[i] < *(volatile double*)best) atomicMin((i64*)best, __double_as_longlong(weights[i]));
}

// Second pass: among edges of that weight, the least (lower, higher), with the last bit telling which is the row.
__global__ void least_ends(
    const int* rows, const int* partners, const double* weights, i64 count, const int* component, const double* least,
    u64* ends) {
    const i64 i = thread_number();
    if (i >= count || partners[i] < 0) return;
    const int row = rows[i], partner = partners[i];
    if (weights[i] == least[component[row]])
        atomicMin(ends + component[row], (u64)min(row, partner) << 32 | (u64)max(row, partner) << 1 | (row > partner));
}

__global__ void unpack_ends(const u64* ends, int count, int* rows, int* partners) {
    const i64 i = thread_number();
    if (i >= count) return;
    const int lower = ends[i] >> 32, higher = (u32)ends[i] >> 1;
    const bool none = ends[i] == ~0ull, row_is_higher = ends[i] & 1;
    rows[i] = none ? 0 : row_is_higher ? higher : lower;
    partners[i] = none ? -1 : row_is_higher ? lower : higher;
}

// Pointer jumping in place. Each thread writes only its own entry, always to an ancestor, so races only help.
__global__ void jump_to_roots(int* targets, int count) {
    const i64 i = thread_number();
    if (i >= count) return;
    volatile int* target = targets;
    for (int parent = target[i], grandparent; (grandparent = target[parent]) != parent; parent = grandparent)
        target[i] = grandparent;
}

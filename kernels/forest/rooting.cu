// Components, Euler tours and local growth on a forest. One thread an edge, arc or point.
// Arc a leaves point tails[a]; arc a ^ 1 is its reverse.
#include "common/common.cuh"

// Roots are the lowest points of their sets, so `up` never rises, and halving a path is safe beside other threads.
__device__ int find_root(volatile int* up, int point) {
    for (int above = up[point]; above != point; point = above, above = up[point]) {
        const int higher = up[above];
        if (higher != above) up[point] = higher;
    }
    return point;
}

__global__ void unite_ends(int* up, const int* tails, i64 edges) {
    const i64 edge = thread_number();
    if (edge >= edges) return;
    int a = tails[2 * edge], b = tails[2 * edge + 1];
    while ((a = find_root(up, a)) != (b = find_root(up, b))) {
        if (atomicCAS(up + max(a, b), max(a, b), min(a, b)) == max(a, b)) return;
    }
}

__global__ void read_roots(int* lowest, int* up, i64 n) {
    const i64 point = thread_number();
    if (point < n) lowest[point] = find_root(up, (int)point);
}

constexpr u32 NO_ARC = 0xffffffffu;

// Chains the arcs that leave each point, in any order. `first` starts as NO_ARC.
__global__ void chain_arcs(u32* first, u32* sibling, const int* tails, i64 arcs) {
    const i64 arc = thread_number();
    if (arc < arcs) sibling[arc] = atomicExch(first + tails[arc], (u32)arc);
}

// A link is (the arc ahead) << 32 | (steps to it). The tour runs backwards here, and ends back at the highest point.
__global__ void start_tour(u64* links, const u32* first, const u32* sibling, const int* tails, i64 arcs) {
    const i64 arc = thread_number();
    if (arc >= arcs) return;
    const int head = tails[arc ^ 1];
    u32 ahead = sibling[arc ^ 1];
    if (ahead == NO_ARC && head != arcs / 2) ahead = first[head];
    links[arc] = (u64)ahead << 32 | (ahead != NO_ARC);
}

// Pointer jumping: each launch quadruples the reach of every link.
__global__ void jump_ahead(u64* jumped, const u64* __restrict__ links, i64 arcs) {
    const i64 arc = thread_number();
    if (arc >= arcs) return;
    u64 link = links[arc];
    for (int hop = 0; hop < 3 && link >> 32 != NO_ARC; ++hop) link = links[link >> 32] + (u32)link;
    jumped[arc] = link;
}

// Steps to the end of a tour are places in the reverse tour, where every arc is taken the other way.
__global__ void read_places(i64* places, const u64* links, i64 arcs) {
    const i64 arc = thread_number();
    if (arc < arcs) places[arc ^ 1] = (u32)links[arc];
}

struct Adjacency {
    const i64* arcs;  // by point, ascending
    const i64* starts;
    const int* tails;

    // The first place from `place` on in the arcs of `point` that is not `barred`, as arc << 32 | place.
    __device__ u64 offer(int point, i64 place, i64 barred) const {
        if (place < starts[point + 1] && arcs[place] == barred) ++place;
        return place < starts[point + 1] ? (u64)arcs[place] << 32 | (u64)place : ~0ull;
    }
};

// Threads stride over the arcs. A frontier holds the lowest unused arc of each point reached, in side_edges
// slots of `frontier` and `barred`, interleaved between threads. Costs side_edges^2 / 2 coalesced reads an arc.
__global__ void grow_sides(double* means, Adjacency tree, const double* lengths, i64 arcs, int side_edges,
                           u64* frontier, u32* barred) {
    const i64 stride = (i64)gridDim.x * blockDim.x;
    frontier += thread_number();
    barred += thread_number();
    for (i64 entry = thread_number(); entry < arcs; entry += stride) {
        double total = 0;
        int grown = 0;
        for (i64 arc = entry; grown < side_edges; ++grown) {
            const int head = tree.tails[arc ^ 1];
            frontier[grown * stride] = tree.offer(head, tree.starts[head], arc ^ 1);
            barred[grown * stride] = (u32)(arc ^ 1);
            u64 least = ~0ull;
            i64 chosen = 0;
            for (i64 slot = 0; slot <= grown * stride; slot += stride) {
                if (frontier[slot] < least) least = frontier[chosen = slot];
            }
            if (least == ~0ull) break;
            arc = least >> 32;
            total += lengths[arc >> 1];
            frontier[chosen] = tree.offer(tree.tails[arc], (i64)(u32)least + 1, barred[chosen]);
        }
        means[entry] = grown ? total / grown : infinity();
    }
}

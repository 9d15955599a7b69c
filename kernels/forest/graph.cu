// Building the neighbour graph, and passes over it. Each reads the graph once; gathers by point mostly hit L2.
#include "forest/links.cuh"

// One thread a point.
__global__ void neighbor_means(double* means, const int* indices, const double* values, i64 n, int k) {
    const i64 point = thread_number();
    if (point >= n) return;
    double total = 0;
    for (int rank = 0; rank < k; ++rank) total += values[indices[point * k + rank]];
    means[point] = total / k;
}

struct Similarity {
    const double* points;  // (n, 4): wide, near, mass and padding, so that a gather is one sector
    double typical, least_crowding, most_crowding, unit, limit;
};

// Products and quotients only, in the order of the NumPy twin, so both round alike.
__global__ void weigh_links(Graph graph, const int* indices, const double* listed, int k, const int* parent,
                            const double* parent_squared, Similarity rule) {
    const Link link(graph.n);
    if (!link.exists) return;
    int other = link.point;
    double squared = 0;
    if (link.slot == LINKS - 1) {
        other = parent[link.point], squared = parent_squared[link.point];
    } else if (link.slot < k) {
        other = indices[(i64)link.point * k + link.slot], squared = listed[(i64)link.point * k + link.slot];
    }
    const double *a = rule.points + 4 * (i64)link.point, *b = rule.points + 4 * (i64)other;
    const double crowding =
        fmin(fmax(rule.typical / fmax(squared, fmax(a[0], b[0])), rule.least_crowding), rule.most_crowding);
    const double closeness = fmin(1.0, a[1] * b[1] / squared);
    const double weight = crowding * sqrt(crowding) * closeness * (a[2] * rule.unit * b[2]);
    const bool unused = other == link.point || squared > rule.limit;
    graph.neighbors[link.number] = unused ? link.point : other;
    graph.weights[link.number] = unused ? 0 : (i64)fmax(weight, 1.0);
}

// Level l of the table holds the earliest parent position among 2^l positions. One thread a point.
__global__ void start_ancestor_table(int* table, int* at, const int* parent, const int* position, i64 n) {
    const i64 point = thread_number();
    if (point >= n) return;
    at[position[point]] = (int)point;
    table[position[point]] = position[parent[point]];
}

__global__ void extend_ancestor_table(int* table, int level, i64 n) {
    const i64 place = thread_number(), step = 1ll << (level - 1);
    const int* below = table + (level - 1) * n;
    if (place + 2 * step <= n) table[level * n + place] = min(below[place], below[place + step]);
}

// A point's links mostly meet at a few ancestors, so equal ones are added up before the atomic.
__global__ void find_ancestors(int* ancestors, i64* degree, i64* meeting, Graph graph, const int* position,
                               const int* at, const int* table) {
    const Link link(graph.n);
    const int other = graph.neighbors[link.number];
    const i64 weight = graph.weights[link.number];
    int ancestor = link.point;
    if (other != link.point) {
        const int first = min(position[link.point], position[other]), last = max(position[link.point], position[other]);
        const int level = 31 - __clz(last - first);
        const int* row = table + level * graph.n;
        ancestor = at[min(row[first + 1], row[last + 1 - (1 << level)])];
    }
    i64 all = 0, alike = 0;
    bool leads = true;
    for (int slot = 0; slot < LINKS; ++slot) {
        const i64 theirs = __shfl_sync(ALL_LANES, weight, slot, LINKS);
        all += theirs;
        if (__shfl_sync(ALL_LANES, ancestor, slot, LINKS) == ancestor) alike += theirs, leads &= slot >= link.slot;
    }
    if (!link.exists) return;
    ancestors[link.number] = ancestor;
    add_to(degree + other, weight);
    if (leads) add_to(meeting + ancestor, alike);
    if (link.slot == 0) add_to(degree + link.point, all);
}

__global__ void vote(int* elected, const int* __restrict__ labels, Graph graph) {
    const Link link(graph.n);
    const int own = labels[link.point];
    int ballot = labels[graph.neighbors[link.number]];
    if (__any_sync(ALL_LANES, ballot != own)) {
        const i64 weight = graph.weights[link.number];
        i64 total = 0;
        for (int slot = 0; slot < LINKS; ++slot) {
            const i64 theirs = __shfl_sync(ALL_LANES, weight, slot, LINKS);
            if (__shfl_sync(ALL_LANES, ballot, slot, LINKS) == ballot) total += theirs;
        }
        total = 2 * total + (ballot == own);
        for (int step = LINKS / 2; step; step /= 2) {
            const i64 rival_total = __shfl_xor_sync(ALL_LANES, total, step);
            const int rival = __shfl_xor_sync(ALL_LANES, ballot, step);
            if (rival_total > total || (rival_total == total && rival < ballot)) total = rival_total, ballot = rival;
        }
    }
    if (link.exists && link.slot == 0) elected[link.point] = ballot;
}

// Open addressing. Rows are (lower label << 32 | higher label, weight), with key -1 while free.
// A last row is written to if the table turns out too small.
__device__ void add_pair(i64* table, int bits, int a, int b, i64 weight) {
    constexpr int MOST_PROBES = 64;
    const i64 key = (i64)min(a, b) << 32 | max(a, b), rows = 1ll << bits;
    const u64 start = (u64)key * 0x9e3779b97f4a7c15ull >> (64 - bits);
    for (int probe = 0; probe < MOST_PROBES; ++probe) {
        i64* row = table + 2 * ((start + probe) & (rows - 1));
        i64 held = *(volatile i64*)row;
        if (held == -1) held = (i64)atomicCAS((u64*)row, ~0ull, (u64)key);
        if (held == -1 || held == key) return add_to(row + 1, weight);
    }
    table[2 * rows] = 0;
}

// Blocks spread over `copies` tables, since atomics on one address take turns.
__global__ void sum_between(i64* tables, int bits, int copies, const int* __restrict__ labels, Graph graph) {
    const Link link(graph.n);
    const int own = labels[link.point], other = labels[graph.neighbors[link.number]];
    const i64 weight = graph.weights[link.number];
    const i64 within = sum_over_links(other == own ? weight : 0);
    if (!link.exists || own < 0) return;
    i64* table = tables + blockIdx.x % copies * 2 * ((1ll << bits) + 1);
    if (other != own) add_pair(table, bits, own, other, weight);
    if (link.slot == 0 && within) add_pair(table, bits, own, own, within);
}

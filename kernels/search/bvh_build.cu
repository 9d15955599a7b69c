// Building the tree of search/bvh.cuh, one thread a position.
//
// A run is a stretch of positions that no Morton code has yet told apart; at first all points are one run. Coding
// each run within its own box, again and again, resolves any spread of scales. depths[i] says how deep in the
// hierarchy of cells positions i and i + 1 part: 64 for each pass, plus the common prefix of their codes.
#include "search/bvh.cuh"

constexpr int UNPARTED = 1 << 20;

// An integer with the order of the double, for atomic minima.
__device__ __forceinline__ i64 ordered(double value) {
    const i64 bits = __double_as_longlong(value);
    return bits < 0 ? bits ^ 0x7fffffffffffffffLL : bits;
}
__device__ __forceinline__ double unordered(i64 key) {
    return __longlong_as_double(key < 0 ? key ^ 0x7fffffffffffffffLL : key);
}

// boxes[run][j] holds the least x_j and the least -x_j. It starts at the largest integer.
template <typename T>
__global__ void run_boxes(const T* points, int d, const int* rows, const int* runs, int count, i64* boxes) {
    const i64 i = min(thread_number(), (i64)count - 1);
    const int run = runs[i];
    const bool one_run = __all_sync(ALL_LANES, run == __shfl_sync(ALL_LANES, run, 0));
    for (int side = 0; side < 2 * d; ++side) {
        const double value = widen(points[(i64)rows[i] * d + side / 2]);
        i64 key = ordered(side % 2 ? -value : value);
        if (one_run)
            for (int apart = WARP / 2; apart; apart /= 2) key = min(key, __shfl_xor_sync(ALL_LANES, key, apart));
        i64* least = boxes + (i64)run * 2 * d + side;
        if ((!one_run || threadIdx.x % WARP == 0) && key < *least) atomicMin(least, key);
    }
}

// The run in the top `run_bits` bits, then the cell within the run's bounding cube. So one sort orders both.
template <typename T>
__global__ void morton_codes(
    const T* points, int d, const int* rows, const int* runs, int count, const i64* boxes, int run_bits, u64* codes) {
    const i64 i = thread_number();
    if (i >= count) return;
    const i64* box = boxes + (i64)runs[i] * 2 * d;
    double width = 0;
    for (int j = 0; j < d; ++j) width = max(width, -unordered(box[2 * j + 1]) - unordered(box[2 * j]));
    const int bits = min(31, (63 - run_bits) / d);
    u64 code = (u64)runs[i] << bits * d;
    for (int j = 0; j < d && width > 0; ++j) {
        const double share = (widen(points[(i64)rows[i] * d + j]) - unordered(box[2 * j])) / width;
        const u32 cell = min((u32)(share * (1u << bits)), (1u << bits) - 1);
        for (int bit = 0; bit < bits; ++bit) code |= (u64)(cell >> bit & 1) << (bit * d + j);
    }
    codes[i] = code;
}

// Records where sorted codes part neighbours, and marks the positions whose run is still long and not all copies.
__global__ void part_neighbours(
    const u64* codes, const int* positions, const int* runs, const i64* boxes, int d, int count, int pass, int longest,
    int* depths, bool* unresolved) {
    const i64 i = thread_number();
    if (i >= count) return;
    if (i + 1 < count && runs[i] == runs[i + 1])
        depths[positions[i]] = codes[i] == codes[i + 1] ? UNPARTED : 64 * pass + __clzll(codes[i] ^ codes[i + 1]);
    int before = 0, after = 0;
    while (before < longest && i - before > 0 && codes[i - before - 1] == codes[i]) ++before;
    while (after < longest && i + after + 1 < count && codes[i + after + 1] == codes[i]) ++after;
    bool spread = false;
    if (before + after >= longest)
        for (int j = 0; j < d; ++j)
            spread |= unordered(boxes[((i64)runs[i] * d + j) * 2]) < -unordered(boxes[((i64)runs[i] * d + j) * 2 + 1]);
    unresolved[i] = spread;
}

// Climbs from each point. Of a node's two children the first to arrive stops, and the second carries on with both
// boxes (Apetrei's construction). `arrivals` starts as zeros. Without `depths` the tree is balanced by position.
template <typename T, int D>
__global__ void link_nodes(Tree<T, D> tree, const T* points, int d, const int* depths, int* arrivals) {
    const i64 position = thread_number();
    if (position >= tree.n) return;
    Point<T, D> low;
#pragma unroll
    for (int j = 0; j < D; ++j) low.at[j] = j < d ? points[(i64)tree.rows[position] * d + j] : T(0);
    Point<T, D> high = tree.points[position] = low;
    const auto depth = [&](int i) {
        if (i < 0 || i == tree.n - 1) return -1;
        return depths && depths[i] < UNPARTED ? depths[i] : UNPARTED + __clz(i ^ (i + 1));
    };

    int first = position, last = position, self = -1, height = 1;
    while (first > 0 || last < tree.n - 1) {
        const int side = depth(first - 1) > depth(last);  // the deeper boundary is the parent
        const int parent = side ? first - 1 : last;
        volatile Node<T, D>& node = tree.nodes[parent];
#pragma unroll
        for (int j = 0; j < D; ++j) node.low[side][j] = low.at[j], node.high[side][j] = high.at[j];
        node.child[side] = self;
        if (side) node.last = last;
        else node.first = first;
        fence();
        const int sibling_height = atomicExch(arrivals + parent, height);
        if (sibling_height == 0) return;
        fence();
#pragma unroll
        for (int j = 0; j < D; ++j) {
            const T sibling_low = node.low[1 - side][j], sibling_high = node.high[1 - side][j];
            low.at[j] = min(low.at[j], sibling_low), high.at[j] = max(high.at[j], sibling_high);
        }
        first = node.first, last = node.last, self = parent, height = max(height, sibling_height) + 1;
    }
    tree.summit[0] = self, tree.summit[1] = height;
}

// Searches in the tree of search/bvh.cuh. One thread walks for one point, nearer child first. Threads are in Morton order,
// so a warp reads much the same nodes. Boxes and points are screened in the input's precision, with a margin for
// its rounding, and survivors are decided in float64.
#include "search/bvh.cuh"
#include "search/shortlist.cuh"

constexpr int LEAF_POINTS = 8;  // a range this short is scanned
constexpr int TALLEST = 96;     // the launcher never passes a taller tree
constexpr int WALKERS = 128;

// At least the screening value of any pair whose float64 distance is within `limit`.
template <typename T>
__device__ __forceinline__ T screening_limit(double limit) {
    if constexpr (sizeof(T) == 4) return limit < 0 ? -1.0f : __double2float_ru(limit * (1 + 0x1p-19) + 0x1p-120);
    else return limit * (1 + 0x1p-48);
}

template <typename Sum, typename T, int D>
__device__ __forceinline__ Sum distance_in(const Point<T, D>& a, const Point<T, D>& b) {
    Sum sum = 0;
#pragma unroll
    for (int j = 0; j < D; ++j) {
        const Sum difference = sizeof(Sum) == 8 ? (Sum)(widen(a.at[j]) - widen(b.at[j])) : a.at[j] - b.at[j];
        sum = fma(difference, difference, sum);
    }
    return sum;
}

template <typename T, int D>
__device__ __forceinline__ T box_distance(const Point<T, D>& x, const T (&low)[D], const T (&high)[D]) {
    T sum = 0;
#pragma unroll
    for (int j = 0; j < D; ++j) {
        const T outside = max(T(0), max(low[j] - x.at[j], x.at[j] - high[j]));
        sum = fma(outside, outside, sum);
    }
    return sum;
}

// A node, or a short range with its first position in `start`. No points means that the walk is over.
struct Branch {
    int start, points;
};

// The branches put off for later, 8 bytes each: the low bits of the box distance, rounded down, hold the size.
struct Backlog {
    int2 entries[TALLEST];

    __device__ __forceinline__ void push(int& size, Branch branch, float distance) {
        entries[size++] =
            make_int2(branch.start, (__float_as_int(distance) & ~15) | min(branch.points, LEAF_POINTS + 1));
    }
    template <typename T>
    __device__ __forceinline__ Branch pop(int& size, T reach) const {
        while (size) {
            const int2 entry = entries[--size];
            if (__int_as_float(entry.y & ~15) <= reach) return {entry.x, entry.y & 15};
        }
        return {0, 0};
    }
};

__device__ __forceinline__ float rounded_down(float value) { return value; }
__device__ __forceinline__ float rounded_down(double value) { return __double2float_rd(value); }

// Calls visit(position, distance) for every point that may lie within `reach`, which `visit` and `refresh` may
// lower. Ranges for which skip(first, last) holds are left out.
template <typename T, int D, typename Skip, typename Refresh, typename Visit>
__device__ __forceinline__ void walk(
    const Tree<T, D>& tree, const Point<T, D>& x, T& reach, Skip skip, Refresh refresh, Visit visit) {
    Backlog backlog;
    int size = 0;
    Branch branch{tree.n > LEAF_POINTS ? tree.summit[0] : 0, tree.n};
    while (branch.points) {
        // Descending and scanning are separate loops so that a warp does each together.
        while (branch.points > LEAF_POINTS) {
            const int split = branch.start;
            const Node<T, D> node = tree.nodes[split];
            const T left_distance = box_distance(x, node.low[0], node.high[0]);
            const T right_distance = box_distance(x, node.low[1], node.high[1]);
            Branch left{node.child[0], split - node.first + 1}, right{node.child[1], node.last - split};
            if (left.points <= LEAF_POINTS) left.start = node.first;
            if (right.points <= LEAF_POINTS) right.start = split + 1;
            const bool to_left = left_distance <= reach && !skip(node.first, split);
            const bool to_right = right_distance <= reach && !skip(split + 1, node.last);
            const bool left_first = to_left && (!to_right || left_distance <= right_distance);
            branch = left_first ? left : right;
            if (to_left && to_right)
                backlog.push(size, left_first ? right : left, rounded_down(max(left_distance, right_distance)));
            else if (!to_left && !to_right) branch = backlog.pop(size, reach);
        }
        if (!branch.points) break;
        refresh();
        u32 near = 0;
#pragma unroll
        for (int i = 0; i < LEAF_POINTS; ++i)
            if (i < branch.points && distance_in<T>(x, tree.points[branch.start + i]) <= reach) near |= 1u << i;
        for (; near; near &= near - 1) {
            const int position = branch.start + __ffs(near) - 1;
            visit(position, distance_in<double>(x, tree.points[position]));
        }
        branch = backlog.pop(size, reach);
    }
}

// The heap lives in shared memory when the launcher gives room for it, else in the output.
template <typename T, int D>
__global__ __launch_bounds__(WALKERS, 4) void tree_nearest(
    Tree<T, D> queries, Tree<T, D> tree, Lists lists, int among_themselves, int in_shared) {
    DYNAMIC_SHARED(shared);
    const i64 own = thread_number();
    if (own >= queries.n) return;
    const int itself = among_themselves ? own : -1;
    const Heap<> list = lists.of(queries.rows[own]);
    const Heap<> heap =
        in_shared
            ? Heap<>{(double*)shared + threadIdx.x, (int*)((double*)shared + lists.k * WALKERS) + threadIdx.x, lists.k, WALKERS}
            : list;
    for (int i = 0; i < lists.k; ++i) heap.put(i, {infinity(), -1});
    T reach = infinity();
    walk(
        tree, Point<T, D>(queries.points[own]), reach, [](int, int) { return false; }, [] {},
        [&](int position, double distance) {
            if (position == itself) return;
            heap.offer({distance, tree.rows[position]});
            reach = screening_limit<T>(heap.weights[0]);
        });
    heap.sort();
    if (in_shared)
        for (int i = 0; i < lists.k; ++i) list.put(i, heap.at(i));
}

// For long lists, whose heaps would overflow shared memory and the cache: one warp walks for one point, and a lane
// takes each point of a range. Dynamic shared memory holds a Shortlist of `room` slots for each warp.
template <typename T, int D>
__global__ __launch_bounds__(WALKERS, 4) void tree_nearest_by_warps(
    Tree<T, D> queries, Tree<T, D> tree, Lists lists, int among_themselves, int room) {
    constexpr int SCANNED = 2 * WARP;
    struct Range {
        int node, first, points;
        float distance;
    };
    DYNAMIC_SHARED(shared);
    const i64 own = thread_number() / WARP;
    if (own >= queries.n) return;
    const int itself = among_themselves ? own : -1;
    const Point<T, D> x = queries.points[own];
    Shortlist best;
    best.place(shared, threadIdx.x / WARP, WALKERS / WARP, room, lists.k);
    T reach = infinity();
    Range backlog[TALLEST + 1];
    backlog[0] = {tree.summit[0], 0, tree.n, 0.0f};
    for (int size = 1; size;) {
        Range range = backlog[--size];
        while (range.points > SCANNED && range.distance <= reach) {
            const Node<T, D> node = tree.nodes[range.node];
            const float to_left = rounded_down(box_distance(x, node.low[0], node.high[0]));
            const float to_right = rounded_down(box_distance(x, node.low[1], node.high[1]));
            const Range left{node.child[0], node.first, range.node - node.first + 1, to_left};
            const Range right{node.child[1], range.node + 1, node.last - range.node, to_right};
            if (max(to_left, to_right) <= reach) backlog[size++] = to_left <= to_right ? right : left;
            range = to_left <= to_right ? left : right;
        }
        for (int done = 0; done < range.points && range.distance <= reach; done += WARP) {
            const int place = done + lane_number(), position = range.first + min(place, range.points - 1);
            const Point<T, D> y = tree.points[position];
            const bool is_near = place < range.points && position != itself && distance_in<T>(x, y) <= reach;
            if (!__any_sync(ALL_LANES, is_near)) continue;
            best.offer(is_near, {distance_in<double>(x, y), tree.rows[position]});
            reach = screening_limit<T>(best.to_beat.weight);
        }
    }
    best.finish(lists.of(queries.rows[own]));
}

template <typename T, int D>
__global__ __launch_bounds__(WALKERS, 4) void tree_within(Tree<T, D> tree, Pairs pairs) {
    const i64 own = thread_number();
    if (own >= tree.n) return;
    i64 cursor = pairs.cursors[tree.rows[own]];
    T reach = screening_limit<T>(pairs.limit);
    walk(
        tree, Point<T, D>(tree.points[own]), reach, [](int, int) { return false; }, [] {},
        [&](int position, double distance) {
            if (position != own && distance <= pairs.limit) pairs.write(cursor++, tree.rows[position], distance);
        });
    pairs.cursors[tree.rows[own]] = cursor;
}

template <typename T, int D>
__global__ __launch_bounds__(WALKERS, 4) void tree_within_of_queries(Tree<T, D> queries, Tree<T, D> tree, Pairs pairs) {
    const i64 own = thread_number();
    if (own >= queries.n) return;
    i64 cursor = pairs.cursors[queries.rows[own]];
    T reach = screening_limit<T>(pairs.limit);
    walk(
        tree, Point<T, D>(queries.points[own]), reach, [](int, int) { return false; }, [] {},
        [&](int position, double distance) {
            if (distance <= pairs.limit) pairs.write(cursor++, tree.rows[position], distance);
        });
    pairs.cursors[queries.rows[own]] = cursor;
}

// `components` is by position, and `stretches` numbers its runs of equal values: a range lies within one
// component exactly when its ends are in one stretch.
template <typename T, int D>
__global__ __launch_bounds__(WALKERS, 4) void tree_foreign(
    const int* positions, int count, Tree<T, D> tree, const int* components, const int* stretches,
    Crossings crossings) {
    const i64 i = thread_number();
    if (i >= count) return;
    const int row = tree.rows[positions[i]], own = crossings.component[row];
    const Heap<> best = crossings.best.of(row);
    T reach = screening_limit<T>(crossings.limit(row));
    const auto refresh = [&] { reach = screening_limit<T>(crossings.limit(row)); };
    const auto skip = [&](int first, int last) {
        return components[first] == own && stretches[first] == stretches[last];
    };
    walk(tree, Point<T, D>(tree.points[positions[i]]), reach, skip, refresh, [&](int position, double distance) {
        if (components[position] == own) return;
        const Entry edge{crossings.weight(row, tree.rows[position], distance), tree.rows[position]};
        if (!Heap<>::less(edge, best.at(0))) return;
        best.put(0, edge);
        crossings.share(row, edge.weight);
        reach = min(reach, screening_limit<T>(edge.weight));
    });
}

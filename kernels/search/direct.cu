// The nearest neighbours among few float32 rows, in two launches and with no index.
// The first finds, by direct differences in float32, the least distance from each query to each group of 8 rows. From
// those the second takes a limit, and decides in float64 the few groups within it.
// Cost: 2d float32 operations for each pair, and half a byte of memory.
#include "search/shortlist.cuh"

// Within a chunk of rows, a group is every 32nd.
constexpr int WARPS = 8, EACH = 8, QUERIES = WARPS * EACH, CHUNK = WARP * EACH;

// One step of some rows. The padding spreads a warp's reads over the banks.
template <int ROWS>
struct alignas(16) Slab {
    float values[ROWS][STEP_DIMS + 4];

    __device__ __forceinline__ void load(const float* points, int first_row, int n, int first, int d) {
        const int j = lane_number();
#pragma unroll 8
        for (int r = 0; r < ROWS; r += WARPS) {
            const int row = r + threadIdx.x / WARP;
            values[row][j] = first + j < d ? points[(i64)min(first_row + row, n - 1) * d + first + j] : 0.0f;
        }
    }
    __device__ __forceinline__ float4 at(int row, int j) const { return *(const float4*)(values[row] + j); }
};

// A block takes 64 queries and a chunk; a warp has 8 queries, and a lane one group. `minima` is [query][group].
__global__ __launch_bounds__(WARPS * WARP, 2) void least_of_groups(
    const float* queries, int count, const float* points, int n, int d, float* minima) {
    __shared__ Slab<QUERIES> own;
    __shared__ Slab<CHUNK> columns;
    const int lane = lane_number(), first_own = threadIdx.x / WARP * EACH;
    float sums[EACH][EACH] = {};
    for (int first = 0; first < d; first += STEP_DIMS) {
        __syncthreads();
        own.load(queries, blockIdx.y * QUERIES, count, first, d);
        columns.load(points, blockIdx.x * CHUNK, n, first, d);
        __syncthreads();
#pragma unroll 1
        for (int j = 0; j < min(STEP_DIMS, d - first); j += 4) {
#pragma unroll
            for (int i = 0; i < EACH * EACH; ++i) {
                const float4 x = own.at(first_own + i % EACH, j), y = columns.at(i / EACH * WARP + lane, j);
                const float a = x.x - y.x, b = x.y - y.y, c = x.z - y.z, e = x.w - y.w;
                float& sum = sums[i % EACH][i / EACH];
                sum = fmaf(e, e, fmaf(c, c, fmaf(b, b, fmaf(a, a, sum))));
            }
        }
    }
#pragma unroll
    for (int r = 0; r < EACH; ++r) {
        float least = infinity();
#pragma unroll
        for (int i = 0; i < EACH; ++i)
            if (blockIdx.x * CHUNK + i * WARP + lane < n) least = min(least, sums[r][i]);
        const int query = blockIdx.y * QUERIES + first_own + r;
        if (query < count) minima[((i64)query * gridDim.x + blockIdx.x) * WARP + lane] = least;
    }
}

// At least a pair's float32 sum if given its distance, and the reverse. Each term is rounded twice, and once more for
// each addition; or it underflows.
__device__ __forceinline__ double widened(double value, int d) { return value * (1 + (d + 16) * 0x1p-23) + 0x1p-100; }

// The `rank`-th least, from 0, of one value in each lane.
__device__ __forceinline__ float ranked_in_warp(float value, int rank) {
    int below = 0;
    for (int other = 0; other < WARP; ++other) {
        const float theirs = __shfl_sync(ALL_LANES, value, other);
        below += theirs < value || (theirs == value && other < lane_number());
    }
    return __shfl_sync(ALL_LANES, value, __ffs(__ballot_sync(ALL_LANES, below == rank)) - 1);
}

// One warp a query. Each lane's least is a row of its own, so k + 1 of them bound the k nearest others.
__global__ __launch_bounds__(WARPS * WARP, 4) void decide_groups(
    const float* queries, int count, const float* points, int n, int d, const float* minima, int among_themselves,
    int room, Lists lists) {
    constexpr int AT_ONCE = WARP / EACH;
    DYNAMIC_SHARED(shared);
    __shared__ int queues[WARPS][WARP + AT_ONCE];  // the first row of each group
    const int lane = lane_number(), warp = threadIdx.x / WARP, query = blockIdx.x * WARPS + warp, chunks = (n - 1) / CHUNK + 1;
    if (query >= count) return;
    minima += (i64)query * chunks * WARP + lane;
    float least = infinity();
#pragma unroll 8
    for (int chunk = 0; chunk < chunks; ++chunk) least = min(least, minima[chunk * WARP]);
    Shortlist best;
    best.place(shared, warp, WARPS, room, lists.k);
    best.to_beat.weight = widened(ranked_in_warp(least, lists.k - 1 + among_themselves), d);

    for (int chunk = 0, queued = 0; chunk < chunks; ++chunk) {
        const bool passes = minima[chunk * WARP] <= widened(best.to_beat.weight, d);
        const u32 lanes = __ballot_sync(ALL_LANES, passes);
        if (passes) queues[warp][queued + __popc(lanes & ((1u << lane) - 1))] = chunk * CHUNK + lane;
        queued += __popc(lanes);
        while (queued >= (chunk == chunks - 1 ? 1 : AT_ONCE)) {
            const int taken = min(queued, AT_ONCE);
            queued -= taken;
            __syncwarp();
            const int column = queues[warp][queued + min(lane / EACH, taken - 1)] + lane % EACH * WARP;
            __syncwarp();
            const double distance = squared_distance(queries, query, points, min(column, n - 1), d);
            best.offer(lane / EACH < taken && column < n && !(among_themselves && query == column), {distance, column});
        }
    }
    best.finish(lists.of(query));
}

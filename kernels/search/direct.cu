// The nearest neighbours among few float32 rows, in one launch and with no index.
// A block takes 32 queries through all rows, 128 at a time; a warp has 4 queries, and a lane 4 x 4 pairs. Pairs are
// screened by direct differences in float32, and each warp decides 32 survivors at once in float64.
// Cost: 2d float32 operations for each pair.
#include "search/shortlist.cuh"

constexpr int WARPS = 8, EACH = 4, QUERIES = WARPS * EACH, COLUMNS = WARP * EACH;

// One step of some rows. The padding spreads a warp's reads over the banks.
template <int ROWS>
struct alignas(16) Slab {
    float values[ROWS][STEP_DIMS + 4];

    __device__ __forceinline__ void load(const float* points, int first_row, int n, int first, int d) {
        const int j = lane_number();
#pragma unroll
        for (int r = 0; r < ROWS; r += WARPS) {
            const int row = r + threadIdx.x / WARP;
            values[row][j] = first + j < d ? points[(i64)min(first_row + row, n - 1) * d + first + j] : 0.0f;
        }
    }
    __device__ __forceinline__ float4 at(int row, int j) const { return *(const float4*)(values[row] + j); }
};

// At least the float32 sum for any pair within `limit`. Each term is rounded twice, and once more for each addition.
__device__ __forceinline__ float screening_limit(double limit, int d) {
    return __double2float_ru(limit * (1 + (d + 16) * 0x1p-23) + 0x1p-120);
}

// `stride` has no factor in common with the number of chunks: sorted rows would otherwise each beat the one before.
__global__ __launch_bounds__(WARPS * WARP, 2) void direct_nearest(
    const float* queries, int count, const float* points, int n, int d, int among_themselves, int stride, int room,
    Lists lists) {
    DYNAMIC_SHARED(shared);
    __shared__ Slab<QUERIES> own;
    __shared__ Slab<COLUMNS> columns;
    __shared__ int queues[WARPS][2 * WARP];  // EACH * column + the warp's query
    const int lane = lane_number(), warp = threadIdx.x / WARP, first_query = blockIdx.x * QUERIES + warp * EACH;
    const int chunks = (n - 1) / COLUMNS + 1;
    Shortlist best[EACH];
    float reach[EACH];
#pragma unroll
    for (int r = 0; r < EACH; ++r) best[r].place(shared, warp * EACH + r, QUERIES, room, lists.k), reach[r] = infinity();

    int queued = 0;
    const auto decide = [&] {
        const int taken = min(queued, WARP);
        queued -= taken;
        __syncwarp();
        const int pair = queues[warp][queued + min(lane, taken - 1)], query = first_query + pair % EACH, column = pair / EACH;
        const double distance = squared_distance(queries, min(query, count - 1), points, column, d);
        const bool valid = lane < taken && !(among_themselves && query == column);
#pragma unroll
        for (int r = 0; r < EACH; ++r) {
            best[r].offer(valid && pair % EACH == r, {distance, column});
            reach[r] = screening_limit(best[r].to_beat.weight, d);
        }
        __syncwarp();
    };

    for (int turn = 0, chunk = first_query / COLUMNS % chunks; turn < chunks; ++turn, chunk = (chunk + stride) % chunks) {
        float sums[EACH][EACH] = {};
        for (int first = 0; first < d; first += STEP_DIMS) {
            __syncthreads();
            if (turn == 0 || d > STEP_DIMS) own.load(queries, blockIdx.x * QUERIES, count, first, d);
            columns.load(points, chunk * COLUMNS, n, first, d);
            __syncthreads();
#pragma unroll 2
            for (int j = 0; j < min(STEP_DIMS, d - first); j += 4) {
#pragma unroll
                for (int i = 0; i < EACH * EACH; ++i) {
                    const float4 x = own.at(warp * EACH + i / EACH, j), y = columns.at(i % EACH * WARP + lane, j);
                    const float a = x.x - y.x, b = x.y - y.y, c = x.z - y.z, e = x.w - y.w;
                    float& sum = sums[i / EACH][i % EACH];
                    sum = fmaf(e, e, fmaf(c, c, fmaf(b, b, fmaf(a, a, sum))));
                }
            }
        }
        const int first_column = chunk * COLUMNS + lane;
        u32 mask = 0;
#pragma unroll
        for (int i = 0; i < EACH * EACH; ++i)
            if (sums[i % EACH][i / EACH] <= reach[i % EACH] && first_column + i / EACH * WARP < n) mask |= 1u << i;
        for (u32 lanes; (lanes = __ballot_sync(ALL_LANES, mask != 0)) || (queued && turn == chunks - 1); mask &= mask - 1) {
            const int bit = __ffs(mask) - 1;
            if (mask)
                queues[warp][queued + __popc(lanes & ((1u << lane) - 1))] = EACH * (first_column + bit / EACH * WARP) + bit % EACH;
            queued += __popc(lanes);
            if (queued >= WARP || !lanes) decide();
        }
    }
#pragma unroll
    for (int r = 0; r < EACH; ++r)
        if (first_query + r < count) best[r].finish(lists.of(first_query + r));
}

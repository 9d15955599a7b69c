// Each point's nearest members of its block of landmarks, in exact integer arithmetic.
//
// A thread block takes 32 points that search the same block. A warp takes 4 of them and goes through the members 256
// at a time, 8 to a lane, in 32 accumulators.
// It keeps each point's 64 least keys sorted in registers, ranks 2l and 2l + 1 in lane l.
// Cost for a point: size * d wide multiply-adds, and about 64 (1 + ln(size / 64)) insertions.
#include "ants/ants.cuh"

constexpr int POINTS = 4;
constexpr int POINTS_PER_BLOCK = 32;
constexpr int MEMBERS = 8;
constexpr i64 NO_KEY = 1LL << 62;

struct Shortlist {
    i64 even = NO_KEY, odd = NO_KEY;

    __device__ __forceinline__ i64 at(int rank) const { return __shfl_sync(ALL_LANES, rank & 1 ? odd : even, rank / 2); }

    // Takes in every lane's key that is among the `length` least.
    __device__ __forceinline__ void offer(i64 key, int length, int lane) {
        for (u32 lanes = __ballot_sync(ALL_LANES, key < at(length - 1)); lanes; lanes &= lanes - 1) {
            const i64 entering = __shfl_sync(ALL_LANES, key, __ffs(lanes) - 1);
            const i64 before = __shfl_up_sync(ALL_LANES, odd, 1);
            if (entering < odd) {
                odd = max(even, entering);
                if (entering < even) even = lane ? max(before, entering) : entering;
            }
        }
    }
};

// `known` is (blocks, d, size), and `offsets` is (blocks, size): |member|^2 * MAX_LANDMARKS + its number. The launcher
// pads size to a multiple of 256 with offsets of NO_KEY. Block b is searched by the points order[starts[b]:starts[b + 1]].
__global__ void __launch_bounds__(256, 2) nearest_members(
    short* lists, const int* __restrict__ points, const short* __restrict__ own, const i64* __restrict__ order,
    const i64* __restrict__ starts, const int* __restrict__ known, const i64* __restrict__ offsets, int blocks, int d,
    int size, int length) {
    // Block b's thread blocks begin at number starts[b] / 32 + b, which leaves room for its last, partial one.
    int block = 0;
    while (block + 1 < blocks && starts[block + 1] / POINTS_PER_BLOCK + block + 1 <= blockIdx.x) ++block;
    const int lane = threadIdx.x % WARP, end = starts[block + 1];
    const int base = starts[block] % POINTS_PER_BLOCK + (blockIdx.x - block) * POINTS_PER_BLOCK;
    if (base >= end) return;
    const int first = base + threadIdx.x / WARP * POINTS;
    known += (i64)block * d * size;
    offsets += (i64)block * size;
    const int* rows[POINTS];
#pragma unroll
    for (int p = 0; p < POINTS; ++p) rows[p] = points + order[min(first + p, end - 1)] * d;

    Shortlist nearest[POINTS];
    for (int tile = 0; tile < size; tile += WARP * MEMBERS) {
        __syncthreads();  // warps in step find the tile in L1
        if (first >= end) continue;
        i64 dots[POINTS][MEMBERS] = {};
        const uint4* column = (const uint4*)(known + tile) + lane;
#pragma unroll 1
        for (int k = 0; k < d; ++k, column += size / 4) {
            const uint4 low = column[0], high = column[WARP];
            const u32 values[MEMBERS] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
            for (int p = 0; p < POINTS; ++p) {
                const int coordinate = rows[p][k];
#pragma unroll
                for (int m = 0; m < MEMBERS; ++m) dots[p][m] += (i64)coordinate * (int)values[m];
            }
        }
#pragma unroll
        for (int p = 0; p < POINTS; ++p) {
            const int itself = own[order[min(first + p, end - 1)]];
#pragma unroll
            for (int m = 0; m < MEMBERS; ++m) {
                const i64 offset = offsets[tile + m / 4 * 4 * WARP + 4 * lane + m % 4];
                const bool is_itself = (offset & (MAX_LANDMARKS - 1)) == itself;
                nearest[p].offer(is_itself ? NO_KEY : offset - 2 * MAX_LANDMARKS * dots[p][m], length, lane);
            }
        }
    }
#pragma unroll
    for (int p = 0; p < POINTS; ++p) {
        if (first + p >= end) break;
        short* list = lists + order[first + p] * LIST_WIDTH;
        list[2 * lane] = 2 * lane < length ? nearest[p].even & (MAX_LANDMARKS - 1) : 0;
        list[2 * lane + 1] = 2 * lane + 1 < length ? nearest[p].odd & (MAX_LANDMARKS - 1) : 0;
    }
}

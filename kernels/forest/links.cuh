// The neighbour graph. Its kernels give a thread to each link, and so half a warp to each point.
#include "common/common.cuh"

constexpr int LINKS = 16;

struct Graph {
    int* neighbors;
    i64* weights;
    i64 n;
};

// Whole warps stay together for shuffles, so threads past the end repeat the last point and write nothing.
struct Link {
    int point, slot;
    i64 number;
    bool exists;

    __device__ explicit Link(i64 n) {
        exists = thread_number() < n * LINKS;
        point = exists ? (int)(thread_number() / LINKS) : (int)(n - 1);
        slot = threadIdx.x % LINKS;
        number = (i64)point * LINKS + slot;
    }
};

__device__ __forceinline__ i64 sum_over_links(i64 value) {
    for (int step = LINKS / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

__device__ __forceinline__ void add_to(i64* total, i64 value) { atomicAdd((u64*)total, (u64)value); }

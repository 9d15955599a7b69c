// What the score of a labelling counts: gpuclust/backends/protocol/scoring.py. All of it is integer arithmetic.
#include "common/common.cuh"

constexpr int SAMPLE_SIZE = 4096, THREADS = 256, EACH = SAMPLE_SIZE / THREADS;
constexpr i64 LAST = 1LL << 61;

// One block a probe. `columns` is (d, n). The keys, distance and then number, are sorted by a bitonic network.
// Cost for a probe: n d wide multiply-adds, and 78 passes over the keys in shared memory.
__global__ void __launch_bounds__(THREADS, 2) rank_rows(const int* __restrict__ columns, int n, int d, short* ranked) {
    __shared__ i64 keys[SAMPLE_SIZE];
    const int probe = blockIdx.x;
    i64 squared[EACH] = {};
    for (int j = 0; j < d; ++j, columns += n) {
        const int own = columns[probe];
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            const int row = i * THREADS + threadIdx.x, offset = row < n ? columns[row] - own : 0;
            squared[i] += (i64)offset * offset;
        }
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        const int row = i * THREADS + threadIdx.x;
        keys[row] = row + (row >= n ? 2 * LAST : row == probe ? LAST : squared[i] * SAMPLE_SIZE);
    }
    for (int run = 2; run < 2 * n; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            __syncthreads();
            for (int pair = threadIdx.x; pair < SAMPLE_SIZE / 2; pair += THREADS) {
                const int low = 2 * pair - (pair & (gap - 1));
                const i64 a = keys[low], b = keys[low + gap];
                if ((a > b) == !(low & run)) keys[low] = b, keys[low + gap] = a;
            }
        }
    __syncthreads();
    for (int rank = threadIdx.x; rank < n; rank += THREADS) ranked[(i64)probe * n + rank] = keys[rank] % SAMPLE_SIZE;
}

// One warp for each (labelling, probe). It reads the probe's ranks as far as the greater depth.
__global__ void count_mates(
    const short* ranked, const short* clusters, const short* depths, int labellings, int probes, int n, int* counts) {
    const int labelling = thread_number() / WARP / probes, probe = thread_number() / WARP % probes;
    if (labelling >= labellings) return;
    const short* cluster_of = clusters + (i64)labelling * n;
    const i64 first = (i64)labelling * 2 * probes + probe, second = first + probes;
    const int one = depths[first], other = depths[second], own = cluster_of[probe];
    int found = 0;  // 16 bits for each depth
    for (int rank = threadIdx.x % WARP; rank < max(one, other); rank += WARP)
        if (cluster_of[ranked[(i64)probe * n + rank]] == own) found += (rank < one) + ((rank < other) << 16);
    for (int lane = 1; lane < WARP; lane *= 2) found += __shfl_xor_sync(ALL_LANES, found, lane);
    if (threadIdx.x % WARP == 0) counts[first] = found & 0xffff, counts[second] = found >> 16;
}

// Rows in groups. Both kernels work in float64 and in a fixed order, and suit samples, not millions of rows.
#include "common/common.cuh"

// One thread for each (group, column) adds the rows order[starts[group]:starts[group + 1]]. It reads each row once.
template <typename T>
__global__ void sum_groups(const T* rows, int d, const double* weights, const int* order, const int* starts, int groups,
                           double* sums) {
    const i64 value = thread_number();
    if (value >= (i64)groups * d) return;
    const int group = value / d, column = value % d, end = starts[group + 1];
    double sum = 0;
#pragma unroll 8
    for (int place = starts[group]; place < end; place++) sum += weights[place] * rows[(i64)order[place] * d + column];
    sums[value] = sum;
}

constexpr int THREADS = 128;

// One block for each query, whose threads share out the k centres. 3 k d operations a query.
// `found` gets the partners, and then their costs, so that one copy brings both to the host.
__global__ void find_ward_partners(const double* centers, int k, int d, const double* lightness, const int* queries,
                                   double* found) {
    __shared__ double costs[THREADS];
    __shared__ int partners[THREADS];
    const int query = queries[blockIdx.x];
    double least = infinity();
    int partner = query;
    for (int other = threadIdx.x; other < k; other += THREADS) {
        double squared = 0;
        for (int column = 0; column < d; column++) {
            const double offset = centers[(i64)query * d + column] - centers[(i64)other * d + column];
            squared += offset * offset;
        }
        const double cost = squared / (lightness[query] + lightness[other]);
        if (other != query && cost < least) least = cost, partner = other;
    }
    costs[threadIdx.x] = least;
    partners[threadIdx.x] = partner;
    __syncthreads();
    if (threadIdx.x) return;
    for (int thread = 1; thread < THREADS; thread++) {
        if (costs[thread] < least || (costs[thread] == least && partners[thread] < partner)) {
            least = costs[thread], partner = partners[thread];
        }
    }
    found[blockIdx.x] = partner;
    found[gridDim.x + blockIdx.x] = least;
}

// Single passes over the rows: checks, lengths, duplicates, and the 2-means splits that make tiles.
#include "common/distance.cuh"

// Each thread strides through the values.
template <typename T>
__global__ void flag_non_finite(const T* values, i64 count, int* flag) {
    for (i64 i = thread_number(); i < count; i += (i64)gridDim.x * blockDim.x)
        if (!(fabs((double)values[i]) < infinity())) *flag = 1;
}

// The largest absolute value of a row that a quad shares.
template <typename T>
__device__ __forceinline__ double magnitude(const T* row, int d) {
    double most = 0;
    for (int first = threadIdx.x % QUAD * LANE_DIMS; first < d; first += STEP_DIMS) {
        Real<T> values[LANE_DIMS];
        load_eight(row, first, d, values);
#pragma unroll
        for (int j = 0; j < LANE_DIMS; ++j) most = max(most, fabs(widen(values[j])));
    }
    most = max(most, __shfl_xor_sync(ALL_LANES, most, 1));
    return max(most, __shfl_xor_sync(ALL_LANES, most, 2));
}

// One quad a row.
template <typename T>
__global__ void magnitudes(const T* points, int n, int d, double* out) {
    const i64 row = thread_number() / QUAD;
    const double most = magnitude(points + min(row, (i64)n - 1) * d, d);
    if (row < n && threadIdx.x % QUAD == 0) out[row] = most;
}

// The two numbers that a row is divided by to reach length 1. Taking the largest value first keeps the squares in range.
template <typename T>
__device__ __forceinline__ double2 divisors(const T* x, int d) {
    const double most = magnitude(x, d), divisor = most > 0 ? most : 1.0;
    double sum = 0;
    for (int j = threadIdx.x % QUAD; j < d; j += QUAD) sum = fma(widen(x[j]) / divisor, widen(x[j]) / divisor, sum);
    sum += __shfl_xor_sync(ALL_LANES, sum, 1);
    sum += __shfl_xor_sync(ALL_LANES, sum, 2);
    return make_double2(divisor, most > 0 ? sqrt(sum) : 1.0);
}

// One quad a row.
template <typename T>
__global__ void unit_rows(const T* points, int n, int d, double* out) {
    const i64 row = thread_number() / QUAD;
    const T* x = points + min(row, (i64)n - 1) * d;
    const double2 by = divisors(x, d);
    if (row < n)
        for (int j = threadIdx.x % QUAD; j < d; j += QUAD) out[row * d + j] = widen(x[j]) / by.x / by.y;
}

// One quad a row. Rows of float64 must have length 1 already, and their divisors go unused.
template <typename T>
__global__ void describe_units(const T* points, int n, int d, int type, Unit* out) {
    const i64 row = thread_number() / QUAD;
    const T* x = points + min(row, (i64)n - 1) * d;
    const double2 by = divisors(x, d);
    if (row < n && threadIdx.x % QUAD == 0) out[row] = {{by.x, 1 / by.x}, {by.y, 1 / by.y}, x, (Unit::Type)type};
}

__device__ __forceinline__ u64 scramble(u64 bits) {
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ull;
    return bits ^ bits >> 32;
}

// As `scrambled` in gpuclust/backends/protocol/rows.py.
__device__ __forceinline__ u64 scrambled(u64 word) {
    for (int round = 0; round < 2; ++round) word = (word ^ word >> 32) * 0xd6e8feb86659fd93ull;
    return word ^ word >> 32;
}

// One warp a row.
template <typename T>
__global__ void hash_rows(const T* points, int n, int d, u64* out) {
    const i64 row = thread_number() / WARP;
    if (row >= n) return;
    u64 anywhere = 0, in_place = 0;
#pragma unroll 4
    for (int j = lane_number(); j < d; j += WARP) {
        const double value = widen(points[row * d + j]);
        const u64 word = value == 0 ? 0 : scrambled(__double_as_longlong(value));
        anywhere += word, in_place += word * scrambled(j + 1);
    }
    for (int other = 1; other < WARP; other *= 2)
        anywhere += __shfl_xor_sync(ALL_LANES, anywhere, other), in_place += __shfl_xor_sync(ALL_LANES, in_place, other);
    if (lane_number() == 0) out[2 * row] = anywhere, out[2 * row + 1] = in_place;
}

// One thread a row. An open-addressed table, first full of -1, ends with the lowest row of each distinct value.
template <typename T>
__global__ void find_copies(const T* points, int n, int d, int* table, i64 table_size, i64* cell_of_row) {
    const i64 row = thread_number();
    if (row >= n) return;
    const T* x = points + row * pitch_of<T>(d);
    u64 hash = 0;
    for (int first = 0; first < d; first += LANE_DIMS) {
        Real<T> values[LANE_DIMS];
        load_eight(x, first, d, values);
#pragma unroll
        for (int j = 0; j < LANE_DIMS; ++j)
            hash = scramble(hash + (widen(values[j]) == 0 ? 1 : __double_as_longlong(widen(values[j]))));
    }
    for (i64 cell = hash % table_size;; cell = cell + 1 < table_size ? cell + 1 : 0) {
        int holder = *(volatile int*)(table + cell);
        if (holder < 0) holder = atomicCAS(table + cell, -1, (int)row);
        if (holder >= 0) {
            int j = 0;
            while (j < d && widen(value_at(x, 0, j, d)) == widen(value_at(points, holder, j, d))) ++j;
            if (j < d) continue;
            if (row < holder) atomicMin(table + cell, (int)row);
        }
        cell_of_row[row] = cell;
        return;
    }
}

constexpr int SAMPLE = 512;

// How many of the block's `values` come before this thread's own.
__device__ __forceinline__ int rank_in_block(const double* values, double own) {
    int rank = 0;
#pragma unroll 8
    for (int i = 0; i < SAMPLE; ++i) rank += values[i] < own || (values[i] == own && i < threadIdx.x);
    return rank;
}

// One block of SAMPLE threads an open part, one thread a sampled row. Fits two centres by 2-means, starting from
// a row and the row farthest from it. A row takes the second side when (distance to the first centre) - (distance
// to the second) exceeds the part's offset. The offset lies in the widest gap of that score, weighted towards the
// middle, so that a plane seldom shaves rows off a cluster and both sides have a fair share.
template <typename T>
__global__ __launch_bounds__(SAMPLE) void fit_splits(
    const T* points, int d, const int* order, const int* starts, const bool* is_open, Real<T>* centres,
    double* offsets) {
    constexpr int WARPS = SAMPLE / WARP, ROUNDS = 4, WINDOW = 4;
    __shared__ int sampled[SAMPLE];
    __shared__ double scores[SAMPLE], sums[2][WARPS][WARP];
    __shared__ u64 winner;
    const int part = blockIdx.x, lane = lane_number(), warp = threadIdx.x / WARP;
    if (!is_open[part]) return;
    const i64 size = starts[part + 1] - starts[part];
    const int row = order[starts[part] + (threadIdx.x * size + scramble(threadIdx.x + size) % size) / SAMPLE];
    Real<T>* pair = centres + (i64)part * 2 * d;
    // The thread with the greatest non-negative merit, which is compared to 43 bits.
    const auto elect = [&](double merit) {
        if (threadIdx.x == 0) winner = 0;
        __syncthreads();
        atomicMax(&winner, (u64)__double_as_longlong(merit) / SAMPLE * SAMPLE + threadIdx.x);
        __syncthreads();
        const int elected = winner % SAMPLE;
        __syncthreads();
        return elected;
    };

    sampled[threadIdx.x] = row;
    __syncthreads();
    const double from_first = squared_distance(points, row, points, sampled[SAMPLE / 2], d);
    double score = from_first - squared_distance(points, row, points, sampled[elect(from_first)], d);
    for (int round = 0; round < ROUNDS; ++round) {
        scores[threadIdx.x] = score;
        const int seconds = __syncthreads_count(score > 0);
        for (int j = lane; j - lane < d; j += WARP) {
            double first_sum = 0, second_sum = 0;
            if (j < d) {
#pragma unroll 8
                for (int i = warp; i < SAMPLE; i += WARPS) {
                    const double value = value_at(points, sampled[i], j, d);
                    first_sum += scores[i] > 0 ? 0.0 : value;
                    second_sum += scores[i] > 0 ? value : 0.0;
                }
            }
            sums[0][warp][lane] = first_sum, sums[1][warp][lane] = second_sum;
            __syncthreads();
            if (warp < 2 && j < d) {
                double sum = 0;
                for (int other = 0; other < WARPS; ++other) sum += sums[warp][other][lane];
                pair[warp * d + j] = sum / max(1, warp ? seconds : SAMPLE - seconds);
            }
            __syncthreads();
        }
        score = squared_distance(points, row, pair, 0, d) - squared_distance(points, row, pair, 1, d);
    }

    scores[threadIdx.x] = score;
    __syncthreads();
    const int rank = rank_in_block(scores, score);
    __syncthreads();
    scores[rank] = score;
    __syncthreads();
    // Cut after sorted position `threadIdx.x`. A window of a few rows keeps chance gaps from deciding.
    const int cut = threadIdx.x;
    double merit = 0;
    if (cut >= WINDOW && cut < SAMPLE - WINDOW) {
        const double balance = (double)cut * (SAMPLE - cut);
        merit = (scores[cut + WINDOW] - scores[cut + 1 - WINDOW] + scores[cut + 1] - scores[cut]) * balance * balance;
    }
    if (elect(merit) == cut) offsets[part] = (scores[cut] + scores[min(cut + 1, SAMPLE - 1)]) / 2;
}

// One thread a position in `order`.
template <typename T>
__global__ void assign_sides(
    const T* points, int n, int d, const int* order, const int* starts, const bool* is_open, int parts,
    const Real<T>* centres, const double* offsets, bool* sides) {
    const int position = min(thread_number(), (i64)n - 1);
    int part = 0;
    for (int past = parts; past - part > 1;) {
        const int middle = (part + past) / 2;
        if (starts[middle] <= position) part = middle;
        else past = middle;
    }
    bool side = false;
    if (__any_sync(ALL_LANES, is_open[part])) {
        const int row = order[position];
        const double score = squared_distance(points, row, centres, 2 * part, d) -
                             squared_distance(points, row, centres, 2 * part + 1, d);
        side = is_open[part] && score > offsets[part];
    }
    if (thread_number() < n) sides[position] = side;
}

// An iteration with many centres, as two matrix products on tensor cores: rows x centres, then pulls x rows.
//
// Each float32 value is split into two float16 halves, and high.high + high.low + low.high keeps 22 bits of a
// product. Tensor cores truncate when they add, so they sum only 16 terms, and the float32 units go on from there.
// A block makes 128 x 128 sums, of which each of its 8 warps holds 64 x 32. All sides are padded to 128.
// A part is 16 bytes: the high or the low halves of 8 values.
#include "fuzzy/tile.cuh"

constexpr int SIDE = 128, DEPTH = 32, STAGES = 3, THREADS = 8 * WARP;
constexpr float PULL_SCALE = 32768;  // pulls are at most 1, and float16 ends below 2^16
constexpr float LONGEST = 1 << 30;   // the squared length up to which every value fits float16
constexpr float RESOLVED = 64;       // the most by which squared lengths may exceed a squared distance

__device__ __forceinline__ void store_split(uint4* parts, const float (&values)[8]) {
    u32 high[4], low[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        high[i] = pack_halves(values[2 * i], values[2 * i + 1]);
        const float2 kept = unpack_halves(high[i]);
        low[i] = pack_halves(values[2 * i] - kept.x, values[2 * i + 1] - kept.y);
    }
    parts[0] = {high[0], high[1], high[2], high[3]};
    parts[1] = {low[0], low[1], low[2], low[3]};
}

__device__ __forceinline__ float warp_sum(float value) {
    float values[1][1] = {{value}};
    add_across_lanes(values, 1);
    return values[0][0];
}

// A warp splits one row of (values - origin) * scale. A row too long for float16 becomes zeros of infinite length.
__global__ void split_rows(
    const float* values, int n, int d, const float* origin, float scale, int pitch, uint4* parts, float* lengths
) {
    const int row = thread_number() / WARP, lane = threadIdx.x % WARP;
    uint4* own = parts + (i64)row * pitch;
    float length = 0;
    for (int first = 8 * lane; first < 4 * pitch; first += 8 * WARP) {
        float scaled[8];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            scaled[i] = row < n && first + i < d ? (values[(i64)row * d + first + i] - origin[first + i]) * scale : 0;
            length = fma(scaled[i], scaled[i], length);
        }
        store_split(own + first / 4, scaled);
    }
    length = warp_sum(length);
    if (length > LONGEST)
        for (int first = 8 * lane; first < 4 * pitch; first += 8 * WARP) own[first / 4] = own[first / 4 + 1] = {};
    if (lane == 0) lengths[row] = length > LONGEST ? (float)infinity() : length;
}

// One factor of a product. Its rows are the block's 128 rows or columns or, if TRANSPOSED, the terms of its sums.
template <bool TRANSPOSED>
struct Operand {
    static constexpr int PARTS = SIDE * DEPTH / 4;
    const uint4* parts;
    int pitch;

    // Swizzled, so that the 8 rows of a matrix lie in different banks.
    static __device__ __forceinline__ int place(int row, int part) {
        return row * (TRANSPOSED ? SIDE : DEPTH) / 4 + (part ^ (row & 7));
    }

    // Where row `line` of an 8 x 8 matrix is: the outer-th along the block's side, and the inner-th along its depth.
    static __device__ __forceinline__ int matrix(int outer, int inner, int half, int line) {
        return TRANSPOSED ? place(8 * inner + line, 2 * outer + half) : place(8 * outer + line, 2 * inner + half);
    }

    __device__ __forceinline__ void fetch(uint4* shared, int step) const {
        const int row = threadIdx.x / 8, part = threadIdx.x % 8;
        const uint4* source = parts + (step * (TRANSPOSED ? DEPTH * pitch : DEPTH / 4) + row * pitch + part);
#pragma unroll
        for (int i = 0; i < 4; i++)
            copy_async_16(shared + place(row, part) + i * (TRANSPOSED ? 8 : THREADS), source + i * (TRANSPOSED ? 8 : 32 * pitch));
    }
};

// A lane's share of the block's sums: at[i][j][2 * r + c] is in row(i, r) and column(j) + c.
struct Tile {
    float at[4][4][4];
    float mass[2];

    static __device__ __forceinline__ int side_warp() { return threadIdx.x / WARP % 4; }
    static __device__ __forceinline__ int row(int i, int r) { return threadIdx.x / (4 * WARP) * 64 + 16 * i + 8 * r + threadIdx.x % WARP / 4; }
    static __device__ __forceinline__ int column(int j) { return side_warp() * 32 + 8 * j + threadIdx.x % 4 * 2; }

    template <bool TRANSPOSED>
    __device__ __forceinline__ void multiply(Operand<TRANSPOSED> left, Operand<TRANSPOSED> right, int steps, uint4* shared) {
        constexpr int PARTS = Operand<TRANSPOSED>::PARTS;
        const auto fetch = [&](int step) {
            if (step < steps) {
                left.fetch(shared + step % STAGES * 2 * PARTS, step);
                right.fetch(shared + (step % STAGES * 2 + 1) * PARTS, step);
            }
            commit_copies();
        };
        for (int step = 0; step < STAGES - 1; step++) fetch(step);
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            wait_copies<STAGES - 2>();
            __syncthreads();
            fetch(step + STAGES - 1);
            const uint4* stage = shared + step % STAGES * 2 * PARTS;
            if (TRANSPOSED && blockIdx.x == 0) add_mass(stage, 0), add_mass(stage, 2);
#pragma unroll 1
            for (int inner = 0; inner < DEPTH / 8; inner += 2) add<TRANSPOSED>(stage, inner);
        }
    }

    template <bool TRANSPOSED>
    __device__ __forceinline__ void add(const uint4* stage, int inner) {
        using Own = Operand<TRANSPOSED>;
        const int line = threadIdx.x % 8, odd = threadIdx.x / 8 % 2, late = threadIdx.x / 16 % 2;
        const float zeros[4] = {};
        u32 b[4][4];  // two registers of high halves, then two of low
#pragma unroll
        for (int j = 0; j < 4; j++)
            load_matrices<TRANSPOSED>(b[j], stage + Own::PARTS + Own::matrix(4 * side_warp() + j, inner + odd, late, line));
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int outer = threadIdx.x / (4 * WARP) * 8 + 2 * i + odd;
            u32 high[4], low[4];
            load_matrices<TRANSPOSED>(high, stage + Own::matrix(outer, inner + late, 0, line));
            load_matrices<TRANSPOSED>(low, stage + Own::matrix(outer, inner + late, 1, line));
#pragma unroll
            for (int j = 0; j < 4; j++) {
                float terms[4];
                mma_16x8x16(terms, low, b[j][0], b[j][1], zeros);
                mma_16x8x16(terms, high, b[j][2], b[j][3], terms);
                mma_16x8x16(terms, high, b[j][0], b[j][1], terms);
#pragma unroll
                for (int c = 0; c < 4; c++) at[i][j][c] += terms[c];
            }
        }
    }

    // Adds up the left factor for the rows row(side_warp(), r), as its product with ones.
    __device__ __forceinline__ void add_mass(const uint4* stage, int inner) {
        constexpr u32 ONES = 0x3c003c00;
        const int outer = threadIdx.x / (4 * WARP) * 8 + 2 * side_warp() + threadIdx.x / 8 % 2;
        float terms[4] = {};
#pragma unroll
        for (int half = 1; half >= 0; half--) {
            u32 words[4];
            load_matrices<true>(words, stage + Operand<true>::matrix(outer, inner + threadIdx.x / 16 % 2, half, threadIdx.x % 8));
            mma_16x8x16(terms, words, ONES, ONES, terms);
        }
        mass[0] += terms[0], mass[1] += terms[2];
    }
};

// squared[row][centre], times `unscale`. It is -1 where the product cancels too far, and infinite past centre k.
__global__ void __launch_bounds__(THREADS, 2) multiply_distances(
    const uint4* rows, const float* row_lengths, const uint4* centers, const float* center_lengths, int k, int d,
    int pitch, float unscale, float* squared
) {
    DYNAMIC_SHARED(shared);
    const int first_row = blockIdx.y * SIDE, first_center = blockIdx.x * SIDE;
    Tile tile = {};
    tile.multiply<false>(
        {rows + (i64)first_row * pitch, pitch}, {centers + (i64)first_center * pitch, pitch}, (d + DEPTH - 1) / DEPTH, (uint4*)shared
    );
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int row = first_row + Tile::row(i / 2, i % 2);
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const int center = first_center + Tile::column(j);
            float pair[2];
#pragma unroll
            for (int c = 0; c < 2; c++) {
                const float lengths = row_lengths[row] + center_lengths[center + c];
                const float distance = fma(-2.f, tile.at[i / 2][j][i % 2 * 2 + c], lengths);
                pair[c] = center + c >= k ? (float)infinity() : distance * RESOLVED > lengths + 1 ? distance * unscale : -1;
            }
            *(float2*)(squared + (i64)row * gridDim.x * SIDE + center) = {pair[0], pair[1]};
        }
    }
}

// A warp turns one row of `squared` into split pulls, w u^m, in place. It first takes the distances marked -1 as
// direct differences. A row that did not fit float16 but pulls all the same gives NaN, which tells the host.
__global__ void weigh_rows(
    const float* values, int n, int d, const float* weights, const float* row_lengths, const float* centers,
    int padded_k, float m, float exponent, float reach, float* squared
) {
    const int row = thread_number() / WARP, lane = threadIdx.x % WARP;
    float* own = squared + (i64)row * padded_k;
    float least = infinity();
    for (int first = 0; first < padded_k && row < n; first += WARP) {
        float distance = own[first + lane];
        for (u32 unsure = __ballot_sync(ALL_LANES, distance < 0); unsure; unsure &= unsure - 1) {
            const int owner = __ffs(unsure) - 1;
            float sum = 0;
            for (int column = lane; column < d; column += WARP) {
                const float difference = values[(i64)row * d + column] - centers[(i64)(first + owner) * d + column];
                sum = fma(difference, difference, sum);
            }
            sum = warp_sum(sum);
            if (lane == owner) own[first + lane] = distance = sum;
        }
        least = min(least, distance);
    }
    for (int stride = 1; stride < WARP; stride *= 2) least = min(least, __shfl_xor_sync(ALL_LANES, least, stride));
    __syncwarp();

    const Fuzzifier<float> fuzzifier{m, exponent};
    fuzzifier.specialize([&](auto kind) {
        constexpr Fuzziness KIND = decltype(kind)::VALUE;
        float total = 0;
        for (int center = lane; center < padded_k; center += WARP) total += fuzzifier.template share<KIND>(closeness(least, own[center]));
        total = warp_sum(total);
        __syncwarp();
        const float weight = row >= n || least > reach ? 0 : weights ? weights[row] : 1;
        const float factor = row_lengths[row] > LONGEST ? infinity() : PULL_SCALE * weight * exp2(-m * logarithm(total));
        for (int first = 8 * lane; first < padded_k; first += 8 * WARP) {
            const Pack<float> distances[2] = {*(Pack<float>*)(own + first), *(Pack<float>*)(own + first + 4)};
            float pulls[8];
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const float near = closeness(least, distances[i / 4].at[i % 4]);
                pulls[i] = weight > 0 ? fuzzifier.template share<KIND>(near) * near * factor : 0;
            }
            store_split((uint4*)(own + first), pulls);
        }
    });
}

// sums[slab][centre] = the slab's pulls times its rows, and in the last column the sum of the pulls.
__global__ void __launch_bounds__(THREADS, 2) multiply_sums(
    const uint4* pulls, const uint4* rows, int padded_n, int pitch, int slab_rows, float* sums
) {
    DYNAMIC_SHARED(shared);
    const int first_row = blockIdx.z * slab_rows, padded_k = gridDim.y * SIDE, columns = 4 * pitch + 1;
    Tile tile = {};
    tile.multiply<true>(
        {pulls + ((i64)first_row * padded_k + blockIdx.y * SIDE) / 4, padded_k / 4},
        {rows + (i64)first_row * pitch + blockIdx.x * SIDE / 4, pitch},
        min(slab_rows, padded_n - first_row) / DEPTH,
        (uint4*)shared
    );
    sums += ((i64)blockIdx.z * padded_k + blockIdx.y * SIDE) * columns;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        float* own = sums + Tile::row(i / 2, i % 2) * columns;
#pragma unroll
        for (int j = 0; j < 8; j++) own[blockIdx.x * SIDE + Tile::column(j / 2) + j % 2] = tile.at[i / 2][j / 2][i % 2 * 2 + j % 2];
        if (blockIdx.x == 0 && i / 2 == Tile::side_warp() && threadIdx.x % 4 == 0) own[columns - 1] = tile.mass[i % 2];
    }
}

// Slabs are fixed stretches of the whole input, and are added in turn, however they were grouped into launches.
__global__ void add_slabs(const float* sums, int slabs, i64 size, double* totals) {
    const i64 i = thread_number();
    if (i >= size) return;
    double total = totals[i];
    for (int slab = 0; slab < slabs; slab++) total += (double)sums[slab * size + i] / PULL_SCALE;
    totals[i] = total;
}

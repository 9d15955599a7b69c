// The float16 filter: 256 rows against a tile's columns, 64 at a time, streamed through shared memory.
//
// A tile with centre b stores each column y as v = s (y - b) in float16, the power of two s making |v| <= 1.
// A row x is converted anew for each tile, to u = shrink * U with U = s (x - b); shrink is 1 unless u would
// overflow. So errors scale with the tile, wherever it lies. The squared distance is at most L exactly when
//     U.v - |v|^2 / 2  >=  (|U|^2 - s^2 L) / 2.
// The left side comes from the matrix product, the right side from float64.
//
// Error bound. Rounding moves an element by at most e |u_i| + 2^-25, with e = 2^-11 (1 + 2^-10), which covers the
// float32 steps before it. So the product is off by at most (2e + e^2) |u||v| + h (|u| + |v|) + h^2, with
// h = 2^-24 sqrt(d). Adding in float32, even by truncation as tensor cores do, costs at most
// a (|u||v| + |start|), with a = 2^-22 d and `start` the value that the sum begins from. With c the sum of the
// factors of |u||v|, and |u||v| <= min(|u|, |u|^2/2) + |v|^2/2, the error splits into `row_slack`, a part that
// `column_term` holds, and a part that `raised` adds to the start.
//
// Layout. A warp has 32 rows, one a lane. For the product, quad g holds rows 4g .. 4g + 3, and its lane t holds
// dimensions 8t .. 8t + 7 of every step, which the product allows because it sums over dimensions in any order.
#include "common/distance.cuh"

constexpr int BLOCK_ROWS = 256;
constexpr int CHUNK = 64;              // columns; each tile is padded to whole chunks of "slots"
constexpr int PANEL = CHUNK * QUAD;    // the 16-byte vectors of one chunk in one step
constexpr int FRAGMENT = QUAD * WARP;  // the 16-byte vectors of one warp's rows in one step
constexpr int STAGES = 4;
constexpr float LARGEST_FLOAT = 3.402823466e38f;

// How the product is formed. Up to 32 dimensions are one step, and the rows then stay in registers.
enum Engine { FLOAT32, TENSOR, TENSOR_ONE_STEP };

template <typename T>
struct Tiles {
    const T* points;  // original order
    int* rows;        // by slot; -1 in padding
    int* chunk_tile;
    const int* first_chunk;  // by tile, and one past the last
    Real<T>* centres;
    double* scales;
    uint4* panels;  // [chunk][step][column][lane of the quad]
    float* terms;   // by slot
    int count;
    int d;
    int steps;  // d / STEP_DIMS, rounded up
};

struct Rounding {
    double adding, relative, absolute;  // a, c and h above
    double exact;                       // the relative error of float64 distances

    Rounding() = default;
    __device__ explicit Rounding(int d)
        : adding((d + STEP_DIMS) * 0x1p-22),
          relative(0x1p-10 + 0x1p-18 + adding),
          absolute(0x1p-24 * (sqrtf(d) + 1)),
          exact(distance_rounding(d)) {}
    __device__ double row_slack(double u) const { return relative * min(u, u * u / 2) + absolute * (u + absolute); }
    __device__ double product_slack(double u) const { return relative * u + absolute * (u + 1 + absolute); }
    __device__ float column_term(double v) const {
        return __double2float_ru((relative - 1) * v * v / 2 + absolute * v);
    }
    __device__ float raised(double start) const {
        return __double2float_ru(start * (start > 0 ? 1 + 2 * adding : 1 - adding));
    }
};

// A row as one tile sees it.
struct Seen {
    double squared;  // |x - b|^2
    double shrink;
    double length;  // |u|

    __device__ Seen(double squared_, double scale) : squared(squared_) {
        const double unshrunk = sqrt(squared) * scale;
        shrink = unshrunk > 0x1p15 ? ldexp(1.0, 14 - ilogb(unshrunk)) : 1.0;
        length = unshrunk * shrink;
    }
};

// This lane's eight values of factor * (x - centre), in float16.
template <typename T>
__device__ __forceinline__ uint4 to_halves(
    const T* x, const Real<T> (&centre)[LANE_DIMS], Real<T> factor, int first, int d) {
    Real<T> values[LANE_DIMS];
    load_eight(x, first, d, values);
    u32 packed[LANE_DIMS / 2];
#pragma unroll
    for (int j = 0; j < LANE_DIMS; j += 2)
        packed[j / 2] = pack_halves((values[j] - centre[j]) * factor, (values[j + 1] - centre[j + 1]) * factor);
    return make_uint4(packed[0], packed[1], packed[2], packed[3]);
}

// Stores the warp's rows in the register order of the matrix instruction. `row` and `factor` are each lane's own.
template <typename T>
__device__ __forceinline__ void store_fragments(
    uint4* fragments, const T* points, int row, const Real<T>* centre, Real<T> factor, int d) {
    const int lane = lane_number();
    __syncwarp();
    for (int step = 0; step * STEP_DIMS < d; ++step) {
        const int first = step * STEP_DIMS + lane % QUAD * LANE_DIMS;
        Real<T> middle[LANE_DIMS];
        load_eight(centre, first, d, middle);
        uint4 halves[QUAD];
#pragma unroll
        for (int r = 0; r < QUAD; ++r) {
            const T* x = points + (i64)__shfl_sync(ALL_LANES, row, r, QUAD) * pitch_of<T>(d);
            halves[r] = to_halves(x, middle, __shfl_sync(ALL_LANES, factor, r, QUAD), first, d);
        }
#pragma unroll
        for (int r = 0; r < QUAD; r += 2) {
            uint4* pair = fragments + step * FRAGMENT + r * WARP + lane;
            pair[0] = make_uint4(halves[r].x, halves[r + 1].x, halves[r].y, halves[r + 1].y);
            pair[WARP] = make_uint4(halves[r].z, halves[r + 1].z, halves[r].w, halves[r + 1].w);
        }
    }
    __syncwarp();
}

struct Panel {
    uint4 vectors[PANEL];
};

struct alignas(16) Columns {
    float terms[CHUNK];
    u32 words[CHUNK];  // one more value for each column, whose meaning the query sets
};

// Two rings at the start of dynamic shared memory.
struct Stages {
    Panel panels[STAGES];
    Columns columns[STAGES];
};

// A warp's fragments follow the stages in shared memory, unless they are too large and `overflow` is given.
__device__ __forceinline__ uint4* warp_fragments(unsigned char* shared, uint4* overflow, int steps) {
    const i64 block = (i64)blockIdx.y * gridDim.x + blockIdx.x;
    uint4* base = overflow ? overflow + block * steps * BLOCK_ROWS * QUAD : (uint4*)(shared + sizeof(Stages));
    return base + threadIdx.x / WARP * steps * FRAGMENT;
}

// Copies one tile's panels and columns to shared memory, three ahead of their use. Start it only after a barrier.
template <Engine ENGINE, typename T>
struct TileStream {
    Stages& stages;
    const Tiles<T>& tiles;
    const u32* words;  // may be null
    u32 chunk, end;    // the caller advances `chunk`

    __device__ __forceinline__ TileStream(unsigned char* shared, const Tiles<T>& tiles_, int tile, const u32* words_)
        : stages(*(Stages*)shared),
          tiles(tiles_),
          words(words_),
          chunk(tiles_.first_chunk[tile]),
          end(tiles_.first_chunk[tile + 1]) {
#pragma unroll
        for (int ahead = 0; ahead < STAGES - 1; ++ahead) {
            fetch_panel(chunk * steps() + ahead);
            fetch_columns(chunk + ahead);
            commit_copies();
        }
    }

    __device__ __forceinline__ u32 steps() const { return ENGINE == TENSOR_ONE_STEP ? 1 : tiles.steps; }
    __device__ __forceinline__ const Columns& columns() const { return stages.columns[chunk % STAGES]; }

    // The chunk's panel for `step`. This is a barrier, and replaces `vote` by the block's OR.
    __device__ __forceinline__ const Panel& next(u32 step, bool& vote) const {
        wait_copies<STAGES - 2>();
        vote = __syncthreads_or(vote);
        const u32 panel = chunk * steps() + step;
        fetch_panel(panel + STAGES - 1);
        if (step == 0) fetch_columns(chunk + STAGES - 1);
        commit_copies();
        return stages.panels[panel % STAGES];
    }

    __device__ __forceinline__ void fetch_panel(u32 panel) const {
        if (panel < end * steps())
            copy_async_16(
                stages.panels[panel % STAGES].vectors + threadIdx.x, tiles.panels + (u64)panel * PANEL + threadIdx.x);
    }
    __device__ __forceinline__ void fetch_columns(u32 wanted) const {
        constexpr int VECTORS = CHUNK * sizeof(float) / sizeof(uint4);
        if (threadIdx.x >= VECTORS || wanted >= end) return;
        Columns& columns = stages.columns[wanted % STAGES];
        copy_async_16(
            (uint4*)columns.terms + threadIdx.x, (const uint4*)tiles.terms + (wanted * VECTORS + threadIdx.x));
        if (words)
            copy_async_16((uint4*)columns.words + threadIdx.x, (const uint4*)words + (wanted * VECTORS + threadIdx.x));
    }
};

// A lane's 4 x 16 results. Its row r is the quad's; its column c is chunk column `column(c)`.
struct Products {
    float values[2][CHUNK / 8][4];

    __device__ __forceinline__ float& at(int r, int c) { return values[r / 2][c / 2][r % 2 * 2 + c % 2]; }
    static __device__ __forceinline__ int column(int c) { return c / 2 * 8 + threadIdx.x % QUAD * 2 + c % 2; }
};
constexpr int LANE_COLUMNS = CHUNK / QUAD;

// The warp's rows in one step, as the matrix instruction takes them.
struct RowRegisters {
    u32 words[QUAD][4];

    __device__ __forceinline__ void load(const uint4* fragment, int lane) {
#pragma unroll
        for (int i = 0; i < QUAD; ++i) {
            const uint4 vector = fragment[i * WARP + lane];
            words[i][0] = vector.x, words[i][1] = vector.y, words[i][2] = vector.z, words[i][3] = vector.w;
        }
    }
};

// The value that each row's sums start from, laid out like one 16 x 8 block of products.
struct alignas(16) Starts {
    float values[2][4];

    __device__ __forceinline__ float of(int r, int c) const { return values[r / 2][r % 2 * 2 + c % 2]; }
};

__device__ __forceinline__ void multiply_on_tensor_cores(Products& out, const RowRegisters& rows, const Panel& panel) {
#pragma unroll
    for (int n = 0; n < CHUNK / 8; ++n) {
        const uint4 columns = panel.vectors[n * WARP + lane_number()];
#pragma unroll
        for (int m = 0; m < 2; ++m) {
            float (&sums)[4] = out.values[m][n];
            mma_16x8x16(sums, rows.words[2 * m], columns.x, columns.y, sums);
            mma_16x8x16(sums, rows.words[2 * m + 1], columns.z, columns.w, sums);
        }
    }
}

// The same product as a float32 register tile, for cards below sm_80.
__device__ __forceinline__ void multiply_in_float32(Products& out, const uint4* fragment, const Panel& panel) {
#pragma unroll 1
    for (int part = 0; part < QUAD; ++part) {
        RowRegisters rows;
        rows.load(fragment, lane_number() / QUAD * QUAD + part);
#pragma unroll
        for (int c = 0; c < LANE_COLUMNS; ++c) {
            const uint4 column = panel.vectors[Products::column(c) * QUAD + part];
            const u32 pairs[4] = {column.x, column.y, column.z, column.w};
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                const float2 v = unpack_halves(pairs[j]);
#pragma unroll
                for (int r = 0; r < QUAD; ++r) {
                    const float2 u = unpack_halves(rows.words[r / 2 * 2 + j / 2][j % 2 * 2 + r % 2]);
                    out.at(r, c) = fmaf(u.y, v.y, fmaf(u.x, v.x, out.at(r, c)));
                }
            }
        }
    }
}

// `starts` plus the warp's rows times the stream's chunk. The whole block must call it. TENSOR_ONE_STEP takes the rows
// from `resident`, the others from `fragments`.
template <Engine ENGINE, typename T>
__device__ __forceinline__ void multiply_chunk(
    Products& out, const Starts& starts, const TileStream<ENGINE, T>& stream, const RowRegisters& resident,
    const uint4* fragments, bool& vote) {
#pragma unroll
    for (int i = 0; i < QUAD * LANE_COLUMNS; ++i) out.at(i % QUAD, i / QUAD) = starts.of(i % QUAD, i / QUAD);
    u32 step = 0;
#pragma unroll 1
    do {
        RowRegisters rows;
        if constexpr (ENGINE == TENSOR) rows.load(fragments + step * FRAGMENT, lane_number());
        const Panel& panel = stream.next(step, vote);
        if constexpr (ENGINE == FLOAT32) multiply_in_float32(out, fragments + step * FRAGMENT, panel);
        else multiply_on_tensor_cores(out, ENGINE == TENSOR ? rows : resident, panel);
    } while (++step < stream.steps());
}

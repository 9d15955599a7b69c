// The int8 filter of search/codes.cuh, on tensor cores. It only lists pairs of slots; search/wide.cu decides them.
//
// Block (x, y) takes the x-th 128 rows of job y through the job's columns, 128 at a time. Rows and columns both stream
// through shared memory a slab at a time, so one kernel serves every width. Each of four warps holds 64 x 64 sums.
// Cost: 2d int8 operations and at most three others for each pair.
#include "search/codes.cuh"

constexpr int THREADS = 128, WARPS = THREADS / WARP, QUEUE = 96;

enum Listing {
    FOR_ROWS,  // the pairs that reach their row's bar
    FOR_BOTH,  // rows and columns are the same slots: each pair once, if it reaches either bar
    SEEDS      // each row's best column in each of 8 groups of the job's columns, whatever the bars
};

// In blocks of slots.
struct alignas(16) Job {
    int first_row, end_row, first_column, end_column;
};

// `found` goes on counting when the room is used up.
struct Candidates {
    int2* pairs;
    u64* found;
    u64 room;
};

// Static shared memory fills whole lines, so that the stages after it start on one: copies are fastest so.
struct alignas(SLAB) Terms {
    int starts[BLOCK], bars[BLOCK], components[BLOCK];
};

// A lane's 8 x 16 sums.
struct Sums {
    int values[4][8][4];

    __device__ __forceinline__ int& at(int r, int c) { return values[r / 2][c / 2][r % 2 * 2 + c % 2]; }
    static __device__ __forceinline__ int row(int r) { return threadIdx.x / 64 * 64 + lane_number() / 4 + 8 * r; }
    static __device__ __forceinline__ int column(int c) {
        return threadIdx.x / WARP % 2 * 64 + threadIdx.x % 4 * 2 + c / 2 * 8 + c % 2;
    }
};

// The 16-byte parts of a slab are swizzled, so that load_matrices meets no bank conflict.
__device__ __forceinline__ int swizzled(int row, int part) { return row * SLAB + (part ^ row % 8) * 16; }

__device__ __forceinline__ void fetch_slab(unsigned char* to, const signed char* from, int width) {
    const int row = threadIdx.x / 8, part = threadIdx.x % 8;
#pragma unroll
    for (int r = 0; r < BLOCK; r += THREADS / 8)
        copy_async_16(to + swizzled(row, part) + r * SLAB, from + ((row + r) * width + part * 16));
}

template <bool BARS, bool COMPONENTS>
__device__ __forceinline__ void fetch_terms(Terms& to, const Codes& codes, const Wants& wants, int block) {
    const i64 slot = (i64)block * BLOCK + threadIdx.x;
    copy_async_value(to.starts + threadIdx.x, codes.starts + slot);
    if constexpr (BARS) copy_async_value(to.bars + threadIdx.x, wants.bars + slot);
    if constexpr (COMPONENTS) copy_async_value(to.components + threadIdx.x, wants.components + slot);
}

// Adds the product of one slab. `meanwhile` runs behind the first loads.
template <typename Meanwhile>
__device__ __forceinline__ void multiply_slab(
    Sums& sums, const unsigned char* rows, const unsigned char* columns, Meanwhile meanwhile) {
    const u32 lane = lane_number(), row = threadIdx.x / 64 * 64 + lane % 16;
    const u32 column = threadIdx.x / WARP % 2 * 64 + lane % 8 + lane / 16 * 8;
#pragma unroll
    for (int k = 0; k < SLAB / 32; ++k) {
        u32 a[4][4], b[4][4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            load_matrices(a[i], rows + swizzled(row, 2 * k + lane / 16) + i * 16 * SLAB);
            load_matrices(b[i], columns + swizzled(column, 2 * k + lane / 8 % 2) + i * 16 * SLAB);
        }
        if (k == 0) meanwhile();
#pragma unroll
        for (int j = 0; j < 8; ++j)
#pragma unroll
            for (int i = 0; i < 4; ++i) mma_16x8x32(sums.values[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
}

// Sets bit 8c + r of `masks` for each of the lane's pairs that passes. Most often the warp has none, and gets false.
template <bool BOTH>
__device__ __forceinline__ bool find_passes(u32 (&masks)[4], Sums& sums, const Terms& rows, const Terms& columns) {
    int row_bars[8], column_bars[16];
    u32 hits = 0;  // 16 columns, then 8 rows
#pragma unroll
    for (int r = 0; r < 8; ++r) {
        int best = sums.at(r, 0);
#pragma unroll
        for (int c = 1; c < 16; ++c) best = max(best, sums.at(r, c));
        if (best >= (row_bars[r] = rows.bars[Sums::row(r)])) hits |= 1u << (16 + r);
    }
#pragma unroll
    for (int c = 0; c < (BOTH ? 16 : 0); ++c) {
        int best = sums.at(0, c);
#pragma unroll
        for (int r = 1; r < 8; ++r) best = max(best, sums.at(r, c));
        if (best >= (column_bars[c] = columns.bars[Sums::column(c)])) hits |= 1u << c;
    }
    hits = __reduce_or_sync(ALL_LANES, hits);
    if (!hits) return false;
#pragma unroll
    for (int r = 0; r < 8; ++r) {
        if (!(hits >> (16 + r) & 1)) continue;
#pragma unroll
        for (int c = 0; c < 16; ++c)
            if (sums.at(r, c) >= row_bars[r]) masks[c / 4] |= 1u << (c % 4 * 8 + r);
    }
#pragma unroll
    for (int c = 0; c < (BOTH ? 16 : 0); ++c) {
        if (!(hits >> c & 1)) continue;
#pragma unroll
        for (int r = 0; r < 8; ++r)
            if (sums.at(r, c) >= column_bars[c]) masks[c / 4] |= 1u << (c % 4 * 8 + r);
    }
    return true;
}

// A warp gathers its pairs, so that it seldom waits for the global counter.
struct alignas(SLAB) Queue {
    int2 pairs[QUEUE];
    int size;

    __device__ __forceinline__ void push(int2 pair, const Candidates& out) {
        if (const int place = atomicAdd(&size, 1); place < QUEUE) pairs[place] = pair;
        else if (const u64 at = atomicAdd(out.found, 1ull); at < out.room) out.pairs[at] = pair;
    }
    __device__ __forceinline__ void flush(int least, const Candidates& out) {
        __syncwarp();
        const int count = min(size, QUEUE);
        __syncwarp();
        if (count < least) return;
        u64 at = 0;
        if (lane_number() == 0) at = atomicAdd(out.found, (u64)count), size = 0;
        at = __shfl_sync(ALL_LANES, at, 0);
        for (int i = lane_number(); i < count; i += WARP)
            if (at + i < out.room) out.pairs[at + i] = pairs[i];
        __syncwarp();
    }
};

// FOREIGN leaves out the pairs within a component. Dynamic shared memory holds STAGES slabs of rows and of columns.
template <Listing LISTING, bool FOREIGN, int STAGES>
__global__ __launch_bounds__(THREADS) void filter_codes(
    Codes rows, Wants row_wants, Codes columns, Wants column_wants, const Job* jobs, Candidates out) {
    constexpr int STAGE = 2 * BLOCK * SLAB;
    DYNAMIC_SHARED(stages);
    __shared__ Terms row_terms, column_terms[STAGES];
    __shared__ Queue queues[WARPS];
    const Job job = jobs[blockIdx.y];
    const int row_block = job.first_row + blockIdx.x, width = rows.width, end = job.end_column;
    const int begin = LISTING == FOR_BOTH ? max(job.first_column, row_block) : job.first_column;
    if (row_block >= job.end_row || begin >= end) return;
    Queue& queue = queues[threadIdx.x / WARP];
    if (lane_number() == 0) queue.size = 0;

    // Copies run STAGES - 1 slabs ahead. Terms travel with the first slab of their block.
    const signed char* row_codes = rows.codes + (i64)row_block * BLOCK * width;
    int next_block = begin, next_byte = 0, next_stage = 0, next_terms = 0;
    const auto advance = [](int& place) { place = place + 1 == STAGES ? 0 : place + 1; };
    const auto prefetch = [&] {
        if (next_block < end) {
            unsigned char* to = stages + next_stage * STAGE;
            fetch_slab(to, row_codes + next_byte, width);
            fetch_slab(to + BLOCK * SLAB, columns.codes + (i64)next_block * BLOCK * width + next_byte, width);
            if (next_byte == 0)
                fetch_terms<LISTING == FOR_BOTH, FOREIGN>(column_terms[next_terms], columns, column_wants, next_block);
        }
        commit_copies();
        advance(next_stage);
        if ((next_byte += SLAB) == width) next_byte = 0, ++next_block, advance(next_terms);
    };
    fetch_terms<LISTING != SEEDS, FOREIGN>(row_terms, rows, row_wants, row_block);
    for (int ahead = 0; ahead < STAGES - 1; ++ahead) prefetch();

    // For SEEDS. The low four bits of a best sum name the lane's column.
    int best[8], best_block[8];
#pragma unroll
    for (int r = 0; r < 8; ++r) best[r] = LOWEST_BAR, best_block[r] = -1;

    for (int block = begin, stage = 0, terms = 0; block < end; ++block, advance(terms)) {
        wait_copies<STAGES - 2>();
        __syncthreads();
        const Terms& own = column_terms[terms];
        Sums sums;
#pragma unroll
        for (int i = 0; i < 8 * 16; ++i) {
            const int row = Sums::row(i % 8), column = Sums::column(i / 8), start = row_terms.starts[row] + own.starts[column];
            sums.at(i % 8, i / 8) = FOREIGN && row_terms.components[row] == own.components[column] ? EXCLUDED : start;
        }
#pragma unroll 1
        for (int byte = 0;;) {
            multiply_slab(sums, stages + stage * STAGE, stages + stage * STAGE + BLOCK * SLAB, prefetch);
            advance(stage);
            if ((byte += SLAB) == width) break;
            wait_copies<STAGES - 2>();
            __syncthreads();
        }

        if constexpr (LISTING == SEEDS) {
#pragma unroll
            for (int r = 0; r < 8; ++r) {
                int key = best[r];
#pragma unroll
                for (int c = 0; c < 16; ++c) key = max(key, (sums.at(r, c) & ~15) | c);
                if (key > best[r]) best[r] = key, best_block[r] = block;
            }
        } else if (u32 masks[4] = {}; find_passes<LISTING == FOR_BOTH>(masks, sums, row_terms, own)) {
#pragma unroll
            for (int word = 0; word < 4; ++word)
                for (u32 mask = masks[word]; mask; mask &= mask - 1) {
                    const int bit = 32 * word + __ffs(mask) - 1;
                    const int2 pair = make_int2(row_block * BLOCK + Sums::row(bit % 8), block * BLOCK + Sums::column(bit / 8));
                    if (LISTING != FOR_BOTH || pair.x < pair.y) queue.push(pair, out);
                }
            queue.flush(WARP, out);
        }
    }
#pragma unroll
    for (int r = 0; r < (LISTING == SEEDS ? 8 : 0); ++r) {
        if (best_block[r] >= 0)
            queue.push(make_int2(row_block * BLOCK + Sums::row(r), best_block[r] * BLOCK + Sums::column(best[r] & 15)), out);
        queue.flush(2 * WARP, out);
    }
    queue.flush(1, out);
}

// Around the filter of search/wide_filter.cu: making codes, setting bars, and deciding in float64 the pairs that pass.
#include "search/codes.cuh"
#include "search/queries.cuh"

// Of one block of slots: its tile, and its rows as a range of `members`.
struct Block {
    int tile, first, count;
};

// One quad a slot. Members are slots of the float16 tiles, whose rows are `tile_rows`.
template <typename T>
__global__ __launch_bounds__(BLOCK * QUAD) void encode_rows(
    const T* points, int d, const int* tile_rows, const int* members, const Block* blocks, const double* centre,
    double scale, Codes out) {
    const Block block = blocks[blockIdx.x];
    const int place = threadIdx.x / QUAD, row = place < block.count ? tile_rows[members[block.first + place]] : -1;
    const i64 slot = thread_number() / QUAD;
    const int used = row < 0 ? 0 : d;
    double error = 0;
    int length = 0;
    for (int first = threadIdx.x % QUAD * LANE_DIMS; first < out.width; first += STEP_DIMS) {
        Real<T> values[LANE_DIMS];
        double middle[LANE_DIMS];
        load_eight(points + (i64)max(row, 0) * pitch_of<T>(d), first, used, values);
        load_eight(centre, first, used, middle);
        u64 packed = 0;
#pragma unroll
        for (int j = 0; j < LANE_DIMS; ++j) {
            const double value = min(max((widen(values[j]) - middle[j]) * scale, -127.0), 127.0);
            const int code = __double2int_rn(value);
            error = fma(value - code, value - code, error), length += code * code;
            packed |= (u64)(code & 0xff) << 8 * j;
        }
        *(u64*)(out.codes + slot * out.width + first) = packed;
    }
    for (int other = 1; other < QUAD; other *= 2)
        error += __shfl_xor_sync(ALL_LANES, error, other), length += __shfl_xor_sync(ALL_LANES, length, other);
    if (threadIdx.x % QUAD) return;
    // The margin covers the float64 rounding of the values above, and distances that underflow.
    const float bound = __double2float_ru(sqrt(error) + 0x1p-20);
    out.rows[slot] = row, out.starts[slot] = row < 0 ? EXCLUDED : -(length / 2), out.errors[slot] = bound;
    if (bound > *(volatile float*)out.worst_error) atomicMax((int*)out.worst_error, __float_as_int(bound));
}

// The three things that can be asked. Each gives a row's limit, and takes a pair that lies within it.
struct Nearest {
    Lists lists;
    int* locks;
    int among_themselves;

    __device__ double limit(int row) const { return lists.limit(row); }
    __device__ void take(int row, int column, double distance, u64) const {
        if (!among_themselves || row != column) lists.offer_locked(row, {distance, column}, locks);
    }
};

struct Foreign {
    Crossings crossings;
    int* locks;

    __device__ double limit(int row) const { return crossings.limit(row); }
    __device__ void take(int row, int column, double distance, u64) const {
        const double weight = crossings.weight(row, column, distance);
        if (weight > crossings.limit(row)) return;
        crossings.share(row, weight);
        crossings.best.offer_locked(row, {weight, column}, locks);
    }
};

// Counts each row's pairs, and keeps them for place_pairs. Both sides of a pair write the same record.
struct Within {
    i64* counts;
    int2* ends;
    double* squared;
    double radius;  // squared

    __device__ double limit(int) const { return radius; }
    __device__ void take(int row, int column, double distance, u64 place) const {
        atomicAdd((u64*)counts + row, 1ull);
        ends[place] = make_int2(row, column), squared[place] = distance;
    }
};

// One thread a slot: lowers its limit to the query's, sets its bar, and raises its tile's largest limit.
template <typename Query>
__global__ __launch_bounds__(BLOCK) void set_bars(
    Codes codes, Wants wants, const Block* blocks, const float* other_error, double scale, int d, double* tile_limits,
    Query query) {
    const i64 slot = thread_number();
    const int row = codes.rows[slot];
    const double limit = wants.limits[slot] = row < 0 ? -1.0 : min(wants.limits[slot], query.limit(row));
    const double reach = scale * sqrt(max(limit, 0.0)) * (1 + distance_rounding(d)) + codes.errors[slot] + *other_error;
    wants.bars[slot] = limit < 0 ? HIGHEST_BAR : -(int)min(reach * reach / 2, -(double)LOWEST_BAR);
    double* most = tile_limits + blocks[blockIdx.x].tile;
    if (limit > *(volatile double*)most) atomicMax((i64*)most, __double_as_longlong(limit));
}

// One thread a pair of slots. `sides` is 2 to serve the columns too, 1 for the rows alone, and 0 only to count in
// `wanted` the pairs within their row's limit.
template <typename T, typename Query>
__global__ __launch_bounds__(256, 3) void decide_pairs(
    const T* row_points, const int* rows, const T* column_points, const int* columns, int d, const double* limits,
    const int2* pairs, i64 count, int sides, u64* wanted, Query query) {
    const int2 pair = pairs[min(thread_number(), count - 1)];
    const int row = rows[pair.x], column = columns[pair.y];
    const double distance = squared_distance(row_points, row, column_points, column, d);
    if (thread_number() >= count) return;
    const bool for_row = distance <= limits[pair.x], for_column = sides == 2 && distance <= limits[pair.y];
    const u64 place = for_row ? atomicAdd(wanted, 1ull) : 0;
    // Most pairs serve one side only, so each lane starts with a side that wants it.
#pragma unroll 1
    for (int left = sides ? for_row + for_column : 0; left > 0; --left) {
        const bool is_row = for_row && (left == 2 || !for_column);
        query.take(is_row ? row : column, is_row ? column : row, distance, place);
    }
}

// What a sweep is told, and the things that it can be asked: each gives a row's limit, and takes decided pairs.
#include "search/filter.cuh"
#include "search/queries.cuh"

struct Routes {
    const double* gaps;         // [row tile][column tile]; NaN where this launch must leave the pair alone
    const int* visit_order;     // likewise: the column tiles, nearest first
    const int* tile_component;  // for Foreign, else null; -1 where a tile holds several
    int tiles;
};

struct Plan {
    Routes routes;
    const int* slots;  // of the rows that search, ascending
    u32* words;        // by column slot, or null
    uint4* overflow;
    i64* work;  // running totals: pairs filtered, pairs decided in float64
    int count;
};

// A pair that passed the filter, with its exact distance.
struct Survivor {
    int row, column, row_slot, column_slot;
    double distance;
};

// The filter compares with the bits of an allowance's negative. A column's allowance is its limit in its tile's units.
__device__ __forceinline__ u32 allowance_bits(double allowance) {
    return __float_as_uint(fminf(__double2float_ru(allowance), LARGEST_FLOAT)) | 0x80000000u;
}
__device__ __forceinline__ u32 column_allowance(double limit, double scale, int d) {
    return allowance_bits(limit * scale * scale / 2 * (1 + distance_rounding(d)));
}

// What a query's column words hold.
enum Words { NO_WORDS, ALLOWANCES, COMPONENTS };

// k nearest, for the rows only.
struct Nearest {
    static constexpr Words WORDS = NO_WORDS;
    Lists lists;
    int among_themselves;

    __device__ double limit(int row) const { return lists.limit(row); }
    template <typename T>
    __device__ __forceinline__ void take(bool valid, Survivor pair, const Tiles<T>&, const Plan&) const {
        valid = valid && !(among_themselves && pair.row == pair.column) && pair.distance <= lists.limit(pair.row);
        // Lanes with the same row take turns.
        const u32 rivals = __match_any_sync(ALL_LANES, valid ? pair.row : -1);
        for (int wait = valid ? __popc(rivals & ((1u << lane_number()) - 1)) : -1; __any_sync(ALL_LANES, wait >= 0);
             --wait) {
            if (wait == 0) lists.of(pair.row).offer({pair.distance, pair.column});
            __syncwarp();
        }
    }
};

// k nearest, where each pair of tiles is visited once and serves both sides.
struct MutualNearest {
    static constexpr Words WORDS = ALLOWANCES;
    Lists lists;
    int* locks;

    __device__ double limit(int row) const { return lists.limit(row); }
    template <typename T>
    __device__ __forceinline__ void take(bool valid, Survivor pair, const Tiles<T>& tiles, const Plan& plan) const {
        // Most survivors serve one side only, so each lane starts with a side that wants it.
        const bool for_row = valid && pair.distance <= lists.limit(pair.row);
        const bool for_column = valid && pair.distance <= lists.limit(pair.column);
#pragma unroll 1
        for (int left = for_row + for_column; left > 0; --left) {
            const bool is_row = for_row && (left == 2 || !for_column);
            const int owner = is_row ? pair.row : pair.column, slot = is_row ? pair.row_slot : pair.column_slot;
            lists.offer_locked(owner, {pair.distance, is_row ? pair.column : pair.row}, locks);
            // A late write may put back an older, larger allowance, which only lets more through.
            plan.words[slot] =
                column_allowance(lists.limit(owner), tiles.scales[tiles.chunk_tile[slot / CHUNK]], tiles.d);
        }
    }
};

// Pairs within a radius. Among the rows themselves, each pair of tiles is visited once and serves both sides.
// While there is room it keeps a record of each pair, which spares a second sweep.
struct Within {
    static constexpr Words WORDS = NO_WORDS;
    Pairs pairs;
    int2* ends;
    double* squared;
    u64* found;  // goes on counting when the room is used up
    u64 room;
    int among_themselves;

    __device__ double limit(int) const { return pairs.limit; }
    template <typename T>
    __device__ __forceinline__ void take(bool valid, Survivor pair, const Tiles<T>& tiles, const Plan&) const {
        if (!valid || pair.distance > pairs.limit) return;
        if (among_themselves) {
            const bool one_tile = tiles.chunk_tile[pair.row_slot / CHUNK] == tiles.chunk_tile[pair.column_slot / CHUNK];
            if (one_tile && pair.column_slot <= pair.row_slot) return;
            pairs.write(atomicAdd((u64*)pairs.cursors + pair.column, 1ull), pair.row, pair.distance);
        }
        pairs.write(atomicAdd((u64*)pairs.cursors + pair.row, 1ull), pair.column, pair.distance);
        if (const u64 place = room ? atomicAdd(found, 1ull) : 0; place < room)
            ends[place] = make_int2(pair.row, pair.column), squared[place] = pair.distance;
    }
};

// The nearest row of another component.
struct Foreign {
    static constexpr Words WORDS = COMPONENTS;
    Crossings crossings;
    int* locks;

    __device__ double limit(int row) const { return crossings.limit(row); }
    template <typename T>
    __device__ __forceinline__ void take(bool valid, Survivor pair, const Tiles<T>&, const Plan&) const {
        if (!valid) return;
        const double weight = crossings.weight(pair.row, pair.column, pair.distance);
        if (weight > crossings.limit(pair.row)) return;
        crossings.share(pair.row, weight);
        crossings.best.offer_locked(pair.row, {weight, pair.column}, locks);
    }
};

// The sweep: every search among tiles. A block of 8 warps takes 256 rows through the tiles, nearest first, and
// skips a tile when the plane gap rules it out for all of them. Each warp filters 32 x 64 pairs at a time
// (search/filter.cuh), queues the survivors, and decides 32 of them at once in float64.
// Cost: 2d float16 operations and about two others for each pair of rows in a visited pair of tiles.
#include "search/sweep_queries.cuh"

constexpr int WARPS = BLOCK_ROWS / WARP;

// What a block keeps in shared memory, so that the registers are left to the product.
struct alignas(16) SharedStorage {
    // For each thread's row. In the current tile, a pair can win only if product + term >= base - gain * limit.
    // The filter tests that as e = start + product + term >= -allowance.
    float2 start[BLOCK_ROWS];  // twice, as the matrix instruction takes it
    u32 allowance[BLOCK_ROWS];
    double base[BLOCK_ROWS], gain[BLOCK_ROWS];
    int row[BLOCK_ROWS], slot[BLOCK_ROWS], tile[BLOCK_ROWS], component[BLOCK_ROWS];
    short worklist_item[BLOCK_ROWS];
    bool searching[BLOCK_ROWS];
    // For each warp: its survivors, as (thread of the row, slot of the column).
    int2 queue[WARPS][2 * WARP];
    // For the block.
    Rounding rounding;
    int worklist[BLOCK_ROWS], worklist_size, turns_taken, rows_in_use;
    bool is_last_worklist;
    u32 wanted[WARPS];
    u64 filtered, decided;
};

// Tunes the filter to this thread's limit; a negative one passes nothing. Where columns have allowances of their own,
// the row's must stay apart from its start. Elsewhere it is folded in, in float64.
template <Words WORDS>
__device__ __forceinline__ void set_threshold(SharedStorage& storage, double limit) {
    const int own = threadIdx.x;
    const double allowance = storage.gain[own] * limit;
    const float start =
        limit < 0 ? (float)-infinity() : storage.rounding.raised((WORDS == ALLOWANCES ? 0.0 : allowance) - storage.base[own]);
    __syncwarp();
    storage.start[own] = make_float2(start, start);
    if constexpr (WORDS == ALLOWANCES) storage.allowance[own] = allowance_bits(allowance);
    __syncwarp();
}

// Bit 16 r + c is set for each of the lane's pairs that passes. Nearly always none does, which is settled first.
// As unsigned bits, e >= -allowance reads bits(e) <= bits(-allowance), and sm_90 takes the least of three at once.
template <Words WORDS>
__device__ __forceinline__ u64 survivors(Products& products, const Columns& columns, const SharedStorage& storage) {
    const int first_row = threadIdx.x / QUAD * QUAD;
    const auto key = [&](int r, int c) { return __float_as_uint(products.at(r, c)); };
    const auto allowance = [&](int r) { return WORDS == ALLOWANCES ? storage.allowance[first_row + r] : 0x80000000u; };
    u32 least[QUAD] = {~0u, ~0u, ~0u, ~0u};
    bool for_column = false;
#pragma unroll
    for (int c = 0; c < LANE_COLUMNS; c += 2) {
        const float2 terms = *(const float2*)(columns.terms + Products::column(c));
#pragma unroll
        for (int r = 0; r < QUAD; ++r) {
            products.at(r, c) += terms.x, products.at(r, c + 1) += terms.y;
            least[r] = min(least[r], min(key(r, c), key(r, c + 1)));
        }
        if constexpr (WORDS == ALLOWANCES) {
            const uint2 words = *(const uint2*)(columns.words + Products::column(c));
            for_column |= min(min(key(0, c), key(1, c)), min(key(2, c), key(3, c))) <= words.x;
            for_column |= min(min(key(0, c + 1), key(1, c + 1)), min(key(2, c + 1), key(3, c + 1))) <= words.y;
        }
    }
    bool any = for_column;
#pragma unroll
    for (int r = 0; r < QUAD; ++r) any |= least[r] <= allowance(r);
    if (!__any_sync(ALL_LANES, any)) return 0;

    const volatile u32* words = columns.words;  // read again, not held in registers
    u64 mask = 0;
#pragma unroll
    for (int r = 0; r < QUAD; ++r) {
        if (!__any_sync(ALL_LANES, for_column || least[r] <= allowance(r))) continue;
        const u32 own_allowance = allowance(r), own_component = WORDS == COMPONENTS ? storage.component[first_row + r] : 0;
        u32 bits = 0;
#pragma unroll
        for (int c = 0; c < LANE_COLUMNS; ++c) {
            const u32 word = WORDS == NO_WORDS ? 0 : words[Products::column(c)];
            const bool passes = key(r, c) <= (WORDS == ALLOWANCES ? max(word, own_allowance) : own_allowance);
            if (passes && (WORDS != COMPONENTS || word != own_component)) bits |= 1u << c;
        }
        mask |= (u64)bits << LANE_COLUMNS * r;
    }
    return mask;
}

// Moves one bit of each lane's mask to the warp's queue. A quad's lanes start on different rows, to spread a flood.
__device__ __forceinline__ void enqueue(SharedStorage& storage, int& queued, u64& mask, u32 lanes_with_bits, int chunk) {
    const int turn = threadIdx.x % QUAD * LANE_COLUMNS;
    if (mask) {
        const int bit = (__ffsll(mask >> turn | mask << (64 - turn) % 64) - 1 + turn) % 64;
        mask ^= 1ull << bit;
        storage.queue[threadIdx.x / WARP][queued + __popc(lanes_with_bits & ((1u << lane_number()) - 1))] = make_int2(
            threadIdx.x / QUAD * QUAD + bit / LANE_COLUMNS, chunk * CHUNK + Products::column(bit % LANE_COLUMNS));
    }
    queued += __popc(lanes_with_bits);
}

// Decides the warp's newest survivors, one a lane.
template <typename T, typename Query>
__device__ __forceinline__ void decide(
    SharedStorage& storage, int& queued, const Tiles<T>& queries, const Tiles<T>& tiles, const Plan& plan, const Query& query) {
    const int taken = min(queued, WARP);
    queued -= taken;
    if (lane_number() == 0) atomicAdd(&storage.decided, (u64)taken);
    __syncwarp();
    const int2 entry = storage.queue[threadIdx.x / WARP][queued + min((int)lane_number(), taken - 1)];
    Survivor pair{storage.row[entry.x], tiles.rows[entry.y], storage.slot[entry.x], entry.y, 0};
    pair.distance = squared_distance(queries.points, pair.row, tiles.points, max(pair.column, 0), tiles.d);
    query.take((int)lane_number() < taken && pair.column >= 0, pair, tiles, plan);
    __syncwarp();
}

// Whether this thread's row may find something in `tile`.
__device__ __forceinline__ bool wants(int tile, double limit, const SharedStorage& storage, const Routes& routes) {
    const int own = threadIdx.x;
    const bool foreign = !routes.tile_component || routes.tile_component[tile] != storage.component[own];
    return (own < storage.rows_in_use) & foreign & (routes.gaps[(i64)storage.tile[own] * routes.tiles + tile] <= limit);
}

// The block's rows against one tile, unless none of them wants it any longer.
template <Engine ENGINE, typename T, typename Query>
__device__ __forceinline__ void visit(
    int tile, SharedStorage& storage, int& queued, const Tiles<T>& queries, const Tiles<T>& tiles, const Plan& plan,
    const Query& query) {
    // Deciding stalls the whole block, so all warps do it together, as soon as one has this many waiting.
    // Foreign decides at once, since every other block gains from the bound that it finds.
    constexpr int RIPE = 24;
    constexpr bool EAGER = Query::WORDS == COMPONENTS;
    DYNAMIC_SHARED(shared);
    const int own = threadIdx.x;
    storage.searching[own] = wants(tile, query.limit(storage.row[own]), storage, plan.routes);
    if (!__syncthreads_or(storage.searching[own])) return;

    TileStream<ENGINE, T> stream(shared, tiles, tile, Query::WORDS == NO_WORDS ? nullptr : plan.words);
    uint4* fragments = warp_fragments(shared, ENGINE == TENSOR_ONE_STEP ? nullptr : plan.overflow, stream.steps());
    RowRegisters rows;
    const auto reload = [&] {
        set_threshold<Query::WORDS>(storage, storage.searching[own] ? query.limit(storage.row[own]) : -1.0);
        rows.load(fragments, lane_number());
    };
    const double scale = tiles.scales[tile];
    const Seen seen(squared_distance(queries.points, storage.row[own], tiles.centres, tile, tiles.d), scale);
    const double gain = seen.shrink * scale * scale / 2;
    // The column term is not shrunk with the row, which costs at most |v|^2 / 2.
    const double slack = storage.rounding.row_slack(seen.length) + (seen.shrink < 1 ? 0.5 : 0.0);
    storage.base[own] = gain * seen.squared * (1 - storage.rounding.exact) - slack;
    storage.gain[own] = gain * (1 + storage.rounding.exact);
    if (own == 0) storage.filtered += (u64)(stream.end - stream.chunk) * CHUNK * BLOCK_ROWS;
    store_fragments<T>(
        fragments, queries.points, storage.row[own], tiles.centres + (i64)tile * tiles.d, seen.shrink * scale, tiles.d);
    reload();

    for (; stream.chunk < stream.end; ++stream.chunk) {
        Products products;
        if constexpr (EAGER) queued = 0;  // as it is already, which frees a register
        bool ripe = !EAGER && queued >= RIPE;
        multiply_chunk(products, *(const Starts*)(storage.start + own / QUAD * QUAD), stream, rows, fragments, ripe);
        u64 mask = survivors<Query::WORDS>(products, stream.columns(), storage);
        for (u32 lanes; (lanes = __ballot_sync(ALL_LANES, mask != 0)) || queued >= (EAGER || ripe ? 1 : WARP);) {
            if (lanes && queued < WARP) {
                enqueue(storage, queued, mask, lanes, stream.chunk);
            } else {
                decide(storage, queued, queries, tiles, plan, query);
                reload();
            }
        }
    }
}

// Lists in storage.worklist those of the block's next BLOCK_ROWS tiles that some row wants. Most tiles are skipped, and a
// barrier for each would cost too much. The block follows the order of its first row's tile.
// Not inlined, or its constants would take registers from the product.
__device__ __noinline__ void draw_up_worklist(SharedStorage& storage, Routes routes, double limit) {
    const int own = threadIdx.x, first_turn = storage.turns_taken;
    const int turns = min(BLOCK_ROWS, (routes.tiles - (int)blockIdx.y - 1) / (int)gridDim.y + 1 - first_turn);
    const int tile =
        own < turns ? routes.visit_order[(i64)storage.tile[0] * routes.tiles + (first_turn + own) * gridDim.y + blockIdx.y]
                    : 0;
    __syncthreads();
    storage.worklist[own] = tile;
    if (own < WARPS) storage.wanted[own] = 0;
    __syncthreads();
    for (int group = 0; group * WARP < turns; ++group) {
        u32 wanted = 0;
#pragma unroll 8
        for (int i = 0; i < WARP; ++i)
            wanted |= (u32)__any_sync(ALL_LANES, wants(storage.worklist[group * WARP + i], limit, storage, routes)) << i;
        if (lane_number() == 0) atomicOr(storage.wanted + group, wanted);
    }
    __syncthreads();
    const bool is_wanted = own < turns && storage.wanted[own / WARP] >> lane_number() & 1;
    int place = __popc(storage.wanted[own / WARP] & ((1u << lane_number()) - 1));
    for (int group = 0; group < own / WARP; ++group) place += __popc(storage.wanted[group]);
    if (is_wanted) storage.worklist[place] = tile;
    const int size = __syncthreads_count(is_wanted);
    if (own == 0)
        storage.worklist_size = size, storage.turns_taken = first_turn + turns, storage.is_last_worklist = turns < BLOCK_ROWS;
    __syncthreads();
}

// Block (x, y) takes 256 of the plan's rows through every gridDim.y-th tile. Only Foreign allows gridDim.y > 1.
template <typename T, typename Query, Engine ENGINE>
__global__ __launch_bounds__(BLOCK_ROWS, ENGINE == FLOAT32 ? 1 : 2) void sweep(
    Tiles<T> queries, Tiles<T> tiles, Plan plan, Query query) {
    __shared__ SharedStorage storage;
    const int own = threadIdx.x;
    const int slot = plan.slots[min(thread_number(), (i64)plan.count - 1)];
    storage.slot[own] = slot, storage.row[own] = queries.rows[slot], storage.tile[own] = queries.chunk_tile[slot / CHUNK];
    if constexpr (Query::WORDS == COMPONENTS) storage.component[own] = query.crossings.component[storage.row[own]];
    if (own == 0) {
        storage.filtered = storage.decided = storage.turns_taken = 0;
        storage.rows_in_use = min((i64)BLOCK_ROWS, plan.count - thread_number());
        storage.rounding = Rounding(tiles.d);
    }
    __syncthreads();

    int queued = 0;
    do {
        draw_up_worklist(storage, plan.routes, query.limit(storage.row[own]));
        for (short& item = storage.worklist_item[own] = 0; item < storage.worklist_size; ++item)
            visit<ENGINE>(storage.worklist[item], storage, queued, queries, tiles, plan, query);
    } while (!storage.is_last_worklist);
    if (Query::WORDS != COMPONENTS && queued) decide(storage, queued, queries, tiles, plan, query);
    __syncthreads();
    if (own == 0) {
        atomicAdd((u64*)plan.work, storage.filtered);
        atomicAdd((u64*)plan.work + 1, storage.decided);
    }
}

// Before a MutualNearest sweep: each column's allowance, and the largest limit in each tile. One thread a slot.
template <typename T>
__global__ void publish_limits(Tiles<T> tiles, Lists lists, u32* words, double* tile_limits, int slots) {
    const i64 slot = thread_number();
    if (slot >= slots) return;
    const int row = tiles.rows[slot], tile = tiles.chunk_tile[slot / CHUNK];
    const double limit = row < 0 ? 0.0 : lists.limit(row);
    words[slot] = column_allowance(limit, tiles.scales[tile], tiles.d);
    if (limit > *(volatile double*)(tile_limits + tile))
        atomicMax((i64*)tile_limits + tile, __double_as_longlong(limit));
}

// Before a Foreign sweep: each column's component, and each tile's if it has only one. One block a tile.
template <typename T>
__global__ void publish_components(Tiles<T> tiles, const int* component, u32* words, int* tile_component) {
    const int first = tiles.first_chunk[blockIdx.x] * CHUNK, end = tiles.first_chunk[blockIdx.x + 1] * CHUNK;
    const int leading = component[tiles.rows[first]];
    bool mixed = false;
    for (int slot = first + threadIdx.x; slot < end; slot += blockDim.x) {
        const int own = tiles.rows[slot] < 0 ? leading : component[tiles.rows[slot]];
        words[slot] = own;
        mixed |= own != leading;
    }
    mixed = __syncthreads_or(mixed);
    if (threadIdx.x == 0) tile_component[blockIdx.x] = mixed ? -1 : leading;
}

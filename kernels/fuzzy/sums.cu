// One fused iteration of fuzzy c-means: distances, memberships and centre sums. No membership leaves the chip.
//
// A block takes tiles of 64 rows, and each of its warps owns GROUP centres.
//   1. Lanes own rows: distances to the warp's centres (fuzzy/tile.cuh).
//   2. The warps exchange each row's least distance and total share, and leave w * u^m in shared memory.
//   3. Lanes own columns: a pack of columns x GROUP centres of sums each, in registers.
// That is 3 float operations for each (row, centre, column), and one power for each (row, centre).
//
// Tiles form slabs, and slab s of the whole input always goes to block s % gridDim.x, which adds it to its own
// float64 totals. So the sums have one order, however the input is cut into launches. The first clears them.
//
// With more centres than a block holds, blockIdx.y splits them, and step 2 uses what `assign_rows` found.
// WIDE rows span several chunks: step 3 reads them again from the cache, in slices of 32 packs.
#include "fuzzy/tile.cuh"

// A warp's part of its block's totals: a row of `pitch` for each centre, with the mass two from the end.
struct Totals {
    double* rows;
    int pitch;
};

template <typename T, int GROUP>
struct Sums {
    static constexpr int V = Pack<T>::SIZE;
    static constexpr int PULL_PACKS = GROUP / V, PULL_PITCH = PULL_PACKS + 1;
    static constexpr int ROWS_IN_FLIGHT = V;
    T columns[GROUP][V];
    T mass[1][V];

    __device__ __forceinline__ void add_row(const Pack<T>& row, const Pack<T>* pulls) {
#pragma unroll
        for (int pack = 0; pack < PULL_PACKS; pack++) {
            const Pack<T> pull = pulls[pack];
#pragma unroll
            for (int i = 0; i < V * V; i++)
                columns[pack * V + i / V][i % V] = fma(pull.at[i / V], row.at[i % V], columns[pack * V + i / V][i % V]);
        }
    }

    // 2^shift lanes span the columns, and the rest of the lane number picks among the rows.
    __device__ __forceinline__ void add_tile(const Pack<T>* tile, int packs, const Pack<T>* pulls, int shift) {
        const int lane = threadIdx.x % WARP, pack = min(lane & ((1 << shift) - 1), packs - 1);
#pragma unroll 2
        for (int r = lane >> shift; r < TILE_ROWS; r += WARP >> shift) {
            const Pack<T> row = tile[r * TILE_PITCH + pack];
            add_row(row, pulls + r * PULL_PITCH);
        }
    }

    __device__ __forceinline__ void add_slice(Points<T> points, int tile, int first_pack, const Pack<T>* pulls, int shift) {
        const int lane = threadIdx.x % WARP, step = WARP >> shift;
        const int column = V * min(first_pack + (lane & ((1 << shift) - 1)), points.packs() - 1);
        const int present = points.n - tile * TILE_ROWS, stride = step * points.d;
        const T* source = points.values + ((i64)tile * TILE_ROWS + (lane >> shift)) * points.d + column;
        const auto load = [&](Pack<T>(&rows)[ROWS_IN_FLIGHT], int first) {
            if (points.is_aligned() && present >= TILE_ROWS) {
#pragma unroll
                for (int i = 0; i < ROWS_IN_FLIGHT; i++, source += stride) rows[i] = *(const Pack<T>*)source;
            } else {
#pragma unroll
                for (int i = 0; i < ROWS_IN_FLIGHT; i++, source += stride) {
#pragma unroll
                    for (int j = 0; j < V; j++) rows[i].at[j] = first + i * step < present && column + j < points.d ? source[j] : 0;
                }
            }
        };
        Pack<T> rows[2][ROWS_IN_FLIGHT];
        load(rows[0], lane >> shift);
#pragma unroll 1
        for (int r = lane >> shift; r < TILE_ROWS;) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (r + ROWS_IN_FLIGHT * step < TILE_ROWS) load(rows[1 - half], r + ROWS_IN_FLIGHT * step);
#pragma unroll
                for (int i = 0; i < ROWS_IN_FLIGHT; i++, r += step) add_row(rows[half][i], pulls + r * PULL_PITCH);
            }
        }
    }

    __device__ __forceinline__ void add_mass(const Pack<T>* pulls) {
        const Pack<T>* own = pulls + threadIdx.x % WARP / PULL_PACKS * PULL_PITCH + threadIdx.x % PULL_PACKS;
#pragma unroll
        for (int i = 0; i < 2 * PULL_PACKS; i++) {
            const Pack<T> pull = own[i * (WARP / PULL_PACKS) * PULL_PITCH];
#pragma unroll
            for (int j = 0; j < V; j++) mass[0][j] += pull.at[j];
        }
    }

    __device__ __forceinline__ void flush_columns(Totals totals, int first_pack, int packs, int shift) {
        constexpr int BATCH = 8 / V;  // centres whose totals are loaded before any is stored
        const int lane = threadIdx.x % WARP;
        const bool has_column = lane < min(1 << shift, packs - first_pack);
        Pack<double>* own = (Pack<double>*)(totals.rows + (first_pack + lane) * V);
#pragma unroll
        for (int first = 0; first < GROUP; first += BATCH, own += BATCH * (totals.pitch / 2)) {
            Pack<double> pairs[BATCH][V / 2] = {};
            T batch[BATCH][V];
#pragma unroll
            for (int i = 0; i < BATCH * V / 2; i++)
                if (has_column) pairs[i % BATCH][i / BATCH] = own[i % BATCH * (totals.pitch / 2) + i / BATCH];
#pragma unroll
            for (int i = 0; i < BATCH * V; i++) batch[i / V][i % V] = columns[first + i / V][i % V];
            add_across_lanes(batch, 1 << shift);
            if (!has_column) continue;
#pragma unroll
            for (int i = 0; i < BATCH * V / 2; i++) {
                const int c = i % BATCH, half = i / BATCH;
                const Pack<double> pair = pairs[c][half];
                own[c * (totals.pitch / 2) + half] = {pair.at[0] + batch[c][2 * half], pair.at[1] + batch[c][2 * half + 1]};
            }
        }
        clear(columns);
    }

    __device__ __forceinline__ void flush_mass(Totals totals) {
        const int lane = threadIdx.x % WARP;
        add_across_lanes(mass, PULL_PACKS);
        if (lane < PULL_PACKS) {
            double* own = totals.rows + (lane * V + 1) * totals.pitch - 2;
            double before[V];
#pragma unroll
            for (int j = 0; j < V; j++) before[j] = own[j * totals.pitch];
#pragma unroll
            for (int j = 0; j < V; j++) own[j * totals.pitch] = before[j] + mass[0][j];
        }
        clear(mass);
    }
};

// Combines each of a lane's two values with those of the same lane in the other warps, in the order of warps.
template <typename T, typename Combine>
__device__ __forceinline__ void combine_across_warps(T (&values)[2], T* slots, Combine combine) {
    if (blockDim.x == WARP) return;
#pragma unroll
    for (int r = 0; r < 2; r++) slots[2 * threadIdx.x + r] = values[r];
    __syncthreads();
#pragma unroll
    for (int r = 0; r < 2; r++) values[r] = slots[2 * (threadIdx.x % WARP) + r];
#pragma unroll 2
    for (int thread = threadIdx.x % WARP + WARP; thread < blockDim.x; thread += WARP) {
#pragma unroll
        for (int r = 0; r < 2; r++) values[r] = combine(values[r], slots[2 * thread + r]);
    }
}

template <typename T, int GROUP, bool WIDE, int MOST_WARPS>
__global__ void __launch_bounds__(MOST_WARPS * WARP, 1) add_center_sums(
    const T* values, int n, int d, const T* weights, const T* centers, T m, T exponent, T reach,
    const T* known_least, const T* known_membership, int slab_tiles, int first_slab, double* all_totals
) {
    using Own = Sums<T, GROUP>;
    constexpr int V = Pack<T>::SIZE;
    const Points<T> points{values, n, d};
    const Fuzzifier<T> fuzzifier{m, exponent};
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const int group = blockIdx.y * warps + warp, packs = points.packs(), chunks = WIDE ? points.chunks() : 1;
    const int tiles = (n + TILE_ROWS - 1) / TILE_ROWS, shift = log2_above(min(packs, WARP));
    const int pitch = packs * V + 2;
    const Totals totals{all_totals + ((i64)blockIdx.x * gridDim.y * warps + group) * GROUP * pitch, pitch};

    // Large blocks fetch a step ahead. Blocks of one warp are many, and hide each other's loads.
    DYNAMIC_SHARED(shared);
    const bool looks_ahead = warps > 1;
    const int stage_packs = TILE_PACKS + warps * GROUP * CHUNK_PACKS;
    const int own_centers = TILE_PACKS + warp * GROUP * CHUNK_PACKS;
    Pack<T>* const pulls = (Pack<T>*)shared + warp * TILE_ROWS * Own::PULL_PITCH;
    Pack<T>* const stages = (Pack<T>*)shared + warps * TILE_ROWS * Own::PULL_PITCH;
    T* const exchange = (T*)(stages + 2 * stage_packs);

    const auto fetch = [&](int stage, int tile, int chunk) {
        fetch_rows(stages + stage * stage_packs, points, tile, chunk);
        if (WIDE) fetch_centers<GROUP>(stages + stage * stage_packs + own_centers, centers, points, group, chunk);
    };

    int tile = (blockIdx.x + gridDim.x - first_slab % gridDim.x) % gridDim.x * slab_tiles, stage = 0;
    if (first_slab == 0) {
#pragma unroll 1
        for (int i = lane; i < GROUP * pitch; i += WARP) totals.rows[i] = 0;
    }
    if (tile >= tiles) return;
    if (!WIDE) fetch_centers<GROUP>(stages + own_centers, centers, points, group, 0);
    if (looks_ahead) fetch(1, tile, 0);
    Own sums = {};
    for (int left_in_slab = slab_tiles, next_tile; tile < tiles; tile = next_tile) {
        const bool flushes = --left_in_slab == 0 || tile + 1 == tiles;
        next_tile = tile + 1 + (flushes ? (int)(gridDim.x - 1) * slab_tiles : 0);
        if (flushes) left_in_slab = slab_tiles;
        T weight[2], least[2], top[2], total[2], pull[2][GROUP] = {};
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const int row = tile * TILE_ROWS + r * WARP + lane;
            weight[r] = row >= n ? 0 : weights ? weights[row] : 1;
            least[r] = known_least ? known_least[min(row, n - 1)] : (T)infinity();
            top[r] = known_least ? known_membership[min(row, n - 1)] : 0;
        }

        for (int chunk = 0; chunk < chunks; chunk++) {
            if (!looks_ahead) {
                __syncwarp();
                fetch(0, tile, chunk);
            }
            finish_fetches();
            const int next_chunk = chunk + 1 < chunks ? chunk + 1 : 0, its_tile = next_chunk ? tile : next_tile;
            if (looks_ahead && its_tile < tiles) fetch(stage, its_tile, next_chunk);
            stage ^= looks_ahead;
            const Pack<T>* current = stages + stage * stage_packs;
            add_distances(pull, current, (WIDE ? current : stages) + own_centers, points.packs_in(chunk));
        }

#pragma unroll
        for (int i = 0; i < 2 * GROUP; i++) least[i % 2] = min(least[i % 2], pull[i % 2][i / 2]);
        if (!known_least) combine_across_warps(least, exchange, [](T a, T b) { return min(a, b); });
        fuzzifier.specialize([&](auto kind) {
#pragma unroll
            for (int r = 0; r < 2; r++) {
                total[r] = 0;
#pragma unroll
                for (int c = 0; c < GROUP; c++) {
                    const T near = closeness(least[r], pull[r][c]);
                    const T share = fuzzifier.template share<decltype(kind)::VALUE>(near);
                    total[r] += share;
                    pull[r][c] = share * near;
                }
            }
        });
        if (!known_least) combine_across_warps(total, exchange + 2 * blockDim.x, [](T a, T b) { return a + b; });
#pragma unroll
        for (int r = 0; r < 2; r++) {
            if (!known_least) top[r] = quotient((T)1, total[r]);
            const T factor = (least[r] > reach ? 0 : weight[r]) * exp2(m * logarithm(top[r]));
#pragma unroll
            for (int pack = 0; pack < Own::PULL_PACKS; pack++) {
                Pack<T> scaled;
#pragma unroll
                for (int j = 0; j < V; j++) scaled.at[j] = pull[r][pack * V + j] * factor;
                pulls[(lane + r * WARP) * Own::PULL_PITCH + pack] = scaled;
            }
        }
        __syncwarp();

        sums.add_mass(pulls);
        if (flushes) sums.flush_mass(totals);
        for (int first_pack = 0; first_pack < (WIDE ? packs : 1); first_pack += WARP) {
            if (WIDE) sums.add_slice(points, tile, first_pack, pulls, shift);
            else sums.add_tile(stages + stage * stage_packs, packs, pulls, shift);
            if (flushes || packs > WARP) sums.flush_columns(totals, first_pack, packs, shift);
        }
    }
}

// sums[i] = the sum of totals[part][i] over the parts, in a fixed order. A block takes 8 values in up to 64 runs.
__global__ void add_totals(const double* totals, int parts, i64 count, double* sums) {
    constexpr int VALUES = 8, MOST_RUNS = 64;
    __shared__ double runs[MOST_RUNS][VALUES];
    const int own = threadIdx.x % VALUES, run = threadIdx.x / VALUES, run_count = blockDim.x / VALUES;
    const i64 i = (i64)blockIdx.x * VALUES + own;
    double sum = 0;
    if (i < count) {
#pragma unroll 8
        for (int part = run; part < parts; part += run_count) sum += totals[part * count + i];
    }
    runs[run][own] = sum;
    __syncthreads();
    if (run > 0 || i >= count) return;
    for (int other = 1; other < run_count; other++) sum += runs[other][own];
    sums[i] = sum;
}

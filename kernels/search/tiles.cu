// Preparing tiles for the sweep: their float16 copies, and the planes that separate them.
#include "search/filter.cuh"

// A step near size / 1.618 that visits every member once. Rows that arrive sorted would each beat the one before
// in a neighbour list, and all be decided in float64; in this order the lists tighten at once.
__device__ int scattering_step(int size) {
    for (int step = (int)(0.618 * size) + 1;; ++step) {
        int a = step, b = size;
        while (b) {
            const int rest = a % b;
            a = b, b = rest;
        }
        if (a == 1) return step;
    }
}

constexpr int CENTRE_ROWS = 2048;  // any centre is right, and the mean of so many is as good as that of all

// One block a tile: its centre, its scale, then its panels. Reads the points up to three times.
template <typename T>
__global__ __launch_bounds__(BLOCK_ROWS) void pack_tiles(
    Tiles<T> tiles, const int* order, const int* starts, int* slot_of_row) {
    constexpr int WARPS = BLOCK_ROWS / WARP;
    __shared__ double sums[WARPS][WARP];
    __shared__ i64 farthest;
    const int tile = blockIdx.x, d = tiles.d, lane = lane_number(), warp = threadIdx.x / WARP;
    const int* members = order + starts[tile];
    const int size = starts[tile + 1] - starts[tile];
    const int first_slot = tiles.first_chunk[tile] * CHUNK, slots = tiles.first_chunk[tile + 1] * CHUNK - first_slot;
    Real<T>* centre = tiles.centres + (i64)tile * d;

    const int stride = (size - 1) / CENTRE_ROWS + 1;
    if (threadIdx.x == 0) farthest = 0;
    for (int j = lane; j - lane < d; j += WARP) {
        double sum = 0;
        if (j < d) {
#pragma unroll 8
            for (int i = warp * stride; i < size; i += WARPS * stride) sum += value_at(tiles.points, members[i], j, d);
        }
        sums[warp][lane] = sum;
        __syncthreads();
        if (warp == 0 && j < d) {
            for (int other = 1; other < WARPS; ++other) sum += sums[other][lane];
            centre[j] = sum / ((size - 1) / stride + 1);
        }
        __syncthreads();
    }

    double most = 0;
    for (int i = threadIdx.x; i < slots; i += BLOCK_ROWS)
        most = max(most, squared_distance(tiles.points, members[min(i, size - 1)], centre, 0, d));
    atomicMax(&farthest, __double_as_longlong(most));
    __syncthreads();
    // The floor on the radius keeps the scale, and its square, finite in Real<T>.
    const double radius =
        max(sqrt(__longlong_as_double(farthest)) * (1 + 0x1p-20), sizeof(Real<T>) == 4 ? 0x1p-60 : 0x1p-400);
    const double scale = ldexp(1.0, -1 - ilogb(radius));
    if (threadIdx.x == 0) tiles.scales[tile] = scale;

    const Rounding rounding(d);
    const i64 member_step = scattering_step(size);
    for (int i = threadIdx.x; i < slots; i += BLOCK_ROWS) {
        const int slot = first_slot + i, row = members[i * member_step % size];
        const double length = sqrt(squared_distance(tiles.points, row, centre, 0, d)) * scale;
        tiles.rows[slot] = i < size ? row : -1;
        tiles.terms[slot] = i < size ? rounding.column_term(length) : (float)-infinity();
        if (i < size) slot_of_row[row] = slot;
        if (i % CHUNK == 0) tiles.chunk_tile[slot / CHUNK] = tile;
        for (int step = 0; step < tiles.steps; ++step) {
            const int first = step * STEP_DIMS + lane % QUAD * LANE_DIMS;
            Real<T> middle[LANE_DIMS];
            load_eight(centre, first, d, middle);
            uint4* panel = tiles.panels + ((i64)(slot / CHUNK) * tiles.steps + step) * PANEL;
#pragma unroll
            for (int r = 0; r < QUAD; ++r) {
                const T* y = tiles.points + (i64)__shfl_sync(ALL_LANES, row, r, QUAD) * pitch_of<T>(d);
                panel[(slot % CHUNK / QUAD * QUAD + r) * QUAD + lane % QUAD] = to_halves<T>(y, middle, scale, first, d);
            }
        }
    }
}

// For each of `count` foreign centres a and each tile with centre b: |a - b|, and an upper bound on how far the
// tile reaches towards a. Block (x, y) takes tile x and 256 centres, as the sweep takes 256 rows.
template <typename T, Engine ENGINE>
__global__ __launch_bounds__(BLOCK_ROWS) void reach_towards(
    Tiles<T> tiles, const Real<T>* centres, int count, double* distances, double* reaches, uint4* overflow) {
    DYNAMIC_SHARED(shared);
    const int tile = blockIdx.x, place = blockIdx.y * BLOCK_ROWS + threadIdx.x, row = min(place, count - 1);
    const double scale = tiles.scales[tile];
    TileStream<ENGINE, T> stream(shared, tiles, tile, nullptr);
    uint4* fragments = warp_fragments(shared, overflow, tiles.steps);
    const Seen seen(squared_distance(centres, row, tiles.centres, tile, tiles.d), scale);
    store_fragments(fragments, centres, row, tiles.centres + (i64)tile * tiles.d, seen.shrink * scale, tiles.d);
    RowRegisters rows;
    rows.load(fragments, lane_number());

    float most[QUAD] = {};
    for (; stream.chunk < stream.end; ++stream.chunk) {
        Products products;
        bool vote = false;
        multiply_chunk(products, Starts{}, stream, rows, fragments, vote);
#pragma unroll
        for (int i = 0; i < QUAD * LANE_COLUMNS; ++i)
            most[i % QUAD] = fmaxf(most[i % QUAD], products.at(i % QUAD, i / QUAD));
    }
    float mine = 0;
#pragma unroll
    for (int r = 0; r < QUAD; ++r) {
        most[r] = fmaxf(most[r], __shfl_xor_sync(ALL_LANES, most[r], 1));
        most[r] = fmaxf(most[r], __shfl_xor_sync(ALL_LANES, most[r], 2));
        if (threadIdx.x % QUAD == r) mine = most[r];
    }
    if (place >= count) return;
    const double product = mine + Rounding(tiles.d).product_slack(seen.length);
    distances[(i64)place * tiles.count + tile] = sqrt(seen.squared);
    reaches[(i64)place * tiles.count + tile] = (product < seen.length ? product / seen.length : 1.0) / scale;
}

// The squared gap between the two planes of each pair of tiles: no pair of their rows is computed as nearer.
__global__ void plane_gaps(
    const double* distances, const double* reaches, const double* reaches_back, double* gaps, int rows, int columns,
    int d) {
    const i64 pair = thread_number();
    if (pair >= (i64)rows * columns) return;
    const double safely = 1 - distance_rounding(d);
    const double gap =
        max(0.0, distances[pair] * safely - reaches[pair] - reaches_back[pair % columns * rows + pair / columns]);
    gaps[pair] = gap * gap * safely;
}

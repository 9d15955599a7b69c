// What the fuzzy kernels share: a tile of 64 rows against a warp's GROUP centres, 8 packs of columns at a time.
//
// Each lane owns two rows and holds their squared distances to all GROUP centres in registers. Distances are
// direct differences, so they are exact near a centre. For each pack, a lane makes 2 + GROUP shared loads of
// 16 bytes (those of centres are broadcasts) and 16 * GROUP float operations.
#include "common/common.cuh"
#include "common/ptx.cuh"

constexpr int TILE_ROWS = 2 * WARP;
constexpr int CHUNK_PACKS = 8;
constexpr int TILE_PITCH = CHUNK_PACKS + 1;  // odd, so that the lanes' rows lie in different banks
constexpr int TILE_PACKS = TILE_ROWS * TILE_PITCH;

template <typename T>
struct __align__(16) Pack {
    static constexpr int SIZE = 16 / sizeof(T);
    T at[SIZE];
};

__device__ __forceinline__ int log2_above(int count) { return 32 - __clz(count - 1); }

template <typename T>
struct Points {
    static constexpr int V = Pack<T>::SIZE;
    const T* values;
    int n, d;

    __device__ int packs() const { return (d + V - 1) / V; }
    __device__ int chunks() const { return (packs() + CHUNK_PACKS - 1) / CHUNK_PACKS; }
    __device__ int packs_in(int chunk) const { return min(packs() - chunk * CHUNK_PACKS, CHUNK_PACKS); }
    __device__ bool is_aligned() const { return d % V == 0 && (u64)values % 16 == 0; }
};

// The block starts copying one chunk of a tile. Rows and columns past the end become zero.
template <typename T>
__device__ __forceinline__ void fetch_rows(Pack<T>* shared, Points<T> points, int tile, int chunk) {
    constexpr int V = Pack<T>::SIZE;
    const int packs = points.packs_in(chunk), first_column = chunk * CHUNK_PACKS * V;
    const bool is_aligned = points.is_aligned();
    const int slots = is_aligned ? packs : packs * V, shift = log2_above(slots);
    const int slot = threadIdx.x & ((1 << shift) - 1), step = blockDim.x >> shift;
    if (slot >= slots) return;
    const int offset = is_aligned ? slot * V : slot;
    const int rows = first_column + offset < points.d ? min(points.n - tile * TILE_ROWS, TILE_ROWS) : 0;
    int r = threadIdx.x >> shift;
    const T* source = points.values + ((i64)tile * TILE_ROWS + r) * points.d + first_column + offset;
    T* target = (T*)(shared + r * TILE_PITCH) + offset;
    const auto advance = [&] { r += step, source += (i64)step * points.d, target += step * TILE_PITCH * V; };
    if (is_aligned) {
#pragma unroll 4
        for (; r < rows; advance()) copy_async_16(target, source);
#pragma unroll 1
        for (; r < TILE_ROWS; advance()) *(Pack<T>*)target = {};
    } else {
#pragma unroll 4
        for (; r < rows; advance()) copy_async_value(target, source);
#pragma unroll 1
        for (; r < TILE_ROWS; advance()) *target = 0;
    }
}

// The warp starts copying one chunk of a group. `centers` is [group][pack][GROUP], padded with infinite centres.
template <int GROUP, typename T>
__device__ __forceinline__ void fetch_centers(Pack<T>* shared, const T* centers, Points<T> points, int group, int chunk) {
    const Pack<T>* source = (const Pack<T>*)centers + ((i64)group * points.packs() + chunk * CHUNK_PACKS) * GROUP;
#pragma unroll 1
    for (int i = threadIdx.x % WARP; i < points.packs_in(chunk) * GROUP; i += WARP) copy_async_16(shared + i, source + i);
}

__device__ __forceinline__ void finish_fetches() {
    commit_copies();
    wait_copies<0>();
    __syncthreads();
}

template <typename T, int ROWS, int COLUMNS>
__device__ __forceinline__ void clear(T (&values)[ROWS][COLUMNS]) {
#pragma unroll
    for (int i = 0; i < ROWS * COLUMNS; i++) values[i / COLUMNS][i % COLUMNS] = 0;
}

template <typename T, int GROUP>
__device__ __forceinline__ void add_distances(T (&squared)[2][GROUP], const Pack<T>* tile, const Pack<T>* centers, int packs) {
    const Pack<T>* own = tile + threadIdx.x % WARP * TILE_PITCH;
#pragma unroll 1
    for (int pack = 0; pack < packs; pack++) {
        const Pack<T> rows[2] = {own[pack], own[WARP * TILE_PITCH + pack]};
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            const Pack<T> center = centers[pack * GROUP + c];
#pragma unroll
            for (int i = 0; i < 2 * Pack<T>::SIZE; i++) {
                const T difference = rows[i % 2].at[i / 2] - center.at[i / 2];
                squared[i % 2][c] = fma(difference, difference, squared[i % 2][c]);
            }
        }
    }
}

// The float forms are single instructions, good to about 2^-22.
__device__ __forceinline__ float quotient(float x, float y) { return __fdividef(x, y); }
__device__ __forceinline__ double quotient(double x, double y) { return x / y; }
__device__ __forceinline__ float logarithm(float x) { return __log2f(x); }
__device__ __forceinline__ double logarithm(double x) { return log2(x); }

// least / squared. Exactly 1 for every nearest centre, even at distance zero.
template <typename T>
__device__ __forceinline__ T closeness(T least, T squared) { return squared <= least ? 1 : quotient(least, squared); }

enum class Fuzziness { HARD, SQUARE, ANY };  // m is 1, 2, or anything else

template <typename T>
struct Fuzzifier {
    T m, exponent;  // 1 / (m - 1), or 0 at m = 1

    // Calls work(kind) with a constant `kind.VALUE`, which keeps the test out of its loops.
    template <Fuzziness KIND> struct Kind { static constexpr Fuzziness VALUE = KIND; };
    template <typename Work>
    __device__ __forceinline__ void specialize(Work work) const {
        if (exponent == 0) work(Kind<Fuzziness::HARD>());
        else if (exponent == 1) work(Kind<Fuzziness::SQUARE>());
        else work(Kind<Fuzziness::ANY>());
    }

    // The base-2 logarithm of a share; never positive, whatever the rounding.
    __device__ __forceinline__ T log_share(T closeness) const { return -fabs(logarithm(closeness)) * exponent; }

    template <Fuzziness KIND>
    __device__ __forceinline__ T share(T closeness) const {
        if constexpr (KIND == Fuzziness::HARD) return closeness >= 1;
        else if constexpr (KIND == Fuzziness::SQUARE) return closeness;
        else return exp2(log_share(closeness));
    }
};

// Sums over the lanes that differ from this one only in bits of `stride` and above, a power of two.
template <typename T, int ROWS, int COLUMNS>
__device__ __forceinline__ void add_across_lanes(T (&values)[ROWS][COLUMNS], int stride) {
#pragma unroll 1
    for (; stride < WARP; stride *= 2) {
#pragma unroll
        for (int i = 0; i < ROWS * COLUMNS; i++)
            values[i / COLUMNS][i % COLUMNS] += __shfl_xor_sync(ALL_LANES, values[i / COLUMNS][i % COLUMNS], stride);
    }
}

// Each row's nearest centre and memberships. A block is one warp and takes one tile of 64 rows.
//
// It meets the centres GROUP at a time (fuzzy/tile.cuh), and keeps each row's sums of shares relative to the least
// distance so far, rescaling them when that falls. Asked for all memberships, it meets them a second time.
// 2 float operations for each (row, centre, column) and sweep.
#include "fuzzy/tile.cuh"

template <typename T>
constexpr int GROUP_OF = 64 / sizeof(T);

template <typename T>
struct Shares {
    static constexpr int GROUP = GROUP_OF<T>;
    T least = sizeof(T) == 4 ? 1e37 : 1e307;  // finite, so that padding centres get no share
    int label = 0;
    T total = 0, squares = 0, logs = 0;  // the sums of p, p^2 and p log2 p

    template <Fuzziness KIND>
    __device__ __forceinline__ void meet(const T (&squared)[GROUP], int first, Fuzzifier<T> fuzzifier, bool with_logs) {
        const T before = least;
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            label = squared[c] < least ? first + c : label;
            least = min(least, squared[c]);
        }
        with_logs &= KIND != Fuzziness::HARD;
        const T fall = closeness(least, before), scale = fuzzifier.template share<KIND>(fall);
        if (with_logs) logs = scale > 0 ? scale * (logs + total * fuzzifier.log_share(fall)) : 0;
        total *= scale;
        squares *= scale * scale;
#pragma unroll
        for (int c = 0; c < GROUP; c++) {
            const T near = closeness(least, squared[c]), share = fuzzifier.template share<KIND>(near);
            total += share;
            squares = fma(share, share, squares);
            if (with_logs && share > 0) logs = fma(share, fuzzifier.log_share(near), logs);
        }
    }
};

template <typename T>
__global__ void __launch_bounds__(WARP) assign_rows(
    const T* values, int n, int d, const T* weights, const T* centers, int k, T m, T exponent, T reach,
    int* labels, T* least, T* membership, double* measures, T* memberships
) {
    constexpr int GROUP = GROUP_OF<T>;
    __shared__ Pack<T> tile[TILE_PACKS], own_centers[GROUP * CHUNK_PACKS];
    const Points<T> points{values, n, d};
    const Fuzzifier<T> fuzzifier{m, exponent};
    const int groups = (k + GROUP - 1) / GROUP, chunks = points.chunks(), first_row = blockIdx.x * TILE_ROWS + threadIdx.x;
    Shares<T> shares[2];

    for (int step = 0; step < (memberships ? 2 : 1) * groups; step++) {
        const int group = step < groups ? step : step - groups;
        T squared[2][GROUP] = {};
        for (int chunk = 0; chunk < chunks; chunk++) {
            __syncwarp();
            if (step == 0 || chunks > 1) fetch_rows(tile, points, blockIdx.x, chunk);
            fetch_centers<GROUP>(own_centers, centers, points, group, chunk);
            finish_fetches();
            add_distances(squared, tile, own_centers, points.packs_in(chunk));
        }
        fuzzifier.specialize([&](auto kind) {
            constexpr Fuzziness KIND = decltype(kind)::VALUE;
#pragma unroll
            for (int r = 0; r < 2; r++) {
                if (step < groups) {
                    shares[r].template meet<KIND>(squared[r], group * GROUP, fuzzifier, measures != nullptr);
                } else if (first_row + r * WARP < n) {
                    T* own = memberships + (i64)(first_row + r * WARP) * k + group * GROUP;
                    const T top = 1 / shares[r].total;
#pragma unroll
                    for (int c = 0; c < GROUP; c++)
                        if (group * GROUP + c < k) own[c] = top * fuzzifier.template share<KIND>(closeness(shares[r].least, squared[r][c]));
                }
            }
        });
    }

    double sums[1][4] = {};
#pragma unroll
    for (int r = 0; r < 2; r++) {
        const int row = first_row + r * WARP;
        if (row >= n) continue;
        const Shares<T> found = shares[r];
        const T top = 1 / found.total, log_total = log2(found.total);
        labels[row] = found.label;
        least[row] = found.least;
        membership[row] = top;
        const double weight = weights ? weights[row] : 1;
        if (found.least > reach) sums[0][3] += 1;
        else sums[0][0] += weight * (found.least * exp2((1 - m) * log_total));
        sums[0][1] += weight * (found.squares * top * top);
        sums[0][2] += weight * 0.6931471805599453 * (log_total - found.logs * top);
    }
    if (!measures) return;
    add_across_lanes(sums, 1);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (threadIdx.x == i) measures[(i64)i * gridDim.x + blockIdx.x] = sums[0][i];
}

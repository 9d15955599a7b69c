// A round of `refine` in gpuclust/backends/protocol/links.py, for all labellings at once.
// A slot is one piece of one labelling.
// Cost: four reads of each link for each labelling that still moves.
#include "common/common.cuh"

constexpr int WINDOW = 512, WARPS = 4, NONE = 0x7fffffff;

struct Pieces {
    const int* linked;
    const i64 *starts, *weights, *assoc, *volume;
};

// A move's key is its gain, and then its piece, reversed.
struct Cluster {
    u64 within, volume, members, best_key;
};

struct Wish {
    i64 to_own;
    u64 key;  // of the piece's best move; 0 if it has none
    i64 target;
};

struct State {
    Pieces graph;
    int* cluster_of;
    Cluster* clusters;  // as many as pieces for each labelling, and zero when a round starts
    Wish* wishes;
    int* busy_until;  // by labelling: the round after its last move
    int labellings, pieces;

    __device__ bool is_idle(i64 slot, int round) const {
        return slot / pieces >= labellings || busy_until[slot / pieces] < round;
    }
};

// One warp a slot.
__global__ void total_clusters(State state, int round) {
    const i64 slot = thread_number() / WARP;
    if (state.is_idle(slot, round)) return;
    const Pieces graph = state.graph;
    const int piece = slot % state.pieces, lane = threadIdx.x % WARP, *cluster_of = state.cluster_of + (slot - piece);
    i64 to_own = 0;
    for (i64 link = graph.starts[piece] + lane; link < graph.starts[piece + 1]; link += WARP)
        if (cluster_of[graph.linked[link]] == cluster_of[piece]) to_own += graph.weights[link];
    for (int other = 1; other < WARP; other *= 2) to_own += __shfl_xor_sync(ALL_LANES, to_own, other);
    if (lane) return;
    Cluster& own = state.clusters[slot - piece + cluster_of[piece]];
    atomicAdd(&own.within, (u64)(graph.assoc[piece] + to_own));
    atomicAdd(&own.volume, (u64)graph.volume[piece]);
    atomicAdd(&own.members, 1ull);
    state.wishes[slot] = {to_own, 0, 0};
}

// One warp a slot. It adds up its links by cluster, in shared memory, for a window of cluster numbers at a time.
__global__ void __launch_bounds__(WARPS * WARP, 4) offer_moves(State state, int round, double least_gain) {
    __shared__ u64 windows[WARPS][WINDOW];
    const i64 slot = thread_number() / WARP;
    if (state.is_idle(slot, round)) return;
    const Pieces graph = state.graph;
    const int piece = slot % state.pieces, lane = threadIdx.x % WARP, *cluster_of = state.cluster_of + (slot - piece);
    Cluster* clusters = state.clusters + (slot - piece);
    const int source = cluster_of[piece];
    if (clusters[source].members == 1) return;
    const i64 assoc = graph.assoc[piece], volume = graph.volume[piece];
    const auto rise = [&](int cluster, i64 within, i64 added_volume) {
        const i64 before = clusters[cluster].within, total = clusters[cluster].volume;
        return (double)(before + within) / (double)(total + added_volume) - (double)before / (double)total;
    };
    const double leaving = rise(source, -2 * state.wishes[slot].to_own - assoc, -volume);

    u64* window = windows[threadIdx.x / WARP];
    u64 best = 0;  // the gain, and then the target, reversed
    for (int first = 0, next = NONE; first != NONE; first = next, next = NONE) {
        const auto for_links = [&](auto visit) {
            for (i64 link = graph.starts[piece] + lane; link < graph.starts[piece + 1]; link += WARP) {
                const int target = cluster_of[graph.linked[link]];
                if (target - first >= WINDOW) next = min(next, target);
                else if (target >= first && target != source) visit(target, link);
            }
            __syncwarp();
        };
        for_links([&](int target, i64) { atomicExch(window + target - first, 0ull); });
        for_links([&](int target, i64 link) { atomicAdd(window + target - first, (u64)graph.weights[link]); });
        for_links([&](int target, i64) {
            const i64 to_target = atomicExch(window + target - first, 0ull);  // one lane takes each cluster
            const double gain = to_target ? rise(target, 2 * to_target + assoc, volume) + leaving : 0;
            if (gain <= least_gain) return;
            const u64 bits = (u64)__float_as_uint((float)gain) << 32;
            atomicMax(&clusters[target].best_key, bits | (u32)~piece);
            best = max(best, bits | (u32)~target);
        });
        for (int other = 1; other < WARP; other *= 2) next = min(next, __shfl_xor_sync(ALL_LANES, next, other));
    }
    for (int other = 1; other < WARP; other *= 2) best = max(best, __shfl_xor_sync(ALL_LANES, best, other));
    if (lane || !best) return;
    Wish& wish = state.wishes[slot];
    wish.key = best >> 32 << 32 | (u32)~piece, wish.target = ~(u32)best;
    atomicMax(&clusters[source].best_key, wish.key);
}

// One thread a slot.
__global__ void make_moves(State state, int round) {
    const i64 slot = thread_number();
    if (state.is_idle(slot, round)) return;
    const Wish wish = state.wishes[slot];
    const Cluster* clusters = state.clusters + (slot - slot % state.pieces);
    if (wish.key && clusters[state.cluster_of[slot]].best_key == wish.key && clusters[wish.target].best_key == wish.key)
        state.cluster_of[slot] = wish.target, state.busy_until[slot / state.pieces] = round + 1;
}

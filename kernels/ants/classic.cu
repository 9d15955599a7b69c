// The classic rule.
#include "ants/ants.cuh"

// One thread for each pair: blockIdx.y is the first point. `columns` is the points transposed, (d, n). Cost: n * n * d.
__global__ void similarities(short* result, const int* __restrict__ columns, int n, int d, double factor, int squared) {
    const i64 i = blockIdx.y, j = thread_number();
    if (j >= n) return;
    i64 sum = 0;
    for (i64 k = 0; k < d; ++k) {
        const int difference = columns[k * n + i] - columns[k * n + j];
        sum += (i64)difference * difference;
    }
    const double scaled = rint(factor * (squared ? (double)sum : sqrt((double)sum)));
    result[i * n + j] = i == j ? 0 : (short)max((1 << SIMILARITY_BITS) - scaled, -32768.0);
}

// One round. A warp is an ant: it scans all the old places, and writes the new places of the objects that it tends.
// Cost: ants * n place comparisons.
__global__ void classic_round(
    int* new_places, int* loads, const int* __restrict__ places, const short* __restrict__ similarities, int n,
    int ants, int side, int radius, int slope, u32 key) {
    const int ant = thread_number() / WARP, lane = threadIdx.x % WARP;
    if (ant >= ants) return;
    const int load = loads[ant], tended = (n - ant + ants - 1) / ants;
    const int object = load >= 0 ? load : ant + ants * (int)(random_word(key, ant, 0) % tended);
    const u32 word = random_word(key, ant, 1);
    const int anywhere = (word >> 16) * side >> 16 << PLACE_BITS | (word & 0xffff) * side >> 16;
    const int here = load >= 0 ? anywhere : places[object];

    constexpr int X = (1 << PLACE_BITS) - 1;
    int swarm_similarity = 0;
#pragma unroll 4
    for (int j = lane; j < n; j += WARP) {
        const int place = places[j];
        const int dx = (place & X) - (here & X), dy = (place >> PLACE_BITS & X) - (here >> PLACE_BITS);
        if (place < LIFTED && dx * dx + dy * dy <= radius * radius) swarm_similarity += similarities[(i64)object * n + j];
    }
    for (int step = WARP / 2; step; step /= 2) swarm_similarity += __shfl_xor_sync(ALL_LANES, swarm_similarity, step);

    // The chance of picking up is one minus the chance of dropping, so one draw decides either.
    const bool rests = random_word(key, ant, 2) >> 16 < (i64)swarm_similarity * slope >> SIMILARITY_BITS;
    for (int j = ant + lane * ants; j < n; j += WARP * ants)
        new_places[j] = j != object ? places[j] : rests ? here : places[j] | LIFTED;
    if (lane == 0) loads[ant] = rests ? -1 : object;
}

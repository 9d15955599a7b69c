// A round of the memory rule is two launches. `survey` freezes all that ants may read of other objects, and
// `move_objects` then updates the cells in place.
#include "ants/ants.cuh"

// One block. Copies the landmarks' cells to `known`, and gives each cell its toll: the swarm similarity expected by
// chance, which is the landmarks' in_strength under the tent kernel, plus the crowd. `counts` is null unless sorting.
// Cost: one shared atomic for each landmark, and 4 * radius multiply-adds for each cell.
__global__ void __launch_bounds__(1024) survey(
    short* known, int* tolls, const short* __restrict__ cells, const int* __restrict__ in_strength,
    const int* __restrict__ counts, int n, int landmarks, int list_weight, int radius, int resolution) {
    __shared__ int weights[CELLS], along_x[CELLS];
    for (int cell = threadIdx.x; cell < CELLS; cell += blockDim.x) weights[cell] = 0;
    __syncthreads();
    for (int j = threadIdx.x; j < landmarks; j += blockDim.x) {
        const short cell = cells[j];
        known[j] = cell;
        atomicAdd(weights + cell, in_strength[j]);
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < CELLS; cell += blockDim.x) {
        const int x = cell % SIDE;
        int sum = 0;  // at most MAX_LANDMARKS * 2080 * 32
        for (int to = max(1 - radius, -x); to < min(radius, SIDE - x); ++to) sum += (radius - abs(to)) * weights[cell + to];
        along_x[cell] = sum;
    }
    __syncthreads();
    for (int cell = threadIdx.x; cell < CELLS; cell += blockDim.x) {
        const int y = cell / SIDE;
        i64 sum = 0;
        for (int to = max(1 - radius, -y); to < min(radius, SIDE - y); ++to)
            sum += (i64)(radius - abs(to)) * along_x[cell + SIDE * to];
        const i64 crowd = counts ? (i64)counts[cell] * CROWDING / n : 0;
        tolls[cell] = sum * resolution / ((i64)landmarks * list_weight * radius * radius) + crowd;
    }
}

// A cell up to `reach` from this one or, one time in eight, anywhere.
__device__ __forceinline__ int stray(int cell, u32 word, int reach) {
    const int x = cell % SIDE + (int)((word >> 16 & 0xff) * (2 * reach + 1) >> 8) - reach;
    const int y = cell / SIDE + (int)((word >> 24) * (2 * reach + 1) >> 8) - reach;
    return word >> 12 & 7 ? SIDE * min(max(y, 0), SIDE - 1) + min(max(x, 0), SIDE - 1) : word >> 20;
}

template <bool SORTING>
__device__ __forceinline__ int closeness(int a, int b, int radius) {
    if (!SORTING) return a == b;
    return max(radius - abs((a & SIDE - 1) - (b & SIDE - 1)), 0) * max(radius - abs((a >> 6) - (b >> 6)), 0);
}

// For each optional cell, the weight of the remembered objects that lie near it.
template <bool SORTING>
__device__ __forceinline__ void swarm_similarity(
    int (&sums)[3], const int (&options)[3], const short* list, const short* known, int length, int radius) {
    for (int first = 0; first < length; first += 8) {
        const uint4 packed = *(const uint4*)(list + first);
        const u32 pairs[4] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
        for (int e = 0; e < 8; ++e) {
            const int cell = known[pairs[e / 2] >> 16 * (e % 2) & 0xffff], weight = max(length - first - e, 0);
#pragma unroll
            for (int o = 0; o < 3; ++o) sums[o] += weight * closeness<SORTING>(cell, options[o], radius);
        }
    }
}

// A thread is an ant, and ant a visits object 2a or 2a + 1. Each block first copies `frozen`, padded to 16 bytes,
// to shared memory. Cost for an ant: one 128-byte list, and up to 64 shared reads.
template <bool SORTING>
__global__ void __launch_bounds__(256) move_objects(
    short* cells, int* counts, const short* __restrict__ lists, const uint4* __restrict__ frozen,
    const int* __restrict__ tolls, const int* __restrict__ in_strength, int n, int landmarks, int length, int radius,
    int resolution, u32 key) {
    DYNAMIC_SHARED(memory);
    for (int i = threadIdx.x; 8 * i < landmarks; i += blockDim.x) ((uint4*)memory)[i] = frozen[i];
    __syncthreads();
    const short* known = (const short*)memory;
    const int list_weight = length * (length + 1) / 2;
    const i64 scale = (i64)ONE * ONE / (list_weight * radius * radius);

    for (int ant = thread_number(); ant < (n + 1) / 2; ant += gridDim.x * blockDim.x) {
        const u32 visit = random_word(key, ant, 0);
        const int object = 2 * ant + (visit & 1);
        if (object >= n) continue;
        const short* list = lists + (i64)object * LIST_WIDTH;
        int options[3] = {cells[object]};
#pragma unroll
        for (int o = 1; o < 3; ++o) {
            const u32 word = random_word(key, ant, 1 + o);
            options[o] = known[list[(word & 0xfff) * length >> 12]];
            if (SORTING) options[o] = stray(options[o], word, radius / 4);
        }
        if (options[1] == options[0] && options[2] == options[0]) continue;

        int sums[3] = {};
        swarm_similarity<SORTING>(sums, options, list, known, length, radius);
        i64 f[3];
#pragma unroll
        for (int o = 0; o < 3; ++o) f[o] = (sums[o] * scale >> 16) - tolls[options[o]];
        // An object pays no toll for itself.
        if (SORTING) f[0] += CROWDING / n;
        else if (object < landmarks) f[0] += (i64)in_strength[object] * resolution / (landmarks * list_weight);

        const bool picked = visit >> 16 < ONE - f[0];
        const bool dropped = random_word(key, ant, 1) >> 16 < DROP_SLOPE * (max(f[1], f[2]) - f[0]);
        if (!(picked && dropped)) continue;
        const int target = f[2] > f[1] ? options[2] : options[1];
        cells[object] = target;
        if (SORTING) {
            atomicAdd(counts + options[0], -1);
            atomicAdd(counts + target, 1);
        }
    }
}

// One thread for each landmark. Memories within its own heap, which are most of them, make one atomic together.
__global__ void adjacency(int* flows, const short* lists, const short* heaps, int landmarks, int length, int count) {
    const i64 i = thread_number();
    if (i >= landmarks) return;
    const int home = heaps[i];
    int within = 0;
    for (int e = 0; e < length; ++e) {
        const int heap = heaps[lists[i * LIST_WIDTH + e]];
        if (heap == home) within += length - e;
        else atomicAdd(flows + home * count + heap, length - e);
    }
    atomicAdd(flows + home * count + home, within);
}

// What the ant kernels share. The constants repeat those of gpuclust/backends/protocol/ants.py.
#include "common/common.cuh"

constexpr int ONE = 1 << 16;
constexpr int SIDE = 64;
constexpr int CELLS = SIDE * SIDE;
constexpr int LIST_WIDTH = 64;
constexpr int MAX_LANDMARKS = 1 << 14;
constexpr int CROWDING = ONE / 32 * CELLS;
constexpr int DROP_SLOPE = 10;
constexpr int SIMILARITY_BITS = 10;
constexpr int PLACE_BITS = 15;
constexpr int LIFTED = 1 << 2 * PLACE_BITS;

__device__ __forceinline__ u32 scramble(u32 x) {
    x = (x ^ x >> 16) * 0x21f0aaadu;
    x = (x ^ x >> 15) * 0x735a2d97u;
    return x ^ x >> 15;
}

__device__ __forceinline__ u32 random_word(u32 key, int ant, u32 slot) {
    return scramble(scramble(key ^ (u32)ant) + slot * 0x9e3779b9u);
}

// The wrappers of kernels/common/ptx.cuh.
#pragma once
#include "cuda.h"

inline unsigned pack_halves(float low, float high) {
    return emulator::half_from_float(low) | (unsigned)emulator::half_from_float(high) << 16;
}

inline float2 unpack_halves(unsigned packed) {
    return {emulator::float_from_half(packed), emulator::float_from_half(packed >> 16)};
}

inline void mma_16x8x16(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, const float (&c)[4], CALL_SITE) {
    emulator::mma(d, a, b0, b1, c, line);
}

inline void mma_16x8x32(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, CALL_SITE) {
    emulator::mma_int8(sums, a, b0, b1, line);
}

template <bool TRANSPOSED = false>
void load_matrices(unsigned (&words)[4], const void* shared, CALL_SITE) {
    emulator::load_matrices(words, shared, TRANSPOSED, line);
}

inline void copy_async_16(void* shared, const void* global, CALL_SITE) { emulator::start_copy(shared, global, 16, line); }

template <typename T>
void copy_async_value(T* shared, const T* global, CALL_SITE) { emulator::start_copy(shared, global, sizeof(T), line); }

using emulator::commit_copies;

template <int PENDING>
void wait_copies() { emulator::wait_copies(PENDING); }

inline double widen(float value) { return value; }
inline void fence() {}

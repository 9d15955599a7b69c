// The CUDA C++ language and device functions for g++: qualifiers, vector types, collectives and atomics.
#pragma once
#include "runtime.h"

#define GPUCLUST_EMULATED
#define __global__ inline  // so that only the kernel asked for is compiled
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : emulator::fail("line %d: false assumption", __LINE__))
#define __shared__ static  // all of a kernel's .bss is its shared memory, and is poisoned for each block
#define DYNAMIC_SHARED(name) unsigned char* const name = emulator::dynamic_shared
#define CALL_SITE int line = __builtin_LINE()

using size_t = decltype(sizeof 0);
constexpr int warpSize = emulator::LANES;
extern "C" int printf(const char*, ...);
inline void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }

namespace emulator {

template <typename To, typename From>
To bits_as(From value) { return __builtin_bit_cast(To, value); }

template <typename T>
unsigned long long widened(T value) {
    static_assert(sizeof(T) <= 8 && !__is_class(T), "warp operations take numbers");
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % LANES; }

template <typename T>
T from_lane(unsigned mask, T value, int source, int line) {
    const Exchange& all = warp_gather(mask, widened(value), line);
    const unsigned long long bits = all.arrived >> source & 1 ? all.values[source] : POISON;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T, typename Step>
T over_lanes(unsigned mask, unsigned long long value, int line, T result, Step step) {
    const Exchange& all = warp_gather(mask, value, line);
    for (int i = 0; i < LANES; i++)
        if (all.arrived >> i & 1) result = step(result, all.values[i], i);
    return result;
}

// Other threads may run first, which exposes a decision made on a value read before the atomic.
template <typename T, typename Update>
T atomically(T* address, Update update) {
    maybe_yield();
    const T old = *address;
    *address = update(old);
    return old;
}

inline void launch_bounds(unsigned threads, int = 0) {
    if (blockDim.x * blockDim.y * blockDim.z > threads) fail("more threads than __launch_bounds__(%u)", threads);
}

template <typename T>
struct Element { using type = T; };

}  // namespace emulator

#define VECTOR(name, T, alignment, members, parameters, values) \
    struct alignas(alignment) name { T members; };              \
    inline name make_##name parameters { return {values}; }     \
    template <> struct emulator::Element<name> { using type = T; };
#define LIST(...) __VA_ARGS__
#define VECTORS(name, T)                                                  \
    VECTOR(name##2, T, 2 * sizeof(T), LIST(x, y), (T x, T y), LIST(x, y)) \
    VECTOR(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16, LIST(x, y, z, w), (T x, T y, T z, T w), LIST(x, y, z, w))
VECTORS(char, signed char) VECTORS(uchar, unsigned char) VECTORS(short, short) VECTORS(ushort, unsigned short)
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)
VECTOR(int3, int, 4, LIST(x, y, z), (int x, int y, int z), LIST(x, y, z))
VECTOR(float3, float, 4, LIST(x, y, z), (float x, float y, float z), LIST(x, y, z))
VECTOR(double3, double, 8, LIST(x, y, z), (double x, double y, double z), LIST(x, y, z))
#undef VECTOR
#undef VECTORS
#undef LIST

[[noreturn]] inline void __trap(CALL_SITE) { emulator::fail("line %d: __trap", line); }
inline void __nanosleep(unsigned) { emulator::yield(); }
inline void __threadfence() { emulator::maybe_yield(); }
inline void __threadfence_block() { emulator::maybe_yield(); }

inline void __syncthreads(CALL_SITE) { emulator::block_barrier(0, line); }
inline int __syncthreads_count(int predicate, CALL_SITE) { return emulator::block_barrier(predicate, line); }
inline int __syncthreads_or(int predicate, CALL_SITE) { return emulator::block_barrier(predicate, line) != 0; }
inline int __syncthreads_and(int predicate, CALL_SITE) { return emulator::block_barrier(!predicate, line) == 0; }

// Lanes never run in step here, which the hardware allows too.
inline unsigned __activemask() { return 1u << emulator::lane(); }
inline void __syncwarp(unsigned mask = ~0u, CALL_SITE) { emulator::warp_gather(mask, 0, line); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize, CALL_SITE) {
    return emulator::from_lane(mask, value, (emulator::lane() & -width) | (source & (width - 1)), line);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, CALL_SITE) {
    const unsigned lane = emulator::lane();
    return emulator::from_lane(mask, value, lane % width >= delta ? lane - delta : lane, line);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, CALL_SITE) {
    const unsigned lane = emulator::lane();
    return emulator::from_lane(mask, value, lane % width + delta < (unsigned)width ? lane + delta : lane, line);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize, CALL_SITE) {
    const int lane = emulator::lane();
    return emulator::from_lane(mask, value, (lane ^ flip) <= (lane | (width - 1)) ? lane ^ flip : lane, line);
}

template <typename T>
unsigned __match_any_sync(unsigned mask, T value, CALL_SITE) {
    const auto own = emulator::widened(value);
    return emulator::over_lanes(mask, own, line, 0u, [=](unsigned same, auto other, int lane) {
        return same | (unsigned)(other == own) << lane;
    });
}
template <typename T>
unsigned __match_all_sync(unsigned mask, T value, int* all_equal, CALL_SITE) {
    return (*all_equal = __match_any_sync(mask, value, line) == mask) ? mask : 0;
}
inline unsigned __ballot_sync(unsigned mask, int predicate, CALL_SITE) {
    return emulator::over_lanes(mask, predicate != 0, line, 0u, [](unsigned votes, auto vote, int lane) {
        return votes | (unsigned)vote << lane;
    });
}
inline int __any_sync(unsigned mask, int predicate, CALL_SITE) { return __ballot_sync(mask, predicate, line) != 0; }
inline int __all_sync(unsigned mask, int predicate, CALL_SITE) { return __ballot_sync(mask, !predicate, line) == 0; }

#define WARP_REDUCE(name, T, identity, combined)                                      \
    inline T __reduce_##name##_sync(unsigned mask, T value, CALL_SITE) {              \
        if (emulator::capability < 80) emulator::fail("line %d: needs sm_80", line);  \
        return emulator::over_lanes<T>(mask, value, line, identity, [](T a, T b, int) { return combined; }); \
    }
WARP_REDUCE(add, int, 0, a + b) WARP_REDUCE(add, unsigned, 0, a + b)
WARP_REDUCE(min, int, value, a < b ? a : b) WARP_REDUCE(min, unsigned, value, a < b ? a : b)
WARP_REDUCE(max, int, value, a < b ? b : a) WARP_REDUCE(max, unsigned, value, a < b ? b : a)
WARP_REDUCE(and, unsigned, value, a & b) WARP_REDUCE(or, unsigned, 0, a | b) WARP_REDUCE(xor, unsigned, 0, a ^ b)

// Exactly the hardware's integer overloads. Floating-point sums are left out: their order is not repeatable.
#define ATOMIC(name, T, updated)                                                                              \
    inline T atomic##name(T* address, T value) {                                                              \
        return emulator::atomically(address, [=](T old) { return updated; });                                 \
    }                                                                                                         \
    inline T atomic##name##_block(T* address, T value) { return atomic##name(address, value); }
#define ATOMIC_32(name, updated) ATOMIC(name, int, updated) ATOMIC(name, unsigned, updated)
#define ATOMIC_64(name, updated) ATOMIC_32(name, updated) ATOMIC(name, unsigned long long, updated)
#define ATOMIC_SIGNED_64(name, updated) ATOMIC_64(name, updated) ATOMIC(name, long long, updated)
ATOMIC_64(Add, old + value) ATOMIC_32(Sub, old - value) ATOMIC_64(Exch, value) ATOMIC(Exch, float, value)
ATOMIC_SIGNED_64(Min, value < old ? value : old) ATOMIC_SIGNED_64(Max, value > old ? value : old)
ATOMIC_SIGNED_64(And, old & value) ATOMIC_SIGNED_64(Or, old | value) ATOMIC_SIGNED_64(Xor, old ^ value)
ATOMIC(Inc, unsigned, old >= value ? 0 : old + 1) ATOMIC(Dec, unsigned, old == 0 || old > value ? value : old - 1)
#define ATOMIC_CAS(T)                                                                          \
    inline T atomicCAS(T* address, T expected, T value) {                                      \
        return emulator::atomically(address, [=](T old) { return old == expected ? value : old; }); \
    }
ATOMIC_CAS(int) ATOMIC_CAS(unsigned) ATOMIC_CAS(unsigned long long) ATOMIC_CAS(unsigned short)

#define LOAD(name) template <typename T> T name(const T* address) { return *address; }
#define STORE(name) template <typename T, typename V> void name(T* address, V value) { *address = value; }
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) LOAD(__ldlu) LOAD(__ldcv)
STORE(__stwb) STORE(__stcg) STORE(__stcs) STORE(__stwt)
#undef LOAD
#undef STORE

// Types and small helpers for every kernel. NVRTC offers no standard headers.

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned int;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// Declares the block's dynamic shared memory. The test emulator supplies its own definition.
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) unsigned char name[]
#endif

__device__ __forceinline__ i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

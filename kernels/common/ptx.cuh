// Each PTX instruction that the kernels use, in one wrapper. The test emulator re-implements them.
#include "common/common.cuh"

#ifndef GPUCLUST_EMULATED

// A float as a double. A plain cast would flush denormals, because CuPy compiles with -ftz=true.
__device__ __forceinline__ double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

// Orders this thread's accesses around an atomic that hands data to another block. Lighter than __threadfence.
__device__ __forceinline__ void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// Two floats rounded to nearest float16; `low` takes the low 16 bits.
__device__ __forceinline__ u32 pack_halves(float low, float high) {
    u32 packed;
    asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(packed)
        : "f"(low), "f"(high));
    return packed;
}

// The two float16 values in `packed`; x is the low one.
__device__ __forceinline__ float2 unpack_halves(u32 packed) {
    float2 values;
    asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
        : "=f"(values.x), "=f"(values.y)
        : "r"(packed));
    return values;
}

// d = a (16 x 16, float16) * b (16 x 8, float16) + c, across a warp. d may be c. Needs sm_80.
__device__ __forceinline__ void mma_16x8x16(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1, const float (&c)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]));
#else
    __trap();
#endif
}

// sums += a (16 x 32, int8) * b (32 x 8, int8), exactly, across a warp. Needs sm_80.
__device__ __forceinline__ void mma_16x8x32(int (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    __trap();
#endif
}

// Four 8 x 8 matrices of 16-bit values from shared memory, across a warp. Lane 8i + r gives the address of row r of
// matrix i. Lane 4g + t gets, in words[i], values 2t and 2t + 1 of that matrix's row g, or column g if TRANSPOSED.
template <bool TRANSPOSED = false>
__device__ __forceinline__ void load_matrices(u32 (&words)[4], const void* shared) {
    const u32 address = (u32)__cvta_generic_to_shared(shared);
    if constexpr (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
}

// Starts a 16-byte copy from global to shared memory. Below sm_80 the copy is done at once.
__device__ __forceinline__ void copy_async_16(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(shared)), "l"(global)
                 : "memory");
#else
    *(uint4*)shared = *(const uint4*)global;
#endif
}

// The same for one value of 4 or 8 bytes.
template <typename T>
__device__ __forceinline__ void copy_async_value(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"((u32)__cvta_generic_to_shared(shared)), "l"(global),
                 "n"(sizeof(T))
                 : "memory");
#else
    *shared = *global;
#endif
}

// Closes the group of this thread's copies started since the last call.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most PENDING of this thread's groups are unfinished.
template <int PENDING>
__device__ __forceinline__ void wait_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

#endif

__device__ __forceinline__ double widen(double value) { return value; }

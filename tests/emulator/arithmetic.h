// CUDA's arithmetic functions and intrinsics for g++. The fast approximate ones are exact here.
#pragma once
#include "cuda.h"

#define MATH_1(name)                                               \
    inline float name##f(float x) { return __builtin_##name##f(x); } \
    inline float name(float x) { return __builtin_##name##f(x); }    \
    inline double name(double x) { return __builtin_##name(x); }
#define MATH_2(name, Second)                                                    \
    inline float name##f(float x, Second(float) y) { return __builtin_##name##f(x, y); } \
    inline float name(float x, Second(float) y) { return __builtin_##name##f(x, y); }    \
    inline double name(double x, Second(double) y) { return __builtin_##name(x, y); }
#define SAME_TYPE(T) T
#define AN_INT(T) int
#define AN_INT_POINTER(T) int*
MATH_1(sqrt) MATH_1(cbrt) MATH_1(fabs) MATH_1(floor) MATH_1(ceil) MATH_1(trunc) MATH_1(round) MATH_1(rint)
MATH_1(exp) MATH_1(exp2) MATH_1(expm1) MATH_1(log) MATH_1(log2) MATH_1(log10) MATH_1(log1p) MATH_1(nearbyint)
MATH_1(sin) MATH_1(cos) MATH_1(tan) MATH_1(tanh) MATH_1(acos) MATH_1(erf) MATH_1(erfc) MATH_1(lgamma)
MATH_2(pow, SAME_TYPE) MATH_2(fmod, SAME_TYPE) MATH_2(hypot, SAME_TYPE) MATH_2(atan2, SAME_TYPE)
MATH_2(copysign, SAME_TYPE) MATH_2(nextafter, SAME_TYPE) MATH_2(fdim, SAME_TYPE)
MATH_2(ldexp, AN_INT) MATH_2(scalbn, AN_INT) MATH_2(frexp, AN_INT_POINTER)

#define FLOATING(T, suffix)                                                    \
    inline T fmin##suffix(T x, T y) { return y < x || x != x ? y : x; }        \
    inline T fmax##suffix(T x, T y) { return y > x || x != x ? y : x; }        \
    inline T rsqrt##suffix(T x) { return 1 / sqrt(x); }                        \
    inline int ilogb##suffix(T x) { return __builtin_ilogb(x); }               \
    inline T fma##suffix(T x, T y, T z) { return sizeof(T) == 4 ? __builtin_fmaf(x, y, z) : __builtin_fma(x, y, z); }
FLOATING(float, f) FLOATING(float, ) FLOATING(double, )
#undef FLOATING
template <typename T> bool isnan(T x) { return __builtin_isnan(x); }
template <typename T> bool isinf(T x) { return __builtin_isinf(x); }
template <typename T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <typename T> bool signbit(T x) { return __builtin_signbit(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrt((double)x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// The overloads that CUDA has, so that a call which is ambiguous there is ambiguous here.
#define MIN_MAX(Result, X, Y)                                               \
    inline Result min(X x, Y y) { return (Result)x < (Result)y ? x : y; }   \
    inline Result max(X x, Y y) { return (Result)x < (Result)y ? y : x; }
#define INTEGERS(T)                                                         \
    MIN_MAX(T, T, T) MIN_MAX(unsigned T, unsigned T, unsigned T)            \
    MIN_MAX(unsigned T, T, unsigned T) MIN_MAX(unsigned T, unsigned T, T)   \
    inline T abs(T x) { return x < 0 ? -x : x; }
INTEGERS(int) INTEGERS(long) INTEGERS(long long)
#undef MIN_MAX
#define MIN_MAX(Result, X, Y)                                               \
    inline Result min(X x, Y y) { return fmin((Result)x, (Result)y); }      \
    inline Result max(X x, Y y) { return fmax((Result)x, (Result)y); }
MIN_MAX(float, float, float) MIN_MAX(double, double, double) MIN_MAX(double, float, double) MIN_MAX(double, double, float)
inline float abs(float x) { return fabs(x); }
inline double abs(double x) { return fabs(x); }
#define THREE_WAY(suffix, T)                                                \
    inline T __vimin3_##suffix(T x, T y, T z) { return min(min(x, y), z); } \
    inline T __vimax3_##suffix(T x, T y, T z) { return max(max(x, y), z); } \
    inline T __viaddmin_##suffix(T x, T y, T z) { return min(x + y, z); }   \
    inline T __viaddmax_##suffix(T x, T y, T z) { return max(x + y, z); }
THREE_WAY(s32, int) THREE_WAY(u32, unsigned)

#define REINTERPRET(name, To, From) inline To name(From x) { return emulator::bits_as<To>(x); }
REINTERPRET(__float_as_int, int, float) REINTERPRET(__int_as_float, float, int)
REINTERPRET(__float_as_uint, unsigned, float) REINTERPRET(__uint_as_float, float, unsigned)
REINTERPRET(__double_as_longlong, long long, double) REINTERPRET(__longlong_as_double, double, long long)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double((long long)high << 32 | (unsigned)low); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    for (int step = offset > 0 ? 1 : -1; base < 32; base += step)
        if (mask >> base & 1 && (offset -= step) == 0) return base;
    return ~0u;
}
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return ((unsigned long long)high << 32 | low) >> by % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned picked = 0;
    for (int i = 0; i < 4; i++)
        picked |= (((unsigned long long)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}

namespace emulator {

enum Rounding { rn, rz, ru, rd };

// `nearest` moved by one place if the exact result, which is `nearest + error`, rounds the other way.
template <Rounding MODE, typename T>
T directed(T nearest, double error) {
    const bool up = MODE == ru || (MODE == rz && nearest < 0), down = MODE == rd || (MODE == rz && nearest > 0);
    const T far = __builtin_inf();
    return up && error > 0 ? nextafter(nearest, far) : down && error < 0 ? nextafter(nearest, -far) : nearest;
}

inline double error_of_sum(double x, double y) {
    const double sum = x + y, part = sum - x;
    return __builtin_isinf(sum) && isfinite(x) && isfinite(y) ? -sum : (x - (sum - part)) + (y - part);
}

// Products of floats are exact in a double, so this serves their sums, products and fused forms.
template <Rounding MODE>
float float_sum(float nearest, double x, double y) { return directed<MODE>(nearest, (x + y - nearest) + error_of_sum(x, y)); }

// Saturates, and gives 0 for NaN.
template <Rounding MODE, typename Integer>
Integer to_integer(double x) {
    constexpr Integer lowest = Integer(-1) < 0 ? Integer(1) << (8 * sizeof(Integer) - 1) : 0, highest = ~lowest;
    x = MODE == rn ? rint(x) : MODE == rz ? trunc(x) : MODE == ru ? ceil(x) : floor(x);
    return x != x ? 0 : x <= lowest ? lowest : x >= highest ? highest : (Integer)x;
}

}  // namespace emulator

#define CONVERSIONS(mode, name, Integer)                                                                            \
    inline Integer __float2##name##_##mode(float x) { return emulator::to_integer<emulator::mode, Integer>(x); }    \
    inline Integer __double2##name##_##mode(double x) { return emulator::to_integer<emulator::mode, Integer>(x); }  \
    inline float __##name##2float_##mode(Integer x) { return emulator::directed<emulator::mode, float>(x, (long double)x - (float)x); } \
    inline double __##name##2double_##mode(Integer x) { return emulator::directed<emulator::mode, double>(x, (long double)x - (double)x); }
#define ROUNDED(mode, letter, T)                                                                                    \
    inline T __##letter##add_##mode(T x, T y) {                                                                     \
        return emulator::directed<emulator::mode>(x + y, ((double)x + y - (x + y)) + emulator::error_of_sum(x, y)); \
    }                                                                                                               \
    inline T __##letter##sub_##mode(T x, T y) { return __##letter##add_##mode(x, -y); }                             \
    inline T __##letter##mul_##mode(T x, T y) { return emulator::directed<emulator::mode>(x * y, __builtin_fma(x, y, -(x * y))); } \
    inline T __##letter##div_##mode(T x, T y) { return emulator::directed<emulator::mode>(x / y, __builtin_fma(-(x / y), y, x) / y); } \
    inline T __##letter##rcp_##mode(T x) { return __##letter##div_##mode(1, x); }                                   \
    inline T __##letter##sqrt_##mode(T x) { return emulator::directed<emulator::mode>(sqrt(x), __builtin_fma(-sqrt(x), sqrt(x), x)); }
#define ROUNDING_MODE(mode)                                                                                         \
    ROUNDED(mode, f, float) ROUNDED(mode, d, double)                                                                \
    CONVERSIONS(mode, int, int) CONVERSIONS(mode, uint, unsigned)                                                   \
    CONVERSIONS(mode, ll, long long) CONVERSIONS(mode, ull, unsigned long long)                                     \
    inline float __double2float_##mode(double x) { return emulator::directed<emulator::mode, float>(x, x - (float)x); } \
    inline float __fmaf_##mode(float x, float y, float z) {                                                         \
        return emulator::float_sum<emulator::mode>(fmaf(x, y, z), (double)x * y, z);                                \
    }                                                                                                               \
    inline double __fma_##mode(double x, double y, double z) {                                                      \
        const double nearest = fma(x, y, z), product = x * y;                                                       \
        const double error = (product + z - nearest) + (emulator::error_of_sum(product, z) + fma(x, y, -product));  \
        return emulator::directed<emulator::mode>(nearest, error);                                                  \
    }
ROUNDING_MODE(rn) ROUNDING_MODE(rz) ROUNDING_MODE(ru) ROUNDING_MODE(rd)

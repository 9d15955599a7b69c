// Float64 squared distances between rows. The four lanes of a quad share each row, so reads are whole lines.
#include "common/ptx.cuh"

constexpr int QUAD = 4;
constexpr int LANE_DIMS = 8;                 // a lane's share of one step
constexpr int STEP_DIMS = QUAD * LANE_DIMS;  // the dimensions that a quad covers at once

// Rows may be stored in 16 bits. Their values are then worked with, and their centres kept, in float32.
struct Float16 {
    unsigned short bits;
    __device__ __forceinline__ operator float() const { return unpack_halves(bits).x; }
};
struct BFloat16 {
    unsigned short bits;
    __device__ __forceinline__ operator float() const { return __uint_as_float((u32)bits << 16); }
};

// Stands for one row at length 1, which is never stored. Its values are those of unit_rows, bit for bit.
struct alignas(16) Unit {
    // With a correctly rounded reciprocal, one correction gives the correctly rounded quotient.
    struct Divisor {
        double value, reciprocal;

        __device__ __forceinline__ double divide(double x) const {
            const double quotient = x * reciprocal;
            return fma(fma(-quotient, value, x), reciprocal, quotient);
        }
    };
    enum Type { FLOAT16, BFLOAT16, FLOAT, DOUBLE };
    Divisor largest, length;
    const void* values;
    Type type;

    __device__ __forceinline__ double scaled(double value) const { return length.divide(largest.divide(value)); }
    __device__ __forceinline__ float from_bits(unsigned short bits) const {
        return type == FLOAT16 ? (float)Float16{bits} : (float)BFloat16{bits};
    }
    __device__ double operator+() const;  // for Real
};

template <typename T>
using Real = decltype(+T{});

// From one row's elements to the next row's.
template <typename T>
__device__ __forceinline__ int pitch_of(int d) { return d; }
template <>
__device__ __forceinline__ int pitch_of<Unit>(int) { return 1; }

template <typename T>
__device__ __forceinline__ T value_at(const T* points, i64 row, int column, int d) { return points[row * d + column]; }
__device__ __forceinline__ double value_at(const Unit* points, i64 row, int column, int) {
    const Unit& unit = points[row];
    if (unit.type == Unit::DOUBLE) return ((const double*)unit.values)[column];
    const bool is_float = unit.type == Unit::FLOAT;
    return unit.scaled(
        widen(is_float ? ((const float*)unit.values)[column] : unit.from_bits(((const unsigned short*)unit.values)[column])));
}

__device__ __forceinline__ u32 lane_number() { return threadIdx.x % WARP; }

// row[first .. first + 8), with zeros past d.
template <typename T>
__device__ __forceinline__ void load_eight(const T* row, int first, int d, Real<T> (&values)[LANE_DIMS]) {
    struct alignas(16) Vector {
        T at[16 / sizeof(T)];
    };
    constexpr int WIDTH = 16 / sizeof(T);
    if (first + LANE_DIMS <= d && (u64)row % 16 == 0) {
#pragma unroll
        for (int v = 0; v < LANE_DIMS / WIDTH; ++v) {
            const Vector vector = ((const Vector*)(row + first))[v];
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) values[v * WIDTH + j] = vector.at[j];
        }
    } else {
#pragma unroll
        for (int j = 0; j < LANE_DIMS; ++j) values[j] = first + j < d ? (Real<T>)row[first + j] : Real<T>(0);
    }
}

struct EightDoubles {
    double at[LANE_DIMS];
};

// Not inlined, or each search would take three times as long to compile.
__device__ __noinline__ EightDoubles eight_of(const Unit* row, int first, int d) {
    const Unit unit = *row;
    EightDoubles values;
    float stored[LANE_DIMS];
    if (unit.type == Unit::DOUBLE) {
        load_eight((const double*)unit.values, first, d, values.at);
        return values;
    } else if (unit.type == Unit::FLOAT) {
        load_eight((const float*)unit.values, first, d, stored);
    } else {
        int bits[LANE_DIMS];
        load_eight((const unsigned short*)unit.values, first, d, bits);
#pragma unroll
        for (int j = 0; j < LANE_DIMS; ++j) stored[j] = unit.from_bits(bits[j]);
    }
#pragma unroll
    for (int j = 0; j < LANE_DIMS; ++j) values.at[j] = unit.scaled(widen(stored[j]));
    return values;
}

__device__ __forceinline__ void load_eight(const Unit* row, int first, int d, double (&values)[LANE_DIMS]) {
    const EightDoubles loaded = eight_of(row, first, d);
#pragma unroll
    for (int j = 0; j < LANE_DIMS; ++j) values[j] = loaded.at[j];
}

// |a[a_row] - b[b_row]|^2 for each lane's own pair. The whole warp must call it.
// The order of the sum depends on d alone, so a pair has the same bits from either end.
template <typename A, typename B>
__device__ __forceinline__ double squared_distance(const A* a, int a_row, const B* b, int b_row, int d) {
    const int member = threadIdx.x % QUAD;
    double sums[QUAD] = {};
    for (int first = member * LANE_DIMS; first - member * LANE_DIMS < d; first += STEP_DIMS) {
#pragma unroll
        for (int owner = 0; owner < QUAD; ++owner) {
            Real<A> x[LANE_DIMS], y[LANE_DIMS];
            load_eight(a + (i64)__shfl_sync(ALL_LANES, a_row, owner, QUAD) * pitch_of<A>(d), first, d, x);
            load_eight(b + (i64)__shfl_sync(ALL_LANES, b_row, owner, QUAD) * pitch_of<B>(d), first, d, y);
#pragma unroll
            for (int j = 0; j < LANE_DIMS; ++j) {
                const double difference = widen(x[j]) - widen(y[j]);
                sums[owner] = fma(difference, difference, sums[owner]);
            }
        }
    }
    // Each lane ends with (s0 + s1) + (s2 + s3) of its own pair, in three exchanges.
    const bool odd = member & 1, upper = member & 2;
    const double low = (odd ? sums[1] : sums[0]) + __shfl_xor_sync(ALL_LANES, odd ? sums[0] : sums[1], 1);
    const double high = (odd ? sums[3] : sums[2]) + __shfl_xor_sync(ALL_LANES, odd ? sums[2] : sums[3], 1);
    return (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, 2);
}

// Covers the relative rounding of squared_distance and of a few float64 operations on its result.
__device__ __forceinline__ double distance_rounding(int d) { return (d + 16) * 0x1p-52; }

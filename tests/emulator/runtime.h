// What a compiled kernel asks of runtime.cpp. Like NVRTC, this side has no standard headers.
#pragma once
#pragma GCC visibility push(default)

struct uint3 { unsigned x, y, z; };

namespace emulator {

constexpr int LANES = 32;
// NaN as a float16, float32 or float64, and far out of range as an index. Matches POISON in memory.py.
constexpr unsigned long long POISON = 0x7ffd7ffd7ffd7ffdULL;

// What the lanes of a warp handed in at one collective operation.
struct Exchange {
    unsigned mask, arrived, readers;
    int line;
    unsigned long long values[LANES];
    alignas(32) float a[16][16], b[16][8], c[16][8];  // the operands of an mma; c becomes its result
    alignas(32) float a8[16][32], b8[32][8];           // those of one in int8, whose products float32 sums exactly
};

struct Parameter {
    char passing;  // 'p' for a pointer, 'v' for a value
    char kind;     // 'f'loating, 'i'nteger, 'b'ool, or 'V' for anything else
    short size;    // of the value, or of the element pointed at
};

struct Entry {
    void (*run)(void** arguments);
    const Parameter* parameters;
    int parameter_count;
    char *shared_begin, *shared_end;
};

extern int capability;
extern unsigned char* dynamic_shared;

[[noreturn]] void fail(const char* format, ...);
int block_barrier(int predicate, int line);  // returns how many threads had the predicate
const Exchange& warp_gather(unsigned mask, unsigned long long value, int line);
void maybe_yield();
void yield();

unsigned short half_from_float(float value);
float float_from_half(unsigned short bits);
void mma(float* d, const unsigned* a, unsigned b0, unsigned b1, const float* c, int line);
void mma_int8(int* sums, const unsigned* a, unsigned b0, unsigned b1, int line);
void load_matrices(unsigned* words, const void* shared, bool transposed, int line);
void start_copy(void* shared, const void* global, int bytes, int line);
void commit_copies();
void wait_copies(int pending);

}  // namespace emulator

#ifndef EMULATOR_RUNTIME
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
#endif

#pragma GCC visibility pop

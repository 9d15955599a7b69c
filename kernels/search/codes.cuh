// Wide rows as int8 codes, and the bound that lets them rule pairs out.
//
// A row x becomes v = clamp(s (x - c), -127, 127) and then the code q = round(v), with error e = |v - q|. Clamping
// never lengthens a difference, so it needs no term: far rows and large values cost sharpness, never exactness.
// By the triangle inequality, with E the largest error on the other side, a pair within the squared limit L has
//     |q_x - q_y|  <=  s sqrt(L) + e_x + E.
// The filter sums q_x.q_y - floor(|q_x|^2 / 2) - floor(|q_y|^2 / 2) in integers, which is exact and at least
// -|q_x - q_y|^2 / 2. It passes a pair whose sum reaches the row's bar, -floor((s sqrt(L) + e_x + E)^2 / 2).
#include "common/distance.cuh"

constexpr int BLOCK = 128;  // slots; each tile is padded to whole blocks
constexpr int SLAB = 128;   // bytes; each code is padded to whole slabs

// Up to 16,384 dimensions, |q_x.q_y| < 2^28 and a true sum is above LOWEST_BAR. One that starts from EXCLUDED is not.
constexpr int LOWEST_BAR = -(1 << 29), EXCLUDED = -(1 << 30), HIGHEST_BAR = 1 << 30;

// All arrays but `worst_error` go by slot.
struct Codes {
    signed char* codes;  // [slot][width]
    int* rows;           // -1 in padding
    int* starts;         // -floor(|q|^2 / 2); EXCLUDED in padding
    float* errors;
    float* worst_error;
    int width;
};

// What changes from one search to the next, by slot. The columns of a one-sided search have `components` at most.
struct Wants {
    double* limits;  // these only fall; negative where a row wants nothing
    int* bars;
    int* components;
};

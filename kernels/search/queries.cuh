// What the searches ask, and where their answers go. The tile sweep and the tree walk both serve these.
// Rows are original indices, and distances are squared.
#include "common/heap.cuh"
#include "common/ptx.cuh"

// Each row's k nearest, as heaps that start full of (infinity, -1).
struct Lists {
    double* squared;
    int* indices;
    int k;

    template <typename Weight = double, typename Index = int>
    __device__ __forceinline__ Heap<Weight, Index> of(int row) const {
        return {squared + (i64)row * k, indices + (i64)row * k, k, 1};
    }
    __device__ __forceinline__ double limit(int row) const { return *(volatile double*)(squared + (i64)row * k); }

    // For lists that other blocks also fill. The result does not depend on who comes first.
    __device__ __forceinline__ void offer_locked(int row, Entry entry, int* locks) const {
        for (bool done = false; !done && entry.weight <= limit(row);) {
            if (atomicCAS(locks + row, 0, 1) == 0) {
                fence();
                of<volatile double, volatile int>(row).offer(entry);
                fence();
                atomicExch(locks + row, 0);
                done = true;
            }
        }
    }
};

// Pairs within a radius: counted in `cursors` when `squared` is null, else written where the cursors point.
struct Pairs {
    i64* cursors;
    double* squared;
    int* columns;
    double limit;

    __device__ __forceinline__ void write(i64 place, int column, double distance) const {
        if (!squared) return;
        squared[place] = distance;
        columns[place] = column;
    }
};

// Each row's lightest edge to another component. Rows of a component share the best weight found so far.
struct Crossings {
    Lists best;  // k = 1
    const int* component;
    const double* core;  // null without mutual reachability
    double* bound;       // by component

    // Negative when the row can no longer win.
    __device__ __forceinline__ double limit(int row) const {
        const double weight = min(best.limit(row), *(volatile double*)(bound + component[row]));
        return core && core[row] > weight ? -1.0 : weight;
    }
    __device__ __forceinline__ double weight(int row, int column, double distance) const {
        return core ? max(distance, max(core[row], core[column])) : distance;
    }
    // Non-negative doubles order as their bits do.
    __device__ __forceinline__ void share(int row, double weight) const {
        double* shared = bound + component[row];
        if (weight < *(volatile double*)shared) atomicMin((i64*)shared, __double_as_longlong(weight));
    }
};

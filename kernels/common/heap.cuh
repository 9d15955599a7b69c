// A max-heap of (weight, index) that keeps the least entries offered. Its root is the one to beat.
#include "common/common.cuh"

struct Entry {
    double weight;
    int index;  // -1, compared unsigned, loses every tie
};

// Weight and Index may be volatile, for heaps that several blocks share.
template <typename Weight = double, typename Index = int, bool BY_INDEX = false>
struct Heap {
    Weight* weights;
    Index* indices;
    int size;
    int stride;

    static __device__ __forceinline__ bool less(Entry a, Entry b) {
        const bool by_index = (u32)a.index < (u32)b.index;
        return BY_INDEX ? by_index : a.weight < b.weight || (a.weight == b.weight && by_index);
    }
    __device__ __forceinline__ Entry at(int i) const { return {weights[i * stride], indices[i * stride]}; }
    __device__ __forceinline__ void put(int i, Entry entry) const {
        weights[i * stride] = entry.weight;
        indices[i * stride] = entry.index;
    }

    // Fills `hole` from below. Each slot is written once, so a reader of the root sees it only fall.
    __device__ __forceinline__ void sink(Entry entry, int hole, int end) const {
        while (hole < end / 2) {
            const int left = 2 * hole + 1, right = min(left + 1, end - 1);
            const Entry first = at(left), second = at(right);
            const bool goes_right = less(first, second);
            const Entry larger = goes_right ? second : first;
            if (!less(entry, larger)) break;
            put(hole, larger);
            hole = goes_right ? right : left;
        }
        put(hole, entry);
    }
    __device__ __forceinline__ void offer(Entry entry) const {
        if (less(entry, at(0))) sink(entry, 0, size);
    }
    __device__ __forceinline__ void heapify() const {
        for (int i = size / 2 - 1; i >= 0; --i) sink(at(i), i, size);
    }
    __device__ __forceinline__ void sort() const {
        for (int end = size - 1; end > 0; --end) {
            const Entry last = at(end);
            put(end, at(0));
            sink(last, 0, end);
        }
    }
};

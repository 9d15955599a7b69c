// One row's k least entries, kept by a whole warp in shared memory. Entries are only appended, and sorted when the
// room runs out, so no lane waits for another's heap. The whole warp must call each function.
#include "common/distance.cuh"
#include "search/queries.cuh"

struct Shortlist {
    Heap<> slots;  // used as an array; its size is a power of two, and at least k + 32
    int k, size;
    Entry to_beat;

    // The `number`-th of `count` lists, which take 12 bytes a slot.
    __device__ __forceinline__ void place(unsigned char* shared, int number, int count, int room, int k_) {
        slots = {(double*)shared + number * room, (int*)((double*)shared + count * room) + number * room, room, 1};
        k = k_, size = 0, to_beat = {infinity(), -1};
    }

    __device__ __forceinline__ void offer(bool valid, Entry entry) {
        valid = valid && Heap<>::less(entry, to_beat);
        const u32 lanes = __ballot_sync(ALL_LANES, valid);
        if (valid) slots.put(size + __popc(lanes & ((1u << lane_number()) - 1)), entry);
        size += __popc(lanes);
        if (size > slots.size - WARP) trim();
    }

    __device__ __forceinline__ void trim() {
        sort(slots, size);
        if (size >= k) size = k, to_beat = slots.at(k - 1);
        __syncwarp();
    }

    __device__ __forceinline__ void finish(Heap<> list) {
        trim();
        for (int i = lane_number(); i < k; i += WARP) list.put(i, slots.at(i));
    }

    // A bitonic network whose comparisons all point one way, so the slots from `size` on need no padding.
    static __device__ __noinline__ void sort(Heap<> slots, int size) {
        __syncwarp();
        for (int span = 1; span < size; span *= 2)
            for (int step = span; step; step /= 2) {
                for (int i = lane_number(); i < slots.size / 2; i += WARP) {
                    const int low = 2 * i - (i & (step - 1)), high = low ^ (step == span ? 2 * step - 1 : step);
                    if (high >= size) continue;
                    const Entry first = slots.at(low), second = slots.at(high);
                    if (Heap<>::less(second, first)) slots.put(low, second), slots.put(high, first);
                }
                __syncwarp();
            }
    }
};

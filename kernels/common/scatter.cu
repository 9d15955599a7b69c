// Integer scatter operations, one thread a value. Their results do not depend on the order of threads.
#include "common/common.cuh"

template <typename Index, typename Value>
__global__ void add_at(Value* target, const Index* index, const Value* values, i64 count) {
    const i64 i = thread_number();
    if (i >= count) return;
    if constexpr (sizeof(Value) == 8) atomicAdd((u64*)(target + index[i]), (u64)values[i]);
    else atomicAdd(target + index[i], values[i]);
}

template <typename Index, typename Value>
__global__ void minimum_at(Value* target, const Index* index, const Value* values, i64 count) {
    const i64 i = thread_number();
    // Most values lose, and a read is far cheaper than a contended atomic.
    if (i < count && values[i] < *(volatile Value*)(target + index[i])) atomicMin(target + index[i], values[i]);
}

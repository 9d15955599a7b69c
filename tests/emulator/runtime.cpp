// Runs a grid: blocks one after another in shuffled order, the threads of a block as fibers.
//
// A warp runs as far ahead of the others as barriers allow, and so does a lane within its warp, so a
// missing barrier reads poison or stale values.
#define EMULATOR_RUNTIME
#include "runtime.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

int capability;
unsigned char* dynamic_shared;

namespace {

constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 << 10, MAX_SHARED_BYTES = 256 << 10, GUARD_BYTES = 16 << 10;
constexpr int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};

using Floats = float __attribute__((vector_size(32)));

struct Context { void* registers[5]; };
struct Copy { void* to; const void* from; int bytes, group; };
struct Thread {
    Context start, resume;
    uint3 index;
    Exchange* reading;
    std::vector<Copy> copies;
    int closed_groups;
};
struct Warp {
    unsigned alive;
    int used;
    Exchange exchanges[LANES + 1];  // a lane reads one at a time
};

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / LANES];
int thread_count, fiber_count, current, finished;
int at_barrier, barrier_line, barrier_votes, barrier_result;
int ready[MAX_THREADS], ready_count;  // a stack
Context scheduler;
const Entry* entry;
void** arguments;
unsigned long long random_state;
sigjmp_buf on_failure;
char message[512];
alignas(1024) unsigned char shared_arena[GUARD_BYTES + 16 + MAX_SHARED_BYTES + GUARD_BYTES];

unsigned random_below(unsigned bound) {
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (random_state >> 32) * bound >> 32;
}

template <typename T>
void shuffle(T* items, size_t count) {
    for (; count > 1; count--) std::swap(items[count - 1], items[random_below(count)]);
}

unsigned char poison_at(const void* address) { return POISON >> 8 * ((size_t)address & 1) & 0xff; }

void poison(void* begin, size_t bytes) {
    for (auto* at = (unsigned char*)begin; bytes--; at++) *at = poison_at(at);
}

bool is_poison(const unsigned char* at, size_t bytes) {
    return at[0] == poison_at(at) && at[1] == poison_at(at + 1) && !memcmp(at, at + 2, bytes - 2);
}

// The compiler's own setjmp saves three registers; swapcontext would make a system call. The functions that
// use it are `noipa`, or their callers would trust registers to survive a switch.
[[noreturn]] __attribute__((noipa)) void jump(Context& to) { __builtin_longjmp(to.registers, 1); }

[[noreturn]] void run_next() {
    if (ready_count == 0) jump(scheduler);
    current = ready[--ready_count];
    threadIdx = threads[current].index;
    jump(threads[current].resume);
}

__attribute__((noipa)) void suspend() {
    if (!__builtin_setjmp(threads[current].resume.registers)) run_next();
}

void wake_lanes(int warp, unsigned lanes) {
    int* first = ready + ready_count;
    for (; lanes; lanes &= lanes - 1) ready[ready_count++] = warp * LANES + __builtin_ctz(lanes);
    shuffle(first, ready + ready_count - first);
}

void wake_block() {
    int order[MAX_THREADS / LANES], count = (thread_count + LANES - 1) / LANES;
    std::iota(order, order + count, 0);
    shuffle(order, count);
    for (int i = 0; i < count; i++) wake_lanes(order[i], warps[order[i]].alive);
}

// Lanes that have returned are excused, as on the hardware.
void release_if_complete(int warp, Exchange& exchange) {
    if (exchange.mask && !(exchange.mask & warps[warp].alive & ~exchange.arrived)) {
        exchange.mask = 0;
        wake_lanes(warp, exchange.arrived);
    }
}

void leave_exchange() {
    if (Exchange*& reading = threads[current].reading) {
        reading->readers--;
        reading = nullptr;
    }
}

Exchange& join_exchange(unsigned mask, int line) {
    Warp& warp = warps[current / LANES];
    const unsigned lane = 1u << current % LANES;
    if (!(mask & lane)) fail("line %d: the lane is not in its own mask %08x", line, mask);
    leave_exchange();
    Exchange *first = warp.exchanges, *last = first + warp.used;
    Exchange* found = std::find_if(first, last, [&](Exchange& e) { return e.mask == mask; });
    if (found == last) {
        found = std::find_if(first, last, [](Exchange& e) { return e.readers == 0; });
        warp.used += found == last;
        found->mask = mask, found->arrived = found->readers = 0, found->line = line;
    }
    if (found->line != line) fail("lanes meet at different warp operations, lines %d and %d", found->line, line);
    found->arrived |= lane;
    found->readers++;
    return *(threads[current].reading = found);
}

void await_exchange(Exchange& exchange) {
    release_if_complete(current / LANES, exchange);
    suspend();
}

__attribute__((noipa)) void run_thread() {
    entry->run(arguments);
    leave_exchange();
    Warp& warp = warps[current / LANES];
    warp.alive &= ~(1u << current % LANES);
    for (int i = 0; i < warp.used; i++) release_if_complete(current / LANES, warp.exchanges[i]);
    finished++;
    run_next();
}

// This frame is never left, so `start` stays valid for every later block, also after a failure.
void fiber_main() {
    if (!__builtin_setjmp(threads[fiber_count].start.registers)) jump(scheduler);
    run_thread();
}

__attribute__((noipa)) void add_fiber() {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(context.uc_stack.ss_sp, 4096, PROT_NONE);
    context.uc_stack.ss_size = STACK_BYTES - fiber_count % 64 * 320;  // spreads the stacks over the cache
    makecontext(&context, fiber_main, 0);
    if (!__builtin_setjmp(scheduler.registers)) setcontext(&context);
    fiber_count++;
}

__attribute__((noipa)) void run_block(size_t shared_bytes) {
    poison(entry->shared_begin, entry->shared_end - entry->shared_begin);
    poison(dynamic_shared, shared_bytes);
    for (int i = 0; i < thread_count; i++) {
        Thread& thread = threads[i];
        thread.resume = thread.start, thread.reading = nullptr, thread.closed_groups = 0;
        thread.copies.clear();
        if (i % LANES == 0) warps[i / LANES].alive = warps[i / LANES].used = 0;
        warps[i / LANES].alive |= 1u << i % LANES;
    }
    finished = at_barrier = barrier_votes = ready_count = 0;
    wake_block();
    if (!__builtin_setjmp(scheduler.registers)) run_next();
    for (int w = 0; finished < thread_count && w * LANES < thread_count; w++)
        for (int i = 0; i < warps[w].used; i++)
            if (const Exchange& e = warps[w].exchanges[i]; e.mask)
                fail("line %d: of lanes %08x of warp %d, only %08x reach the warp operation", e.line, e.mask, w, e.arrived);
    if (at_barrier) fail("line %d: only %d of %d threads reach the barrier", barrier_line, at_barrier, thread_count);
}

void run_grid(size_t shared_bytes) {
    while (fiber_count < thread_count) add_fiber();
    for (unsigned i = 0; i < (unsigned)thread_count; i++)
        threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
    dynamic_shared = shared_arena + GUARD_BYTES + 16;  // aligned as promised and no better
    poison(dynamic_shared - GUARD_BYTES, shared_bytes + 2 * GUARD_BYTES);
    static std::vector<unsigned> blocks;
    blocks.resize((size_t)gridDim.x * gridDim.y * gridDim.z);
    std::iota(blocks.begin(), blocks.end(), 0);
    shuffle(blocks.data(), blocks.size());
    for (unsigned block : blocks) {
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        run_block(shared_bytes);
    }
    if (!is_poison(dynamic_shared - GUARD_BYTES, GUARD_BYTES) || !is_poison(dynamic_shared + shared_bytes, GUARD_BYTES))
        fail("some thread wrote out of bounds of the %zu bytes of dynamic shared memory", shared_bytes);
}

void on_fault(int signal, siginfo_t* info, void*) {
    if (signal == SIGFPE) fail("integer division by zero");
    fail("illegal address %p", info->si_addr);
}

// Tensor cores align the terms to the largest and cut them off instead of rounding. This keeps as few bits
// as any card does, so an error bound that holds here has been tried against the worst.
void multiply_fragments(Exchange& tile) {
    using Ints = int __attribute__((vector_size(32)));
    for (int row = 0; row < 16; row++) {
        Floats terms[17], plain = {};
        Ints exponent = Ints{} + (27 << 23), units = {};
        terms[16] = *(Floats*)tile.c[row];
        for (int k = 0; k < 16; k++) terms[k] = tile.a[row][k] * *(Floats*)tile.b[k];
        for (const Floats& term : terms) {
            const Ints own = (Ints)term & 0x7f800000;
            exponent = own > exponent ? own : exponent;
            plain += term;
        }
        const Ints unit = exponent - (23 << 23);
        for (const Floats& term : terms) units += __builtin_convertvector(term * (Floats)((254 << 23) - unit), Ints);
        const Floats nearest = __builtin_convertvector(units, Floats);
        const Ints rounded = __builtin_convertvector(nearest, Ints), grew = units < 0 ? rounded < units : rounded > units;
        *(Floats*)tile.c[row] = exponent == 0x7f800000 ? plain : (Floats)((Ints)nearest + grew) * (Floats)unit;
    }
}

}  // namespace

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int length = vsnprintf(message, sizeof message / 2, format, values);
    va_end(values);
    snprintf(message + length, sizeof message / 2, " (block %u,%u,%u, thread %d)", blockIdx.x, blockIdx.y, blockIdx.z, current);
    siglongjmp(on_failure, 1);
}

int block_barrier(int predicate, int line) {
    if (at_barrier && line != barrier_line) fail("threads wait at different barriers, lines %d and %d", barrier_line, line);
    barrier_line = line;
    barrier_votes += predicate != 0;
    if (++at_barrier == thread_count) {
        barrier_result = barrier_votes;
        at_barrier = barrier_votes = 0;
        wake_block();
    }
    suspend();
    return barrier_result;
}

const Exchange& warp_gather(unsigned mask, unsigned long long value, int line) {
    Exchange& exchange = join_exchange(mask, line);
    exchange.values[current % LANES] = value;
    await_exchange(exchange);
    return exchange;
}

void yield() {
    ready[ready_count++] = current;
    std::swap(ready[ready_count - 1], ready[random_below(ready_count)]);
    suspend();
}

void maybe_yield() {
    if (random_below(4) == 0) yield();
}

unsigned short half_from_float(float value) {
    const unsigned sign = std::signbit(value) << 15;
    const float size = std::fabs(value);
    if (!(size < 65520)) return std::isnan(value) ? 0x7fff : sign | 0x7c00;
    const int exponent = std::max(std::ilogb(size), -14);
    return sign | (((exponent + 14) << 10) + (int)std::nearbyint(std::ldexp(size, 10 - exponent)));
}

float float_from_half(unsigned short bits) {
    const unsigned moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __builtin_bit_cast(float, moved | 0x7f800000);
    if ((bits & 0x7c00) == 0) return (bits & 0x3ff) * (bits >> 15 ? -0x1p-24f : 0x1p-24f);
    return __builtin_bit_cast(float, moved) * 0x1p112f;
}

// The layout of mma.m16n8k16 in the PTX manual, with g = lane / 4 and t = lane % 4:
//   a[i] holds row g + 8 (i % 2), columns 2t + 8 (i / 2) and the next;
//   b_i holds column g, rows 2t + 8i and the next;
//   c[i] and d[i] are row g + 8 (i / 2), column 2t + i % 2.
void mma(float* d, const unsigned* a, unsigned b0, unsigned b1, const float* c, int line) {
    if (capability < 80) fail("line %d: mma.m16n8k16 needs sm_80", line);
    Exchange& exchange = join_exchange(~0u, line);
    const int g = current % LANES / 4, t = current % 4;
    for (int i = 0; i < 4; i++) {
        for (int half = 0; half < 2; half++)
            exchange.a[g + 8 * (i % 2)][2 * t + 8 * (i / 2) + half] = float_from_half(a[i] >> 16 * half);
        exchange.b[2 * t + 8 * (i / 2) + i % 2][g] = float_from_half((i / 2 ? b1 : b0) >> 16 * (i % 2));
        exchange.c[g + 8 * (i / 2)][2 * t + i % 2] = c[i];
    }
    if (exchange.arrived == ~0u) multiply_fragments(exchange);
    await_exchange(exchange);
    if (~exchange.arrived) fail("line %d: mma needs all 32 lanes", line);
    for (int i = 0; i < 4; i++) d[i] = exchange.c[g + 8 * (i / 2)][2 * t + i % 2];
}

// mma.m16n8k32 in int8:
//   a[i] holds row g + 8 (i % 2), four columns from 4t + 16 (i / 2);
//   b_i holds column g, four rows from 4t + 16i; the sums lie as above.
void mma_int8(int* sums, const unsigned* a, unsigned b0, unsigned b1, int line) {
    if (capability < 80) fail("line %d: mma.m16n8k32 needs sm_80", line);
    Exchange& exchange = join_exchange(~0u, line);
    const int g = current % LANES / 4, t = current % 4;
    for (int i = 0; i < 4; i++)
        for (int byte = 0; byte < 4; byte++) {
            exchange.a8[g + 8 * (i % 2)][4 * t + 16 * (i / 2) + byte] = (signed char)(a[i] >> 8 * byte);
            if (i < 2) exchange.b8[4 * t + 16 * i + byte][g] = (signed char)((i ? b1 : b0) >> 8 * byte);
        }
    for (int first = 0; first < 16 && exchange.arrived == ~0u; first += 8) {
        Floats products[8] = {};
        for (int k = 0; k < 32; k++)
            for (int row = 0; row < 8; row++) products[row] += exchange.a8[first + row][k] * *(Floats*)exchange.b8[k];
        memcpy(exchange.c[first], products, sizeof products);
    }
    await_exchange(exchange);
    if (~exchange.arrived) fail("line %d: mma needs all 32 lanes", line);
    for (int i = 0; i < 4; i++)
        if (__builtin_add_overflow(sums[i], (int)exchange.c[g + 8 * (i / 2)][2 * t + i % 2], sums + i))
            fail("line %d: an mma's sum overflows", line);
}

void load_matrices(unsigned* words, const void* shared, bool transposed, int line) {
    const auto within = [&](const void* begin, const void* end) { return begin <= shared && shared < end; };
    if (!within(entry->shared_begin, entry->shared_end) && !within(dynamic_shared, std::end(shared_arena)))
        fail("line %d: ldmatrix reads shared memory only", line);
    if ((size_t)shared % 16) fail("line %d: misaligned address in ldmatrix", line);
    const Exchange& rows = warp_gather(~0u, (size_t)shared, line);
    if (~rows.arrived) fail("line %d: ldmatrix needs all 32 lanes", line);
    const int g = current % LANES / 4, t = current % 4;
    for (int i = 0; i < 4; i++) {
        const auto at = [&](int row, int column) -> unsigned { return ((unsigned short*)rows.values[8 * i + row])[column]; };
        words[i] = transposed ? at(2 * t, g) | at(2 * t + 1, g) << 16 : at(g, 2 * t) | at(g, 2 * t + 1) << 16;
    }
}

// The target is undefined from the start of a copy until its wait.
void start_copy(void* shared, const void* global, int bytes, int line) {
    if (((size_t)shared | (size_t)global) % bytes) fail("line %d: misaligned address in a %d-byte copy", line, bytes);
    if (capability < 80) return void(memcpy(shared, global, bytes));
    poison(shared, bytes);
    threads[current].copies.push_back({shared, global, bytes, threads[current].closed_groups});
}

void commit_copies() { threads[current].closed_groups++; }

void wait_copies(int pending) {
    auto& copies = threads[current].copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < threads[current].closed_groups - pending; ++copy)
        memcpy(copy->to, copy->from, copy->bytes);
    copies.erase(copies.begin(), copy);
}

// Returns null, or what went wrong. `shape` is the grid, then the block.
extern "C" const char* emulator_launch(
    const Entry* kernel, void** values, const uint3* shape, size_t shared_bytes, int device_capability, unsigned seed) {
    entry = kernel, arguments = values, gridDim = shape[0], blockDim = shape[1];
    capability = device_capability, random_state = seed;
    thread_count = blockDim.x * blockDim.y * blockDim.z;

    static char fault_stack[64 << 10];
    stack_t stack = {fault_stack, 0, sizeof fault_stack}, old_stack;
    struct sigaction action = {}, old_actions[std::size(FAULTS)];
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaltstack(&stack, &old_stack);
    for (size_t i = 0; i < std::size(FAULTS); i++) sigaction(FAULTS[i], &action, &old_actions[i]);
    message[0] = 0;
    if (!sigsetjmp(on_failure, 1)) run_grid(shared_bytes);
    for (size_t i = 0; i < std::size(FAULTS); i++) sigaction(FAULTS[i], &old_actions[i], nullptr);
    sigaltstack(&old_stack, nullptr);
    return message[0] ? message : nullptr;
}

// Called by the checks that -fsanitize compiles into kernels.
struct Location { const char* file; int line, column; };
#define CHECK_FAILED(name, text) \
    extern "C" void __ubsan_handle_##name##_abort(Location* at) { fail("line %d: " text, at->line); }
CHECK_FAILED(type_mismatch_v1, "misaligned address")
CHECK_FAILED(out_of_bounds, "index out of bounds of a shared or local array")
CHECK_FAILED(shift_out_of_bounds, "shift by a negative count, or by the width of the type or more")

}  // namespace emulator

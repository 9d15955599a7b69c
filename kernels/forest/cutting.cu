// One round of cutting: lay the sums out in depth-first order, scan them (by the caller), score every edge from
// differences of the scan, then split. One thread a point, except where links are dropped.
#include "forest/links.cuh"

constexpr int SIZE = 0, DEGREE = 1, MEETING = 2;
constexpr int CLOSED = 0, BY_MIN_MAX = 2;

struct Layout {
    int *position, *span, *piece;
    i64* sums;
    i64 n;
};

struct CutRule {
    const double* cost;
    const int* edge;
    double exponent;
    int min_size, uses_graph;
};

struct Run {
    int first, end, mode;
};

// The least (score bits, ~edge) of a piece so far, and then its cut. All bits are set at the start.
struct Best {
    u64 score, tie;
    i64 child, position, span;
    double min_max;
};

// The three rows go end to end after a zero: the differences that matter never span two of them.
__global__ void lay_out(i64* laid, Layout layout) {
    const i64 point = thread_number();
    if (point >= layout.n) return;
    if (point == 0) laid[0] = 0;
    for (int row = 0; row < 3; ++row) {
        laid[1 + row * layout.n + layout.position[point]] = layout.sums[row * layout.n + point];
    }
}

struct Round {
    Layout layout;
    CutRule rule;
    const Run* runs;
    const i64* running;

    __device__ i64 sum(int row, int first, int end) const {
        return running[row * layout.n + end] - running[row * layout.n + first];
    }

    // The score's bits, which order as it does; all ones if the point's edge cannot be cut.
    __device__ u64 score(i64 point, double& min_max) const {
        const int piece = layout.piece[point];
        if (piece < 0) return ~0ull;
        const Run run = runs[piece];
        if (run.mode == CLOSED || rule.cost[point] == infinity()) return ~0ull;
        const int first = layout.position[point], end = first + layout.span[point];
        const i64 size = sum(SIZE, first, end), rest = sum(SIZE, run.first, run.end) - size;
        if (size < rule.min_size || rest < rule.min_size) return ~0ull;
        min_max = 1;
        if (rule.uses_graph) {
            const i64 within = sum(MEETING, first, end), cut = sum(DEGREE, first, end) - 2 * within;
            const i64 beyond = sum(MEETING, run.first, run.end) - within - cut;
            min_max = cut / fmax(2.0 * within, 1.0) + cut / fmax(2.0 * beyond, 1.0);
        }
        if (run.mode == BY_MIN_MAX) return __double_as_longlong(min_max);
        const double unevenness = 1.0 / size + 1.0 / rest;
        return __double_as_longlong(
            min_max * rule.cost[point] * (rule.exponent == 1 ? unevenness : pow(unevenness, rule.exponent)));
    }
};

__global__ void score_cuts(u64* scores, Best* best, Round round) {
    const i64 point = thread_number();
    if (point >= round.layout.n) return;
    double min_max;
    const u64 score = scores[point] = round.score(point, min_max);
    if (score == ~0ull) return;
    u64* least = &best[round.layout.piece[point]].score;
    if (score < *(volatile u64*)least) atomicMin(least, score);
}

__global__ void break_ties(const u64* scores, Best* best, Round round) {
    const i64 point = thread_number();
    if (point >= round.layout.n || scores[point] == ~0ull) return;
    Best& own = best[round.layout.piece[point]];
    if (scores[point] == own.score) atomicMin(&own.tie, (u64)(u32)~round.rule.edge[point] << 32 | (u64)point);
}

// One thread a piece.
__global__ void describe_cuts(Best* best, Round round, i64 pieces) {
    const i64 piece = thread_number();
    if (piece >= pieces) return;
    Best& own = best[piece];
    if (own.score == ~0ull) {
        own.score = __double_as_longlong(own.min_max = infinity());
        return;
    }
    own.child = (u32)own.tie;
    own.position = round.layout.position[own.child];
    own.span = round.layout.span[own.child];
    round.score(own.child, own.min_max);
}

struct Move {
    int half, start, length, end;
};

__global__ void move_subtrees(Layout layout, const Move* moves) {
    const i64 point = thread_number();
    if (point >= layout.n || layout.piece[point] < 0) return;
    const Move move = moves[layout.piece[point]];
    if (move.half < 0) return;
    const int position = layout.position[point];
    if (position >= move.start + move.length) {
        layout.position[point] = position - move.length;
    } else if (position >= move.start) {
        layout.position[point] = position + (move.end - move.length - move.start);
        layout.piece[point] = move.half;
    } else if (position + layout.span[point] > move.start) {
        layout.span[point] -= move.length;
    }
}

// One thread a link. Only the neighbours of pieces just cut are read, and only the weights of the links parted.
__global__ void drop_links(Layout layout, const Move* moves, Graph graph, const int* ancestors) {
    const Link link(graph.n);
    const int piece = layout.piece[link.point];
    if (!link.exists || piece < 0 || moves[piece].half < 0) return;
    const int other = graph.neighbors[link.number];
    if (layout.piece[other] != moves[piece].half) return;
    const i64 weight = graph.weights[link.number];
    add_to(layout.sums + DEGREE * layout.n + link.point, -weight);
    add_to(layout.sums + DEGREE * layout.n + other, -weight);
    add_to(layout.sums + MEETING * layout.n + ancestors[link.number], -weight);
}

// A bounding-volume tree over points in Morton order. Node i splits its range between positions i and i + 1.
// D is the dimension rounded up to a compiled size; the extra coordinates are zero.
#include "common/ptx.cuh"

template <typename T, int D>
struct alignas(D % 2 ? sizeof(T) : 2 * sizeof(T)) Point {
    T at[D];
};

template <typename T, int D>
struct alignas(16) Node {
    T low[2][D], high[2][D];  // the boxes of the two children
    int child[2];             // meaningless for a child of one point
    int first, last;          // the positions covered, both included
};

template <typename T, int D>
struct Tree {
    Point<T, D>* points;  // by position
    const int* rows;      // by position
    Node<T, D>* nodes;
    int* summit;  // the root, then the height
    int n;
};

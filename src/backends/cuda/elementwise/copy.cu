#include "elementwise/runs.cuh"

KERNEL copy(TENSOR(X) x, TENSOR(OUT) out, ELEMENTWISE_SHAPE) {
    for_each_run(out, batches, rows, dim, [&](const run &at) { return at.load(x); });
}

// Rounds x to a 16-bit type, into row-major scratch whose rows start on 16 bytes, for a product to
// follow.
#include "elementwise/runs.cuh"

KERNEL matmul_round_rows(TENSOR(X) x, tensor<ROUNDED_TYPE, true> rounded, ELEMENTWISE_SHAPE) {
    for_each_run(rounded, batches, rows, dim, [&](const run &at) { return at.load(x); });
}

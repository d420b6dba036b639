#include "elementwise/runs.cuh"

KERNEL add(TENSOR(A) a, TENSOR(B) b, TENSOR(OUT) out, ELEMENTWISE_SHAPE, float scale) {
    for_each_run(out, batches, rows, dim, [&](const run &at) {
        floats<4> sums = at.load(a), others = at.load(b);
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] = (sums[i] + others[i]) * scale;
        return sums;
    });
}

#include "elementwise/runs.cuh"

KERNEL softcap(TENSOR(X) x, TENSOR(OUT) out, ELEMENTWISE_SHAPE, float cap) {
    for_each_run(out, batches, rows, dim, [&](const run &at) {
        return map(at.load(x), [&](float value) { return cap * tanhf(value / cap); });
    });
}

#include "common/activations.cuh"
#include "elementwise/runs.cuh"

KERNEL gelu(TENSOR(X) x, TENSOR(OUT) out, ELEMENTWISE_SHAPE, int exact) {
    for_each_run(out, batches, rows, dim, [&](const run &at) {
        return map(at.load(x),
                   [&](float value) { return exact ? exact_gelu_of(value) : gelu_of(value); });
    });
}

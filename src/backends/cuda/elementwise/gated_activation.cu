#include "common/activations.cuh"
#include "elementwise/runs.cuh"

KERNEL gated_activation(TENSOR(GATE) gate, TENSOR(UP) up, TENSOR(OUT) out, ELEMENTWISE_SHAPE,
                        int activation, float alpha, float limit) {
    for_each_run(out, batches, rows, dim, [&](const run &at) {
        floats<4> gates = at.load(gate), factors = at.load(up);
        UNROLL
        for (int i = 0; i < 4; i++)
            factors[i] = gated({activation, alpha, limit}, gates[i], factors[i]);
        return factors;
    });
}

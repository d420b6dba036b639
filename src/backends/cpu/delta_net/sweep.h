// The sweep of steps.h in vectors. Four side by side are eight sums, which hides their latency.
#pragma once

#include "backends/cpu/delta_net/steps.h"
#include "backends/cpu/simd.h"

static void sweep(state_slice *self, float decay, const float *key, const float *next_key) {
    enum { VECTORS = 4 };
    for (int first = 0; first < SLICE; first += VECTORS * LANES) {
        floats results[VECTORS] = {0}, recalled[VECTORS] = {0}, deltas[VECTORS];
        UNROLLED
        for (int j = 0; j < VECTORS; j++)
            deltas[j] = floats_load(&self->deltas[first + j * LANES]);
        for (int64_t i = 0, dim = self->key_dim; i < dim; i++) {
            floats k = floats_all(key[i]), q = floats_all(self->q[i]),
                   next = floats_all(next_key[i]);
            UNROLLED
            for (int j = 0; j < VECTORS; j++) {
                int column = first + j * LANES;
                floats kept =
                    floats_multiply(floats_all(decay), floats_load(&self->state[i][column]));
                floats value = floats_fma(k, deltas[j], kept);
                floats_store(&self->state[i][column], value);
                results[j] = floats_fma(q, value, results[j]);
                recalled[j] = floats_fma(next, value, recalled[j]);
            }
        }
        UNROLLED
        for (int j = 0; j < VECTORS; j++) {
            floats_store(&self->results[first + j * LANES], results[j]);
            floats_store(&self->recalled[first + j * LANES], recalled[j]);
        }
    }
}

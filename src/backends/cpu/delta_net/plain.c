#include "backends/cpu/delta_net/conv.h"
#include "backends/cpu/delta_net/norm.h"
#include "backends/cpu/delta_net/steps.h"

void conv_plain(const host_task *task, int64_t begin, int64_t end) {
    convolve(task, begin, end, run_decode, run_write);
}

void gated_norm_plain(const host_task *task, int64_t begin, int64_t end) {
    gate_rows(task->problem, begin, end, run_decode, run_write);
}

static void sweep(state_slice *self, float decay, const float *key, const float *next_key) {
    memset(self->results, 0, sizeof self->results);
    memset(self->recalled, 0, sizeof self->recalled);
    for (int64_t i = 0; i < self->key_dim; i++) {
        float k = key[i], q = self->q[i], next = next_key[i];
        for (int j = 0; j < SLICE; j++) {
            float value = multiply_add(k, self->deltas[j], decay * self->state[i][j]);
            self->state[i][j] = value;
            self->results[j] = multiply_add(q, value, self->results[j]);
            self->recalled[j] = multiply_add(next, value, self->recalled[j]);
        }
    }
}

void delta_plain(const host_task *task, int64_t begin, int64_t end) {
    step_slices(task, begin, end, sweep, run_decode, run_write);
}

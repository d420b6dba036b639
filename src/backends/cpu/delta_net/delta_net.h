// The gated delta net, with its convolution and its norm. Each level compiles conv.h, norm.h and
// steps.h for itself.
#pragma once

#include "backends/cpu/exponential.h"
#include "backends/cpu/runs.h"
#include "ops/delta_net.h"

enum {
    CONV_PIECE = 256, // channels of a group
    SLICE = 64,       // columns of a state, in a group: 32 KiB with keys of 128
};

host_kernel conv_plain, conv_simd, conv_avx512;
host_kernel gated_norm_plain, gated_norm_simd;
host_kernel delta_plain, delta_simd, delta_avx512;

// sequences.c. They raise the task's flag for what is out of range.
sequence_span task_span(const host_task *task, int64_t sequence);
int64_t task_row_slot(const host_task *task, int64_t row);

// In 16 partial sums, whatever the width of the processor's vectors.
static inline float sum_of_squares(const float *x, int64_t count) {
    enum { PARTS = 16 };
    float parts[PARTS] = {0};
    int64_t done = 0;
    for (; done + PARTS <= count; done += PARTS)
        for (int i = 0; i < PARTS; i++)
            parts[i] = multiply_add(x[done + i], x[done + i], parts[i]);
    for (int i = 0; done + i < count; i++)
        parts[i] = multiply_add(x[done + i], x[done + i], parts[i]);
    for (int half = PARTS / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    return parts[0];
}

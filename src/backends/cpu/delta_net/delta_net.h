// The gated delta net, with its convolution and its norm. Each level compiles conv.h, norm.h and
// steps.h for itself.
#pragma once

#include <string.h>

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

// A call for each short run would cost as much as the arithmetic, so these copy floats themselves.
// `whole` is a constant: the length of all runs but the last.
SPECIALISED void read_run(run self, int whole, run_decoder *decode, float *values) {
    const float *own = run_floats_or(self, NULL);
    if (own && self.count == whole)
        memcpy(values, own, (size_t)whole * sizeof *values);
    else
        decode(self, values);
}

SPECIALISED void write_run(run self, int whole, run_writer *write, const float *values) {
    float *own = run_floats_or(self, NULL);
    if (own && self.count == whole)
        memcpy(own, values, (size_t)whole * sizeof *values);
    else
        write(self, values);
}

// The same run some rows later, if that is floats. Rows are too far apart for the hardware to see.
SPECIALISED void prefetch_ahead(run self) {
    enum { ROWS_AHEAD = 3 };
    int64_t first = self.first + ROWS_AHEAD * self.tensor->strides[0];
    if (run_floats_or(self, NULL))
        prefetch(self.tensor->address + (uint64_t)first * sizeof(float),
                 self.count * (int64_t)sizeof(float));
}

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

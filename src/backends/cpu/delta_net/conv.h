// Idea:   the latest rows of a piece of the channels stay in a ring on the stack, so x is read
// once,
//         and the state may be replaced where it lies.
// Split:  a group is a piece of the channels of one sequence.
// Limits: none.
#pragma once

#include <string.h>

#include "backends/cpu/delta_net/delta_net.h"

typedef struct conv_piece {
    const view *views;
    int64_t first, count, taps;
    float weights[MOST_TAPS][CONV_PIECE];
    float ring[MOST_TAPS][CONV_PIECE]; // row r is at r mod MOST_TAPS
} conv_piece;

static inline float *ring_row(conv_piece *self, int64_t row) {
    return self->ring[(row + MOST_TAPS) % MOST_TAPS];
}

static inline run kept_row(const conv_piece *self, int64_t slot, int64_t index) {
    return run_in_row(&self->views[CONV_STATE], slot, index, self->first, self->count);
}

SPECIALISED void start_piece(conv_piece *self, sequence_span span, run_decoder *decode) {
    const view *weight = &self->views[CONV_WEIGHT];
    for (int64_t tap = 0; tap < self->taps; tap++) {
        run column = run_in_matrix(weight, self->first, tap, self->count);
        column.stride = weight->strides[0];
        decode(column, self->weights[tap]);
    }
    for (int64_t i = 0; i < self->taps - 1; i++) {
        float *values = ring_row(self, span.first - (self->taps - 1) + i);
        if (span.read_slot == NO_SLOT)
            memset(values, 0, sizeof *self->ring);
        else
            decode(kept_row(self, span.read_slot, i), values);
    }
}

SPECIALISED void keep_piece(conv_piece *self, int64_t end, int64_t slot, run_writer *write) {
    for (int64_t i = 0; i < self->taps - 1 && slot != NO_SLOT; i++)
        write(kept_row(self, slot, i), ring_row(self, end - (self->taps - 1) + i));
}

SPECIALISED void convolve_row(conv_piece *self, int64_t row, float *restrict results) {
    float sums[CONV_PIECE] = {0};
    for (int64_t tap = 0; tap < self->taps; tap++) {
        const float *x = ring_row(self, row - (self->taps - 1) + tap);
        for (int64_t i = 0; i < self->count; i++)
            sums[i] = multiply_add(self->weights[tap][i], x[i], sums[i]);
    }
    for (int64_t i = 0; i < self->count; i++)
        results[i] = sums[i] * sigmoid(sums[i]);
}

SPECIALISED void convolve(const host_task *task, int64_t begin, int64_t end, run_decoder *decode,
                          run_writer *write) {
    enum { ROWS_AHEAD = 4 };
    const problem *problem = task->problem;
    const view *x = &problem->views[RECURRENT_X], *out = &problem->views[CONV_OUT];
    int64_t channels = problem->axes[CONV_CHANNELS], pieces = ceil_div(channels, CONV_PIECE);
    conv_piece *self = task->workspace;
    self->views = problem->views;
    self->taps = problem->axes[CONV_TAPS];
    for (int64_t group = begin; group < end; group++) {
        sequence_span span = task_span(task, group / pieces);
        self->first = group % pieces * CONV_PIECE;
        self->count = min_i64(CONV_PIECE, channels - self->first);
        start_piece(self, span, decode);
        for (int64_t row = span.first; row < span.end; row++) {
            if (row + ROWS_AHEAD < span.end)
                run_prefetch(run_in_matrix(x, row + ROWS_AHEAD, self->first, self->count));
            decode(run_in_matrix(x, row, self->first, self->count), ring_row(self, row));
            float spare[CONV_PIECE];
            run target = run_in_matrix(out, row, self->first, self->count);
            float *results = run_floats_or(target, spare);
            convolve_row(self, row, results);
            write(target, results);
            keep_piece(self, row + 1, task_row_slot(task, row), write);
        }
        keep_piece(self, span.end, span.write_slot, write);
        for (int64_t row = span.end; row < recurrent_padded_end(problem, group / pieces, span);
             row++)
            write(run_in_matrix(out, row, self->first, self->count), (float[CONV_PIECE]){0});
    }
}

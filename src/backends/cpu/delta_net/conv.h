// Idea:   the latest rows of a piece of the channels stay in a ring, so x is read once, and the
//         state may be replaced where it lies.
// Split:  a group is a piece of the channels of one sequence.
// Limits: none.
#pragma once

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

// Each tap's weights become a row. Compilers vectorise that for a count of taps that they know.
SPECIALISED void load_weights(conv_piece *self, run_decoder *decode) {
    enum { USUAL_TAPS = 4 };
    const view *weight = &self->views[CONV_WEIGHT];
    const float *rows = run_floats_or(run_in_matrix(weight, self->first, 0, self->taps), NULL);
    if (rows && self->taps == USUAL_TAPS && weight->strides[0] == USUAL_TAPS) {
        for (int64_t i = 0, count = self->count; i < count; i++)
            for (int tap = 0; tap < USUAL_TAPS; tap++)
                self->weights[tap][i] = rows[i * USUAL_TAPS + tap];
        return;
    }
    for (int64_t tap = 0; tap < self->taps; tap++) {
        run column = run_in_matrix(weight, self->first, tap, self->count);
        column.stride = weight->strides[0];
        decode(column, self->weights[tap]);
    }
}

SPECIALISED void start_piece(conv_piece *self, sequence_span span, run_decoder *decode) {
    if (self->count < CONV_PIECE) { // the arithmetic is done on whole pieces
        memset(self->weights, 0, sizeof self->weights);
        memset(self->ring, 0, sizeof self->ring);
    }
    load_weights(self, decode);
    for (int64_t i = 0; i < self->taps - 1; i++) {
        float *values = ring_row(self, span.first - (self->taps - 1) + i);
        if (span.read_slot == NO_SLOT)
            memset(values, 0, sizeof *self->ring);
        else
            read_run(kept_row(self, span.read_slot, i), CONV_PIECE, decode, values);
    }
}

SPECIALISED void keep_piece(conv_piece *self, int64_t end, int64_t slot, run_writer *write) {
    for (int64_t i = 0; i < self->taps - 1 && slot != NO_SLOT; i++)
        write_run(kept_row(self, slot, i), CONV_PIECE, write,
                  ring_row(self, end - (self->taps - 1) + i));
}

// Inlined, GCC merges the loop over taps with this one, and then vectorises neither.
__attribute__((noinline)) static void add_tap(float *restrict sums, const float *weights,
                                              const float *x) {
    for (int i = 0; i < CONV_PIECE; i++)
        sums[i] = multiply_add(weights[i], x[i], sums[i]);
}

SPECIALISED void convolve_row(conv_piece *self, int64_t row, float *results) {
    memset(results, 0, CONV_PIECE * sizeof *results);
    for (int64_t tap = 0; tap < self->taps; tap++)
        add_tap(results, self->weights[tap], ring_row(self, row - (self->taps - 1) + tap));
    for (int i = 0; i < CONV_PIECE; i++)
        results[i] *= sigmoid(results[i]);
}

SPECIALISED void convolve(const host_task *task, int64_t begin, int64_t end, run_decoder *decode,
                          run_writer *write) {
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
            run source = run_in_matrix(x, row, self->first, self->count);
            run target = run_in_matrix(out, row, self->first, self->count);
            prefetch_ahead(source);
            prefetch_ahead(target);
            read_run(source, CONV_PIECE, decode, ring_row(self, row));
            float results[CONV_PIECE];
            convolve_row(self, row, results);
            write_run(target, CONV_PIECE, write, results);
            keep_piece(self, row + 1, task_row_slot(task, row), write);
        }
        keep_piece(self, span.end, span.write_slot, write);
        for (int64_t row = span.end; row < recurrent_padded_end(problem, group / pieces, span);
             row++)
            write(run_in_matrix(out, row, self->first, self->count), (float[CONV_PIECE]){0});
    }
}

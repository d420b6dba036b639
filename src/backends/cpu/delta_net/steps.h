// Idea:   a row at a time, on a slice of the state that stays in the first cache. One sweep over it
//         takes in a row, reads that row's result, and finds what the state recalls for the next
//         key. Each column has sums of its own, so the width of a vector changes no bit. A chunked
//         form would take more operations than this, in float32.
// Split:  a group is a slice of the columns of one head of one sequence.
// Limits: none.
#pragma once

#include "backends/cpu/delta_net/delta_net.h"

typedef struct state_slice {
    float state[DELTA_MOST_DIM][SLICE];
    float recalled[SLICE]; // kᵀS, for the key that comes next
    float deltas[SLICE], results[SLICE];
    float q[DELTA_MOST_DIM], keys[2][DELTA_MOST_DIM];
    int64_t key_dim;
} state_slice;

// state = decay × state + key × deltas; results = qᵀ state; recalled = next_keyᵀ state.
typedef void slice_sweep(state_slice *self, float decay, const float *key, const float *next_key);

// What a group works on.
typedef struct slice_place {
    const view *views;
    int64_t head, first, count; // of the columns
    delta_channels channels;
} slice_place;

static inline run state_row(const slice_place *at, int64_t slot, int64_t index) {
    return run_in_head(&at->views[DELTA_STATE], slot, at->head, index, at->first, at->count);
}

// Also finds what it recalls for the first key, with the sums of a sweep.
static inline void load_slice(state_slice *self, const slice_place *at, int64_t slot,
                              const float *key) {
    enum { KEYS_AHEAD = 8 };
    float recalled[SLICE] = {0};
    for (int64_t i = 0; i < self->key_dim; i++) {
        if (slot == NO_SLOT || at->count < SLICE)
            memset(self->state[i], 0, sizeof *self->state);
        if (slot != NO_SLOT) {
            run later = state_row(at, slot, i + KEYS_AHEAD);
            prefetch(later.tensor->address + (uint64_t)later.first * sizeof(float),
                     sizeof *self->state);
            read_run(state_row(at, slot, i), SLICE, run_decode, self->state[i]);
        }
        for (int j = 0; j < SLICE; j++)
            recalled[j] = multiply_add(key[i], self->state[i][j], recalled[j]);
    }
    memcpy(self->recalled, recalled, sizeof recalled);
}

static inline void keep_slice(const state_slice *self, const slice_place *at, int64_t slot) {
    for (int64_t i = 0; i < self->key_dim && slot != NO_SLOT; i++)
        write_run(state_row(at, slot, i), SLICE, run_write, self->state[i]);
}

// q or k of a row, divided by its length.
SPECIALISED void read_direction(run values, float scale, run_decoder *decode, float *direction) {
    prefetch_ahead(values);
    const float *x = run_read_with(decode, values, direction);
    scale /= sqrtf(sum_of_squares(x, values.count) + (float)DELTA_L2_EPS);
    for (int64_t i = 0; i < values.count; i++)
        direction[i] = x[i] * scale;
}

static inline float read_one(run value) {
    float spare;
    return *run_read(value, &spare);
}

static inline float gate_of(const slice_place *at, int operand, int64_t row) {
    run value = run_in_matrix(&at->views[operand], row, at->head, 1);
    prefetch_ahead(value);
    return read_one(value);
}

static inline float decay_of(const slice_place *at, int64_t row) {
    float scale = read_one(run_in_vector(&at->views[DELTA_DECAY_SCALE], at->head, 1));
    float x = gate_of(at, DELTA_ALPHA, row) +
              read_one(run_in_vector(&at->views[DELTA_DECAY_BIAS], at->head, 1));
    return expf(scale * (either(x < 0, 0, x) + log1pf(exp_of_negative(-fabsf(x)))));
}

SPECIALISED void step_rows(const host_task *task, const slice_place *at, sequence_span span,
                           slice_sweep *sweep, run_decoder *decode, run_writer *write) {
    state_slice *self = task->workspace;
    const view *qkv = &at->views[DELTA_QKV];
    int64_t dim = self->key_dim = task->problem->axes[DELTA_KEY_DIM];
    float *key = self->keys[0], *next_key = self->keys[1], v[SLICE] = {0};
    read_direction(run_in_matrix(qkv, span.first, at->channels.k, dim), 1, decode, key);
    load_slice(self, at, span.read_slot, key);
    for (int64_t row = span.first; row < span.end; row++) {
        int64_t next = min_i64(row + 1, span.end - 1);
        read_direction(run_in_matrix(qkv, next, at->channels.k, dim), 1, decode, next_key);
        read_direction(run_in_matrix(qkv, row, at->channels.q, dim), 1 / sqrtf((float)dim), decode,
                       self->q);
        run values = run_in_matrix(qkv, row, at->channels.v + at->first, at->count);
        run out = run_in_row(&at->views[DELTA_OUT], row, at->head, at->first, at->count);
        prefetch_ahead(values);
        prefetch_ahead(out);
        read_run(values, SLICE, decode, v);
        float decay = decay_of(at, row), rate = sigmoid(gate_of(at, DELTA_BETA, row));
        for (int j = 0; j < SLICE; j++)
            self->deltas[j] = rate * multiply_add(-decay, self->recalled[j], v[j]);
        sweep(self, decay, key, next_key);
        write_run(out, SLICE, write, self->results);
        keep_slice(self, at, task_row_slot(task, row));
        float *spare = key;
        key = next_key;
        next_key = spare;
    }
    keep_slice(self, at, span.write_slot);
}

SPECIALISED void step_slices(const host_task *task, int64_t begin, int64_t end, slice_sweep *sweep,
                             run_decoder *decode, run_writer *write) {
    const problem *problem = task->problem;
    int64_t heads = problem->axes[DELTA_HEADS], width = problem->axes[DELTA_VALUE_DIM];
    int64_t slices = ceil_div(width, SLICE);
    for (int64_t group = begin; group < end; group++) {
        int64_t sequence = group / slices / heads;
        slice_place at = {problem->views, .head = group / slices % heads,
                          .first = group % slices * SLICE};
        at.count = min_i64(SLICE, width - at.first);
        at.channels = delta_channels_of(problem, at.head);
        sequence_span span = task_span(task, sequence);
        if (span.end > span.first)
            step_rows(task, &at, span, sweep, decode, write);
        for (int64_t row = span.end; row < recurrent_padded_end(problem, sequence, span); row++)
            write(run_in_row(&at.views[DELTA_OUT], row, at.head, at.first, at.count),
                  (float[SLICE]){0});
    }
}

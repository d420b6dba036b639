#include "backends/cpu/elementwise/activations.h"

#include <string.h>

void activation_plain(const host_task *task, int64_t begin, int64_t end) {
    activate_pieces(task->problem, begin, end, run_decode, run_write);
}

static float *first_of(const problem *problem, int operand, piece self) {
    run values = piece_of(problem, operand, self);
    return (float *)host_pointer(values.tensor->address) + values.first;
}

// Rows of float32 that are too short to pay for a group each, so a group gathers many.
void activation_short_rows(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    assay_activation activation = (assay_activation)problem->parameters[GATED_ACTIVATION];
    int64_t rows = problem->axes[ROWS_ROWS], groups = ceil_div(rows, SHORT_ROWS_IN_PIECE);
    for (int64_t group = begin; group < end; group++) {
        float gathered[PIECE_VALUES], results[PIECE_VALUES];
        piece first = {group / groups, group % groups * SHORT_ROWS_IN_PIECE};
        int64_t count = min_i64(SHORT_ROWS_IN_PIECE, rows - first.row);
        const float *gate = first_of(problem, GATED_GATE, first),
                    *up = first_of(problem, GATED_UP, first);
        float *out = first_of(problem, GATED_OUT, first);
        int64_t filled = 0;
        for (int64_t row = 0; row < count; row++, filled += SHORT_ROW)
            memcpy(gathered + filled, gate + row * views[GATED_GATE].strides[1],
                   SHORT_ROW * sizeof(float));
        activate(activation, gathered, filled, results);
        for (int64_t row = 0; row < count; row++) {
            float *own = results + row * SHORT_ROW;
            for (int i = 0; i < SHORT_ROW; i++)
                own[i] *= up[row * views[GATED_UP].strides[1] + i];
            memcpy(out + row * views[GATED_OUT].strides[1], own, SHORT_ROW * sizeof(float));
        }
    }
}

void softcap_plain(const host_task *task, int64_t begin, int64_t end) {
    cap_pieces(task->problem, begin, end, run_decode, run_write);
}

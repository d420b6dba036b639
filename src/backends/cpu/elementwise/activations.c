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
    gating function = rows_gating(problem);
    int64_t rows = problem->axes[ROWS_ROWS], groups = ceil_div(rows, SHORT_ROWS_IN_PIECE);
    for (int64_t group = begin; group < end; group++) {
        float gates[PIECE_VALUES], ups[PIECE_VALUES], results[PIECE_VALUES];
        piece first = {group / groups, group % groups * SHORT_ROWS_IN_PIECE};
        int64_t count = min_i64(SHORT_ROWS_IN_PIECE, rows - first.row);
        const float *gate = first_of(problem, GATED_GATE, first),
                    *up = first_of(problem, GATED_UP, first);
        float *out = first_of(problem, GATED_OUT, first);
        int64_t filled = 0;
        const size_t bytes = SHORT_ROW * sizeof(float);
        for (int64_t row = 0; row < count; row++, filled += SHORT_ROW) {
            memcpy(gates + filled, gate + row * views[GATED_GATE].strides[1], bytes);
            memcpy(ups + filled, up + row * views[GATED_UP].strides[1], bytes);
        }
        apply_gating(function, gates, ups, filled, results);
        for (int64_t row = 0; row < count; row++)
            memcpy(out + row * views[GATED_OUT].strides[1], results + row * SHORT_ROW, bytes);
    }
}

void softcap_plain(const host_task *task, int64_t begin, int64_t end) {
    cap_pieces(task->problem, begin, end, run_decode, run_write);
}

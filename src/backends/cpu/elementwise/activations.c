// gated_activation, gelu and softcap.
//
// Idea:   SiLU and GELU are both x times a sigmoid, of x or of a cubic in x. That and tanh come
//         from the exponential of a negative number, which cannot overflow.
// Split:  a group is a piece of one row, so that one long row keeps every thread busy.
// Limits: none.
#include <string.h>

#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/exponential.h"

static void activate(assay_activation activation, const float *x, int64_t count, float *results) {
    const float linear = (float)(2 * M_2_SQRTPI * M_SQRT1_2), cubic = 0.044715F * linear;
    if (activation == ASSAY_ACTIVATION_GELU)
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * sigmoid(x[i] * (linear + cubic * x[i] * x[i]));
    else
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * sigmoid(x[i]);
}

void activation_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    bool gated = problem->op == &op_gated_activation;
    assay_activation activation =
        gated ? (assay_activation)problem->parameters[GATED_ACTIVATION] : ASSAY_ACTIVATION_GELU;
    for (int64_t group = begin; group < end; group++) {
        float spare[PIECE_VALUES], results[PIECE_VALUES];
        piece next = piece_at(problem, group);
        const float *x = run_read(piece_of(problem, gated ? GATED_GATE : UNARY_X, next), spare);
        activate(activation, x, next.count, results);
        if (gated) {
            const float *up = run_read(piece_of(problem, GATED_UP, next), spare);
            for (int64_t i = 0; i < next.count; i++)
                results[i] *= up[i];
        }
        run_write(piece_of(problem, gated ? GATED_OUT : UNARY_OUT, next), results);
    }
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
    const problem *problem = task->problem;
    float cap = (float)problem->parameters[SOFTCAP_CAP];
    for (int64_t group = begin; group < end; group++) {
        float values[PIECE_VALUES];
        piece next = piece_at(problem, group);
        run_decode(piece_of(problem, UNARY_X, next), values);
        for (int64_t i = 0; i < next.count; i++)
            values[i] = soft_cap(values[i], cap);
        run_write(piece_of(problem, UNARY_OUT, next), values);
    }
}

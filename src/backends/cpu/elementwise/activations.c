// gated_activation, gelu and softcap.
//
// Idea:   SiLU and GELU are both x times a sigmoid, of x or of a cubic in x. That and tanh come
// from
//         the exponential of a negative number, which cannot overflow.
// Split:  a group is a piece of one row, so that one long row keeps every thread busy.
// Limits: none.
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

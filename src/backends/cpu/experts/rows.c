// A row's way to its experts' places, and back.
#include <string.h>

#include "backends/cpu/experts/experts.h"
#include "backends/cpu/exponential.h"
#include "backends/cpu/squares.h"

enum { PIECE = 1024 };

static void apply_norm(const problem *problem, float *values) {
    int64_t dim = problem->axes[EXPERTS_DIM];
    float squares = 0, spare[PIECE];
    for (int64_t first = 0; first < dim; first += PIECE)
        squares += sum_of_squares(values + first, min_i64(PIECE, dim - first));
    float scale = 1 / sqrtf(squares / (float)dim + (float)problem->parameters[EXPERTS_NORM_EPS]);
    for (int64_t first = 0; first < dim; first += PIECE) {
        run piece =
            run_in_vector(&problem->views[EXPERTS_NORM_WEIGHT], first, min_i64(PIECE, dim - first));
        const float *weights = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++)
            values[first + i] = values[first + i] * scale * weights[i];
    }
}

void experts_gather(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const product_kernels *kernels = task->context;
    experts_scratch scratch = experts_scratch_at(problem, task->scratch);
    int64_t dim = problem->axes[EXPERTS_DIM];
    for (int64_t row = begin; row < end; row++) {
        const route *routes = scratch.routes + row * experts_used(problem);
        float *values = scratch.wide + routes[0].place * dim;
        run_decode(run_in_matrix(&problem->views[EXPERTS_X], row, 0, dim), values);
        if (problem->views[EXPERTS_NORM_WEIGHT].rank)
            apply_norm(problem, values);
        if (kernels->rounds)
            experts_round_row(task, routes);
        for (int slot = 1; slot < experts_used(problem) && !kernels->rounds; slot++)
            memcpy(scratch.wide + routes[slot].place * dim, values, (size_t)dim * sizeof *values);
    }
}

static void add_scaled(const float *terms, float weight, int64_t count, float *restrict sums) {
    for (int64_t i = 0; i < count; i++)
        sums[i] += weight * terms[i];
}

static void add_operand(run terms, float weight, float *sums) {
    float spare[PIECE];
    if (terms.tensor->rank)
        add_scaled(run_read(terms, spare), weight, terms.count, sums);
}

static float share_of_shared(const view *logits, int64_t row) {
    float spare;
    return logits->rank ? sigmoid(*run_read(run_in_vector(logits, row, 1), &spare)) : 1;
}

void experts_mix(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    experts_scratch scratch = experts_scratch_at(problem, task->scratch);
    int64_t dim = problem->axes[EXPERTS_DIM];
    for (int64_t row = begin; row < end; row++) {
        const route *routes = scratch.routes + row * experts_used(problem);
        for (int64_t first = 0; first < dim; first += PIECE) {
            int64_t count = min_i64(PIECE, dim - first);
            float sums[PIECE] = {0};
            for (const route *next = routes; next < routes + experts_used(problem); next++)
                add_scaled(scratch.wide + next->place * dim + first, next->weight, count, sums);
            add_operand(run_in_matrix(&views[EXPERTS_SHARED], row, first, count),
                        share_of_shared(&views[EXPERTS_SHARED_LOGITS], row), sums);
            add_operand(run_in_matrix(&views[EXPERTS_RESIDUAL], row, first, count), 1, sums);
            run_write(run_in_matrix(&views[EXPERTS_OUT], row, first, count), sums);
        }
    }
}

// Idea:   the definition: a pass for the norm, and then two over the values of each scale.
// Split:  a group is one row.
// Limits: none.
#include <float.h>
#include <math.h>

#include "backends/cpu/norm/norm.h"
#include "backends/cpu/ops.h"
#include "formats/e4m3.h"
#include "ops/quantize_rows.h"

typedef struct row {
    const view *views;
    int64_t batch, index;
    float norm;
} row;

static run piece_of(const row *self, int operand, int64_t first, int64_t end) {
    return run_in_row(&self->views[operand], self->batch, self->index, first,
                      min_i64(NORM_PIECE, end - first));
}

static float norm_of(const row *self, int64_t dim, double eps) {
    double squares = 0;
    for (int64_t first = 0; first < dim; first += NORM_PIECE) {
        float spare[NORM_PIECE];
        run piece = piece_of(self, QUANTIZE_X, first, dim);
        const float *x = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++)
            squares += (double)x[i] * x[i];
    }
    return (float)(1 / sqrt(squares / (double)dim + eps));
}

// Returns how many.
static int64_t read_normed(const row *self, int64_t first, int64_t end, float *values) {
    float spare[NORM_PIECE];
    run piece = piece_of(self, QUANTIZE_X, first, end);
    run_decode(piece, values);
    const view *weight = &self->views[QUANTIZE_NORM_WEIGHT];
    const float *factors =
        weight->rank ? run_read(run_in_vector(weight, first, piece.count), spare) : NULL;
    for (int64_t i = 0; i < piece.count && factors; i++)
        values[i] = values[i] * self->norm * factors[i];
    return piece.count;
}

static float scale_of(const row *self, int64_t begin, int64_t end) {
    float values[NORM_PIECE], largest = 0;
    if (self->views[QUANTIZE_STORED_SCALE].rank)
        return *(const float *)host_pointer(self->views[QUANTIZE_STORED_SCALE].address);
    for (int64_t first = begin; first < end; first += NORM_PIECE)
        for (int64_t i = 0, count = read_normed(self, first, end, values); i < count; i++)
            largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return fmaxf(largest / E4M3_LARGEST, FLT_MIN);
}

static void quantize(const row *self, int64_t begin, int64_t end) {
    float values[NORM_PIECE], scale = scale_of(self, begin, end);
    if (self->views[QUANTIZE_SCALES].rank)
        run_write(run_in_row(&self->views[QUANTIZE_SCALES], self->batch, self->index,
                             begin / SCALE_BLOCK, 1),
                  &scale);
    for (int64_t first = begin; first < end; first += NORM_PIECE) {
        for (int64_t i = 0, count = read_normed(self, first, end, values); i < count; i++)
            values[i] /= scale;
        run_write(piece_of(self, QUANTIZE_OUT, first, end), values);
    }
}

static void quantize_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t rows = problem->axes[ROWS_ROWS], dim = problem->axes[ROWS_DIM],
            span = quantize_span(problem);
    for (int64_t group = begin; group < end; group++) {
        row own = {.views = problem->views, .batch = group / rows, .index = group % rows};
        if (problem->views[QUANTIZE_NORM_WEIGHT].rank)
            own.norm = norm_of(&own, dim, problem->parameters[NORM_EPS]);
        for (int64_t first = 0; first < dim; first += span)
            quantize(&own, first, min_i64(first + span, dim));
    }
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, quantize_plain, rows_count(problem));
    return NULL;
}

const variant cpu_quantize_rows_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each row",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
    },
    {0},
};

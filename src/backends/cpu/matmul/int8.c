// Any number of rows times packed weights, with x rounded to int8 in blocks of 32.
//
// Idea:   each lane of a vector sums one result. The products of a step are added up exactly, as
//         integers, and the steps are scaled and added in order. So nothing about the blocking can
//         change a bit. A few rows read the weights as they stream by. For more, a slice of a panel
//         is first unpacked into the first cache.
// Split:  a first dispatch rounds x, after any norm, a row in each group. Then a group is one panel
//         for up to 192 rows.
// Limits: w is packed, and math is fast.
#include "backends/cpu/matmul/int8.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/squares.h"

_Static_assert(INT8_SLICE_STEPS % PANEL_BLOCK_STEPS == 0, "a slice begins with a block");

enum { UNPACKING_ROWS = 12 }; // from which it pays

enum { PIECE = 1024 };

static run piece_of(run whole, int64_t first) {
    return run_part(whole, first, min_i64(PIECE, whole.count - first));
}

static float inverse_rms(run row, float eps) {
    float spare[PIECE], squares = 0;
    for (int64_t first = 0; first < row.count; first += PIECE)
        squares +=
            sum_of_squares(run_read(piece_of(row, first), spare), piece_of(row, first).count);
    return 1 / sqrtf(squares / (float)row.count + eps);
}

void int8_round(const host_task *task, int64_t begin, int64_t end, const int8_kernels *kernels) {
    const problem *problem = task->problem;
    const view *x = &problem->views[MATMUL_X], *norm = &problem->views[MATMUL_NORM_WEIGHT];
    panel_type type = panel_type_of(problem->views[MATMUL_W].type);
    int64_t m = x->shape[1], k = x->shape[2];
    for (int64_t group = begin; group < end; group++) {
        run row = run_in_row(x, group / m, group % m, 0, k);
        float scale =
            norm->rank ? inverse_rms(row, (float)problem->parameters[MATMUL_NORM_EPS]) : 1;
        for (int64_t first = 0; first < k; first += PIECE) {
            float spare[2][PIECE], normed[PIECE];
            int64_t count = piece_of(row, first).count;
            const float *values = run_read(piece_of(row, first), spare[0]);
            if (norm->rank) {
                const float *weights = run_read(run_in_vector(norm, first, count), spare[1]);
                for (int64_t i = 0; i < count; i++)
                    normed[i] = values[i] * scale * weights[i];
            }
            kernels->round(norm->rank ? normed : values, count / PANEL_STEP, type,
                           (rounded_step *)task->scratch + (group * k + first) / PANEL_STEP);
        }
    }
}

static void multiply_block(const host_task *task, block out, const int8_kernels *kernels) {
    const view *x = &task->problem->views[MATMUL_X], *w = &task->problem->views[MATMUL_W];
    int8_workspace *space = task->workspace;
    panel_type type = panel_type_of(w->type);
    int64_t steps = w->shape[2] / PANEL_STEP;
    int64_t row = (x->shape[0] > 1 ? out.batch : 0) * x->shape[1] + out.row;
    int64_t slice = out.rows == 1 ? steps : INT8_SLICE_STEPS;
    const uint8_t *panel = panel_of(w, out.batch, out.column);

    memset(space->sums, 0, (size_t)out.rows * sizeof space->sums[0]);
    for (int64_t left = 0; left < out.columns; left += PANEL_ROWS) {
        for (int64_t first = 0; first < steps; first += slice) {
            int8_tile tile = {
                .type = w->type,
                .weights = panel + panel_bytes(type, first),
                .x = (const rounded_step *)task->scratch + row * steps + first,
                .steps = min_i64(slice, steps - first),
                .rows = out.rows,
                .x_pitch = steps,
                .sums = &space->sums[0][left],
            };
            if (out.rows >= UNPACKING_ROWS && kernels->unpack(&tile, space->unpacked))
                tile.unpacked = space->unpacked;
            kernels->multiply(&tile);
        }
        panel += panel_bytes(type, steps);
    }
    kernels->finish(task->problem, out, (float *)space->sums, INT8_COLUMNS);
}

void int8_multiply(const host_task *task, int64_t begin, int64_t end, const int8_kernels *kernels) {
    while (begin < end)
        multiply_block(task, blocks_take(task->problem, INT8_BLOCK, &begin, end, INT8_COLUMNS),
                       kernels);
}

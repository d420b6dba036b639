// A few rows times packed weights, in float32.
//
// Idea:   each lane of a vector sums one result, and the weights are decoded as they stream by.
//         Product i goes to sum i mod 4 of its result, which keeps four multiply-adds in flight.
// Split:  a group is one panel for up to 8 rows, which take turns in pairs at each slice of it.
// Limits: w is packed. More than 8 rows read w again for each 8.
#include <string.h>

#include "backends/cpu/matmul/matmul.h"
#include "backends/cpu/matmul/panels_simd.h"

enum { SLICE = 2 * PANEL_BLOCK_STEPS * PANEL_STEP };

typedef struct work {
    const uint8_t *weights;
    int64_t steps, rows;
    const float *x[MATMUL_FEW_ROWS];
    floats (*sums)[HALVES][4];
} work;

SPECIALISED void multiply_half(panel_type type, int rows, const work *self, int64_t top, int half) {
    floats sums[2][4];
    UNROLLED
    for (int i = 0; i < 4 * rows; i++)
        sums[i / 4][i % 4] = self->sums[top + i / 4][half][i % 4];
    for (int64_t index = 0; index < self->steps; index++) {
        packed_step step = packed_step_at(type, self->weights, index);
        if (half == 1 && top == 0)
            prefetch_step(type, step, panel_bytes(type, self->steps));
        UNROLLED
        for (int quad = 0; quad < PANEL_QUADS; quad++) {
            floats columns[4];
            step_floats(type, step, quad, half, columns);
            UNROLLED
            for (int i = 0; i < 4 * rows; i++) {
                float x = self->x[top + i / 4][index * PANEL_STEP + 4 * quad + i % 4];
                sums[i / 4][i % 4] = floats_fma(columns[i % 4], floats_all(x), sums[i / 4][i % 4]);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < 4 * rows; i++)
        self->sums[top + i / 4][half][i % 4] = sums[i / 4][i % 4];
}

SPECIALISED void multiply_slice(panel_type type, const void *context) {
    const work *self = context;
#pragma GCC unroll 1
    for (int half = 0; half < HALVES; half++) {
        int64_t top = 0;
        for (; top + 2 <= self->rows; top += 2)
            multiply_half(type, 2, self, top, half);
        if (top < self->rows)
            multiply_half(type, 1, self, top, half);
    }
}

void matmul_packed_rows_simd(const host_task *task, int64_t begin, int64_t end) {
    const view *x = &task->problem->views[MATMUL_X], *w = &task->problem->views[MATMUL_W];
    for (int64_t group = begin; group < end; group++) {
        block out = block_at(task->problem, ROWS_BLOCK, group);
        floats sums[MATMUL_FEW_ROWS][HALVES][4];
        memset(sums, 0, (size_t)out.rows * sizeof sums[0]);
        work self = {panel_of(w, out.batch, out.column), .rows = out.rows, .sums = sums};
        for (int64_t first = 0; first < w->shape[2]; first += SLICE) {
            float spare[MATMUL_FEW_ROWS][SLICE];
            int64_t count = min_i64(SLICE, w->shape[2] - first);
            for (int64_t row = 0; row < out.rows; row++)
                self.x[row] =
                    run_read(run_in_row(x, out.batch, out.row + row, first, count), spare[row]);
            self.steps = count / PANEL_STEP;
            specialise_on_type(w->type, multiply_slice, &self);
            self.weights += panel_bytes(panel_type_of(w->type), self.steps);
        }
        float results[MATMUL_FEW_ROWS * PANEL_ROWS];
        for (int64_t i = 0; i < out.rows * HALVES; i++)
            floats_store(results + i * LANES, sum_of_four(sums[i / HALVES][i % HALVES]));
        block_finish_simd(task->problem, out, results, PANEL_ROWS);
    }
}

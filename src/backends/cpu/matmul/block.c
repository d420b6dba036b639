#include <math.h>

#include "backends/cpu/matmul/matmul.h"

int64_t block_count(const problem *problem, block_shape shape) {
    const int64_t *axes = problem->axes;
    return axes[MATMUL_BATCH] * ceil_div(axes[MATMUL_M], shape.rows) *
           ceil_div(axes[MATMUL_N], shape.columns);
}

block block_at(const problem *problem, block_shape shape, int64_t group) {
    int64_t m = problem->axes[MATMUL_M], n = problem->axes[MATMUL_N];
    int64_t across = ceil_div(n, shape.columns), down = ceil_div(m, shape.rows);
    int64_t row = group / across % down * shape.rows;
    int64_t column = group % across * shape.columns;
    return (block){group / across / down, row, column, min_i64(shape.rows, m - row),
                   min_i64(shape.columns, n - column)};
}

block blocks_take(const problem *problem, block_shape shape, int64_t *begin, int64_t end,
                  int64_t most_columns) {
    block self = block_at(problem, shape, *begin);
    self.columns = min_i64(min_i64((end - *begin) * shape.columns, most_columns),
                           problem->axes[MATMUL_N] - self.column);
    *begin += ceil_div(self.columns, shape.columns);
    return self;
}

static void add_bias(const view *bias, block self, float *sums, int64_t pitch) {
    enum { PIECE = 128 };
    for (int64_t first = 0; first < self.columns; first += PIECE) {
        float spare[PIECE];
        run piece = run_in_vector(bias, self.column + first, min_i64(PIECE, self.columns - first));
        const float *terms = run_read(piece, spare);
        for (int64_t row = 0; row < self.rows; row++)
            for (int64_t i = 0; i < piece.count; i++)
                sums[row * pitch + first + i] += terms[i];
    }
}

void block_finish(const problem *problem, block self, float *sums, int64_t pitch) {
    const view *out = &problem->views[MATMUL_OUT];
    float cap = (float)problem->parameters[MATMUL_SOFTCAP];
    if (problem->views[MATMUL_BIAS].rank)
        add_bias(&problem->views[MATMUL_BIAS], self, sums, pitch);
    for (int64_t row = 0; row < self.rows; row++) {
        float *results = sums + row * pitch;
        for (int64_t i = 0; cap > 0 && i < self.columns; i++)
            results[i] = cap * tanhf(results[i] / cap);
        run_write(run_in_row(out, self.batch, self.row + row, self.column, self.columns), results);
    }
}

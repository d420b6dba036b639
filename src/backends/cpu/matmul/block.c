#include "backends/cpu/matmul/finish.h"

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
    return (block){
        .batch = group / across / down,
        .row = row,
        .column = column,
        .rows = min_i64(shape.rows, m - row),
        .columns = min_i64(shape.columns, n - column),
    };
}

block blocks_take(const problem *problem, block_shape shape, int64_t *begin, int64_t end,
                  int64_t most_columns) {
    block self = block_at(problem, shape, *begin);
    self.columns = min_i64(min_i64((end - *begin) * shape.columns, most_columns),
                           problem->axes[MATMUL_N] - self.column);
    *begin += ceil_div(self.columns, shape.columns);
    return self;
}

void block_finish(const problem *problem, block self, float *sums, int64_t pitch) {
    finish_block(problem, self, sums, pitch, run_write);
}

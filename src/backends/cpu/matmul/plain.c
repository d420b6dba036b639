// Idea:   the definition: each result is one running sum over k.
// Split:  a group is 32 columns of one row.
// Limits: none. It decodes w again for every row, and each addition waits for the last.
#include "backends/cpu/matmul/matmul.h"

enum { PIECE = 256 };

static float dot(const problem *problem, int64_t batch, int64_t row, int64_t column) {
    const view *views = problem->views;
    int64_t k = problem->axes[MATMUL_K];
    float sum = 0;
    for (int64_t first = 0; first < k; first += PIECE) {
        float x[PIECE], w[PIECE];
        int64_t count = min_i64(PIECE, k - first);
        run_decode(run_in_row(&views[MATMUL_X], batch, row, first, count), x);
        run_decode(run_in_row(&views[MATMUL_W], batch, column, first, count), w);
        for (int64_t i = 0; i < count; i++)
            sum += x[i] * w[i];
    }
    return sum;
}

void matmul_plain(const host_task *task, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; group++) {
        block out = block_at(task->problem, PLAIN_BLOCK, group);
        float sums[PLAIN_COLUMNS];
        for (int64_t i = 0; i < out.columns; i++)
            sums[i] = dot(task->problem, out.batch, out.row, out.column + i);
        block_finish(task->problem, out, sums, PLAIN_COLUMNS);
    }
}

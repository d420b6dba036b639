// A few rows times weights stored as w[k,n].
//
// Idea:   neighbours in w belong to different results, so a row of out is the sum of x[i] × w[i,:].
//         That needs no transposition and no sums across a vector. Four rows of w are added for
//         each load and store of the sums, in the plain kernel's order.
// Split:  a group is a strip of 512 columns for up to 8 rows, whose sums stay in the first cache.
// Limits: w is contiguous along n. With fewer strips than threads, some threads idle.
#include <string.h>

#include "backends/cpu/matmul/matmul.h"

enum { DEPTH = 4, PIECE = 64 };

// Adds x[row][0..depth) × w[first..first + depth) to each row's sums.
SPECIALISED void add_rows_of_w(int depth, const view *w, block out, int64_t first, const float *x,
                               float *restrict sums) {
    float spare[DEPTH][COLUMNS_WIDTH];
    const float *weights[DEPTH];
    for (int i = 0; i < depth; i++) {
        run_prefetch(run_in_column(w, out.batch, out.column, first + i + DEPTH, out.columns));
        weights[i] =
            run_read(run_in_column(w, out.batch, out.column, first + i, out.columns), spare[i]);
    }
    for (int64_t row = 0; row < out.rows; row++, x += PIECE, sums += COLUMNS_WIDTH)
        for (int64_t column = 0; column < out.columns; column++)
            for (int i = 0; i < depth; i++)
                sums[column] += x[i] * weights[i][column];
}

static void multiply_strip(const problem *problem, block out) {
    const view *w = &problem->views[MATMUL_W];
    int64_t k = problem->axes[MATMUL_K];
    float sums[MATMUL_FEW_ROWS * COLUMNS_WIDTH], x[MATMUL_FEW_ROWS * PIECE];
    memset(sums, 0, (size_t)out.rows * COLUMNS_WIDTH * sizeof *sums);
    for (int64_t first = 0; first < k; first += PIECE) {
        int64_t count = min_i64(PIECE, k - first), done = 0;
        for (int64_t row = 0; row < out.rows; row++)
            run_decode(
                run_in_row(&problem->views[MATMUL_X], out.batch, out.row + row, first, count),
                x + row * PIECE);
        for (; done + DEPTH <= count; done += DEPTH)
            add_rows_of_w(DEPTH, w, out, first + done, x + done, sums);
        for (; done < count; done++)
            add_rows_of_w(1, w, out, first + done, x + done, sums);
    }
    block_finish(problem, out, sums, COLUMNS_WIDTH);
}

void matmul_columns(const host_task *task, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; group++)
        multiply_strip(task->problem, block_at(task->problem, COLUMNS_BLOCK, group));
}

// Idea:   the definition: each result is one running sum over k.
// Split:  a group is 32 columns of 8 rows, whose sums advance side by side.
// Limits: none. It decodes w again for every 8 rows, and each addition waits for the last.
#include "backends/cpu/matmul/matmul.h"

enum { PIECE = 256 };

// Adds the products of `count` values from `first` on.
static void add_piece(const view *views, block out, int64_t first, int64_t count,
                      float sums[PLAIN_ROWS][PLAIN_COLUMNS]) {
    float x[PIECE][PLAIN_ROWS] = {{0}}, spare[PIECE];
    for (int64_t row = 0; row < out.rows; row++) {
        const float *values =
            read_row(views, MATMUL_X, run_decode, out.batch, out.row + row, first, count, spare);
        for (int64_t i = 0; i < count; i++)
            x[i][row] = values[i];
    }
    for (int64_t column = 0; column < out.columns; column++) {
        const float *values = read_row(views, MATMUL_W, run_decode, out.batch, out.column + column,
                                       first, count, spare);
        float running[PLAIN_ROWS];
        for (int row = 0; row < PLAIN_ROWS; row++)
            running[row] = sums[row][column];
        for (int64_t i = 0; i < count; i++)
#pragma GCC unroll 1 // unrolled, it is not the loop that GCC vectorizes
            for (int row = 0; row < PLAIN_ROWS; row++)
                running[row] += x[i][row] * values[i];
        for (int row = 0; row < PLAIN_ROWS; row++)
            sums[row][column] = running[row];
    }
}

void matmul_plain(const host_task *task, int64_t begin, int64_t end) {
    int64_t k = task->problem->axes[MATMUL_K];
    for (int64_t group = begin; group < end; group++) {
        block out = block_at(task->problem, PLAIN_BLOCK, group);
        float sums[PLAIN_ROWS][PLAIN_COLUMNS] = {{0}};
        for (int64_t first = 0; first < k; first += PIECE)
            add_piece(task->problem->views, out, first, min_i64(PIECE, k - first), sums);
        block_finish(task->problem, out, (float *)sums, PLAIN_COLUMNS);
    }
}

// Many rows.
//
// Idea:   decode a slice of x and of w to floats once, then use each value over a hundred times. A
//         panel of w stays in the first cache while the rows of x pass it from the second, and a
//         tile of sums stays in registers. Vectors run along n, so each result is still one running
//         sum over k, as in the plain kernel.
// Split:  a group is a block of 192 rows and 128 columns.
// Limits: none, but with few rows the decoding takes most of the time.
#include "backends/cpu/matmul/tiled.h"

#include <string.h>

// Tiles at the edge are computed whole, so both loaders pad with zeros.
static void load_x(const view *x, block out, int64_t first, int64_t depth, tiled_workspace *space) {
    for (int64_t row = 0; row < out.rows; row++)
        run_decode(run_in_row(x, out.batch, out.row + row, first, depth), space->x[row]);
    for (int64_t row = out.rows; row % TILE_ROWS; row++)
        memset(space->x[row], 0, (size_t)depth * sizeof(float));
}

static void load_w_along_n(const view *w, block out, int64_t first, int64_t depth,
                           tiled_workspace *space) {
    float values[TILED_COLUMNS] = {0};
    for (int64_t i = 0; i < depth; i++) {
        run_decode(run_in_column(w, out.batch, out.column, first + i, out.columns), values);
        for (int64_t column = 0; column < out.columns; column += TILE_COLUMNS)
            memcpy(space->panels[column / TILE_COLUMNS][i], values + column,
                   sizeof space->panels[0][0]);
    }
}

// Four rows of w at a time, which turns four stores into one.
static void load_w_along_k(const view *w, block out, int64_t first, int64_t depth,
                           tiled_workspace *space) {
    static const float zeros[TILED_DEPTH];
    for (int64_t column = 0; column < round_up(out.columns, TILE_COLUMNS); column += 4) {
        float spare[4][TILED_DEPTH];
        const float *rows[4] = {zeros, zeros, zeros, zeros};
        for (int64_t i = 0; i < min_i64(4, out.columns - column); i++)
            rows[i] =
                run_read(run_in_row(w, out.batch, out.column + column + i, first, depth), spare[i]);
        for (int64_t i = 0; i < depth; i++)
            *(quad *)&space->panels[column / TILE_COLUMNS][i][column % TILE_COLUMNS] =
                (quad){rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
    }
}

void tiled_multiply(const host_task *task, int64_t group, tile_kernel *multiply_tile) {
    const problem *problem = task->problem;
    const view *w = &problem->views[MATMUL_W];
    tiled_workspace *space = task->workspace;
    block out = block_at(problem, TILED_BLOCK, group);
    memset(space->sums, 0, (size_t)round_up(out.rows, TILE_ROWS) * sizeof space->sums[0]);
    for (int64_t first = 0; first < problem->axes[MATMUL_K]; first += TILED_DEPTH) {
        int64_t depth = min_i64(TILED_DEPTH, problem->axes[MATMUL_K] - first);
        load_x(&problem->views[MATMUL_X], out, first, depth, space);
        (weights_run_along_n(w) ? load_w_along_n : load_w_along_k)(w, out, first, depth, space);
        for (int64_t column = 0; column < out.columns; column += TILE_COLUMNS)
            for (int64_t row = 0; row < out.rows; row += TILE_ROWS)
                multiply_tile(space, row, column, depth);
    }
    block_finish(problem, out, (float *)space->sums, TILED_COLUMNS);
}

// In bands of two rows: without a fused multiply-add, the products need registers too.
static void multiply_tile(tiled_workspace *space, int64_t row, int64_t column, int64_t depth) {
    enum { BAND = 2, QUADS = TILE_COLUMNS / 4 };
    for (int64_t top = row; top < row + TILE_ROWS; top += BAND) {
        quad sums[BAND][QUADS];
        for (int i = 0; i < BAND; i++)
            memcpy(sums[i], &space->sums[top + i][column], sizeof sums[i]);
        for (int64_t step = 0; step < depth; step++) {
            const quad *w = (const quad *)space->panels[column / TILE_COLUMNS][step];
            UNROLLED
            for (int i = 0; i < BAND * QUADS; i++)
                sums[i / QUADS][i % QUADS] += space->x[top + i / QUADS][step] * w[i % QUADS];
        }
        for (int i = 0; i < BAND; i++)
            memcpy(&space->sums[top + i][column], sums[i], sizeof sums[i]);
    }
}

void matmul_tiled(const host_task *task, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; group++)
        tiled_multiply(task, group, multiply_tile);
}

// Any number of rows times packed weights, with x rounded to int8 in blocks of 32.
//
// Idea:   each lane of a vector sums one result. The products of a step are added up exactly, as
//         integers, and the steps are scaled and added in order. So nothing about the blocking can
//         change a bit. A few rows read the weights as they stream by. For more, a slice of a panel
//         is first unpacked into the first cache.
// Split:  a first dispatch rounds x, after any norm, a row in each group. Then a group is one panel
//         for up to 192 rows, or four panels for one row.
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

// All of a block's rows times all of its first panel.
static int8_tile first_tile(const host_task *task, block out) {
    const view *x = &task->problem->views[MATMUL_X], *w = &task->problem->views[MATMUL_W];
    int8_workspace *space = task->workspace;
    int64_t steps = w->shape[2] / PANEL_STEP;
    int64_t row = (x->shape[0] > 1 ? out.batch : 0) * x->shape[1] + out.row;
    return (int8_tile){
        .type = w->type,
        .weights = panel_of(w, out.batch, out.column),
        .x = (const rounded_step *)task->scratch + row * steps,
        .steps = steps,
        .rows = out.rows,
        .x_pitch = steps,
        .sums = (float *)space->sums,
    };
}

static void move_to_next_panel(int8_tile *tile) {
    tile->weights += panel_bytes(panel_type_of(tile->type), tile->steps);
    tile->sums += PANEL_ROWS;
}

static void multiply_block(const host_task *task, block out, const int8_kernels *kernels) {
    int8_workspace *space = task->workspace;
    int8_tile whole = first_tile(task, out);
    memset(space->sums, 0, (size_t)out.rows * sizeof space->sums[0]);
    for (int64_t left = 0; left < out.columns; left += PANEL_ROWS, move_to_next_panel(&whole)) {
        for (int64_t first = 0; first < whole.steps; first += INT8_SLICE_STEPS) {
            int8_tile tile = whole;
            tile.weights += panel_bytes(panel_type_of(tile.type), first);
            tile.x += first;
            tile.steps = min_i64(INT8_SLICE_STEPS, whole.steps - first);
            if (out.rows >= UNPACKING_ROWS && kernels->unpack(&tile, space->unpacked))
                tile.unpacked = space->unpacked;
            kernels->multiply(&tile);
        }
    }
    kernels->finish(task->problem, out, (float *)space->sums, INT8_COLUMNS);
}

// One stream does not keep enough cache misses in flight, so a row reads several parts of its
// block side by side.
static void multiply_row(const host_task *task, block out, const int8_kernels *kernels) {
    int8_tile tile = first_tile(task, out);
    float *sums = tile.sums;
    int64_t panels = ceil_div(out.columns, PANEL_ROWS);
    int64_t apart = kernels->multiply_streams ? panels / INT8_STREAMS : 0;
    memset(sums, 0, (size_t)panels * PANEL_ROWS * sizeof *sums);
    for (int64_t i = apart * INT8_STREAMS; i < panels; i++, move_to_next_panel(&tile))
        kernels->multiply(&tile);
    for (int64_t i = 0; i < apart; i++, move_to_next_panel(&tile))
        kernels->multiply_streams(&tile, apart);
    kernels->finish(task->problem, out, sums, 0);
}

void int8_multiply(const host_task *task, int64_t begin, int64_t end, const int8_kernels *kernels) {
    bool has_one_row = task->problem->axes[MATMUL_M] == 1;
    int64_t most_columns = has_one_row ? INT8_ROWS * INT8_COLUMNS : INT8_COLUMNS;
    while (begin < end) {
        block out =
            blocks_take(task->problem, int8_block(task->problem), &begin, end, most_columns);
        (has_one_row ? multiply_row : multiply_block)(task, out, kernels);
    }
}

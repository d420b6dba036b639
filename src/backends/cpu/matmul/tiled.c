// Many rows.
//
// Idea:   decode a slice of x and of w to floats once, then use each value hundreds of times. A
//         tile's panels of w stay in the nearest cache that fits while the rows of x pass them, and
//         its sums stay in registers. Meanwhile each tile fetches a run of the next strip of
//         w. Vectors run along n, so each result is one running sum over k, as in the plain kernel.
// Split:  a group is 384 rows and 64 columns. Up to 8 groups side by side share their slices of x.
// Limits: none, but with few rows the decoding takes most of the time.
#include "backends/cpu/matmul/tiled.h"

#include <string.h>

// Some columns of out, and the slice of k that is being added to them.
typedef struct strip {
    const view *views, *w;
    int64_t batch, column, columns, first, depth;
} strip;

static strip strip_at(const view *views, block out, int64_t left, int64_t first) {
    const view *w = &views[MATMUL_W];
    return (strip){views,
                   w,
                   out.batch,
                   out.column + left,
                   min_i64(STRIP_COLUMNS, out.columns - left),
                   first,
                   min_i64(TILED_DEPTH, w->shape[2] - first)};
}

// Scales are applied to a row at a time.
static bool reads_along_n(const strip *self) {
    return weights_run_along_n(self->w) && !self->views[MATMUL_W_SCALES].rank;
}

// A strip of w is read as so many runs.
static int64_t strip_runs(const strip *self) {
    return reads_along_n(self) ? self->depth : self->columns;
}

static run strip_run(const strip *self, int64_t index) {
    return reads_along_n(self)
               ? run_in_column(self->w, self->batch, self->column, self->first + index,
                               self->columns)
               : run_in_row(self->w, self->batch, self->column + index, self->first, self->depth);
}

// Tiles at the edge are computed whole, so the loaders pad with zeros.
static void load_x(const view *views, block out, const strip *slice, const tiled_kernels *kernels,
                   tiled_workspace *space) {
    const view *x = &views[MATMUL_X];
    for (int64_t row = 0; row < out.rows; row++) {

        run_prefetch(run_in_row(x, out.batch, out.row + row + 2, slice->first, slice->depth));
        const float *floats = read_row(views, MATMUL_X, kernels->decode, out.batch, out.row + row,
                                       slice->first, slice->depth, space->x[row]);
        if (floats != space->x[row])
            memcpy(space->x[row], floats, (size_t)slice->depth * sizeof *floats);
    }
    for (int64_t row = out.rows; row % TILE_ROWS; row++)
        memset(space->x[row], 0, (size_t)slice->depth * sizeof(float));
}

static void load_w_along_n(const strip *self, const tiled_kernels *kernels,
                           tiled_workspace *space) {
    enum { RUNS_AHEAD = 8 }; // few rows make too few tiles to have fetched them all
    float values[STRIP_COLUMNS] = {0};
    for (int64_t i = 0; i < self->depth; i++) {
        run_prefetch(strip_run(self, i + RUNS_AHEAD));
        kernels->decode(strip_run(self, i), values);
        for (int column = 0; column < STRIP_COLUMNS; column += PANEL_ROWS)
            memcpy(space->panels[column / PANEL_ROWS][i], values + column,
                   sizeof space->panels[0][0]);
    }
}

static void load_panel(const strip *self, int64_t left, const tiled_kernels *kernels,
                       tiled_workspace *space) {
    static const float zeros[TILED_DEPTH];
    float_panel *out = &space->panels[left % kernels->tile_columns / PANEL_ROWS];
    if (self->w->packing && kernels->unpack && left < self->columns) {
        int64_t skipped = panel_bytes(panel_type_of(self->w->type), self->first / PANEL_STEP);
        kernels->unpack(self->w->type,
                        panel_of(self->w, self->batch, self->column + left) + skipped, self->depth,
                        *out);
        return;
    }
    const float *rows[PANEL_ROWS];
    for (int i = 0; i < PANEL_ROWS; i++) {
        rows[i] = left + i < self->columns
                      ? read_row(self->views, MATMUL_W, kernels->decode, self->batch,
                                 self->column + left + i, self->first, self->depth, space->rows[i])
                      : zeros;
    }
    kernels->transpose(rows, self->depth, *out);
}

static void multiply_strip(const strip *self, const strip *next, block out,
                           const tiled_kernels *kernels, tiled_workspace *space) {
    bool along_n = reads_along_n(self);
    int64_t runs = next->depth > 0 && !self->w->packing ? strip_runs(next) : 0, fetched = 0;
    if (along_n)
        load_w_along_n(self, kernels, space);
    for (int64_t left = 0; left < self->columns; left += kernels->tile_columns) {
        // Each tile's panels go to the same place, so that they stay in the cache.
        for (int64_t i = 0; !along_n && i < kernels->tile_columns; i += PANEL_ROWS)
            load_panel(self, left + i, kernels, space);
        const float *panels = space->panels[along_n ? left / PANEL_ROWS : 0][0];
        for (int64_t row = 0; row < out.rows; row += TILE_ROWS) {
            // Each tile fetches a run of the next strip, or else the rows of x below its own.
            int64_t bytes = TILE_ROWS * (int64_t)sizeof space->x[0];
            run_extent ahead = {(uintptr_t)space->x[row] + (uint64_t)bytes, bytes};
            if (fetched < runs)
                ahead = run_extent_of(strip_run(next, fetched++));
            kernels->multiply(space->x[row], panels, self->depth,
                              &space->sums[row][self->column - out.column + left], ahead);
        }
    }
}

void tiled_multiply(const host_task *task, int64_t begin, int64_t end,
                    const tiled_kernels *kernels) {
    const problem *problem = task->problem;
    tiled_workspace *space = task->workspace;
    while (begin < end) {
        block out = blocks_take(problem, TILED_BLOCK, &begin, end, TILED_COLUMNS);
        for (int64_t row = 0; row < round_up(out.rows, TILE_ROWS); row++)
            memset(space->sums[row], 0,
                   (size_t)round_up(out.columns, kernels->tile_columns) * sizeof(float));
        for (strip now = strip_at(problem->views, out, 0, 0), next; now.depth > 0; now = next) {
            int64_t right = now.column - out.column + STRIP_COLUMNS;
            next = right < out.columns ? strip_at(problem->views, out, right, now.first)
                                       : strip_at(problem->views, out, 0, now.first + TILED_DEPTH);
            if (now.column == out.column)
                load_x(problem->views, out, &now, kernels, space);
            multiply_strip(&now, &next, out, kernels, space);
        }
        kernels->finish(problem, out, (float *)space->sums, TILED_SUMS_PITCH);
    }
}

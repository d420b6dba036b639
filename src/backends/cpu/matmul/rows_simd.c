// A few rows times weights stored as w[n,k].
//
// Idea:   the time goes into reading w, so read it once, several rows side by side, and use each
//         decoded vector for every row of x. Product i goes to lane i mod 8 of its result's one
//         accumulator, in order, so the shape of a tile changes the speed but never the bits.
// Split:  a first dispatch turns x into floats. Then a group is 16 columns for up to 8 rows.
// Limits: w is contiguous along k. More than 8 rows read w again for each 8; up to 24, from the
// cache.
#include "backends/cpu/matmul/matmul.h"
#include "backends/cpu/matmul/weights_simd.h"

enum {
    MOST_COLUMNS = 4, // in a tile
    X_STEPS = 128,    // of x, over all its rows, that stay in the first cache beside the weights
    STREAM_AHEAD_BYTES = 512,
};

// The rows of one block lie together in the scratch as [step][row][32], padded with zeros, so that
// one pointer walks through them all.
static float *interleaved_x(const host_task *task, int64_t batch, int64_t top) {
    const view *x = &task->problem->views[MATMUL_X];
    int64_t row = (x->shape[0] > 1 ? batch : 0) * x->shape[1] + top;
    return (float *)task->scratch + row * rows_padded_k(task->problem);
}

// A group is one row of x.
void matmul_rows_interleave_simd(const host_task *task, int64_t begin, int64_t end) {
    const view *x = &task->problem->views[MATMUL_X];
    int64_t m = x->shape[1], k = x->shape[2];
    for (int64_t group = begin; group < end; group++) {
        int64_t batch = group / m, row = group % m, top = row - row % MATMUL_FEW_ROWS;
        int64_t rows = min_i64(MATMUL_FEW_ROWS, m - top);
        float *steps = interleaved_x(task, batch, top) + (row - top) * ROWS_STEP;
        for (int64_t first = 0; first < k; first += ROWS_STEP) {
            memset(steps + first * rows, 0, ROWS_STEP * sizeof *steps);
            int64_t count = min_i64(ROWS_STEP, k - first);
            run_decode(run_in_row(x, batch, row, first, count), steps + first * rows);
            apply_scales(x, &task->problem->views[MATMUL_X_SCALES], batch, row, first, count,
                         steps + first * rows);
        }
    }
}

// One block in the making.
typedef struct work {
    const view *w, *w_scales;
    const float *x;
    block out;
    floats sums[ROWS_COLUMNS][MATMUL_FEW_ROWS];
} work;

// Columns past the edge of out repeat the last one.
static run weights_of(const work *self, int64_t column, int64_t first, int64_t count) {
    int64_t index = self->out.column + min_i64(column, self->out.columns - 1);
    return run_in_row(self->w, self->out.batch, index, first, count);
}

static void find_scales(const work *self, int64_t column, weight_row *row) {
    int64_t index = self->out.column + min_i64(column, self->out.columns - 1);
    run scales = run_in_row(self->w_scales, self->out.batch,
                            index >> scales_row_shift(self->w_scales, self->w), 0, 0);
    row->scales = (const float *)host_pointer(self->w_scales->address) + scales.first;
    row->scale_stride = scales.stride;
}

// As many as leave four of the sixteen vectors for decoding.
SPECIALISED int tile_columns(int rows) {
    return rows <= 2 ? MOST_COLUMNS : rows <= 6 ? 2 : 1;
}

// Where only memory sets the pace, a tile's columns are spread over the block. The next tile then
// goes on with each one's stream, so fetching needs to run only a little ahead.
SPECIALISED bool has_streams(assay_type type, int rows) {
    return rows <= 2 && (type == ASSAY_F32 || type == ASSAY_F16 || type == ASSAY_BF16);
}

SPECIALISED void add_step(assay_type type, int rows, int columns, const weight_row *weights,
                          const float *x, int64_t step, floats sums[][MATMUL_FEW_ROWS]) {
    x += step * rows * ROWS_STEP;
    UNROLLED
    for (int vector = 0; vector < STEP_VECTORS; vector++) {
        floats w[MOST_COLUMNS];
        UNROLLED
        for (int column = 0; column < columns; column++)
            w[column] = decode_weights(type, weights[column], step, vector);
        UNROLLED
        for (int i = 0; i < rows * columns; i++) {
            int row = i / columns, column = i % columns;
            sums[column][row] = floats_fma(
                w[column], floats_load(x + row * ROWS_STEP + vector * LANES), sums[column][row]);
        }
    }
}

// Adds steps [begin, end) to the sums of a tile.
SPECIALISED void multiply_tile(assay_type type, int rows, work *self, int tile, int64_t begin,
                               int64_t end) {
    int columns = tile_columns(rows);
    int left = has_streams(type, rows) ? tile : tile * columns;
    int apart = has_streams(type, rows) ? ROWS_COLUMNS / columns : 1;
    weight_row weights[MOST_COLUMNS];
    floats sums[MOST_COLUMNS][MATMUL_FEW_ROWS];
    UNROLLED
    for (int column = 0; column < columns; column++) {
        weights[column] =
            weight_row_at(type, self->w, weights_of(self, left + column * apart, 0, 0).first);
        if (type == ASSAY_F8_E4M3)
            find_scales(self, left + column * apart, &weights[column]);
        UNROLLED
        for (int row = 0; row < rows; row++)
            sums[column][row] = self->sums[left + column * apart][row];
    }
    // Without streams, a row is too short for the hardware to see it coming: fetch the next tile's.
    int64_t steps_ahead = has_streams(type, rows) ? STREAM_AHEAD_BYTES / step_bytes(type)
                                                  : MOST_COLUMNS * self->w->strides[1] / ROWS_STEP;
    // Columns share the loads of x, unless they lack the registers and x can be read again cheaply.
    int together = FMA_READS_MEMORY && !has_streams(type, rows) ? 1 : columns;
    for (int64_t step = begin; step < end; step++) {
        UNROLLED
        for (int column = 0; column < columns; column += together) {
            UNROLLED
            for (int i = column; i < column + together; i++)
                prefetch_weights(type, weights[i], step + steps_ahead);
            add_step(type, rows, together, weights + column, self->x, step, sums + column);
        }
    }
    UNROLLED
    for (int column = 0; column < columns; column++) {
        UNROLLED
        for (int row = 0; row < rows; row++)
            self->sums[left + column * apart][row] = sums[column][row];
    }
}

SPECIALISED void multiply_steps(assay_type type, int rows, work *self) {
    int64_t steps = self->w->shape[2] / ROWS_STEP, slice = X_STEPS / rows;
    for (int64_t begin = 0; begin < steps; begin += slice)
        for (int tile = 0; tile < ROWS_COLUMNS / tile_columns(rows); tile++)
            multiply_tile(type, rows, self, tile, begin, min_i64(begin + slice, steps));
}

SPECIALISED void specialise_on_rows(assay_type type, work *self) {
    switch (self->out.rows) {
    case 1: multiply_steps(type, 1, self); break;
    case 2: multiply_steps(type, 2, self); break;
    case 3: multiply_steps(type, 3, self); break;
    case 4: multiply_steps(type, 4, self); break;
    case 5: multiply_steps(type, 5, self); break;
    case 6: multiply_steps(type, 6, self); break;
    case 7: multiply_steps(type, 7, self); break;
    default: multiply_steps(type, 8, self);
    }
}

// Returns how far along k it got: nowhere, for a type that has no decoder here.
static int64_t multiply_whole_steps(work *self) {
    switch (self->w->type) {
    case ASSAY_F32: specialise_on_rows(ASSAY_F32, self); break;
    case ASSAY_F16: specialise_on_rows(ASSAY_F16, self); break;
    case ASSAY_BF16: specialise_on_rows(ASSAY_BF16, self); break;
    case ASSAY_Q4_0: specialise_on_rows(ASSAY_Q4_0, self); break;
    case ASSAY_Q8_0: specialise_on_rows(ASSAY_Q8_0, self); break;
    case ASSAY_WQ8: specialise_on_rows(ASSAY_WQ8, self); break;
    case ASSAY_F8_E4M3: specialise_on_rows(ASSAY_F8_E4M3, self); break;
    default: return 0;
    }
    return self->w->shape[2] - self->w->shape[2] % ROWS_STEP;
}

// The rest is decoded into memory, so that nothing past a row is read.
static void multiply_rest(work *self, int64_t first) {
    for (int64_t k = self->w->shape[2], rows = self->out.rows; first < k; first += K_BLOCK) {
        int64_t count = min_i64(K_BLOCK, k - first);
        for (int64_t column = 0; column < self->out.columns; column++) {
            float w[K_BLOCK + LANES];
            run_decode(weights_of(self, column, first, count), w);
            apply_scales(self->w, self->w_scales, self->out.batch, self->out.column + column, first,
                         count, w);
            floats_store(w + count, floats_all(0));
            for (int64_t row = 0; row < rows; row++) {
                const float *x = self->x + first * rows + row * ROWS_STEP;
                floats sum = self->sums[column][row];
                for (int64_t i = 0; i < count; i += LANES) {
                    const float *at = x + (i & -ROWS_STEP) * rows + (i & (ROWS_STEP - 1));
                    sum = floats_fma(floats_load(w + i), floats_load(at), sum);
                }
                self->sums[column][row] = sum;
            }
        }
    }
}

// While all of x fits in the cache, the blocks that read the same weights follow each other.
static block block_of_group(const problem *problem, int64_t group) {
    int64_t m = problem->axes[MATMUL_M];
    if (m > MATMUL_FEW_ROWS && m <= ROWS_MOST_FLOAT) {
        int64_t down = ceil_div(m, MATMUL_FEW_ROWS);
        int64_t across = ceil_div(problem->axes[MATMUL_N], ROWS_COLUMNS);
        int64_t place = group % (down * across);
        group += place % down * across + place / down - place;
    }
    return block_at(problem, ROWS_BLOCK, group);
}

void matmul_rows_simd(const host_task *task, int64_t begin, int64_t end) {
    work self = {.w = &task->problem->views[MATMUL_W],
                 .w_scales = &task->problem->views[MATMUL_W_SCALES]};
    for (int64_t group = begin; group < end; group++) {
        self.out = block_of_group(task->problem, group);
        self.x = interleaved_x(task, self.out.batch, self.out.row);
        multiply_rest(&self, multiply_whole_steps(&self));
        float results[MATMUL_FEW_ROWS * ROWS_COLUMNS];
        for (int64_t row = 0; row < self.out.rows; row++) {
            for (int column = 0; column < ROWS_COLUMNS; column++) {
                results[row * ROWS_COLUMNS + column] = sum_of_lanes(self.sums[column][row]);
                self.sums[column][row] = floats_all(0);
            }
        }
        block_finish_simd(task->problem, self.out, results, ROWS_COLUMNS);
    }
}

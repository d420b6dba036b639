// What the matmul kernels share. Each of them gives a group one block of out.
#pragma once

#include "backends/cpu/scales.h"
#include "formats/panels.h"
#include "ops/matmul.h"

typedef struct block_shape {
    int64_t rows, columns;
} block_shape;

// Part of one matrix of out. At the edges it is smaller than its shape.
typedef struct block {
    int64_t batch, row, column;
    int64_t rows, columns;
} block;

int64_t block_count(const problem *problem, block_shape shape);

// Neighbouring groups lie side by side, so that a thread walks through w in order.
block block_at(const problem *problem, block_shape shape, int64_t group);

// The block of group `*begin`, widened by those beside it before `end`, up to `most_columns`.
// Moves `*begin` past them.
block blocks_take(const problem *problem, block_shape shape, int64_t *begin, int64_t end,
                  int64_t most_columns);

// Applies the bias, and the soft cap and residual or else the gate, and stores. The rows of `sums`
// are `pitch` apart.
typedef void block_finisher(const problem *problem, block self, float *sums, int64_t pitch);
block_finisher block_finish, block_finish_simd;

// Part of a row of x or w as floats, with any scales: in its own memory, or else in `spare`.
static inline const float *read_row(const view *views, int operand, run_decoder *decode,
                                    int64_t batch, int64_t row, int64_t first, int64_t count,
                                    float *spare) {
    const float *values =
        run_read_with(decode, run_in_row(&views[operand], batch, row, first, count), spare);
    apply_scales(&views[operand], &views[operand == MATMUL_X ? MATMUL_X_SCALES : MATMUL_W_SCALES],
                 batch, row, first, count, spare);
    return values;
}

// Whether w is stored as [n,k] or as [k,n], with neighbours and quantization blocks along the last.
static inline bool weights_run_along_k(const view *w) {
    return w->block_axis == 2 && view_is_contiguous(w, 2);
}

static inline bool weights_run_along_n(const view *w) {
    return w->strides[1] == 1;
}

// The panel of packed weights that has this column of out.
static inline const uint8_t *panel_of(const view *w, int64_t batch, int64_t column) {
    int64_t offset = panels_locate(w, run_in_row(w, batch, column, 0, 0).first);
    return host_pointer(w->address + (uint64_t)offset);
}

// ---- rows and packed_rows ----

#define ROWS_BLOCK ((block_shape){MATMUL_FEW_ROWS, ROWS_COLUMNS})
enum { ROWS_COLUMNS = PANEL_ROWS, ROWS_STEP = 32, ROWS_MOST_FLOAT = 3 * MATMUL_FEW_ROWS };

// The floats of scratch for each row of x.
static inline int64_t rows_padded_k(const problem *problem) {
    return round_up(problem->axes[MATMUL_K], ROWS_STEP);
}

host_kernel matmul_rows_interleave_simd, matmul_rows_simd, matmul_packed_rows_simd;

// ---- columns ----

#define COLUMNS_BLOCK ((block_shape){MATMUL_FEW_ROWS, COLUMNS_WIDTH})
enum { COLUMNS_WIDTH = 512 };

host_kernel matmul_columns;

// ---- plain ----

#define PLAIN_BLOCK ((block_shape){PLAIN_ROWS, PLAIN_COLUMNS})
enum { PLAIN_ROWS = 8, PLAIN_COLUMNS = 32 };

host_kernel matmul_plain;

// What follows the sums of a block. Each instruction set compiles this for itself.
#pragma once

#include "backends/cpu/gating.h"
#include "backends/cpu/matmul/matmul.h"

enum { FINISH_PIECE = 128, FINISH_ROWS_AHEAD = 8 };

// Adds a run to each of `rows` rows.
SPECIALISED void add_to_rows(run terms, int64_t rows, float *sums, int64_t pitch) {
    for (int64_t first = 0; first < terms.count; first += FINISH_PIECE) {
        float spare[FINISH_PIECE];
        run piece = run_part(terms, first, min_i64(FINISH_PIECE, terms.count - first));
        const float *values = run_read(piece, spare);
        for (int64_t row = 0; row < rows; row++)
            for (int64_t i = 0; i < piece.count; i++)
                sums[row * pitch + first + i] += values[i];
    }
}

// The results take the place of the first half of the sums.
SPECIALISED void apply_gate(gating function, float *sums, int64_t columns) {
    for (int64_t first = 0; first < columns; first += 2 * ASSAY_GATE_ROWS) {
        float opened[ASSAY_GATE_ROWS];
        apply_gating(function, sums + first, sums + first + ASSAY_GATE_ROWS, ASSAY_GATE_ROWS,
                     opened);
        memcpy(sums + first / 2, opened, sizeof opened);
    }
}

// A block's rows are short and far apart, so the hardware does not see them coming.
SPECIALISED void prefetch_row(const view *tensor, block self, int64_t row, int halved) {
    run values = run_in_row(tensor, self.batch, row, self.column >> halved, self.columns >> halved);
    if (tensor->rank && row < self.row + self.rows && run_floats_or(values, NULL))
        prefetch((uintptr_t)run_floats_or(values, NULL), values.count * (int64_t)sizeof(float));
}

SPECIALISED void finish_block(const problem *problem, block self, float *sums, int64_t pitch,
                              run_writer *write) {
    const view *bias = &problem->views[MATMUL_BIAS], *out = &problem->views[MATMUL_OUT];
    const view *residual = &problem->views[MATMUL_RESIDUAL];
    float cap = (float)problem->parameters[MATMUL_SOFTCAP];
    int halved = matmul_is_gated(problem);
    if (bias->rank)
        add_to_rows(run_in_vector(bias, self.column, self.columns), self.rows, sums, pitch);
    for (int64_t row = self.row; row < self.row + self.rows; row++, sums += pitch) {
        prefetch_row(out, self, row + FINISH_ROWS_AHEAD, halved);
        prefetch_row(residual, self, row + FINISH_ROWS_AHEAD, halved);
        for (int64_t i = 0; cap > 0 && i < self.columns; i++)
            sums[i] = cap * tanhf(sums[i] / cap);
        if (residual->rank)
            add_to_rows(run_in_row(residual, self.batch, row, self.column, self.columns), 1, sums,
                        0);
        if (halved)
            apply_gate(matmul_gating(problem), sums, self.columns);
        run results =
            run_in_row(out, self.batch, row, self.column >> halved, self.columns >> halved);
        if (run_floats_or(results, NULL))
            memcpy(run_floats_or(results, NULL), sums, (size_t)results.count * sizeof *sums);
        else
            write(results, sums);
    }
}

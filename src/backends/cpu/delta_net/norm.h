// Idea:   one pass over a row for its squares, and one for its results.
// Split:  a group is one row.
// Limits: none.
#pragma once

#include "backends/cpu/delta_net/delta_net.h"
#include "ops/rows.h"

enum { GATED_PIECE = 256 };

static inline run gated_piece(const problem *problem, int operand, int64_t row, int64_t first) {
    const int64_t *axes = problem->axes;
    return run_in_row(&problem->views[operand], row / axes[ROWS_ROWS], row % axes[ROWS_ROWS], first,
                      min_i64(GATED_PIECE, axes[ROWS_DIM] - first));
}

SPECIALISED void gate_rows(const problem *problem, int64_t begin, int64_t end, run_decoder *decode,
                           run_writer *write) {
    int64_t dim = problem->axes[ROWS_DIM];
    const view *weight = &problem->views[GATED_NORM_WEIGHT];
    for (int64_t row = begin; row < end; row++) {
        float spare[GATED_PIECE], results[GATED_PIECE];
        double squares = 0;
        for (int64_t first = 0; first < dim; first += GATED_PIECE) {
            run x = gated_piece(problem, GATED_NORM_X, row, first);
            squares += sum_of_squares(run_read_with(decode, x, spare), x.count);
        }
        float scale = (float)(1 / sqrt(squares / (double)dim + problem->parameters[NORM_EPS]));
        for (int64_t first = 0; first < dim; first += GATED_PIECE) {
            run out = gated_piece(problem, GATED_NORM_OUT, row, first);
            const float *values =
                run_read_with(decode, gated_piece(problem, GATED_NORM_GATE, row, first), spare);
            for (int64_t i = 0; i < out.count; i++)
                results[i] = values[i] * sigmoid(values[i]);
            values = run_read_with(decode, gated_piece(problem, GATED_NORM_X, row, first), spare);
            for (int64_t i = 0; i < out.count; i++)
                results[i] *= values[i] * scale;
            if (weight->rank) {
                values = run_read_with(decode, run_in_vector(weight, first, out.count), spare);
                for (int64_t i = 0; i < out.count; i++)
                    results[i] *= values[i];
            }
            write(out, results);
        }
    }
}

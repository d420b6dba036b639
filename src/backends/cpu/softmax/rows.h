// Softmax in loops that the compiler vectorises for whichever level includes this.
//
// Idea:   three passes: the largest value, the total of the powers, and their shares. A row that
//         fits on the stack keeps its powers from the second pass for the third.
// Split:  a group is one row.
// Limits: none.
#pragma once

#include <float.h>

#include "backends/cpu/exponential.h"
#include "backends/cpu/softmax/softmax.h"

// With fewer lanes, compilers unroll the search for the largest instead of vectorising it.
enum { PIECE = 4096, LANES = 32 };

static inline run piece_of(const problem *problem, int operand, int64_t row, int64_t first) {
    const int64_t *axes = problem->axes;
    return run_in_row(&problem->views[operand], row / axes[ROWS_ROWS], row % axes[ROWS_ROWS], first,
                      min_i64(PIECE, axes[ROWS_DIM] - first));
}

// Decodes a piece, and masks what it lacks of whole lanes. Returns how many values that makes.
static inline int64_t read_lanes(run_decoder *decode, run piece, float *values) {
    decode(piece, values);
    int64_t count = piece.count;
    while (count % LANES)
        values[count++] = -INFINITY;
    return count;
}

// Finite even if the whole row is masked, so that no difference from it is NaN.
static inline float largest_in(run_decoder *decode, const problem *problem, int64_t row,
                               float *values) {
    float lanes[LANES], largest = -FLT_MAX;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = largest;
    for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += PIECE) {
        int64_t count = read_lanes(decode, piece_of(problem, UNARY_X, row, first), values);
        for (int64_t i = 0; i < count; i += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = values[i + lane] > lanes[lane] ? values[i + lane] : lanes[lane];
    }
    for (int lane = 0; lane < LANES; lane++)
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    return largest;
}

// Returns the total of the powers.
static inline double raise_piece(run_decoder *decode, run piece, float largest, float *powers) {
    int64_t count = read_lanes(decode, piece, powers);
    for (int64_t i = 0; i < count; i++)
        powers[i] = exp_of_negative(powers[i] - largest);
    double lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += powers[i + lane];
    for (int lane = 1; lane < LANES; lane++)
        lanes[0] += lanes[lane];
    return lanes[0];
}

SPECIALISED void softmax_rows(const problem *problem, int64_t begin, int64_t end,
                              run_decoder *decode, run_writer *write) {
    int64_t dim = problem->axes[ROWS_DIM];
    for (int64_t row = begin; row < end; row++) {
        float values[PIECE];
        float largest = largest_in(decode, problem, row, values);
        double total = 0;
        for (int64_t first = 0; first < dim; first += PIECE)
            total += raise_piece(decode, piece_of(problem, UNARY_X, row, first), largest, values);
        float scale = total == 0 ? 0 : (float)(1 / total);
        for (int64_t first = 0; first < dim; first += PIECE) {
            if (dim > PIECE)
                raise_piece(decode, piece_of(problem, UNARY_X, row, first), largest, values);
            run out = piece_of(problem, UNARY_OUT, row, first);
            for (int64_t i = 0; i < out.count; i++)
                values[i] *= scale;
            write(out, values);
        }
    }
}

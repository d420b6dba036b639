// Idea:   three passes: the largest value, the total of the powers, and their shares. A row that
//         fits on the stack keeps its powers from the second pass for the third.
// Split:  a group is one row.
// Limits: none.
#include <float.h>

#include "backends/cpu/exponential.h"
#include "backends/cpu/softmax/softmax.h"

enum { PIECE = 4096, LANES = 4 };

static run piece_of(const problem *problem, int operand, int64_t row, int64_t first) {
    const int64_t *axes = problem->axes;
    return run_in_row(&problem->views[operand], row / axes[ROWS_ROWS], row % axes[ROWS_ROWS], first,
                      min_i64(PIECE, axes[ROWS_DIM] - first));
}

// Decodes a piece, and masks what it lacks of whole lanes. Returns how many values that makes.
static int64_t read_lanes(run piece, float *values) {
    run_decode(piece, values);
    int64_t count = piece.count;
    while (count % LANES)
        values[count++] = -INFINITY;
    return count;
}

// Finite even if the whole row is masked, so that no difference from it is NaN.
static float largest_in(const problem *problem, int64_t row, float *values) {
    float lanes[LANES] = {-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX};
    for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += PIECE) {
        int64_t count = read_lanes(piece_of(problem, UNARY_X, row, first), values);
        for (int64_t i = 0; i < count; i += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = values[i + lane] > lanes[lane] ? values[i + lane] : lanes[lane];
    }
    return fmaxf(fmaxf(lanes[0], lanes[1]), fmaxf(lanes[2], lanes[3]));
}

// Returns the total of the powers.
static double raise_piece(run piece, float largest, float *powers) {
    int64_t count = read_lanes(piece, powers);
    for (int64_t i = 0; i < count; i++)
        powers[i] = exp_of_negative(powers[i] - largest);
    double lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += powers[i + lane];
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

void softmax_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    int64_t dim = problem->axes[ROWS_DIM];
    for (int64_t row = begin; row < end; row++) {
        float values[PIECE];
        float largest = largest_in(problem, row, values);
        double total = 0;
        for (int64_t first = 0; first < dim; first += PIECE)
            total += raise_piece(piece_of(problem, UNARY_X, row, first), largest, values);
        float scale = total == 0 ? 0 : (float)(1 / total);
        for (int64_t first = 0; first < dim; first += PIECE) {
            if (dim > PIECE)
                raise_piece(piece_of(problem, UNARY_X, row, first), largest, values);
            run out = piece_of(problem, UNARY_OUT, row, first);
            for (int64_t i = 0; i < out.count; i++)
                values[i] *= scale;
            run_write(out, values);
        }
    }
}

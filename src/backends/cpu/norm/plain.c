// Idea:   the definition. The variance is taken about the mean, in a pass of its own, because a sum
//         of squares would lose it when the mean is large.
// Split:  a group is one row.
// Limits: none.
#include <math.h>

#include "backends/cpu/norm/norm.h"

// The mean of x − centre, or of its square.
static double moment(const problem *problem, int64_t row, float centre, bool squared) {
    double sum = 0;
    for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += NORM_PIECE) {
        float spare[NORM_PIECE];
        run piece = norm_piece(problem, NORM_X, row, first);
        const float *x = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++) {
            double difference = x[i] - centre;
            sum += squared ? difference * difference : difference;
        }
    }
    return sum / (double)problem->axes[ROWS_DIM];
}

static void normalise(const problem *problem, int64_t row, int64_t first, float mean, float scale) {
    float values[NORM_PIECE], spare[NORM_PIECE];
    run piece = norm_piece(problem, NORM_X, row, first);
    run_decode(piece, values);
    for (int64_t i = 0; i < piece.count; i++)
        values[i] = (values[i] - mean) * scale;
    if (problem->views[NORM_WEIGHT].rank) {
        run weight = run_in_vector(&problem->views[NORM_WEIGHT], first, piece.count);
        const float *factors = run_read(weight, spare);
        for (int64_t i = 0; i < piece.count; i++)
            values[i] *= factors[i];
    }
    if (problem->views[NORM_BIAS].rank) {
        run bias = run_in_vector(&problem->views[NORM_BIAS], first, piece.count);
        const float *terms = run_read(bias, spare);
        for (int64_t i = 0; i < piece.count; i++)
            values[i] += terms[i];
    }
    run_write(norm_piece(problem, NORM_OUT, row, first), values);
}

void norm_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    for (int64_t row = begin; row < end; row++) {
        float mean = problem->op == &op_layer_norm ? (float)moment(problem, row, 0, false) : 0;
        double variance = moment(problem, row, mean, true);
        float scale = (float)(1 / sqrt(variance + problem->parameters[NORM_EPS]));
        for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += NORM_PIECE)
            normalise(problem, row, first, mean, scale);
    }
}

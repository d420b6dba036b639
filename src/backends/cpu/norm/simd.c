// Idea:   the plain kernel's passes, eight values at a time. Only the first pass reads a row from
//         memory; the others find it in the cache. Value i goes to partial sum i mod 32 whatever
//         the type and strides, so a row's bits do not depend on where it lies.
// Split:  a group is one row.
// Limits: none, but only contiguous rows are fast.
#include "backends/cpu/simd.h"

#include <math.h>

#include "backends/cpu/norm/norm.h"

enum { CHAINS = 4, STEP = CHAINS * LANES };

static const float *read_floats(run self, float *spare) {
    return run_read_with(run_decode_simd, self, spare);
}

SPECIALISED void accumulate(floats sums[CHAINS], const float x[STEP], float centre, bool squared) {
    UNROLLED
    for (int i = 0; i < CHAINS; i++) {
        floats difference = floats_subtract(floats_load(x + i * LANES), floats_all(centre));
        sums[i] =
            squared ? floats_fma(difference, difference, sums[i]) : floats_add(difference, sums[i]);
    }
}

// The mean of x − centre, or of its square.
SPECIALISED float moment(const problem *problem, int64_t row, float centre, bool squared) {
    floats total = floats_all(0);
    for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += NORM_PIECE) {
        float spare[NORM_PIECE];
        run piece = norm_piece(problem, NORM_X, row, first);
        const float *x = read_floats(piece, spare);
        floats sums[CHAINS] = {0};
        int64_t done = 0;
        for (; done + STEP <= piece.count; done += STEP)
            accumulate(sums, x + done, centre, squared);
        if (done < piece.count) {
            float tail[STEP]; // padded with the centre, which adds nothing
            for (int i = 0; i < STEP; i++)
                tail[i] = done + i < piece.count ? x[done + i] : centre;
            accumulate(sums, tail, centre, squared);
        }
        total = floats_add(total, sum_of_four(sums));
    }
    return sum_of_lanes(total) / (float)problem->axes[ROWS_DIM];
}

// An operand that was left out reads as `neutral`, so that one loop serves every combination.
static const float *read_optional(const view *vector, int64_t first, int64_t count, float neutral,
                                  float *spare) {
    if (vector->rank)
        return read_floats(run_in_vector(vector, first, count), spare);
    for (int64_t i = 0; i < count; i++)
        spare[i] = neutral;
    return spare;
}

static void normalise(const problem *problem, int64_t row, int64_t first, float mean, float scale) {
    const view *views = problem->views;
    float spare[4][NORM_PIECE];
    run out = norm_piece(problem, NORM_OUT, row, first);
    int64_t count = out.count;
    const float *x = read_floats(norm_piece(problem, NORM_X, row, first), spare[NORM_X]);
    const float *weight = read_optional(&views[NORM_WEIGHT], first, count, 1, spare[NORM_WEIGHT]);
    const float *bias =
        views[NORM_BIAS].rank > 1
            ? read_floats(norm_piece(problem, NORM_RESIDUAL, row, first), spare[NORM_BIAS])
            : read_optional(&views[NORM_BIAS], first, count, -0.0F, spare[NORM_BIAS]);
    float *results = run_floats_or(out, spare[NORM_OUT]);
    float gain = norm_scale(problem);
    for (int64_t i = 0; i < count; i++)
        results[i] = ((x[i] - mean) * scale * weight[i] + bias[i]) * gain;
    run_write_simd(out, results);
}

void norm_simd(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    for (int64_t row = begin; row < end; row++) {
        float mean = problem->op == &op_layer_norm ? moment(problem, row, 0, false) : 0;
        float variance = moment(problem, row, mean, true);
        float scale = 1 / sqrtf(variance + (float)problem->parameters[NORM_EPS]);
        for (int64_t first = 0; first < problem->axes[ROWS_DIM]; first += NORM_PIECE)
            normalise(problem, row, first, mean, scale);
    }
}

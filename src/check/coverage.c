#include "check/coverage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"

// About two seconds of the float64 reference.
#define REFERENCE_FLOPS 4e9

// With no checksum to cover the rest, at least one row in so many gets it, however long that takes.
#define LONGEST_UNSUMMED_RUN 16

bool coverage_is_sampled(const problem *problem) {
    return (problem->op->checksum || problem->op->may_sample) &&
           problem->op->flops(problem) > REFERENCE_FLOPS;
}

// Wants each row whose checksum is not the reference's. Such a row may yet be right, if its values
// were rounded, so the reference decides.
static void want_by_checksum(const trial *trial, int64_t rows, int64_t length, const float *got,
                             bool *wanted) {
    const problem *problem = &trial->layout->problem;
    uint64_t *coefficients = malloc((size_t)(length + rows) * sizeof *coefficients);
    for (int64_t i = 0; i < length && coefficients; i++)
        coefficients[i] = random_at(trial->seed, (uint64_t)i) | 1;
    bool summed =
        coefficients && problem->op->checksum(problem, (const float *const *)trial->values,
                                              coefficients, coefficients + length);
    for (int64_t row = 0; row < rows; row++) {
        uint64_t sum = 0;
        bool integers = summed;
        for (int64_t i = 0; i < length && integers; i++) {
            float value = got[row * length + i];
            integers = fabsf(value) < 0x1p62F && value == (float)(int64_t)value;
            sum += integers ? (uint64_t)(int64_t)value * coefficients[i] : 0;
        }
        wanted[row] |= !integers || sum != coefficients[length + row];
    }
    free(coefficients);
}

void coverage_choose_rows(const trial *trial, int output, const error_bound *bound,
                          const float *got, bool *wanted) {
    const problem *problem = &trial->layout->problem;
    int64_t rows = view_rows(&problem->views[output]);
    int64_t length = view_count(&problem->views[output]) / rows;
    bool summed = trial->pattern == PATTERN_INTEGERS && problem->op->checksum;
    bool all = !coverage_is_sampled(problem) || (summed && bound->exact_below == 0);
    memset(wanted, all, (size_t)rows);
    if (all)
        return;
    wanted[0] = wanted[rows - 1] = true;
    // One of each run of rows, and not the same in each pattern.
    int64_t run = (int64_t)(4 * problem->op->flops(problem) / REFERENCE_FLOPS);
    if (!problem->op->checksum)
        run = min_i64(run, LONGEST_UNSUMMED_RUN);
    uint64_t seed = random_at(~trial->seed, trial->pattern);
    for (int64_t first = 0; first < rows; first += run)
        wanted[first + (int64_t)(random_at(seed, (uint64_t)first) %
                                 (uint64_t)min_i64(run, rows - first))] = true;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < length; i++)
            wanted[row] |= !isfinite(got[row * length + i]);
    if (summed)
        want_by_checksum(trial, rows, length, got, wanted);
}

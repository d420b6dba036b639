#include "harness/check/coverage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/witness.h"

// About a second of the float64 reference.
#define REFERENCE_FLOPS 4e9

// A checksum, or rows that repeat. Both need the round of integers.
static bool can_vouch_for_rows(const trial *trial) {
    const test_case *test_case = trial->test_case;
    return (test_case->op->checksum || test_case->op->row_period) &&
           !(test_case->patterns_left_out >> PATTERN_INTEGERS & 1);
}

bool coverage_is_sampled(const trial *trial) {
    const problem *problem = &trial->layout->problem;
    return (can_vouch_for_rows(trial) || problem->op == &op_attention) &&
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

// Wants the rows of the first period, and each later one that has other bits than its twin there.
static void want_by_twins(int64_t period, int64_t rows, int64_t length, const float *got,
                          bool *wanted) {
    for (int64_t row = 0; row < rows; row++)
        wanted[row] |= row < period || memcmp(got + row * length, got + row % period * length,
                                              (size_t)length * sizeof *got) != 0;
}

// The rows at each end have every pattern of a mixture between them. Of each run of the others one
// is taken, and not the same in each round.
static void want_sample(const trial *trial, int64_t rows, bool *wanted) {
    const problem *problem = &trial->layout->problem;
    int64_t ends = pattern_is_mixture(trial->pattern) ? min_i64(MIXED_PATTERNS, rows) : 1;
    memset(wanted, true, (size_t)ends);
    memset(wanted + rows - ends, true, (size_t)ends);
    int64_t run = (int64_t)(4 * problem->op->flops(problem) / REFERENCE_FLOPS);
    uint64_t seed = random_at(~trial->seed, trial->pattern);
    for (int64_t first = 0; first < rows; first += run)
        wanted[first + (int64_t)(random_at(seed, (uint64_t)first) %
                                 (uint64_t)min_i64(run, rows - first))] = true;
}

assay_status coverage_choose_rows(trial *trial, int output, const variant *variant,
                                  const error_bound bounds[PATTERN_COUNT], const float *got,
                                  bool *wanted, assay_error *error) {
    const problem *problem = &trial->layout->problem;
    int64_t rows = view_rows(&problem->views[output]);
    int64_t length = view_count(&problem->views[output]) / rows;
    bool summed = trial->pattern == PATTERN_INTEGERS && problem->op->checksum;
    bool all = !coverage_is_sampled(trial) || (summed && bounds[PATTERN_INTEGERS].exact_below == 0);
    memset(wanted, all, (size_t)rows);
    if (all)
        return ASSAY_OK;
    want_sample(trial, rows, wanted);
    if (problem->op == &op_attention)
        return witness_screen(trial, output, variant, bounds, got, wanted, error);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < length; i++)
            wanted[row] |= !isfinite(got[row * length + i]);
    if (summed)
        want_by_checksum(trial, rows, length, got, wanted);
    if (trial->pattern == PATTERN_INTEGERS && problem->op->row_period)
        want_by_twins(problem->op->row_period, rows, length, got, wanted);
    return ASSAY_OK;
}

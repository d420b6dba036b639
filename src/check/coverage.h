// Which rows of an output are compared with the reference.
#pragma once

#include "check/trial.h"

// Whether the reference is too slow to run in full on every pattern. The checker then covers every
// value with a checksum of the integer pattern, and the other patterns by sampled rows.
bool coverage_is_sampled(const problem *problem);

// Sets `wanted` for each row, given the row-major values that a kernel `got`.
void coverage_choose_rows(const trial *trial, int output, const error_bound *bound,
                          const float *got, bool *wanted);

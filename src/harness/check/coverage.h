// Which rows of an output get the float64 reference. It is all of them, unless that would take too
// long and something quicker covers the rest: a checksum for a product, a witness for attention.
#pragma once

#include "harness/check/trial.h"
#include "runtime/plan.h"

bool coverage_is_sampled(const trial *trial);

// Fills in `wanted`. `got` is what `variant` gave.
assay_status coverage_choose_rows(trial *trial, int output, const variant *variant,
                                  const error_bound bounds[PATTERN_COUNT], const float *got,
                                  bool *wanted, assay_error *error);

// A second opinion on every value of an attention that is too large for the float64 reference.
//
// The CPU back end computes it in float32, with a kernel other than the one under test. A second
// call, on the sizes of the values, gives a number that each value's bound cannot be below. A row
// that agrees within half of that is cleared, and the reference judges all the others. So the
// witness never fails a kernel, and passes one only where both give the same answer.
#pragma once

#include "harness/check/trial.h"
#include "runtime/plan.h"

typedef struct witness witness;

void witness_free(witness *self);

// Sets `wanted` for each row that is not cleared. `got` is what `variant` gave.
assay_status witness_screen(trial *trial, int output, const variant *variant,
                            const error_bound bounds[PATTERN_COUNT], const float *got, bool *wanted,
                            assay_error *error);

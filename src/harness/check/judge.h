// Comparing a kernel's results with the reference, and with each other.
#pragma once

#include "harness/check/trial.h"
#include "harness/check/verdict.h"
#include "runtime/plan.h"

// Holds the row-major values `got` of one output to the bound that their variant declares.
assay_status judge_output(trial *trial, int output, const float *got, const variant *variant,
                          verdict *verdict, assay_error *error);

// Fails with `fault` unless two runs gave the same bits. `difference` says how the runs differed.
void judge_same_bits(const trial *trial, int output, const float *first, const float *second,
                     fault fault, const char *difference, verdict *verdict);

// Fails if a value holds, after each of two runs, the poison that it held before that run.
void judge_written(const trial *trial, int output, const float *after_nan, const float *after_huge,
                   verdict *verdict);

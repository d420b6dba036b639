// --dump: a trial's inputs, and what a kernel and the reference made of them, as .npy files.
#pragma once

#include "harness/check/trial.h"

// Writes NAME.npy for each input, and NAME.got.npy and NAME.expected.npy for each output, as
// float32. `got` holds the row-major values of the outputs.
assay_status dump_trial(trial *trial, float *const *got, const char *folder, assay_error *error);

// Visits the path of each file that a dump of this case would write, until a visit fails.
typedef assay_status dump_visitor(const char *path, void *user, assay_error *error);
assay_status dump_visit_paths(const test_case *test_case, const char *folder, dump_visitor *visit,
                              void *user, assay_error *error);

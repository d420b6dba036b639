// Named lists of cases, for `assay bench --suite`.
#pragma once

#include "harness/check/case.h"

typedef struct suite {
    const char *name;
    const char *const *lines; // an op and its settings, as on the command line; then NULL
    bool is_layer;            // instead of lines it has the steps of a layer, and takes settings
    bool times_all;           // every variant, as with --all
    bool finds_cliffs;        // among its results: see cliffs.h
    const char *const *small_lines; // optional: what to run on an emulated GPU instead
} suite;

// NULL after the last.
const char *suite_name(int index);

// The error for an unknown name lists the known ones.
assay_status suite_find(const char *name, const suite **result, assay_error *error);

assay_status suite_add_cases(const suite *self, bool small, case_list *cases, assay_error *error);

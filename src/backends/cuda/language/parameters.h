// What the parameters of a user's entry are, and whether a launch's arguments suit them.
#pragma once

#include "runtime/custom.h"

typedef struct cuda_parameters {
    int count;
    int codes[CUSTOM_MAX_ARGUMENTS]; // see parameters.cuh; of the first so many
} cuda_parameters;

// From the names of the symbols in a cubin, PTX or a launcher's library.
cuda_parameters cuda_read_parameters(const custom_launch *launch, const void *code, size_t bytes);

// The entry would otherwise read its arguments as whatever it declares.
assay_status cuda_match_parameters(const cuda_parameters *self, const custom_launch *launch,
                                   assay_error *error);

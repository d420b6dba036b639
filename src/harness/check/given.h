// An operand whose values come from the user's file, through `--input NAME=FILE[:TENSOR]`.
#pragma once

#include <limits.h>

#include "files/tensor_file.h"
#include "harness/check/case.h"

struct given_input {
    const char *argument; // as typed
    char operand[40];
    char *path;
    tensor_file *file;
    const file_tensor *tensor;
    float *values;
    float largest_magnitude;                           // of those that are finite
    int64_t first_minus_infinity, first_plus_infinity; // indexes, or -1 if there is none
};

// Splits FILE[:TENSOR]. Returns the tensor's name, or NULL if there is none.
const char *given_split_path(const char *both, char path[PATH_MAX]);

// `argument` must outlive `self`. Close it even after a failure.
assay_status given_open(given_input *self, const char *argument, assay_error *error);
assay_status given_open_path(given_input *self, const char *both,
                             assay_error *error); // FILE[:TENSOR]
void given_close(given_input *self);

// Its values again, with nothing lost of an f64 or of a 32-bit integer. `*result` is to be freed.
assay_status given_read_doubles(const given_input *self, double **result, assay_error *error);

// Fail for an infinity: if the type cannot store it, or if a built-in op promises
// nothing for it in that operand.
assay_status given_check_type(const given_input *self, assay_type type, assay_error *error);
assay_status given_check_values(const given_input *self, const op *op, int operand,
                                assay_error *error);

// Gives a case this operand's sizes, and its type unless the case names one. With a transposed
// layout, the file holds the operand as it lies in memory.
assay_status given_apply(const given_input *self, test_case *target, assay_error *error);

// Writes the values as f64 or i64, to an array that is aligned for those.
void given_store_wide(const given_input *self, assay_type type, void *array);

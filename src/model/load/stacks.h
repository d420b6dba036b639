// Weights that each expert has. A file holds them as one tensor with the experts along its first
// axis, which may have gate and up together; or a folder has a tensor for each expert.
#pragma once

#include "model/load/source.h"

// Refuses counts and sizes of experts that the op would not take.
assay_status stack_check_sizes(const weight *stack, assay_error *error);

// If a tensor of that name has all or part of the weight, checks it, notes it, and sets
// `*is_placed`. `name` lacks the number of its block and all before.
assay_status stack_place(model_source *self, int index, source_tensor found, const char *name,
                         bool *is_placed, assay_error *error);

// Once every tensor is placed.
assay_status stack_check_complete(const model_source *self, int index, assay_error *error);

// Where a row of the weight lies among those that the files have for its expert.
typedef struct stack_place_of_row {
    int64_t expert, row;
} stack_place_of_row;

stack_place_of_row stack_find_row(const model_source *self, int index, int64_t row);

// As source_row, source_read_vector and source_evict.
const void *stack_row(const model_source *self, int index, int64_t row, void *spare);
assay_status stack_read_vector(const model_source *self, int index, float *values,
                               assay_error *error);
void stack_evict(const model_source *self, int index);

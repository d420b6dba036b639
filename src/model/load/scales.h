// The scales of a folder whose matrices are f8_e4m3: tensors beside those, for their weights, for
// their inputs, and for the cache.
#pragma once

#include "model/load/source.h"

// Of a tensor [experts, rows, columns] or [rows, columns].
struct stored_scales {
    const file_tensor *tensor;
    bool is_stacked;       // it is of all the experts
    int64_t rows;          // of each of them
    int64_t first_row;     // among those, of a matrix that is stored apart from the rest
    int64_t bands, groups; // along its rows and its columns, for each expert
    float of_input;        // 0 if there is none
};

// If this is a tensor of scales, notes it and sets `*is_placed`. `name` lacks the "model." or the
// like.
assay_status scales_place(model_source *self, const file_tensor *tensor, const char *name,
                          bool *is_placed, assay_error *error);

// Once every tensor is placed: gives a matrix its scales, which it must have just if it is f8_e4m3.
assay_status scales_attach(model_source *self, int index, assay_error *error);

// Of a matrix that has them: those of a row, one or one for each 128 columns. Returns how many.
int64_t scales_read_row(const model_source *self, int index, int64_t row, float *scales);

// Where scales_read_matrix puts a matrix, among those that join it.
typedef struct scaled_target {
    uint8_t *values; // [rows, columns]
    float *scales;   // [groups, rows]
    int64_t rows, groups, first_row;
    bool leaves_gaps; // as for source_read_matrix
} scaled_target;

// Writes a matrix as f8_e4m3: as it is stored, or else rounded, with a scale for each row.
assay_status scales_read_matrix(const model_source *self, int index, scaled_target target,
                                assay_error *error);

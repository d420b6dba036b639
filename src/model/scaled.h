// A model's matrices of f8_e4m3, and the products that they are in. A layer records those as it
// does any other: the recorder adds their scales, and quantizes their inputs.
#pragma once

#include <assay/ops.h>

typedef struct matrix_scales {
    const assay_buffer *matrix; // NULL if the weight has none
    assay_tensor of_weights;    // [rows, columns / 128 or 1]
    assay_tensor of_input;      // [1], in the same buffer, if a folder has stored one
} matrix_scales;

typedef struct scaled_matrices {
    matrix_scales *all; // as the layout numbers the weights; NULL if there are none
    int count;
    bool quantizes_inputs;
    int64_t quantized_columns; // of f32, that hold a row of any of those inputs, and its scales
} scaled_matrices;

// Those columns for a row of that length.
int64_t scaled_columns_for(int64_t length);

// A model's weights on a device.
#pragma once

#include <assay/model.h>
#include <stdatomic.h>

#include "model/roles.h"

struct assay_model {
    atomic_int holders;   // its owner, and its sequences
    assay_device *device; // which the weights keep alive
    model_config config;
    assay_model_info info;
    int64_t layer_parameters, output_parameters; // of the matrices
    int64_t token_bytes;                         // of weights, that computing one token reads
    bool is_quantized;                           // any of them

    // By layer and role; with no buffer where there is none. Vectors are f32. Neighbours among q, k
    // and v that have one type are one matrix, under the first one's role, as are their biases.
    // So are gate and up, interleaved as assay_matmul takes them.
    assay_tensor (*weights)[ROLE_COUNT];
};

// Adds a holder, who ends with assay_model_close.
assay_model *model_retain(const assay_model *self);

// Fails, before anything is allocated, if the device's memory is less than `bytes`.
assay_status model_check_room(const assay_model *self, int64_t bytes, const char *purpose,
                              assay_error *error);

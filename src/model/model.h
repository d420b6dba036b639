// A model's weights on a device.
#pragma once

#include <assay/model.h>
#include <stdatomic.h>

#include "model/layout.h"
#include "model/scaled.h"

struct assay_model {
    atomic_int holders;   // its owner, its sequences and its engines
    assay_device *device; // which the weights keep alive
    model_config config;
    model_layout layout;
    assay_model_info info;
    // Of the matrices: those that every row of a prompt meets, and those that only the last does.
    int64_t every_row_parameters, last_row_parameters;
    int64_t token_bytes; // of weights, that computing one token reads
    bool is_quantized;   // any of them

    // As the layout numbers them; with no buffer where there is none, or where it has joined the
    // one before. Vectors are f32.
    assay_tensor *weights;
    scaled_matrices scaled;
};

// Adds a holder, who ends with assay_model_close.
assay_model *model_retain(const assay_model *self);

// Fails, before anything is allocated, if the device's memory is less than `bytes`.
assay_status model_check_room(const assay_model *self, int64_t bytes, const char *purpose,
                              assay_error *error);

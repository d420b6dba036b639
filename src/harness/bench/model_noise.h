// A model with noise on the input of each product that follows a norm, for measuring how far it
// amplifies rounding. The noise goes on the norm's weight, which multiplies that input value by
// value, so the same ops run.
#pragma once

#include "model/model.h"

typedef struct noisy_model {
    assay_model model;     // shares all the other weights
    assay_buffer *vectors; // [count, dim]
    int64_t count;
    float *clean, *noisy; // the same, on the host
} noisy_model;

// Close it even after a failure.
assay_status noisy_model_open(noisy_model *self, const assay_model *model, assay_error *error);
void noisy_model_close(noisy_model *self);

// Moves each value up or down by `share` of itself.
assay_status noisy_model_draw(noisy_model *self, double share, uint64_t seed, assay_error *error);

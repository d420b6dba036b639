// Activations and gates, for every op that has one: their parameters, exact values and errors.
//
// Each back end has one function that computes them: `apply_gating` in cpu/gating.h, and `gated` in
// cuda/common/activations.cuh, metal/common/activations.mh and webgpu/common/activate.wgsl.
#pragma once

#include <float.h>

#include "ops/op.h"

typedef struct gating {
    assay_activation activation;
    float alpha, limit; // of ASSAY_ACTIVATION_CLAMPED
} gating;

// An op lists its three parameters together, in this order.
#define ACTIVATION_WORDS "silu", "gelu", "gelu_erf", "sigmoid", "clamped"
#define ACTIVATION_PARAMETER(type, field)                                                          \
    PARAMETER(type, field), .high = ASSAY_ACTIVATION_CLAMPED, .words = (const char *const[]) {     \
        ACTIVATION_WORDS, NULL                                                                     \
    }
#define GATE_ALPHA_PARAMETER(type, field)                                                          \
    PARAMETER(type, field), .zero_means = 1.702, .low = FLT_MIN, .high = FLT_MAX
#define GATE_LIMIT_PARAMETER(type, field)                                                          \
    PARAMETER(type, field), .zero_means = 7, .low = FLT_MIN, .high = FLT_MAX

static inline gating gating_from(const double parameters[3]) {
    return (gating){.activation = (assay_activation)parameters[0],
                    .alpha = (float)parameters[1],
                    .limit = (float)parameters[2]};
}

// Of any activation but the clamped one.
double exact_activation(assay_activation activation, double x);

// The result for inputs that have no error.
expected gating_of_values(gating self, double gate, double up);

// The result for two sums, whose errors it carries on.
expected gating_of_sums(gating self, expected gate, expected up);

// What a kernel's own arithmetic adds, as a share of the magnitude that either of those gives.
double activation_error(arithmetic declared);

// The activations and gates of ops/gating.h, in loops that compilers vectorise. Each is built on a
// sigmoid, which comes from the exponential of a negative number and so cannot overflow.
#pragma once

#include "backends/cpu/exponential.h"
#include "ops/gating.h"

// The normal distribution's Φ(x) is the sigmoid of this, to within 7e-8: a minimax fit up to
// |x| = 6, which goes on as a straight line. The GPU back ends that lack erf use it too.
static inline float normal_logit(float x) {
    float square = either(x * x < 36, x * x, 36);
    float series = multiply_add(square, 2.81037882e-9F, -2.3791938e-7F);
    series = multiply_add(square, series, 7.57164617e-6F);
    series = multiply_add(square, series, -1.08488581e-4F);
    series = multiply_add(square, series, -7.08119696e-5F);
    series = multiply_add(square, series, 0.0726720393F);
    return x * multiply_add(square, series, 1.59576821F);
}

SPECIALISED void activate(gating self, const float *x, int64_t count, float *restrict results) {
    const float linear = (float)(2 * M_2_SQRTPI * M_SQRT1_2), cubic = 0.044715F * linear;
    switch (self.activation) {
    case ASSAY_ACTIVATION_GELU:
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * sigmoid(x[i] * (linear + cubic * x[i] * x[i]));
        break;
    case ASSAY_ACTIVATION_GELU_ERF:
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * sigmoid(normal_logit(x[i]));
        break;
    case ASSAY_ACTIVATION_SIGMOID:
        for (int64_t i = 0; i < count; i++)
            results[i] = sigmoid(x[i]);
        break;
    case ASSAY_ACTIVATION_CLAMPED:
        for (int64_t i = 0; i < count; i++) {
            float clamped = either(x[i] > self.limit, self.limit, x[i]);
            results[i] = clamped * sigmoid(self.alpha * clamped);
        }
        break;
    default:
        for (int64_t i = 0; i < count; i++)
            results[i] = x[i] * sigmoid(x[i]);
    }
}

// results = activation(gate) × up.
SPECIALISED void apply_gating(gating self, const float *gate, const float *up, int64_t count,
                              float *restrict results) {
    activate(self, gate, count, results);
    if (self.activation == ASSAY_ACTIVATION_CLAMPED)
        for (int64_t i = 0; i < count; i++)
            results[i] *=
                either(fabsf(up[i]) > self.limit, copysignf(self.limit, up[i]), up[i]) + 1;
    else
        for (int64_t i = 0; i < count; i++)
            results[i] *= up[i];
}

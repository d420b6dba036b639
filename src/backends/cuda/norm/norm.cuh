// What both norm kernels are given, and their arithmetic. CENTERED makes a layer norm, which takes
// the mean out before it squares: a one-pass variance would lose all its digits on offset data.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

#define NORM_PARAMETERS                                                                            \
    TENSOR(X)                                                                                      \
    x, TENSOR(WEIGHT) weight, TENSOR(BIAS) bias, TENSOR(OUT) out, i64 batches, i64 rows, i64 dim,  \
        float eps, float gain

inline float scale_and_shift(float normalized, float weight, float bias, float gain) {
    return fmaf(normalized, TENSOR(WEIGHT)::present ? weight : 1, bias) * gain;
}

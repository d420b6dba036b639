// What is added to the sum of a row's experts.
#pragma once

#include "common/tensor.cuh"

#define ENDING_PARAMETERS                                                                          \
    TENSOR(OUT)                                                                                    \
    out, TENSOR(RESIDUAL) residual, TENSOR(SHARED) shared, TENSOR(SHARED_LOGITS) shared_logits

// The residual and the shared expert's part, for COUNT columns as tensor_row::load takes them.
template <int COUNT, class index>
floats<COUNT> other_terms(TENSOR(RESIDUAL) residual, TENSOR(SHARED) shared,
                          TENSOR(SHARED_LOGITS) shared_logits, i64 row, index column, index dim) {
    floats<COUNT> terms = {};
    if constexpr (TENSOR(RESIDUAL)::present)
        terms = residual.row(0, row).template load<COUNT>(column, dim);
    if constexpr (TENSOR(SHARED)::present) {
        const floats<COUNT> values = shared.row(0, row).template load<COUNT>(column, dim);
        const float share =
            TENSOR(SHARED_LOGITS)::present ? 1 / (1 + expf(-shared_logits.row()[row])) : 1;
        UNROLL
        for (int i = 0; i < COUNT; i++)
            terms[i] = fmaf(share, values[i], terms[i]);
    }
    return terms;
}

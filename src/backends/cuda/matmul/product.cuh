// What every matmul kernel is given, and how it ends.
#pragma once

#include "common/activations.cuh"
#include "common/scaled.cuh"

#define MATMUL_PARAMETERS                                                                          \
    TENSOR(X)                                                                                      \
    x, TENSOR(W) w, TENSOR(BIAS) bias, TENSOR(OUT) out, i64 batches, i64 m, i64 n, i64 k,          \
        float softcap, TENSOR(NORM_WEIGHT) norm_weight, TENSOR(RESIDUAL) residual, float norm_eps, \
        float gate_alpha, float gate_limit, int weights_settled

inline float finish(float sum, TENSOR(BIAS) bias, i64 column, float softcap) {
    if constexpr (TENSOR(BIAS)::present)
        sum += bias.row()[column];
    return softcap > 0 ? softcap * tanhf(sum / softcap) : sum;
}

// With a GATE, each 16 columns of the product are 8 of gate and then 8 of up, and give 8 outputs.
struct product_gate {
    float alpha, limit;

    float operator()(float gate, float up) const {
        return gated({GATE - 1, alpha, limit}, gate, up);
    }
};

// The part of the output that this block computes, if each takes ROWS by COLUMNS of one matrix.
template <int ROWS, int COLUMNS>
struct output_tile {
    i64 batch, row, column;

    output_tile(i64 m, i64 n) {
        u32 across = ceil_div<u64>(n, COLUMNS), down = ceil_div<u64>(m, ROWS);
        column = i64(blockIdx.x % across) * COLUMNS;
        row = i64(blockIdx.x / across % down) * ROWS;
        batch = blockIdx.x / across / down;
    }
};

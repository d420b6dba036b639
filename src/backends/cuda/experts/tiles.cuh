// What the products of sorted rows share: their parameters, and how a warp stores its sums.
//
// The product is transposed. A warp has 16 rows of weights as the A operand, and the places of a
// tile are the columns. So an expert with few rows wastes little, and a lane has both the gate and
// the up of a hidden value. A kernel is compiled for gate and up, or if IS_DOWN for down.
#pragma once

#include "common/activations.cuh"
#include "experts/sorted.cuh"
#include "matmul/weight_tile.cuh"

#define TILES_PARAMETERS                                                                           \
    TENSOR(W)                                                                                      \
    w, TENSOR(BIAS) bias, float alpha, float limit, int n, int k, int capacity,                    \
        const tile_list *list, const piece *source, u32 *target

// A lane has two neighbours of row g of 8 × 8 values, and gets those of column g.
inline u32 transposed(u32 pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

// The hidden values are written to the end of their last step, as zeros.
inline int columns_written(int n) {
    return IS_DOWN ? n : ceil_div(n, 128) * 128;
}

struct tile_destination {
    TENSOR(BIAS) bias;
    gating function;
    int n, capacity;
    u32 *target;

    // The rows of weights from `column` on, by each 8 places of the tile.
    template <int GROUPS>
    void store(const floats<4> (&sums)[GROUPS], row_tile tile, int column) const {
        const int lane = threadIdx.x % WARP;
        if (column >= columns_written(n))
            return;
        float biases[2] = {};
        UNROLL
        for (int lower = 0; lower < 2 && bias.present; lower++)
            biases[lower] = bias.row(0, tile.expert)[min(column + 8 * lower + lane / 4, n - 1)];
        const int pitch = IS_DOWN ? ceil_div(n, 16) * 8 : 32; // words from one place to the next
        u32 *own =
            target + (IS_DOWN ? i64(tile.first + lane / 4) * pitch + column / 2 + lane % 4 * 2
                              : (i64(column / 128) * capacity + tile.first) * pitch +
                                    column / 16 % 8 * WARP + lane);
        UNROLL
        for (int group = 0; group < GROUPS; group++, own += 8 * pitch) {
            floats<4> values = sums[group];
            UNROLL
            for (int i = 0; i < 4 && bias.present; i++)
                values[i] += biases[i / 2];
            if constexpr (IS_DOWN) {
                const vector<u32, 2> pairs = {transposed(round_pair<bf16>(values[0], values[1])),
                                              transposed(round_pair<bf16>(values[2], values[3]))};
                if (8 * group < tile.rows)
                    store_whole(own, pairs);
            } else {
                const u32 pair = transposed(round_pair<bf16>(
                    gated(function, values[0], values[2]), gated(function, values[1], values[3])));
                if (8 * group < tile.rows)
                    *own = column < n ? pair : 0;
            }
        }
    }
};

#define TILE_DESTINATION                                                                           \
    tile_destination {                                                                             \
        bias, {ACTIVATION, alpha, limit}, n, capacity, target                                      \
    }

// f16 weights are rounded to bf16: x could leave the range of f16, and no weight leaves that of
// bf16.
template <class T>
vector<u32, 4> as_bf16(vector<u32, 4> pairs) {
    UNROLL
    for (int i = 0; i < 4 && is_same<T, f16>; i++)
        pairs[i] = round_pair<bf16>(f16::widen(u16(pairs[i])), f16::widen(u16(pairs[i] >> 16)));
    return pairs;
}

// How a warp stores gated sums as f8_e4m3, with the bits that norm/quantize_rows.cu would give.
#pragma once

#include "common/reduce.cuh"
#include "matmul/destination.cuh"

// Each of 4 lanes has a pair of bytes from each of 4 runs. Gives each the whole of one run.
inline vector<u32, 2> trade_pairs(vector<u32, 2> own) {
    const bool upper = threadIdx.x & 2, odd = threadIdx.x & 1;
    const u32 across = __shfl_xor_sync(ALL_LANES, upper ? own[0] : own[1], 2);
    const u32 low = upper ? across : own[0], high = upper ? own[1] : across;
    const u32 kept = __byte_perm(low, high, odd ? 0x7632 : 0x5410);
    const u32 got = __shfl_xor_sync(ALL_LANES, __byte_perm(low, high, odd ? 0x5410 : 0x7632), 1);
    return {__byte_perm(kept, got, odd ? 0x1054 : 0x5410),
            __byte_perm(kept, got, odd ? 0x3276 : 0x7632)};
}

// 16 rows by 8 × COUNT columns, all within n, which give a group of 128 outputs of each row.
template <class written, int COUNT>
void store_quantized(const destination &to, float stored_scale, const written &scales,
                     floats<4> (&sums)[COUNT], int first_row, int first_column) {
    static_assert(COUNT * 8 / 2 == SCALE_BLOCK);
    const int lane = threadIdx.x % WARP;
    UNROLL
    for (int lower = 0; lower < 2; lower++) {
        const int row = first_row + lane / 4 + 8 * lower;
        float values[COUNT], largest = 0;
        UNROLL
        for (int i = 0; i < COUNT; i++) {
            const int column = first_column + i / 2 * 16 + lane % 4 * 2 + i % 2;
            float gate = sums[i / 2 * 2][2 * lower + i % 2],
                  up = sums[i / 2 * 2 + 1][2 * lower + i % 2];
            values[i] =
                to.gated(finish(gate, to.bias, column, 0), finish(up, to.bias, column + 8, 0));
            largest = fmaxf(largest, fabsf(values[i]));
        }
        const float scale =
            TENSOR(STORED_SCALE)::present ? stored_scale : scale_for(max_over<4>(largest));
        const bool is_own = to.is_own(row, first_column);
        if constexpr (written::present)
            if (is_own && lane % 4 == 0)
                scales.row(to.batch, row).set(first_column / 2 / SCALE_BLOCK, scale);
        const float factor = 1 / scale;
        UNROLL
        for (int i = 0; i < COUNT; i += 8) {
            const vector<u32, 2> run =
                trade_pairs({narrow_four(values + i, factor), narrow_four(values + i + 4, factor)});
            if (is_own)
                store_whole((u32 *)to.out.row(to.batch, row)
                                .address(first_column / 2 + 4 * i + 8 * (lane % 4)),
                            run);
        }
    }
}

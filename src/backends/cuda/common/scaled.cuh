// A tensor of f8_e4m3 with its scales, as ops/scales.h lays them out. Its rows give floats, like
// any other's, so a kernel that knows nothing of scales is right.
#pragma once

#include "common/tensor.cuh"

constexpr int SCALE_BLOCK = 128;

// The scale of values of up to this size, and four of them times its inverse.
inline float scale_for(float largest) {
    return fmaxf(largest * (1 / f8_e4m3::LARGEST), 0x1p-126f);
}

inline u32 narrow_four(const float *values, float factor) {
    return f8_e4m3::narrow_pair(values[0] * factor, values[1] * factor) |
           u32(f8_e4m3::narrow_pair(values[2] * factor, values[3] * factor)) << 16;
}

// GROUPED: the scales vary along a row.
template <bool GROUPED>
struct scaled : f8_e4m3 {};

using scaled_f8_e4m3 = scaled<false>;
using grouped_f8_e4m3 = scaled<true>;

template <class T>
constexpr bool is_grouped = is_same<T, grouped_f8_e4m3>;

template <class T>
constexpr bool is_scaled = is_grouped<T> || is_same<T, scaled_f8_e4m3>;

template <bool GROUPED, bool ALIGNED>
struct tensor_row<scaled<GROUPED>, ALIGNED> {
    tensor_row<f8_e4m3, ALIGNED> values;
    const float *scales;
    i64 group_stride;

    const float *scale_at(i64 column) const {
        return GROUPED ? scales + (u64(column) / SCALE_BLOCK) * group_stride : scales;
    }

    float operator[](i64 column) const {
        return __fmul_rn(values[column], *scale_at(column));
    }

    template <int COUNT, bool ONCE = false, class index, class limit>
    floats<COUNT> load(index column, limit length) const {
        floats<COUNT> run = values.template load<COUNT, ONCE>(column, length);
        const float scale = *scale_at(column < length ? column : 0);
        UNROLL
        for (int i = 0; i < COUNT; i++)
            run[i] = __fmul_rn(run[i], scale);
        return run;
    }
};

// As `scaled_argument` in cuda.h.
template <bool GROUPED, bool ALIGNED>
struct tensor<scaled<GROUPED>, ALIGNED> {
    static constexpr bool present = true;

    tensor<f8_e4m3, ALIGNED> values;
    tensor<f32, false> scales;
    int row_shift;

    tensor_row<scaled<GROUPED>, ALIGNED> row(i64 batch, i64 row) const {
        return {values.row(batch, row), scales.row(batch, row >> row_shift).address(0),
                scales.column_stride};
    }
};

// The scale of a whole row of f8_e4m3; 1 for any other weights.
template <class T, bool ALIGNED>
float scale_of_row(const tensor<T, ALIGNED> &w, i64 batch, i64 row) {
    if constexpr (is_same<T, scaled_f8_e4m3>)
        return *w.row(batch, row).scale_at(0);
    else
        return 1;
}

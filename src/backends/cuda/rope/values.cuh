// What rope_store does to the values, which have a size of their own and are not rotated. A warp
// holds a head, and a lane every 32nd of its values.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

struct value_head {
    static constexpr int COUNT = ceil_div(VALUE_DIM, WARP);
    float values[COUNT] = {};

    template <class visitor>
    static void for_each(visitor visit) {
        UNROLL
        for (int i = 0; i < COUNT; i++) {
            const int column = i * WARP + threadIdx.x % WARP;
            if (VALUE_DIM % WARP == 0 || column < VALUE_DIM)
                visit(i, column);
        }
    }

    template <class row>
    void load(const row &from) {
        for_each([&](int i, int column) { values[i] = from[column]; });
    }

    template <class row>
    void store(const row &to, float factor, bool &overflowed) const {
        for_each([&](int i, int column) {
            to.set(column, scale_for_cache<VALUE_CACHE_TYPE>(values[i], factor, overflowed));
        });
    }

    void normalise(const value_head &weights, float eps) {
        float squares = 0;
        for_each([&](int i, int) { squares = fmaf(values[i], values[i], squares); });
        const float scale = rsqrtf(fmaf(sum_over<WARP>(squares), 1.0f / VALUE_DIM, eps));
        for_each([&](int i, int) { values[i] *= scale * weights.values[i]; });
    }
};

// Up to AT_ONCE of a row's `count` heads, from `first` on. It waits for the previous kernel.
template <int AT_ONCE, class source, class weight, class cache>
void move_values(source from, u32 row, weight norm, float eps, cache to, u32 slot, u32 first,
                 u32 count, float factor, bool &overflowed) {
    value_head weights, own[AT_ONCE];
    if (norm.present)
        weights.load(norm.row());
    wait_for_previous_kernel();
    UNROLL
    for (int i = 0; i < AT_ONCE; i++)
        if (i == 0 || first + i < count)
            own[i].load(from.row(row, first + i));
    UNROLL
    for (int i = 0; i < AT_ONCE; i++) {
        if (norm.present)
            own[i].normalise(weights, eps);
        if (i == 0 || first + i < count)
            own[i].store(to.row(slot, first + i), factor, overflowed);
    }
}

// What rope_store does to a head, which one warp holds. A lane takes every 32nd pair; past the
// rotated pairs, two neighbours. The order of the sum follows from HEAD_DIM alone. Angles are found
// as in rope.cu.
#pragma once

#include "common/pages.cuh"
#include "common/reduce.cuh"

#define ROPE_STORE_PARAMETERS                                                                      \
    TENSOR(KEYS)                                                                                   \
    keys, TENSOR(VALUES) values, TENSOR(POSITIONS) positions, TENSOR(KEY_CACHE) key_cache,         \
        TENSOR(VALUE_CACHE) value_cache, TENSOR(Q) q, TENSOR(Q_NORM) q_norm,                       \
        TENSOR(KEY_NORM) key_norm, TENSOR(FACTORS) factors, TENSOR(OUT) out,                       \
        TENSOR(VALUE_NORM) value_norm, PAGING_PARAMETERS u32 batches, u32 rows, u32 heads,         \
        u32 kv_heads, u32 capacity, int position, double first_turns, double log_step,             \
        double warp_step, float eps, float key_factor, float value_factor, int constants_settled,  \
        int *clamped

constexpr int ITEMS = ceil_div(HEAD_DIM, 2 * WARP);

// Where this lane's pair number `index` lies in a head.
struct item {
    int pair, columns[2];

    explicit item(int index) : pair(index * WARP + threadIdx.x % WARP) {
        const bool adjacent = INTERLEAVED || !is_rotated();
        columns[0] = adjacent ? 2 * pair : pair;
        columns[1] = columns[0] + (adjacent ? 1 : PAIRS);
    }

    bool is_rotated() const {
        return 2 * PAIRS == 2 * WARP * ITEMS || pair < PAIRS;
    }

    bool has(int half) const {
        return HEAD_DIM == 2 * WARP * ITEMS || columns[half] < HEAD_DIM;
    }
};

// A lane's share of a head.
struct head {
    float values[ITEMS][2] = {};

    template <class row>
    void load(const row &from) {
        UNROLL
        for (int i = 0; i < 2 * ITEMS; i++)
            if (item(i / 2).has(i % 2))
                values[i / 2][i % 2] = from[item(i / 2).columns[i % 2]];
    }

    template <class saturated_to, class row>
    void store(const row &to, float factor, bool &overflowed) const {
        UNROLL
        for (int i = 0; i < 2 * ITEMS; i++)
            if (item(i / 2).has(i % 2))
                to.set(item(i / 2).columns[i % 2],
                       scale_for_cache<saturated_to>(values[i / 2][i % 2], factor, overflowed));
    }

    void normalise(const head &weights, float eps) {
        float squares = 0;
        UNROLL
        for (int i = 0; i < 2 * ITEMS; i++)
            squares = fmaf(values[i / 2][i % 2], values[i / 2][i % 2], squares);
        scale_by_root(squares, weights, eps);
    }

    // `squares` is the sum of this lane's.
    void scale_by_root(float squares, const head &weights, float eps) {
        const float scale = rsqrtf(fmaf(sum_over<WARP>(squares), 1.0f / HEAD_DIM, eps));
        UNROLL
        for (int i = 0; i < 2 * ITEMS; i++)
            values[i / 2][i % 2] *= scale * weights.values[i / 2][i % 2];
    }

    // `turns` holds a cosine and a sine for each pair.
    void rotate(const head &turns) {
        UNROLL
        for (int i = 0; i < ITEMS; i++) {
            const float a = values[i][0], b = values[i][1];
            const float cosine = turns.values[i][0], sine = turns.values[i][1];
            if (item(i).is_rotated()) {
                values[i][0] = fmaf(a, cosine, -b * sine);
                values[i][1] = fmaf(a, sine, b * cosine);
            }
        }
    }
};

// Pair i turns `first_turns` × 2^(i × `log_step`) times from one position to the next.
struct frequencies {
    double first_turns, log_step, warp_step; // the last is the ratio between pairs a warp apart
    TENSOR(FACTORS) factors;

    head turns_at(i64 position) const {
        head result;
        double frequency = first_turns * exp2(log_step * item(0).pair);
        UNROLL
        for (int i = 0; i < ITEMS; i++, frequency *= warp_step) {
            double turns = frequency * position;
            if (factors.present && item(i).is_rotated())
                turns /= factors.row()[item(i).pair];
            sincospif(2 * float(turns - rint(turns)), &result.values[i][1], &result.values[i][0]);
        }
        return result;
    }
};

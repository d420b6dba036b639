// One row of the delta rule, for steps.cu and for its stage of a resident kernel. LANES lanes of a
// warp share 4 columns of a head's state.
#pragma once

#include "delta_net/heads.cuh"
#include "delta_net/taps.cuh"

#define DELTA_STEP_PARAMETERS                                                                      \
    SEQUENCE_PARAMETERS, TENSOR(QKV) qkv, TENSOR(CONV_WEIGHT) conv_weight,                         \
        TENSOR(CONV_STATE) conv_state, TENSOR(ALPHA) alpha, TENSOR(BETA) beta,                     \
        TENSOR(DECAY_SCALE) decay_scale, TENSOR(DECAY_BIAS) decay_bias, TENSOR(STATE) state,       \
        TENSOR(OUT) out, TENSOR(GATE) gate, TENSOR(NORM_WEIGHT) norm_weight, int key_heads,        \
        float q_scale, float norm_eps, int constants_settled

constexpr int WARPS = THREADS / WARP, QUADS = WARP / LANES, COLUMNS = WARPS * QUADS * 4;
constexpr int SLICES = ceil_div(VALUE_DIM, COLUMNS), RUNS = ceil_div(KEY_DIM, 4 * LANES);
constexpr int KEYS = RUNS * 4 * LANES;

// Over the lanes that share columns. Those that are neighbours in memory are neighbours in the
// warp.
inline float sum_over_keys(float value) {
    UNROLL
    for (int distance = WARP / 2; distance >= QUADS; distance /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// A thread's values of the state: runs of 4 keys, of 4 columns.
struct state_share {
    floats<4> values[RUNS][4];

    static int key(int run, int i = 0) {
        return (run * LANES + threadIdx.x % WARP / QUADS) * 4 + i;
    }

    template <class pool>
    void load(const pool &state, int slot, int head, int column) {
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++) {
            const int own = key(i / 4, i % 4);
            const bool is_there = slot != NO_SLOT && (KEYS == KEY_DIM || own < KEY_DIM);
            values[i / 4][i % 4] =
                state[slot].row(head, own).template load<4>(column, is_there ? VALUE_DIM : 0);
        }
    }

    template <class pool>
    void keep(const pool &state, int slot, int head, int column) const {
        if (slot == NO_SLOT)
            return;
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++)
            if (KEYS == KEY_DIM || key(i / 4, i % 4) < KEY_DIM)
                state[slot]
                    .row(head, key(i / 4, i % 4))
                    .store(column, VALUE_DIM, values[i / 4][i % 4]);
    }

    void update(float decay, const float *k, const floats<4> &deltas) {
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const floats<4> keys = (const floats<4> &)k[key(run)];
            UNROLL
            for (int i = 0; i < 16; i++) {
                float &value = values[run][i / 4][i % 4];
                value = fmaf(keys[i / 4], deltas[i % 4], decay * value);
            }
        }
    }
};

// Of q and k as they come, and the state as it was.
struct products {
    float qq = 0, kk = 0, qk = 0;
    floats<4> q_state = {}, k_state = {};

    products(const float *q, const float *k, const state_share &state) {
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            const floats<4> queries = (const floats<4> &)q[state.key(run)];
            const floats<4> keys = (const floats<4> &)k[state.key(run)];
            UNROLL
            for (int i = 0; i < 4; i++) {
                qq = fmaf(queries[i], queries[i], qq);
                kk = fmaf(keys[i], keys[i], kk);
                qk = fmaf(queries[i], keys[i], qk);
                UNROLL
                for (int j = 0; j < 4; j++) {
                    q_state[j] = fmaf(queries[i], state.values[run][i][j], q_state[j]);
                    k_state[j] = fmaf(keys[i], state.values[run][i][j], k_state[j]);
                }
            }
        }
        qq = sum_over_keys(qq);
        kk = sum_over_keys(kk);
        qk = sum_over_keys(qk);
        UNROLL
        for (int j = 0; j < 4; j++) {
            q_state[j] = sum_over_keys(q_state[j]);
            k_state[j] = sum_over_keys(k_state[j]);
        }
    }
};

// What a row makes of a thread's 4 columns, whose values of v are at `v`.
struct column_results {
    floats<4> deltas;
    float result = 0,
          square = 0; // the one that this lane finishes, and the sum of all four squares

    static int finished() {
        return threadIdx.x % WARP / QUADS % 4;
    }

    column_results() = default;

    column_results(const products &sums, const float *v, float decay, float rate, float q_scale) {
        const float of_k = rsqrtf(sums.kk + L2_EPS), of_q = q_scale * rsqrtf(sums.qq + L2_EPS);
        UNROLL
        for (int j = 0; j < 4; j++) {
            deltas[j] = rate * fmaf(-decay, of_k * sums.k_state[j], v[j]) * of_k;
            const float value = of_q * fmaf(sums.qk, deltas[j], decay * sums.q_state[j]);
            square = fmaf(value, value, square);
            result = j == finished() ? value : result;
        }
    }

    // `squares` has a sum for each warp of the head.
    float normed(const float (&squares)[SLICES * WARPS], float eps) const {
        float total = 0;
        UNROLL
        for (int i = 0; i < SLICES * WARPS; i++)
            total += squares[i];
        return result * rsqrtf(fmaf(total, 1.0f / VALUE_DIM, eps));
    }
};

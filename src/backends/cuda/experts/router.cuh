// How a warp chooses a row's experts, and weighs them.
//
// A lane holds the keys of HELD experts, as integers that order as the numbers do. The warp's
// maximum of those is one instruction, and each choice takes two: the best key, and then the lowest
// expert that has it.
#pragma once

#include "common/reduce.cuh"
#include "common/tensor.cuh"

struct router_arguments {
    TENSOR(LOGITS) logits;
    TENSOR(CHOICE_BIAS) choice_bias;
    TENSOR(SCALES) scales;
    int experts, used;
    float scale;
};

#define ROUTER_PARAMETERS                                                                          \
    TENSOR(LOGITS)                                                                                 \
    logits, TENSOR(CHOICE_BIAS) choice_bias, TENSOR(SCALES) scales, int experts, int used,         \
        float scale
#define ROUTER_ARGUMENTS                                                                           \
    router_arguments {                                                                             \
        logits, choice_bias, scales, experts, used, scale                                          \
    }

inline float sigmoid_of(float x) {
    return 1 / (1 + expf(-x));
}

// With −0 as 0 and a NaN first. Never 0, which marks an expert that is taken.
inline u32 sortable(float value) {
    const u32 size = __float_as_uint(value) & 0x7fffffff;
    return value < 0 ? 0x80000000 - size : 0x80000000 + size;
}

struct router {
    static constexpr bool IS_BIASED = TENSOR(CHOICE_BIAS)::present;
    const router_arguments &given;
    float own_logits[HELD];
    float best, total; // of a softmax

    // For a caller that fills in the logits.
    router(const router_arguments &given) : given(given) {}

    router(const router_arguments &given, i64 row) : given(given) {
        const auto logits = given.logits.row(0, row);
        UNROLL
        for (int i = 0; i < HELD; i++)
            own_logits[i] = expert_of(i) < given.experts ? logits[expert_of(i)] : -INFINITY;
    }

    static int expert_of(int held) {
        return held * WARP + threadIdx.x % WARP;
    }

    void sum_scores() {
        if constexpr (BY_SIGMOID)
            return;
        best = -INFINITY;
        total = 0;
        UNROLL
        for (int i = 0; i < HELD; i++)
            best = fmaxf(best, own_logits[i]);
        best = max_over<WARP>(best);
        UNROLL
        for (int i = 0; i < HELD; i++)
            total += expf(own_logits[i] - best);
        total = sum_over<WARP>(total);
    }

    float score(float logit) const {
        return BY_SIGMOID ? sigmoid_of(logit) : expf(logit - best) / total;
    }

    void make_keys(u32 (&keys)[HELD]) {
        if constexpr (IS_BIASED)
            sum_scores();
        UNROLL
        for (int i = 0; i < HELD; i++) {
            keys[i] = 0;
            if (expert_of(i) < given.experts)
                keys[i] = sortable(IS_BIASED ? score(own_logits[i]) +
                                                   given.choice_bias.row()[expert_of(i)]
                                             : own_logits[i]);
        }
    }

    // The expert of one rank, for a whole block. Its warps share the experts, and count for each
    // how many come before it, which is quicker than choosing one after another.
    int find(int rank, int warp) {
        constexpr int WARPS = THREADS / WARP, LANES_OF_WARP = ceil_div(WARP, WARPS);
        if constexpr (HELD == 1 || LANES_OF_WARP * HELD > 16)
            return __shfl_sync(ALL_LANES, choose(rank + 1), rank);
        __shared__ int found;
        u32 keys[HELD];
        make_keys(keys);
        UNROLL
        for (int turn = 0; turn < LANES_OF_WARP * HELD; turn++) {
            const int held = turn % HELD, lane = min(turn / HELD * WARPS + warp, WARP - 1);
            const u32 key = __shfl_sync(ALL_LANES, keys[held], lane);
            int before = 0;
            UNROLL
            for (int i = 0; i < HELD; i++) {
                const bool wins_tie = i == held ? threadIdx.x % WARP < lane : i < held;
                before += keys[i] > key || (keys[i] == key && wins_tie);
            }
            const bool is_own = threadIdx.x % WARP == turn / HELD * WARPS + warp;
            if (__reduce_add_sync(ALL_LANES, before) == rank && is_own)
                found = expert_of(held);
        }
        __syncthreads();
        return found;
    }

    // Lane s gets the expert of rank s, for the first `count` ranks, and the others get expert 0.
    int choose(int count) {
        u32 keys[HELD];
        make_keys(keys);
        int chosen = 0;
#pragma unroll 1
        for (int slot = 0; slot < count; slot++) {
            u32 key = keys[0], expert = expert_of(0);
            UNROLL
            for (int i = 1; i < HELD; i++) {
                expert = keys[i] > key ? expert_of(i) : expert;
                key = max(key, keys[i]);
            }
            const bool has_best = key == __reduce_max_sync(ALL_LANES, key);
            expert = __reduce_min_sync(ALL_LANES, has_best ? expert : ~0u);
            UNROLL
            for (int i = 0; i < HELD; i++)
                keys[i] = expert == expert_of(i) ? 0 : keys[i];
            chosen = slot == threadIdx.x % WARP ? expert : chosen;
        }
        return chosen;
    }

    // The weights of all that choose(used) gave, lane by lane.
    float weigh(int chosen, float logit) {
        if constexpr (!IS_BIASED)
            sum_scores();
        float weight = threadIdx.x % WARP < given.used ? score(logit) : 0;
        if constexpr (RENORMALIZE)
            weight /= sum_over<WARP>(weight) + 1e-20f;
        weight *= given.scale;
        return TENSOR(SCALES)::present ? weight * given.scales.row()[chosen] : weight;
    }
};

// The op's arguments, and what they ask of one row. The plan says whether a row MAY_DRAW_FROM_ALL
// the tokens, MAY_DRAW_AMONG_FEW, or MAY_KEEP_MANY, so that a kernel holds only the code that it
// can reach.
#pragma once

#include "sample/keys.cuh"

#define SAMPLE_PARAMETERS                                                                          \
    TENSOR(LOGITS)                                                                                 \
    logits, TENSOR(UNIFORM) uniform, TENSOR(TOKEN) token, TENSOR(IDS) ids,                         \
        TENSOR(PROBABILITIES) probabilities, TENSOR(SETTINGS) settings, TENSOR(SEEDS) seeds,       \
        TENSOR(POSITIONS) positions, TENSOR(NOT_FINITE) not_finite, TENSOR(LOGPROB) logprob,       \
        TENSOR(TOP_IDS) top_ids, TENSOR(TOP_LOGPROBS) top_logprobs, i64 batches, i64 vocab,        \
        i64 ranks, i64 top, i64 fields, i64 halves, i64 top_k, float temperature, float top_p,     \
        float min_p, float u, int *clamped

#define SAMPLE_CALL                                                                                \
    sample_call {                                                                                  \
        logits, uniform, token, ids, probabilities, settings, seeds, positions, not_finite,        \
            logprob, top_ids, top_logprobs, int(vocab), int(ranks), int(top), int(top_k),          \
            temperature, top_p, min_p, u, clamped                                                  \
    }

struct sample_call {
    TENSOR(LOGITS) logits;
    TENSOR(UNIFORM) uniform;
    TENSOR(TOKEN) token;
    TENSOR(IDS) ids;
    TENSOR(PROBABILITIES) probabilities;
    TENSOR(SETTINGS) settings;
    TENSOR(SEEDS) seeds;
    TENSOR(POSITIONS) positions;
    TENSOR(NOT_FINITE) not_finite;
    TENSOR(LOGPROB) logprob;
    TENSOR(TOP_IDS) top_ids;
    TENSOR(TOP_LOGPROBS) top_logprobs;
    int vocab, ranks, top, top_k;
    float temperature, top_p, min_p, u;
    int *clamped;

    logit_row row(i64 batch) const {
        return {logits.row(0, batch), vocab};
    }
};

constexpr bool HAS_LOGPROBS = TENSOR(LOGPROB)::present || TENSOR(TOP_LOGPROBS)::present;

// As random_at and random_uniform in base/hash.h.
inline float uniform_at(u64 seed, u64 position) {
    u64 bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return float(u32(bits >> 40)) * 0x1p-24f;
}

struct request {
    i64 batch;
    float temperature, top_p, min_p, u;
    int top_k;
    int wanted; // ranks, for `ids` and for a draw among the few
    int needed; // with those for the top log-probabilities
    bool is_padding;

    // Everything is loaded before anything is looked at, so that there is one wait for memory.
    request(const sample_call &call, i64 batch)
        : batch(batch), temperature(call.temperature), top_p(call.top_p), min_p(call.min_p),
          u(call.u), top_k(call.top_k) {
        const int position = call.positions.present ? int(call.positions.row()[batch]) : 0;
        float own[4] = {};
        UNROLL
        for (int i = 0; i < 4 && call.settings.present; i++)
            own[i] = call.settings.row(0, batch)[i];
        if (call.uniform.present)
            u = call.uniform.row()[batch];
        if (call.seeds.present) {
            const auto halves = call.seeds.row(0, batch);
            u = uniform_at(u64(u32(halves[1])) << 32 | u32(halves[0]), position);
        }
        is_padding = position < 0;
        if (call.uniform.present && !is_padding)
            u = clamp_and_flag<float>(u, 0, 1, call.clamped);
        if (call.settings.present && !is_padding) {
            temperature = clamp_and_flag<float>(own[0], 0, LARGEST_FLOAT, call.clamped);
            temperature = temperature < 0x1p-126f ? 0 : temperature;
            top_k = clamp_and_flag<float>(own[1], 0, 0x1p24f, call.clamped);
            top_p = clamp_and_flag<float>(own[2], 0, 1, call.clamped);
            min_p = clamp_and_flag<float>(own[3], 0, 1, call.clamped);
        }
        top_k = top_k > THREADS && top_k >= call.vocab ? 0 : top_k;
        wanted = !keeps_few() ? call.ranks : temperature > 0 ? top_k : min(call.ranks, top_k);
        needed = min(max(wanted, call.top), call.vocab);
    }

    bool keeps_few() const {
        return top_k > 0 && top_k <= THREADS;
    }

    // Too many to sort: the draw is as with top-k off, from a smaller total.
    bool keeps_many() const {
        return MAY_KEEP_MANY && top_k > THREADS;
    }

    bool is_from_all() const {
        return MAY_DRAW_FROM_ALL && (!MAY_DRAW_AMONG_FEW || (!keeps_few() && temperature > 0));
    }

    // For a large top-k, one block would take long to read its groups again.
    bool is_gathered() const {
        return GATHERS_FROM > 0 && needed >= GATHERS_FROM && !is_from_all();
    }

    bool has_top_p() const {
        return top_p > 0 && top_p < 1;
    }
};

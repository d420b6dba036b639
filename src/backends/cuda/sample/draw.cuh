// Drawing a token by one block of 1,024 threads, and writing the op's results.
#pragma once

#include "sample/ranking.cuh"

#define SAMPLE_PARAMETERS                                                                          \
    TENSOR(LOGITS)                                                                                 \
    logits, TENSOR(UNIFORM) uniform, TENSOR(TOKEN) token, TENSOR(IDS) ids,                         \
        TENSOR(PROBABILITIES) probabilities, i64 batches, i64 vocab, i64 ranks, i64 top_k,         \
        float temperature, float top_p, float min_p, float u, int needed, int *clamped

// What a draw found: the token, and for this thread's rank, its probability.
struct draw {
    u64 token;
    float probability;
};

// Among the sorted `keys`, of which this thread has rank threadIdx.x in `own`; 0 past the last.
inline draw draw_among(const u64 *keys, u64 own, const weighing &weigh, float top_p, float u) {
    __shared__ u64 sums[THREADS];
    const float weight = weigh.weight(own);
    const u64 amount = weigh.fixed(own), sum = sums[threadIdx.x] = running_sum(amount);
    __syncthreads();
    const bool in_top_p =
        top_p == 0 || top_p == 1 || sum - amount < weigh.share_of(sums[THREADS - 1], top_p);
    const bool is_kept = own != 0 && in_top_p && weight >= weigh.min_p;
    const u64 total = sums[max(__syncthreads_count(is_kept), 1) - 1];
    const int rank = __syncthreads_count(sum < weigh.share_of(total, u));
    return {total ? keys[rank] : 0, is_kept ? weight / (float(total) / weigh.one) : 0};
}

// With top-k off. cut_at(target) finds where the weights reach a target, from the best key down.
template <class function>
draw draw_from_all(totals sums, function cut_at, u64 own, const weighing &weigh, float top_p,
                   float u) {
    if (sums.all == 0)
        return {};
    const cut kept =
        top_p > 0 && top_p < 1 ? cut_at(weigh.share_of(sums.all, top_p)) : cut{1, sums.all};
    const u64 total = min(kept.sum, sums.heavy); // both cuts keep the best so many
    const bool is_kept = own >= kept.key && weigh.weight(own) >= weigh.min_p;
    return {cut_at(weigh.share_of(total, u)).key,
            is_kept ? weigh.weight(own) / (float(total) / weigh.one) : 0};
}

inline float uniform_of(TENSOR(UNIFORM) uniform, float u, int *clamped) {
    return uniform.present ? clamp_and_flag<float>(uniform.row()[blockIdx.x], 0, 1, clamped) : u;
}

inline void write_results(const draw &result, u64 own, TENSOR(TOKEN) token, TENSOR(IDS) ids,
                          TENSOR(PROBABILITIES) probabilities, int ranks, int *clamped) {
    if (threadIdx.x == 0) {
        token.row().set(blockIdx.x, result.token ? id_of(result.token) : 0);
        if (!result.token)
            *clamped = 1;
    }
    if (ids.present && threadIdx.x < ranks)
        ids.row(0, blockIdx.x).set(threadIdx.x, own ? id_of(own) : -1);
    if (probabilities.present && threadIdx.x < ranks)
        probabilities.row(0, blockIdx.x).set(threadIdx.x, result.probability);
}

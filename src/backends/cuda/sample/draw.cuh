// Drawing a token by one block of 1,024 threads, and writing the op's results.
#pragma once

#include "sample/ranking.cuh"
#include "sample/request.cuh"
#include "sample/weighing.cuh"

// What a draw found: the token, and for this thread's rank, its probability.
struct draw {
    u64 token;
    float probability;
};

// Among up to 64 sorted keys. A lane takes two of them, so there is no barrier to wait at.
inline draw draw_in_warp(const u64 *keys, int count, const weighing &weigh, const request &asked) {
    const int lane = threadIdx.x % WARP;
    float weights[2];
    u64 amounts[2], sums[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        weights[i] = weigh.weight(lane + i * WARP < count ? keys[lane + i * WARP] : 0);
        amounts[i] = weigh.in_fixed_point(weights[i]);
        sums[i] = running_sum_in_warp(amounts[i]);
    }
    sums[1] += __shfl_sync(ALL_LANES, sums[0], WARP - 1);
    const u64 all = __shfl_sync(ALL_LANES, sums[1], WARP - 1);
    const u64 cut = asked.has_top_p() ? weigh.share_of(all, asked.top_p) : ~u64(0);
    auto count_where = [](bool first, bool second) {
        return __popc(__ballot_sync(ALL_LANES, first)) + __popc(__ballot_sync(ALL_LANES, second));
    };
    auto is_kept = [&](int i) {
        return lane + i * WARP < count && sums[i] - amounts[i] < cut && weights[i] >= weigh.min_p;
    };
    const int kept = count_where(is_kept(0), is_kept(1));
    const u64 total =
        __shfl_sync(ALL_LANES, kept > WARP ? sums[1] : sums[0], max(kept - 1, 0) % WARP);
    const u64 target = weigh.share_of(total, asked.u);
    const int rank = count_where(sums[0] < target, sums[1] < target);
    const float weight = threadIdx.x >= kept ? 0 : threadIdx.x < WARP ? weights[0] : weights[1];
    return {total ? keys[rank] : 0, total ? weight / (float(total) / weigh.one) : 0};
}

// Among the first `count` of the sorted keys. Only thread 0 is sure to get the token.
inline draw draw_among(const u64 *keys, int count, const weighing &weigh, const request &asked) {
    __shared__ u64 sums[THREADS];
    count = min(count, asked.wanted);
    if (count <= 2 * WARP)
        return threadIdx.x < 2 * WARP ? draw_in_warp(keys, count, weigh, asked) : draw{0, 0};
    const u64 own = threadIdx.x < count ? keys[threadIdx.x] : 0;
    const float weight = weigh.weight(own);
    const u64 amount = weigh.fixed(own), sum = sums[threadIdx.x] = running_sum(amount);
    __syncthreads();
    const bool in_top_p =
        !asked.has_top_p() || sum - amount < weigh.share_of(sums[THREADS - 1], asked.top_p);
    const bool is_kept = own != 0 && in_top_p && weight >= weigh.min_p;
    const u64 total = sums[max(__syncthreads_count(is_kept), 1) - 1];
    const int rank = __syncthreads_count(sum < weigh.share_of(total, asked.u));
    return {total ? keys[rank] : 0, is_kept ? weight / (float(total) / weigh.one) : 0};
}

// The weight of the best `count` of some tokens, or of all if there are fewer.
template <class tokens>
u64 weight_of_best(const tokens &among, int count, const weighing &weigh, key_bits known = {}) {
    const u64 least = find_cut<true>(
                          among, count, [](u64) { return u64(1); }, known)
                          .key;
    u64 sum = 0;
    among.for_each(threadIdx.x, THREADS,
                   [&](u64 key) { sum += key >= least ? weigh.fixed(key) : 0; });
    return sum_over_block(sum);
}

// With top-k off, or with `sums.all` of only the best k. cut_at(target) finds where the weights
// reach a target, from the best key down.
template <class function>
draw draw_from_all(totals sums, function cut_at, u64 own, const weighing &weigh,
                   const request &asked) {
    if (sums.all == 0)
        return {};
    cut kept, found = {1, sums.all};
    u64 total;
#pragma unroll 1
    for (int is_draw = !asked.has_top_p(); is_draw < 2; is_draw++) { // one copy of the search
        kept = found;
        total = is_draw ? min(kept.sum, sums.heavy) : kept.sum; // all cuts keep the best so many
        found = cut_at(weigh.share_of(total, is_draw ? asked.u : asked.top_p));
    }
    const bool is_kept = own >= kept.key && weigh.weight(own) >= weigh.min_p;
    return {found.key, is_kept ? weigh.weight(own) / (float(total) / weigh.one) : 0};
}

// Likewise, from the sums of the weights in bins. `counts` are of the tokens in this thread's two,
// if the row keeps many. tokens_in(bin) gives something to search.
template <class function>
draw draw_from_bins(totals sums, const running_bins &bins, uint2 counts, function tokens_in,
                    u64 own, const weighing &weigh, const request &asked) {
    if (asked.keeps_many()) {
        const crossing last = running_bins(counts.x, counts.y).find(asked.top_k);
        if (last.within) {
            const auto tokens = tokens_in(last.bin);
            sums.all = bins.before(last.bin) +
                       weight_of_best(tokens, asked.top_k - last.before, weigh, bits_of(tokens));
        }
    }
    auto cut_at = [&](u64 target) {
        const crossing found = bins.find(target);
        const auto tokens = tokens_in(found.bin);
        const cut inner = find_cut<false>(
            tokens, target - found.before, [&](u64 key) { return weigh.fixed(key); },
            bits_of(tokens));
        return cut{inner.key, found.before + inner.sum};
    };
    return draw_from_all(sums, cut_at, own, weigh, asked);
}

// What is known of a row apart from its draw.
struct row_facts {
    u64 own;        // the key at rank threadIdx.x, if the request needs it; or else 0
    u64 untempered; // the total, if there are log-probabilities
    bool has_nan_or_infinity;
};

inline void write_results(const sample_call &call, const request &asked, const weighing &weigh,
                          const draw &result, const row_facts &facts) {
    const int rank = threadIdx.x;
    auto logprob_of = [&](u64 key) {
        const float log_total = logf(float(facts.untempered) / weigh.one);
        return key ? logit_of(key) - logit_of(weigh.best) - log_total : -INFINITY;
    };
    if (rank == 0) {
        const bool is_empty = !result.token && !asked.is_padding;
        call.token.row().set(asked.batch, result.token ? id_of(result.token) : 0);
        if (call.not_finite.present)
            call.not_finite.row().set(asked.batch, int(is_empty || facts.has_nan_or_infinity));
        else if (is_empty)
            *call.clamped = 1;
        if (call.logprob.present)
            call.logprob.row().set(asked.batch, logprob_of(result.token));
    }
    if (call.ids.present && rank < call.ranks)
        call.ids.row(0, asked.batch)
            .set(rank, facts.own && rank < asked.wanted ? id_of(facts.own) : -1);
    if (call.probabilities.present && rank < call.ranks)
        call.probabilities.row(0, asked.batch).set(rank, result.probability);
    if (call.top_ids.present && rank < call.top)
        call.top_ids.row(0, asked.batch).set(rank, facts.own ? id_of(facts.own) : -1);
    if (call.top_logprobs.present && rank < call.top)
        call.top_logprobs.row(0, asked.batch).set(rank, logprob_of(facts.own));
}

inline void write_padding(const sample_call &call, const request &asked) {
    write_results(call, asked, weighing(0, 0, 0, 1), draw{0, 0}, row_facts{0, 0, false});
}

// One block for each of many rows, which it reads once if it can.
//
// That read finds the groups' maxima, which settle a draw among the best k (threshold.cuh). With
// top-k off it also estimates the total weight. A model's weight is mostly in its best few tokens,
// and if the draw falls on the same one of them at both ends of the estimate's error, it is done.
//
// Otherwise a second read, from the end since that is still in L2, sums the exact weights in bins.
// It leaves CODE_BITS of each token's bin in shared memory, so that the bin of a cut or a draw can
// be listed with few more loads. Takes up to 2^20 tokens, whose codes must fit.
#include "sample/draw.cuh"
#include "sample/threshold.cuh"

// Calls visit(runs, id) with DEPTH of this thread's runs at a time, which lie STRIDE apart.
constexpr int STRIDE = 4 * THREADS;

template <int DEPTH, bool BACKWARDS, class visitor>
void sweep(const logit_row &row, visitor visit) {
    const int turns = ceil_div(row.vocab, DEPTH * STRIDE);
#pragma unroll 1
    for (int turn = 0; turn < turns; turn++) {
        const int first = (BACKWARDS ? turns - 1 - turn : turn) * DEPTH * STRIDE;
        const int id = first + 4 * threadIdx.x;
        floats<4> runs[DEPTH];
        if (first + DEPTH * STRIDE <= row.vocab) { // with bounds, each load may wait for the last
            UNROLL
            for (int i = 0; i < DEPTH; i++)
                runs[i] = row.logits.load<4>(id + i * STRIDE, endless());
        } else {
            UNROLL
            for (int i = 0; i < DEPTH; i++)
                runs[i] = row.run_at(id + i * STRIDE);
        }
        visit(runs, id);
    }
}

// ---- The first read ----

constexpr float ESTIMATE_ERROR = 0x1p-13f; // several times the worst of 32 turns

// A thread's runs belong to groups threadIdx.x and THREADS + threadIdx.x by turns.
struct survey {
    float maxima[2] = {-INFINITY, -INFINITY};
    int places[2];                           // of the runs that have them
    float most = -LARGEST_FLOAT, weight = 0; // of all its tokens, if `most` weighed 1
    bool is_spoilt = false;

    survey(const logit_row &row, const request &asked) : places{row.vocab, row.vocab} {
        constexpr int DEPTH = 8;
        const float sharpness = sharpness_at(asked.temperature);
        sweep<DEPTH, false>(row, [&](const floats<4>(&runs)[DEPTH], int id) {
            UNROLL
            for (int i = 0; i < DEPTH; i++) {
                const floats<4> &run = runs[i];
                const float of_run =
                    clamped_logit(fmaxf(fmaxf(run[0], run[1]), fmaxf(run[2], run[3])));
                if (of_run > maxima[i % 2]) {
                    maxima[i % 2] = of_run;
                    places[i % 2] = id + i * STRIDE;
                }
                is_spoilt |= has_nan_or_infinity(run);
            }
            if (!asked.is_from_all())
                return;
            const float earlier = most;
            most = fmaxf(most, fmaxf(maxima[0], maxima[1]));
            float sum = 0;
            UNROLL
            for (int i = 0; i < 4 * DEPTH; i++)
                sum += quick_exp2((runs[i / 4][i % 4] - most) * sharpness);
            weight = weight * quick_exp2((earlier - most) * sharpness) + sum;
        });
    }

    // `room` is for as many keys as there are groups.
    own_maxima hand_round(const logit_row &row, u64 *room) const {
        const floats<4> runs[2] = {row.run_at(places[0]), row.run_at(places[1])};
        UNROLL
        for (int i = 0; i < 2; i++)
            room[place_of(threadIdx.x + i * THREADS)] = best_key_of(runs[i], places[i]);
        __syncthreads();
        const own_maxima own(room);
        __syncthreads();
        return own;
    }

    // Of a row that is not spoilt.
    float total_weight(const weighing &weigh) const {
        return sum_over<THREADS>(weight *
                                 quick_exp2((most - logit_of(weigh.best)) * weigh.sharpness));
    }
};

constexpr int HOPEFULS = 64, SWEEPS_FROM = 400; // ranks

// The rank that is drawn, if that is sure to be one of the sorted `count`; or else `count`. A
// larger total can only move the cut and the draw to later ranks.
inline int settle_among_best(u64 own, int count, float estimate, const weighing &weigh,
                             const request &asked) {
    const u64 amount = weigh.fixed(own), sum = running_sum(amount);
    const bool is_heavy = own != 0 && weigh.weight(own) >= weigh.min_p;
    int ranks[2];
    UNROLL
    for (int is_high = 0; is_high < 2; is_high++) {
        const u64 all =
            weigh.in_fixed_point(estimate * (is_high ? 1 + ESTIMATE_ERROR : 1 - ESTIMATE_ERROR));
        const bool is_kept =
            is_heavy && (!asked.has_top_p() || sum - amount < weigh.share_of(all, asked.top_p));
        const u64 listed = max_over_block(is_kept ? sum : 0);
        const bool is_cut_here = __syncthreads_count(is_kept) < count;
        const bool may_be_cut_next = asked.has_top_p() || weigh.min_p > 0;
        const u64 total = is_cut_here || (may_be_cut_next && !is_high) ? listed : all;
        ranks[is_high] = __syncthreads_count(own != 0 && sum < weigh.share_of(total, asked.u));
    }
    return ranks[0] == ranks[1] ? ranks[0] : count;
}

// As rank_by_threshold, for so many ranks that reading all the row is faster than picking out
// groups.
inline int rank_by_sweep(const logit_row &row, const own_maxima &maxima, int needed,
                         key_list<ROOM> &best) {
    constexpr int DEPTH = 4;
    const u64 threshold = find_threshold(maxima, needed, best);
    __syncthreads(); // until all have read it from the list
    sweep<DEPTH, true>(row, [&](const floats<4>(&runs)[DEPTH], int id) {
        list_reaching(runs, id, STRIDE, threshold, best);
    });
    return rank_listed(row, needed, best);
}

// ---- The second read ----

// The low bits of the bins of a run's tokens.
using run_code = CODE_WORD;
constexpr int CODE_BITS = 2 * sizeof(run_code);
constexpr u32 CODE_MASK = (1 << CODE_BITS) - 1, CODE_ONES = run_code(~0u) / CODE_MASK;

extern __shared__ run_code codes[];

// Tokens that are lighter than an equal share of what must lie beyond the cut cannot be needed to
// reach it. `least_total` is at most the total weight.
inline int last_bin_needed(float least_total, int vocab, const request &asked) {
    const float beyond = 1 - (asked.has_top_p() ? asked.top_p : asked.u);
    return bin_of(log2f(beyond * least_total / vocab) - 1.1f); // fixed point may double a weight
}

// With `counts`, it also counts each bin's tokens there.
inline totals weigh_into_bins(const logit_row &row, const weighing &weigh, int last_bin,
                              u32 *counts) {
    constexpr int DEPTH = 4;
    bin_sums &bins = common_bins();
    __syncthreads();
    bins.clear();
    if (counts)
        counts[2 * threadIdx.x] = counts[2 * threadIdx.x + 1] = 0;
    __syncthreads();
    const int waste = BINS + threadIdx.x % WARP; // costs less than a branch
    u64 all = 0, light = 0;
    sweep<DEPTH, true>(row, [&](const floats<4>(&runs)[DEPTH], int id) {
        UNROLL
        for (int run = 0; run < DEPTH; run++) {
            u32 code = 0;
            u64 amounts[4];
            int places[4];
            UNROLL
            for (int i = 0; i < 4; i++) {
                const float exponent = weigh.exponent_of(runs[run][i]);
                const float weight = quick_exp2(exponent);
                const int bin = bin_of(exponent);
                amounts[i] = weigh.in_fixed_point(weight);
                places[i] = bin <= last_bin && exponent > LEAST_EXPONENT ? bin : waste;
                all += amounts[i];
                light += weight < weigh.min_p ? amounts[i] : 0;
                code |= (bin & CODE_MASK) << i * CODE_BITS;
            }
            bins.add_four(places, amounts);
            if (counts) {
                UNROLL
                for (int i = 0; i < 4; i++)
                    atomicAdd(&counts[places[i]], 1);
            }
            if (id + run * STRIDE < row.vocab)
                codes[u32(id) / 4 + run * THREADS] = code;
        }
    });
    all = sum_over_block(all);
    return {all, all - sum_over_block(light)};
}

// The tokens of a bin, found by their codes.
template <class visitor>
void for_each_in_bin(const logit_row &row, const weighing &weigh, int bin, visitor visit) {
#pragma unroll 1
    for (int first = 4 * threadIdx.x; first < row.vocab; first += 32 * STRIDE) {
        u32 suspects = 0; // found first, so that a warp waits for memory only a few times
#pragma unroll 4
        for (int i = 0; i < 32 && first + i * STRIDE < row.vocab; i++) {
            const u32 differences = codes[first / 4 + i * THREADS] ^ (bin & CODE_MASK) * CODE_ONES;
            const u32 zeros =
                (differences - CODE_ONES) & ~differences & CODE_ONES << (CODE_BITS - 1);
            suspects |= u32(zeros != 0) << i;
        }
        for (; suspects; suspects &= suspects - 1) {
            const int id = first + (__ffs(suspects) - 1) * STRIDE;
            floats<4> run = row.run_at(id);
#pragma unroll 1
            for (int i = 0; i < 4; i++, run = {run[1], run[2], run[3], 0}) {
                const float exponent = weigh.exponent_of(run[0]);
                if (bin_of(exponent) == bin && exponent > LEAST_EXPONENT)
                    visit(key_of(run[0], id + i));
            }
        }
    }
}

// The same, for a search of several passes: they are listed once, if there is room.
struct bin_tokens {
    const logit_row &row;
    const weighing &weigh;
    int bin;
    key_list<ROOM> &list;

    bin_tokens(const logit_row &row, const weighing &weigh, int bin, key_list<ROOM> &list)
        : row(row), weigh(weigh), bin(bin), list(list) {
        list.clear();
        for_each_in_bin(row, weigh, bin, [&](u64 key) { list.add(key); });
        __syncthreads();
    }

    template <class visitor>
    void for_each(int first, int stride, visitor visit) const {
        if (list.count > ROOM)
            return for_each_in_bin(row, weigh, bin, visit);
#pragma unroll 1
        for (int i = first; i < list.count; i += stride)
            visit(list.keys[i]);
    }
};

inline draw draw_by_bins(const logit_row &row, u64 own, float least_total, const weighing &weigh,
                         const request &asked, key_list<ROOM> &list) {
    u32 *counts = asked.keeps_many() ? (u32 *)list.keys : nullptr;
    const int last_bin = counts ? BINS : last_bin_needed(least_total, row.vocab, asked);
    const totals sums = weigh_into_bins(row, weigh, last_bin, counts);
    const int pair = 2 * threadIdx.x;
    const uint2 own_counts = counts ? *(uint2 *)&counts[pair] : uint2{};
    const running_bins bins(common_bins()[pair], common_bins()[pair + 1]);
    auto tokens_in = [&](int bin) { return bin_tokens(row, weigh, bin, list); };
    return draw_from_bins(sums, bins, own_counts, tokens_in, own, weigh, asked);
}

KERNEL sample_rows(SAMPLE_PARAMETERS) {
    __shared__ key_list<ROOM> best;
    const sample_call call = SAMPLE_CALL;
    const logit_row row = call.row(blockIdx.x);
    wait_for_previous_kernel();
    const request asked(call, blockIdx.x);
    if (asked.is_padding)
        return write_padding(call, asked);

    const survey seen(row, asked);
    const own_maxima maxima = seen.hand_round(row, best.keys);
    const weighing weigh(max_over_block(maxima.best()), asked.temperature, asked.min_p, vocab);
    row_facts facts = {0, 0, __syncthreads_or(seen.is_spoilt) != 0};
    const bool has_estimate = asked.is_from_all() && weigh.best && !facts.has_nan_or_infinity;
    const float estimate = has_estimate ? seen.total_weight(weigh) : 1;
    const bool is_hopeful = has_estimate && !probabilities.present && !asked.keeps_many() &&
                            (estimate < 2 * HOPEFULS || asked.min_p > 0);

    const int needed = max(asked.needed, is_hopeful ? HOPEFULS : 1);
    const int count = needed >= SWEEPS_FROM ? rank_by_sweep(row, maxima, needed, best)
                                            : rank_by_threshold(row, maxima, needed, best);
    facts.own = threadIdx.x < count ? best.keys[threadIdx.x] : 0;
    draw result = {0, 0};
    if (!asked.is_from_all()) {
        result = draw_among(best.keys, count, weigh, asked);
    } else if (weigh.best) {
        const int rank =
            is_hopeful ? settle_among_best(facts.own, count, estimate, weigh, asked) : count;
        result = rank < count ? draw{best.keys[rank], 0}
                              : draw_by_bins(row, facts.own, estimate * (1 - ESTIMATE_ERROR), weigh,
                                             asked, best);
    }
    if (HAS_LOGPROBS) {
        sweep<8, true>(row, [&](const floats<4>(&runs)[8], int) {
            UNROLL
            for (int i = 0; i < 8; i++)
                facts.untempered += weigh.untempered(runs[i]);
        });
        facts.untempered = sum_over_block(facts.untempered);
    }
    write_results(call, asked, weigh, result, facts);
}

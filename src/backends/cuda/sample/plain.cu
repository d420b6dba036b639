// One block for each row, which searches the whole vocabulary by radix, and never sorts more than
// the best 1,024. With top-k off, the top-p cut and the draw are two more such searches, by weight.
// Takes any valid call.
#include "sample/draw.cuh"

inline draw draw_from_row(const logit_row &row, u64 own, const weighing &weigh,
                          const request &asked) {
    totals sums = {};
    row.for_each(threadIdx.x, THREADS, [&](u64 key) {
        sums.all += weigh.fixed(key);
        sums.heavy += weigh.weight(key) >= weigh.min_p ? weigh.fixed(key) : 0;
    });
    auto cut_at = [&](u64 target) {
        return find_cut<false>(row, target, [&](u64 key) { return weigh.fixed(key); });
    };
    sums.all =
        asked.keeps_many() ? weight_of_best(row, asked.top_k, weigh) : sum_over_block(sums.all);
    return draw_from_all({sums.all, sum_over_block(sums.heavy)}, cut_at, own, weigh, asked);
}

KERNEL sample_plain(SAMPLE_PARAMETERS) {
    __shared__ key_list<THREADS> best;
    const sample_call call = SAMPLE_CALL;
    const logit_row row = call.row(blockIdx.x);
    start_next_kernel();
    wait_for_previous_kernel();
    const request asked(call, blockIdx.x);
    if (asked.is_padding)
        return write_padding(call, asked);

    collect_best(row, asked.needed, best);
    const int count = best.count;
    best.sort(count);
    const weighing weigh(count ? best.keys[0] : 0, asked.temperature, asked.min_p, vocab);
    row_facts facts = {threadIdx.x < count ? best.keys[threadIdx.x] : 0, 0, false};
    if (HAS_LOGPROBS || not_finite.present) {
        for (int id = 4 * threadIdx.x; id < vocab; id += 4 * THREADS) {
            const floats<4> run = row.run_at(id);
            facts.untempered += weigh.untempered(run);
            facts.has_nan_or_infinity |= has_nan_or_infinity(run);
        }
        facts.untempered = sum_over_block(facts.untempered);
        facts.has_nan_or_infinity = __syncthreads_or(facts.has_nan_or_infinity);
    }
    const draw result = asked.is_from_all() ? draw_from_row(row, facts.own, weigh, asked)
                                            : draw_among(best.keys, count, weigh, asked);
    write_results(call, asked, weigh, result, facts);
}

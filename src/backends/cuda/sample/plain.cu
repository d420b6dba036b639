// One block for each row, which searches the whole vocabulary by radix, and never sorts more than
// the best 1,024. With top-k off, the top-p cut and the draw are two more such searches, by weight.
// Takes any valid call.
#include "sample/ranking.cuh"

inline draw draw_from_all(const logit_row &row, u64 own, const weighing &weigh, float top_p,
                          float u) {
    auto measure = [&](u64 key) { return weigh.fixed(key); };
    u64 all = 0, heavy = 0;
    row.for_each(threadIdx.x, THREADS, [&](u64 key) {
        all += weigh.fixed(key);
        heavy += weigh.weight(key) >= weigh.min_p ? weigh.fixed(key) : 0;
    });
    cut kept = {1, sum_over<THREADS>(all)};
    if (kept.sum == 0)
        return {};
    if (top_p > 0 && top_p < 1)
        kept = find_cut<false>(row, weigh.share_of(kept.sum, top_p), measure);
    const u64 total = min(kept.sum, sum_over<THREADS>(heavy)); // both cuts keep the best so many
    const bool is_kept = own >= kept.key && weigh.weight(own) >= weigh.min_p;
    return {find_cut<false>(row, weigh.share_of(total, u), measure).key,
            is_kept ? weigh.weight(own) / (float(total) / weigh.one) : 0};
}

KERNEL sample_plain(SAMPLE_PARAMETERS) {
    __shared__ key_list<THREADS> best;
    const logit_row row = {logits.row(0, blockIdx.x), int(vocab)};
    start_next_kernel();
    wait_for_previous_kernel();
    u = uniform_of(uniform, u, clamped);

    collect_best(row, needed, best);
    const int count = best.count;
    best.sort(count);
    const u64 own = threadIdx.x < count ? best.keys[threadIdx.x] : 0;
    const weighing weigh(count ? best.keys[0] : 0, temperature, min_p, vocab);
    const draw result = top_k == 0 && temperature > 0 ? draw_from_all(row, own, weigh, top_p, u)
                                                      : draw_among(best.keys, own, weigh, top_p, u);
    write_results(result, own, token, ids, probabilities, ranks, clamped);
}

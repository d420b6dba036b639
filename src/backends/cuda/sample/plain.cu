// One block for each row, which searches the whole vocabulary by radix, and never sorts more than
// the best 1,024. With top-k off, the top-p cut and the draw are two more such searches, by weight.
// Takes any valid call.
#include "sample/draw.cuh"

inline draw draw_from_row(const logit_row &row, u64 own, const weighing &weigh, float top_p,
                          float u) {
    totals sums = {};
    row.for_each(threadIdx.x, THREADS, [&](u64 key) {
        sums.all += weigh.fixed(key);
        sums.heavy += weigh.weight(key) >= weigh.min_p ? weigh.fixed(key) : 0;
    });
    auto cut_at = [&](u64 target) {
        return find_cut<false>(row, target, [&](u64 key) { return weigh.fixed(key); });
    };
    return draw_from_all({sum_over<THREADS>(sums.all), sum_over<THREADS>(sums.heavy)}, cut_at, own,
                         weigh, top_p, u);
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
    const draw result = top_k == 0 && temperature > 0 ? draw_from_row(row, own, weigh, top_p, u)
                                                      : draw_among(best.keys, own, weigh, top_p, u);
    write_results(result, own, token, ids, probabilities, ranks, clamped);
}

// The second kernel of `threshold`: one block ranks the best k tokens, and draws among them.
#include "sample/draw.cuh"
#include "sample/threshold.cuh"

KERNEL sample_threshold(SAMPLE_PARAMETERS, const u64 *maxima) {
    __shared__ key_list<ROOM> best;
    const logit_row row = {logits.row(0, blockIdx.x), int(vocab)};
    start_next_kernel();
    wait_for_previous_kernel();
    const own_maxima own_best(maxima, blockIdx.x);
    u = uniform_of(uniform, u, clamped);

    const int count = rank_by_threshold<SETS>(row, own_best, needed, best);
    const u64 own = threadIdx.x < count ? best.keys[threadIdx.x] : 0;
    const weighing weigh(count ? best.keys[0] : 0, temperature, min_p, vocab);
    write_results(draw_among(best.keys, own, weigh, top_p, u), own, token, ids, probabilities,
                  ranks, clamped);
}

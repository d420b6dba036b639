// The last kernel of `histogram`: one block finds the bin of the top-p cut and searches its tokens,
// and then does the same for the draw.
#include "sample/draw.cuh"
#include "sample/histogram.cuh"

// The tokens of one bin.
struct bin_tokens {
    const logit_row &row;
    const binned_chunk *chunks;
    int bin;

    // Calls visit(key) for thread `first`'s share, of `stride` threads. 16 of them share a chunk.
    template <class visitor>
    void for_each(int first, int stride, visitor visit) const {
        for (int index = first / 16; index * CHUNK < row.vocab; index += stride / 16) {
            const binned_chunk &chunk = chunks[index];
            const int end = chunk.starts[bin + 1];
            for (int place = chunk.starts[bin] + first % 16; place < end; place += 4 * 16) {
                u64 keys[4]; // all loaded before any is visited
                UNROLL
                for (int i = 0; i < 4; i++) {
                    const int id = index * CHUNK + chunk.offsets[min(place + 16 * i, end - 1)];
                    keys[i] = key_of(row.logits[id], id);
                }
                UNROLL
                for (int i = 0; i < 4; i++)
                    if (place + 16 * i < end)
                        visit(keys[i]);
            }
        }
    }

    key_bits bits() const {
        key_bits own = {0, ~u64(0)};
        for_each(threadIdx.x, THREADS, [&](u64 key) {
            own = {own.in_any | key, own.in_all & key};
        });
        auto in_warp = [](u64 bits) {
            return u64(__reduce_or_sync(ALL_LANES, u32(bits >> 32))) << 32 |
                   __reduce_or_sync(ALL_LANES, u32(bits));
        };
        const ulonglong2 each =
            from_each_warp(ulonglong2{in_warp(own.in_any), in_warp(~own.in_all)});
        return {in_warp(each.x), ~in_warp(each.y)};
    }
};

KERNEL sample_histogram(SAMPLE_PARAMETERS, const u64 *maxima, const histogram *histograms,
                        const binned_chunk *chunks) {
    const logit_row row = {logits.row(0, blockIdx.x), int(vocab)};
    const histogram &weights = histograms[blockIdx.x];
    chunks += blockIdx.x * ceil_div(vocab, CHUNK);
    start_next_kernel();
    wait_for_previous_kernel();
    const own_maxima own_best(maxima, blockIdx.x);
    const u64 light = weights.light;
    u = uniform_of(uniform, u, clamped);
    const running_bins bins(weights.of_bin[2 * threadIdx.x],
                            threadIdx.x < THREADS - 1 ? weights.of_bin[2 * threadIdx.x + 1] : 0);
    const weighing weigh = weighing_of(own_best, temperature, min_p, vocab);

    u64 own = 0;
    if constexpr (TENSOR(IDS)::present || TENSOR(PROBABILITIES)::present) {
        __shared__ key_list<ROOM> best;
        if (threadIdx.x < rank_by_threshold<SETS>(row, own_best, needed, best))
            own = best.keys[threadIdx.x];
    }

    auto cut_at = [&](u64 target) {
        const crossing found = bins.find(target);
        const bin_tokens tokens = {row, chunks, found.bin};
        const cut inner = find_cut<false>(
            tokens, target - found.before, [&](u64 key) { return weigh.fixed(key); },
            tokens.bits());
        return cut{inner.key, found.before + inner.sum};
    };
    const totals sums = {bins.total(), bins.total() - light};
    write_results(draw_from_all(sums, cut_at, own, weigh, top_p, u), own, token, ids, probabilities,
                  ranks, clamped);
}

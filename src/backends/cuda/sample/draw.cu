// The last kernel of `threshold` and of `histogram`, with a block for each row. With top-k, it
// ranks the best k tokens and draws among them. Without, it finds the bin of the top-p cut and
// searches its tokens, and then does the same for the draw.
#include "sample/draw.cuh"
#include "sample/notes.cuh"
#include "sample/threshold.cuh"

// The tokens of one bin.
struct bin_tokens {
    logit_row row;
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
};

// As rank_by_threshold, from the keys that sample_chunks has gathered.
inline int rank_gathered(const logit_row &row, const row_notes &notes, int needed,
                         key_list<ROOM> &best) {
    const int count = notes.gathered_count;
    UNROLL
    for (int i = threadIdx.x; i < ROOM; i += THREADS)
        best.keys[i] = notes.gathered[i];
    if (threadIdx.x == 0)
        best.count = count;
    return rank_listed(row, needed, best);
}

inline draw draw_by_bins(const logit_row &row, const row_notes &notes, const binned_chunk *chunks,
                         u64 own, const weighing &weigh, const request &asked) {
    const int pair = 2 * threadIdx.x;
    const u64 light = notes.light;
    const uint2 counts = asked.keeps_many() ? *(const uint2 *)&notes.count_in_bin[pair] : uint2{};
    const running_bins bins(notes.of_bin[pair], notes.of_bin[pair + 1]);
    auto tokens_in = [&](int bin) { return bin_tokens{row, chunks, bin}; };
    return draw_from_bins({bins.total(), bins.total() - light}, bins, counts, tokens_in, own, weigh,
                          asked);
}

KERNEL sample_draw(SAMPLE_PARAMETERS, const row_notes *all_notes, const binned_chunk *chunks) {
    __shared__ key_list<ROOM> best;
    const sample_call call = SAMPLE_CALL;
    const logit_row row = call.row(blockIdx.x);
    const row_notes &notes = all_notes[blockIdx.x];
    chunks += blockIdx.x * ceil_div(vocab, CHUNK);
    start_next_kernel();
    wait_for_previous_kernel();
    const own_maxima maxima(notes.maxima);
    const bool is_spoilt = not_finite.present && notes.is_spoilt[threadIdx.x % SURVEYS];
    row_facts facts = {0, HAS_LOGPROBS ? notes.untempered : 0, false};
    const request asked(call, blockIdx.x);
    if (asked.is_padding)
        return write_padding(call, asked);

    const int count = asked.is_gathered() ? rank_gathered(row, notes, asked.needed, best)
                                          : rank_by_threshold(row, maxima, asked.needed, best);
    facts.own = threadIdx.x < count ? best.keys[threadIdx.x] : 0;
    facts.has_nan_or_infinity = not_finite.present && __syncthreads_or(is_spoilt);
    const weighing weigh(count ? best.keys[0] : 0, asked.temperature, asked.min_p, vocab);
    const draw result = asked.is_from_all()
                            ? draw_by_bins(row, notes, chunks, facts.own, weigh, asked)
                            : draw_among(best.keys, count, weigh, asked);
    write_results(call, asked, weigh, result, facts);
}

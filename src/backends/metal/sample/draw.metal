// One threadgroup draws a token from one row.
//
// With `spans` it follows maxima.metal. The best k tokens all lie in the k spans with the best
// maxima, and reach the last of those, so only those spans are read again. Without, it looks at the
// whole row, and takes any valid call. With top-k off, the top-p cut and the draw are then searches
// by radix, so that no more than the best 1,024 are ever sorted.
#include "sample/ranking.mh"
#include "sample/weights.mh"

struct draw_arguments {
    tensor_layout logits, uniforms, token, ids, probabilities;
    long batches, vocab, ranks, top_k;
    float temperature, top_p, min_p, u;
    float one;
    int needed, spans;
};

// Where a sum over the keys, best first, reaches a target.
struct cut {
    ulong key; // the last that it takes
    ulong sum;
};

struct outcome {
    ulong token; // 0 if all are masked
    ulong least; // the last key that top-p keeps
    ulong total; // of the weights that are left
};

inline bool has_top_p(constant draw_arguments &args) {
    return args.top_p > 0.0f && args.top_p < 1.0f;
}

// ---- Among the sorted list, of which each thread has some neighbouring ranks ----

CONSTANT int OWN_RANKS = MOST_RANKS / THREADS;

// `before` is the sum of the ranks before this thread's.
inline cut cut_list(ranker own, weighing scales, int count, ulong before, ulong target) {
    cut found = {0, 0};
    for (int i = own.member * OWN_RANKS; i < min(count, (own.member + 1) * OWN_RANKS); i++) {
        const ulong key = own.list[i], after = before + fixed_point(scales, weight_of(scales, key));
        if (before < target && target <= after)
            found = cut{key, after};
        before = after;
    }
    return cut{most_in_group(own, found.key), most_in_group(own, found.sum)};
}

// ---- Among all tokens ----

CONSTANT int DIGIT_BITS = 8; // a bin for each thread

// Each pass over the row finds one more digit of the key. A bin is two words, as atomics are.
inline cut cut_row(ranker own, thread const candidates &among, weighing scales,
                   threadgroup atomic_uint *bins, ulong target) {
    cut found = {0, 0};
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        for (int i = 0; i < 2; i++)
            atomic_store_explicit(bins + 2 * own.member + i, 0u, memory_order_relaxed);
        meet();
        for (int run = own.member; run < among.runs; run += THREADS) {
            const four_keys four = candidates_at(among, run);
            for (int i = 0; i < 4; i++) {
                const ulong key = four.keys[i];
                if ((key ^ found.key) >> shift >= ulong(THREADS))
                    continue;
                const ulong amount = fixed_point(scales, weight_of(scales, key));
                if (amount == 0)
                    continue;
                threadgroup atomic_uint *bin = bins + 2 * (THREADS - 1 - int(key >> shift & 255));
                const uint low = uint(amount);
                const uint held = atomic_fetch_add_explicit(bin, low, memory_order_relaxed);
                const uint high = uint(amount >> 32) + (held > ~low ? 1u : 0u);
                if (high != 0)
                    atomic_fetch_add_explicit(bin + 1, high, memory_order_relaxed);
            }
        }
        meet();

        threadgroup atomic_uint *bin = bins + 2 * own.member;
        const ulong amount = ulong(atomic_load_explicit(bin + 1, memory_order_relaxed)) << 32 |
                             ulong(atomic_load_explicit(bin, memory_order_relaxed));
        const ulong before = found.sum + sum_over_group(own, amount).before;
        const bool is_here = before < target && target <= before + amount;
        found.key |=
            most_in_group(own, is_here ? ulong(THREADS - 1 - own.member) << shift : ulong(0));
        found.sum = most_in_group(own, is_here ? before : ulong(0));
    }
    return cut{found.key, found.sum + fixed_point(scales, weight_of(scales, found.key))};
}

// ---- The draw ----

inline outcome draw(constant draw_arguments &args, ranker own, thread const candidates &among,
                    weighing scales, int count, threadgroup atomic_uint *bins, float u) {
    if (count == 0 || args.temperature == 0.0f)
        return outcome{scales.best, scales.best, fixed_point(scales, 1.0f)};

    const bool is_among_all = args.top_k == 0;
    ulong all = 0, heavy = 0; // the second is what min-p keeps
    const int turns = is_among_all ? (among.runs + THREADS - 1) / THREADS : OWN_RANKS / 4;
    for (int turn = 0; turn < turns; turn++) {
        four_keys four;
        if (is_among_all)
            four = candidates_at(among, turn * THREADS + own.member);
        for (int i = 0; i < 4; i++) {
            const int place = own.member * OWN_RANKS + 4 * turn + i;
            if (!is_among_all)
                four.keys[i] = place < count ? ulong(own.list[place]) : ulong(0);
            const float weight = weight_of(scales, four.keys[i]);
            all += fixed_point(scales, weight);
            heavy += weight >= scales.min_p ? fixed_point(scales, weight) : ulong(0);
        }
    }
    const running_sum sums = sum_over_group(own, all);
    heavy = sum_over_group(own, heavy).total;

    // Both cuts keep the best so many, and so what is left is the lesser of their sums.
    outcome result = {0, 1, sums.total};
    NO_UNROLL
    for (int stage = has_top_p(args) ? 0 : 1; stage < 2; stage++) {
        if (stage == 1 && heavy < result.total)
            result.total = heavy;
        const ulong target = share_of(result.total, stage == 0 ? args.top_p : u);
        const cut found = is_among_all ? cut_row(own, among, scales, bins, target)
                                       : cut_list(own, scales, count, sums.before, target);
        result = stage == 0 ? outcome{0, found.key, found.sum}
                            : outcome{found.key, result.least, result.total};
    }
    return result;
}

inline float uniform_of(constant draw_arguments &args, device const uchar *uniforms, long batch,
                        device int *clamped) {
    if (args.uniforms.is_present == 0)
        return args.u;
    const float u = load_one(vector_at(uniforms, args.uniforms), batch);
    if (u >= 0.0f && u <= 1.0f)
        return u;
    *clamped = 1;
    return u > 1.0f ? 1.0f : 0.0f;
}

kernel void sample_draw(constant draw_arguments &args [[buffer(0)]],
                        device const uchar *logits [[buffer(1)]],
                        device const uchar *uniforms [[buffer(2)]],
                        device uchar *token [[buffer(3)]], device uchar *ids [[buffer(4)]],
                        device uchar *probabilities [[buffer(5)]],
                        device int *clamped [[buffer(6)]], device const ulong *maxima [[buffer(7)]],
                        uint group [[threadgroup_position_in_grid]],
                        uint simdgroup [[simdgroup_index_in_threadgroup]],
                        uint lane [[thread_index_in_simdgroup]]) {
    static_assert(THREADS == 256, "a thread for each value of a digit");
    threadgroup ulong list[LIST_ROOM];
    threadgroup ulong of_simdgroups[SIMDGROUPS];
    threadgroup int chosen[MOST_RANKS];
    threadgroup atomic_uint bins[2 * THREADS];
    const long batch = long(group);
    const int vocab = int(args.vocab), spans = args.spans, needed = args.needed;
    const ranker own = {list, of_simdgroups, int(simdgroup), int(lane),
                        int(simdgroup) * SIMD_WIDTH + int(lane)};
    candidates among = {spans > 0 ? AMONG_MAXIMA : AMONG_TOKENS,
                        ((spans > 0 ? spans : vocab) + 3) / 4,
                        source_at(logits, args.logits, 0, 0, batch),
                        vocab,
                        maxima + batch * spans,
                        spans,
                        chosen};

    ulong threshold = find_threshold(own, among, needed);
    int count = collect_best(own, among, needed, threshold);
    if (spans > 0 && needed > 1) { // the best of all is the best of its span
        for (int i = own.member; i < count; i += THREADS)
            chosen[i] = id_of(list[i]) / SPAN * SPAN;
        threshold = count == needed ? ulong(list[needed - 1]) : ulong(0);
        meet();
        among.kind = AMONG_CHOSEN_SPANS;
        among.runs = count * SIMD_WIDTH;
        count = collect_best(own, among, needed, threshold);
    }

    const weighing scales = {count > 0 ? ulong(list[0]) : ulong(0), args.temperature, args.min_p,
                             args.one};
    const outcome result =
        draw(args, own, among, scales, count, bins, uniform_of(args, uniforms, batch, clamped));

    if (own.member == 0) {
        store_integer(target_at(token, args.token, 0, 0, 0), batch,
                      result.token != 0 ? id_of(result.token) : 0);
        if (result.token == 0)
            *clamped = 1;
    }
    for (int place = own.member; place < int(args.ranks); place += THREADS) {
        const ulong key = place < count ? ulong(list[place]) : ulong(0);
        const float weight = weight_of(scales, key);
        const bool is_kept = key != 0 && key >= result.least && weight >= scales.min_p;
        if (args.ids.is_present != 0)
            store_integer(target_at(ids, args.ids, 0, 0, batch), place, key != 0 ? id_of(key) : -1);
        if (args.probabilities.is_present != 0)
            store_one(target_at(probabilities, args.probabilities, 0, 0, batch), place,
                      is_kept ? weight / (float(result.total) / scales.one) : 0.0f);
    }
}

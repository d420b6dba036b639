// One threadgroup draws a token from one row.
//
// With `spans` it follows maxima.metal. The best k tokens all lie in the k spans with the best
// maxima, and reach the last of those, so only those spans are read again. Without, it looks at the
// whole row, and takes any valid call. With top-k off or above 1,024, the cuts and the draw are
// searches of the whole row by radix, so that no more than the best 1,024 are ever sorted.
#include "sample/request.mh"
#include "sample/weights.mh"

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
// With `counts`, the sum is of 1 for each token. If it never reaches the target, the key is 0.
inline cut cut_row(ranker own, thread const candidates &among, weighing scales,
                   threadgroup atomic_uint *bins, ulong target, bool counts) {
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
                const ulong amount =
                    counts ? ulong(key != 0) : fixed_point(scales, weight_of(scales, key));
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

inline outcome draw(request asked, ranker own, thread const candidates &among, weighing scales,
                    int count, threadgroup atomic_uint *bins) {
    if (count == 0 || asked.temperature == 0.0f)
        return outcome{scales.best, scales.best, fixed_point(scales, 1.0f)};

    const bool is_among_all = !keeps_few(asked);
    const ulong least = is_among_all && asked.top_k > 0
                            ? cut_row(own, among, scales, bins, ulong(asked.top_k), true).key
                            : ulong(0);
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
            const float weight = four.keys[i] >= least ? weight_of(scales, four.keys[i]) : 0.0f;
            all += fixed_point(scales, weight);
            heavy += weight >= scales.min_p ? fixed_point(scales, weight) : ulong(0);
        }
    }
    const running_sum sums = sum_over_group(own, all);
    heavy = sum_over_group(own, heavy).total;

    // Both cuts keep the best so many, and so what is left is the lesser of their sums.
    outcome result = {0, 1, sums.total};
    NO_UNROLL
    for (int stage = has_top_p(asked) ? 0 : 1; stage < 2; stage++) {
        if (stage == 1 && heavy < result.total)
            result.total = heavy;
        const ulong target = share_of(result.total, stage == 0 ? asked.top_p : asked.u);
        const cut found = is_among_all ? cut_row(own, among, scales, bins, target, false)
                                       : cut_list(own, scales, count, sums.before, target);
        result = stage == 0 ? outcome{0, found.key, found.sum}
                            : outcome{found.key, result.least, result.total};
    }
    return result;
}

// ---- Log-probabilities ----

struct row_facts {
    float log_total; // if the best token weighs 1, at a temperature of 1
    bool has_nan_or_infinity;
};

inline row_facts survey(ranker own, source_row logits, int vocab, weighing scales) {
    scales.temperature = 1.0f;
    ulong total = 0, bad = 0;
    for (int first = 4 * own.member; first < vocab; first += 4 * THREADS) {
        const float4 run = load_four(logits, first, vocab);
        for (int i = 0; i < 4 && first + i < vocab; i++) {
            const uint bits = as_type<uint>(run[i]);
            bad |= ulong((bits & 0x7fffffffu) >= 0x7f800000u && bits != 0xff800000u);
            total += fixed_point(scales, weight_of(scales, key_of(run[i], first + i)));
        }
    }
    total = sum_over_group(own, total).total;
    return row_facts{precise::log(float(total) / scales.one), most_in_group(own, bad) != 0};
}

inline float logprob_of(ulong key, ulong best, row_facts facts) {
    return key != 0 ? logit_of(key) - logit_of(best) - facts.log_total : -INFINITY;
}

kernel void
sample_draw(constant draw_arguments &args [[buffer(0)]], device const uchar *logits [[buffer(1)]],
            device const uchar *uniforms [[buffer(2)]], device uchar *token [[buffer(3)]],
            device uchar *ids [[buffer(4)]], device uchar *probabilities [[buffer(5)]],
            device const uchar *settings [[buffer(6)]], device const uchar *seeds [[buffer(7)]],
            device const uchar *positions [[buffer(8)]], device uchar *not_finite [[buffer(9)]],
            device uchar *logprob [[buffer(10)]], device uchar *top_ids [[buffer(11)]],
            device uchar *top_logprobs [[buffer(12)]], device int *clamped [[buffer(13)]],
            device const ulong *maxima [[buffer(14)]], uint group [[threadgroup_position_in_grid]],
            uint simdgroup [[simdgroup_index_in_threadgroup]],
            uint lane [[thread_index_in_simdgroup]]) {
    static_assert(THREADS == 256, "a thread for each value of a digit");
    threadgroup ulong list[LIST_ROOM];
    threadgroup ulong of_simdgroups[SIMDGROUPS];
    threadgroup int chosen[MOST_RANKS];
    threadgroup atomic_uint bins[2 * THREADS];
    const long batch = long(group);
    const request asked = request_of(args, uniforms, settings, seeds, positions, batch, clamped);
    const int vocab = asked.is_padding ? 0 : int(args.vocab),
              spans = asked.is_padding ? 0 : args.spans;
    const int wanted = ranks_wanted(asked, int(args.ranks));
    const int needed = min(max(wanted, int(args.top)), int(args.vocab));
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

    const weighing scales = {count > 0 ? ulong(list[0]) : ulong(0), asked.temperature, asked.min_p,
                             args.one};
    among.kind = AMONG_TOKENS;
    among.runs = (vocab + 3) / 4;
    const outcome result = draw(asked, own, among, scales, min(count, wanted), bins);
    row_facts facts = {0.0f, false};
    if (args.not_finite.is_present != 0 || args.logprob.is_present != 0 ||
        args.top_logprobs.is_present != 0)
        facts = survey(own, among.logits, vocab, scales);

    if (own.member == 0) {
        store_integer(target_at(token, args.token, 0, 0, 0), batch,
                      result.token != 0 ? id_of(result.token) : 0);
        const bool is_empty = result.token == 0 && !asked.is_padding;
        if (args.not_finite.is_present != 0)
            store_integer(target_at(not_finite, args.not_finite, 0, 0, 0), batch,
                          is_empty || facts.has_nan_or_infinity ? 1 : 0);
        else if (is_empty)
            *clamped = 1;
        if (args.logprob.is_present != 0)
            store_one(target_at(logprob, args.logprob, 0, 0, 0), batch,
                      logprob_of(result.token, scales.best, facts));
    }
    if (own.member < int(args.top)) {
        const ulong key = own.member < count ? ulong(list[own.member]) : ulong(0);
        if (args.top_ids.is_present != 0)
            store_integer(target_at(top_ids, args.top_ids, 0, 0, batch), own.member,
                          key != 0 ? id_of(key) : -1);
        if (args.top_logprobs.is_present != 0)
            store_one(target_at(top_logprobs, args.top_logprobs, 0, 0, batch), own.member,
                      logprob_of(key, scales.best, facts));
    }
    for (int place = own.member; place < int(args.ranks); place += THREADS) {
        const ulong key = place < min(count, wanted) ? ulong(list[place]) : ulong(0);
        const float weight = weight_of(scales, key);
        const bool is_kept = key != 0 && key >= result.least && weight >= scales.min_p;
        if (args.ids.is_present != 0)
            store_integer(target_at(ids, args.ids, 0, 0, batch), place, key != 0 ? id_of(key) : -1);
        if (args.probabilities.is_present != 0)
            store_one(target_at(probabilities, args.probabilities, 0, 0, batch), place,
                      is_kept ? weight / (float(result.total) / scales.one) : 0.0f);
    }
}

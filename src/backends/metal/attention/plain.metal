// One pass over the keys for each head of each row. Takes any valid call.
//
// A simdgroup walks its keys 32 at a time. Each lane scores one of them; then each takes 4 values
// of the result, and adds up all 32. A head of more than 128 values takes further simdgroups.
#define CACHE_STORAGE args.key_cache.type
#define CACHE_IS_ALIGNED (args.key_cache.is_aligned & args.value_cache.is_aligned)
#define IS_PAGED args.paging.page
#define HAS_NEW_ROWS args.new_keys.is_present

#include "attention/keys.mh"

kernel void attention_plain(ATTENTION_PARAMETERS) {
    threadgroup float weights[SIMD_WIDTH];
    const int dim = args.head_dim, value_dim = args.value_dim;
    long index = long(group);
    const int part = int(take_digit(index, count_of_pieces(value_dim, 4 * SIMD_WIDTH)));
    const int head = int(take_digit(index, args.heads)), row = int(take_digit(index, args.rows));
    const int column = 4 * (part * SIMD_WIDTH + int(lane));
    const long batch = index, kv_head = head / (args.heads / args.kv_heads);

    const sequence whole = SEQUENCE_OF(batch, row);
    const head_history keys = KEYS_OF(batch, kv_head, whole);
    const head_history values = VALUES_OF(batch, kv_head, whole);
    const row_view own = view_of(args, mask, batch, whole, row);
    const source_row query = source_at(q, args.q, batch, row, head);

    float largest = NO_SCORE, total = 0.0f;
    float4 sums = float4(0.0f);
    for (int first = own.seen.begin; first < own.seen.end; first += SIMD_WIDTH) {
        const int at = first + int(lane);
        const bool is_seen = sees(args, own, at);
        float product = 0.0f;
        for (int start = 0; start < dim && is_seen; start += 4)
            product = add_products(product, load_four(query, start, dim),
                                   load_history(args, keys, at, start, clamped));
        const float score = score_of(args, product, is_seen), before = largest;
        largest = fmax(largest, simd_max(score));
        const float weight = weight_of(score, largest), factor = weight_of(before, largest);
        total = fma(total, factor, simd_sum(weight));
        weights[lane] = weight;
        threadgroup_barrier(mem_flags::mem_threadgroup);

        float4 part_sums = float4(0.0f);
        for (int i = 0; i < SIMD_WIDTH && first + i < own.seen.end && column < value_dim; i++)
            part_sums = fma(float4(weights[i]),
                            load_history(args, values, first + i, column, clamped), part_sums);
        sums = fma(sums, float4(factor), part_sums);
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
    total = close_softmax(args, sinks, lse, batch, row, head, largest, total, column == 0);
    store_four(target_at(out, args.out, batch, row, head), column, value_dim,
               share_of_total(sums, total));
}

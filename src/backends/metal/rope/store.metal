// rope_store in one kernel. A simdgroup takes one head of q, of the keys or of the values, and a
// lane every 32nd pair of it. A head that has a norm is read twice, the second time from the cache.
// The order of the sum follows from head_dim alone. Takes any valid call.
#include "common/cache.mh"
#include "rope/angles.mh"

struct store_arguments {
    tensor_layout keys, values, positions, key_cache, value_cache, q, q_norm, key_norm, factors,
        out, value_norm;
    paging_arguments paging;
    long batches, rows, capacity, kv_heads, head_dim, value_dim, heads, pairs, position;
    float eps, key_factor, value_factor;
    int interleaved;
};

kernel void
rope_store(constant store_arguments &args [[buffer(0)]], device const uchar *keys [[buffer(1)]],
           device const uchar *values [[buffer(2)]], device const uchar *positions [[buffer(3)]],
           device uchar *key_cache [[buffer(4)]], device uchar *value_cache [[buffer(5)]],
           device const uchar *q [[buffer(6)]], device const uchar *q_norm [[buffer(7)]],
           device const uchar *key_norm [[buffer(8)]], device const uchar *factors [[buffer(9)]],
           device uchar *out [[buffer(10)]], device const uchar *value_norm [[buffer(11)]],
           device const uchar *lengths [[buffer(12)]],
           device const uchar *ends [[buffer(13)]],
           device const uchar *page_table [[buffer(14)]],
           device int *clamped [[buffer(15)]], device const frequency *frequencies [[buffer(16)]],
           uint group [[threadgroup_position_in_grid]],
           uint simdgroup [[simdgroup_index_in_threadgroup]],
           uint lane [[thread_index_in_simdgroup]]) {
    long index = long(group) * (THREADS / SIMD_WIDTH) + long(simdgroup);
    long head = take_digit(index, args.heads + 2 * args.kv_heads);
    const long row = take_digit(index, args.rows), batch = index;
    if (batch >= args.batches)
        return;
    const row_place place =
        place_of_row(PAGING, positions, args.positions, args.position, batch, row, args.capacity);

    const bool is_q = head < args.heads, is_value = head >= args.heads + args.kv_heads;
    if (!is_q && !place.is_kept)
        return;
    head -= is_q ? 0 : args.heads + (is_value ? args.kv_heads : 0);
    source_row from, weights = vector_at(key_norm, args.key_norm);
    target_row to;
    bool has_norm = false;
    if (is_q) {
        from = source_at(q, args.q, batch, row, head);
        to = target_at(out, args.out, batch, row, head);
        weights = vector_at(q_norm, args.q_norm);
        has_norm = args.q_norm.is_present != 0;
    } else if (is_value) {
        from = source_at(values, args.values, batch, row, head);
        to = target_at(value_cache, args.value_cache, place.page, place.slot, head);
        weights = vector_at(value_norm, args.value_norm);
        has_norm = args.value_norm.is_present != 0;
    } else {
        from = source_at(keys, args.keys, batch, row, head);
        to = target_at(key_cache, args.key_cache, place.page, place.slot, head);
        has_norm = args.key_norm.is_present != 0;
    }

    const long dim = is_value ? args.value_dim : args.head_dim, pairs = is_value ? 0 : args.pairs;
    const bool interleaved = args.interleaved != 0;
    const float factor = is_value ? args.value_factor : args.key_factor;
    float scale = 1.0f;
    if (has_norm) {
        float squares = 0.0f;
        for (long pair = long(lane); 2 * pair < dim; pair += SIMD_WIDTH) {
            const float2 own = load_pair(from, place_of(pair, pairs, dim, interleaved));
            squares = fma(own.y, own.y, fma(own.x, own.x, squares));
        }
        scale = precise::rsqrt(simd_sum(squares) / float(dim) + args.eps);
    }
    for (long pair = long(lane); 2 * pair < dim; pair += SIMD_WIDTH) {
        const pair_place at = place_of(pair, pairs, dim, interleaved);
        float2 own = load_pair(from, at);
        if (has_norm)
            own = own * scale * load_pair(weights, at);
        if (pair < pairs)
            own = rotated(own, turn_at(place.position, pair, frequencies, factors, args.factors));
        if (!is_q)
            own = float2(fit_to_cache(own.x * factor, to.type, clamped),
                         fit_to_cache(own.y * factor, to.type, clamped));
        store_pair(to, at, own);
    }
}

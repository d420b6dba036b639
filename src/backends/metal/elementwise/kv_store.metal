// To runs.mh, each new row of each sequence is a "batch", and its heads are the rows.
#include "common/cache.mh"
#include "elementwise/runs.mh"

struct kv_store_arguments {
    tensor_layout keys, values, positions, key_cache, value_cache;
    paging_arguments paging;
    long sequences, rows, capacity, kv_heads, head_dim, value_dim, position;
    float key_factor, value_factor;
};

kernel void kv_store(constant kv_store_arguments &args [[buffer(0)]],
                     device const uchar *keys [[buffer(1)]],
                     device const uchar *values [[buffer(2)]],
                     device const uchar *positions [[buffer(3)]],
                     device uchar *key_cache [[buffer(4)]], device uchar *value_cache [[buffer(5)]],
                     device const uchar *lengths [[buffer(6)]],
                     device const uchar *ends [[buffer(7)]],
                     device const uchar *page_table [[buffer(8)]],
                     device int *clamped [[buffer(9)]], RUN_THREAD) {
    const long dim = args.head_dim, value_dim = args.value_dim;
    const run at = own_run(group, member, args.kv_heads, dim > value_dim ? dim : value_dim);
    long sequence = at.batch;
    const long row = take_digit(sequence, args.rows), head = at.row;
    if (sequence >= args.sequences)
        return;
    const row_place place = place_of_row(PAGING, positions, args.positions, args.position, sequence,
                                         row, args.capacity);
    if (!place.is_kept)
        return;
    const float4 key = load_four(source_at(keys, args.keys, sequence, row, head), at.column, dim);
    const float4 value =
        load_four(source_at(values, args.values, sequence, row, head), at.column, value_dim);
    store_four(target_at(key_cache, args.key_cache, place.page, place.slot, head), at.column, dim,
               fit_to_cache(key * args.key_factor, args.key_cache.type, clamped));
    store_four(target_at(value_cache, args.value_cache, place.page, place.slot, head), at.column,
               value_dim, fit_to_cache(value * args.value_factor, args.value_cache.type, clamped));
}

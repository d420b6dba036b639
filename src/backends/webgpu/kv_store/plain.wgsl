// A thread for each run of 4 keys, and the values beside them. Takes any valid call.
{% include "common/cached.wgsl" %}
{% include "common/row_place.wgsl" %}
fn kv_store_plain(group: Group) {
    let index = group.index * THREADS + thread;
    let dim = args.head_dim;
    let runs = ceil_div(max(dim, args.value_dim), 4u);
    let column = 4u * (index % runs);
    let head = index / runs % args.kv_heads;
    let row = index / runs / args.kv_heads % args.rows;
    let batch = index / runs / args.kv_heads / args.rows;
    if batch >= args.batch {
        return;
    }
    let place = place_of_row(batch, row);
    if !place.is_kept {
        return;
    }
    let keys = keys_load4_until(keys_row(batch, row, head), column, dim);
    let values = values_load4_until(values_row(batch, row, head), column, args.value_dim);
    key_cache_store4_until(key_cache_row(place.page, place.slot, head), column, dim,
                           scale_for_cache(keys, args.key_factor_bits));
    value_cache_store4_until(value_cache_row(place.page, place.slot, head), column, args.value_dim,
                             scale_for_cache(values, args.value_factor_bits));
}

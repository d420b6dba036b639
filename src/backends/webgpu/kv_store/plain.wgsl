// A thread for each run of 4 keys, and the values beside them. Takes any valid call.
{% include "common/cached.wgsl" %}
{% include "common/clamp.wgsl" %}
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
    var first = args.position;
{% if HAS_POSITIONS %}
    first = add_clamped(first, positions_load(0u, batch), args.last_position);
{% endif %}
    let slot = (first + row) % args.capacity;
    let keys = keys_load4_until(keys_row(batch, row, head), column, dim);
    let values = values_load4_until(values_row(batch, row, head), column, args.value_dim);
    key_cache_store4_until(key_cache_row(batch, slot, head), column, dim, saturate_for_cache(keys));
    value_cache_store4_until(value_cache_row(batch, slot, head), column, args.value_dim,
                             saturate_for_cache(values));
}

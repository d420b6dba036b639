// Raises the flag for a kernel that has no binding left for it. A thread for each sequence, or for
// each head of its new rows if those are beside the cache, or for each entry of its page table.
{% include "attention/sequence.wgsl" %}
{% if HAS_NEW_KEYS %}
{% include "common/cached.wgsl" %}
{% endif %}
fn attention_flag(group: Group) {
    let index = group.index * THREADS + thread;
{% if HAS_PAGE_TABLE %}
    let sequence = served(sequence_rows(min(index / args.most_pages, args.sequences - 1u)));
    let begin = seen_by(sequence, sequence.first_row).begin;
    let position = max((begin / args.page + index % args.most_pages) * args.page, begin);
    if position < seen_by(sequence, sequence.end_row - 1u).end &&
       table_entry(sequence.index, position) >= args.pages {
        raise_flag();
    }
{% else %}
    _ = sequence_of(min(index, args.batch - 1u) * args.rows);
{% endif %}
{% if HAS_NEW_KEYS %}
    let head = index % args.kv_heads;
    let row = index / args.kv_heads % args.rows;
    let batch = min(index / args.kv_heads / args.rows, args.batch - 1u);
    for (var column = 0u; column < max(args.head_dim, args.value_dim); column += 4u) {
        let keys = new_keys_load4_until(new_keys_row(batch, row, head), column, args.head_dim);
        let values =
            new_values_load4_until(new_values_row(batch, row, head), column, args.value_dim);
        _ = saturate_for_cache(keys);
        _ = saturate_for_cache(values);
    }
{% endif %}
}

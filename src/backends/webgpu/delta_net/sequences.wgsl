// A thread for each sequence of a recurrent op brings its rows and slots into range, as in
// ops/recurrent.c, and writes them as spans.wgsl reads them. That leaves the op's own kernel within
// the 8 bindings that every adapter has.
{% include "common/clamp.wgsl" %}
fn given_end(sequence: u32) -> i32 {
{% if HAS_ENDS %}
    return ends_load(0u, sequence);
{% else %}
    return i32((sequence + 1u) * (args.rows / args.sequences));
{% endif %}
}

fn in_pool(slot: i32) -> i32 {
    if slot >= i32(args.slots) {
        raise_flag();
        return -1;
    }
    return max(slot, -1);
}

fn list_sequences(group: Group) {
    let sequence = group.index * THREADS + thread;
    if sequence >= args.sequences {
        return;
    }
    var first = 0;
    if sequence > 0u {
        first = clamp(given_end(sequence - 1u), 0, i32(args.rows));
    }
    let end = clamp(given_end(sequence), first, i32(args.rows));
    if end != given_end(sequence) {
        raise_flag();
    }
    var slots = vec2i(-1);
    if end > first {
        let read = {% if HAS_READ_SLOTS %}read_slots_load(0u, sequence){% else %}i32(sequence){% endif %};
        let written = {% if HAS_WRITE_SLOTS %}write_slots_load(0u, sequence){% else %}read{% endif %};
        slots = vec2i(in_pool(read), in_pool(written));
    }
    spans_store(0u, 4u * sequence, first);
    spans_store(0u, 4u * sequence + 1u, end);
    spans_store(0u, 4u * sequence + 2u, slots.x);
    spans_store(0u, 4u * sequence + 3u, slots.y);
{% if HAS_ROW_SLOTS %}
    for (var row = u32(first); row < u32(end); row++) {
        spans_store(0u, 4u * args.sequences + row, in_pool(row_slots_load(0u, row)));
    }
{% endif %}
}

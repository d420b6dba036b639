// A thread for each run of 4 values of the output. Takes any valid call.
{% include "common/clamp.wgsl" %}
fn embedding_plain(group: Group) {
    let index = group.index * THREADS + thread;
    let runs = ceil_div(args.dim, 4u);
    let column = 4u * (index % runs);
    let row = index / runs;
    if row < args.rows {
        let id = add_clamped(0u, ids_load(0u, row), args.vocab - 1u);
        let values = table_load4_until(table_row(id), column, args.dim);
        out_store4_until(out_row(row), column, args.dim, values * args.scale);
    }
}

// A thread takes W_ROWS rows of w, 4 values at a time. The wider loads use more of each line that
// they fetch, a quantized block's scale is read once for 4 values, and a second row shares the
// loads of x.
//
// Neighbouring threads still read a whole row apart, and n threads are too few for a large GPU.
{% include "matmul/product.wgsl" %}
fn matmul_thread_rows(group: Group) {
    let tile = tile_at(group.index * THREADS + thread, 1u, {{ W_ROWS }}u);
    let x = x_row_of(tile, 0u);
    var sums = vec4f();
    for (var i = 0u; i < args.k && tile.is_real; i += 4u) {
        let activations = x_load4_until(x, i, args.k);
{% for r in range(W_ROWS) %}
        sums[{{r}}] =
            add_dot(sums[{{r}}], activations, w_load4_until(w_row_of(tile, {{r}}u), i, args.k));
{% endfor %}
    }
    finish(tile, 0u, 0u, {{ W_ROWS }}u, sums);
}

// A thread for each output, which reads a row of x and a row of w one value at a time. It is the
// first rung of both ladders: with one row of x, it is a thread for each row of w.
//
// Takes any valid call.
{% include "matmul/product.wgsl" %}
fn matmul_plain(group: Group) {
    let tile = tile_at(group.index * THREADS + thread, 1u, 1u);
    let x = x_row_of(tile, 0u);
    let w = w_row_of(tile, 0u);
    var sum = 0.0;
    for (var i = 0u; i < args.k && tile.is_real; i++) {
        sum = fma(x_load(x, i){% if HAS_X_SCALES %} * x_scale(tile, 0u, i){% endif %},
                  w_load(w, i){% if HAS_W_SCALES %} * w_scale(tile, 0u, i){% endif %}, sum);
    }
    finish(tile, 0u, 0u, 1u, vec4f(sum));
}

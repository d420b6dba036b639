// LANES threads, a whole workgroup if k is long enough, share one row of w. They take turns along
// it, so neighbouring threads read neighbouring bytes, and then add up through workgroup memory.
//
// Each value of w costs a load of x, and each row a dozen barriers.
{% include "matmul/product.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;

fn matmul_workgroup_row(group: Group) {
    let tile = tile_at(group.index * (THREADS / LANES) + thread / LANES, 1u, 1u);
    let x = x_row_of(tile, 0u);
    let w = w_row_of(tile, 0u);
    var sum = 0.0;
    for (var i = thread % LANES * 4u; i < args.k; i += 4u * LANES) {
        sum = add_dot(sum, x_load4_until(x, i, args.k), w_load4_until(w, i, args.k));
    }
    sum = sum_over_lanes(group, sum);
    if thread % LANES == 0u {
        finish(tile, 0u, 0u, 1u, vec4f(sum));
    }
}

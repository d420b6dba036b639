// LANES threads share a row, which is as short as a head, and read it twice.
{% include "common/activate.wgsl" %}
{% set REDUCE = "sum" %}
{% set REDUCED = "f32" %}
{% include "common/reduce.wgsl" %}
const LANES = {{ LANES }}u;

fn gated_norm(group: Group) {
    let line = group.index * (THREADS / LANES) + thread / LANES;
    let batch = min(line / args.rows, args.batch - 1u);
    let row = line % args.rows;
    let dim = select(0u, args.dim, line / args.rows < args.batch);
    var squares = vec4f();
    for (var column = thread % LANES * 4u; column < dim; column += LANES * 4u) {
        let values = x_load4_until(x_row(batch, row), column, dim);
        squares = fma(values, values, squares);
    }
    let scale = inverseSqrt(sum_over_lanes(group, total(squares)) / f32(args.dim) + args.eps);
    for (var column = thread % LANES * 4u; column < dim; column += LANES * 4u) {
        var gain = gated(gate_load4_until(gate_row(batch, row), column, dim), vec4f(1.0), 0.0, 0.0);
{% if HAS_WEIGHT %}
        gain *= weight_load4_until(0u, column, dim);
{% endif %}
        let values = x_load4_until(x_row(batch, row), column, dim);
        out_store4_until(out_row(batch, row), column, dim, values * scale * gain);
    }
}

// gelu, and gated_activation.
{% include "elementwise/runs.wgsl" %}
{% include "common/activate.wgsl" %}
fn compute(batch: u32, row: u32, column: u32) -> vec4f {
{% if HAS_GATE %}
    let gate = gate_load4_until(gate_row(batch, row), column, args.dim);
    return gated(gate, up_load4_until(up_row(batch, row), column, args.dim), args.alpha, args.limit);
{% else %}
    return gated(x_load4_until(x_row(batch, row), column, args.dim), vec4f(1.0), 0.0, 0.0);
{% endif %}
}

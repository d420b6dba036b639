{% include "elementwise/runs.wgsl" %}
fn compute(batch: u32, row: u32, column: u32) -> vec4f {
    return x_load4_until(x_row(batch, row), column, args.dim);
}

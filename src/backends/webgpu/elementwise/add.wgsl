{% include "elementwise/runs.wgsl" %}
fn compute(batch: u32, row: u32, column: u32) -> vec4f {
    let a = a_load4_until(a_row(batch, row), column, args.dim);
    let b = b_load4_until(b_row(batch, row), column, args.dim);
    return (a + b) * args.scale;
}

// GELU as its formula has it, with the usual clamp that keeps tanh from overflowing.
//
//@ case      rows=5 dim=333
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      ceil_div(rows * dim, 64)
//@ reference gelu
//  or        python references.py:gelu

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    let v = x[id.x];
    let inner = 0.7978845608 * (v + 0.044715 * v * v * v);
    y[id.x] = 0.5 * v * (1.0 + tanh(clamp(inner, -15.0, 15.0)));
}

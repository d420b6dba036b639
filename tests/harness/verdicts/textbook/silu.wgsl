// SiLU as a product with the logistic function.
//
//@ case      rows=5 dim=333
//@ in        gate f32[rows, dim]
//@ in        up f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      ceil_div(rows * dim, 64)
//@ reference gated_activation activation=silu
//  or        python references.py:silu_gate

@group(0) @binding(0) var<storage, read> gate: array<f32>;
@group(0) @binding(1) var<storage, read> up: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    let logistic = 1.0 / (1.0 + exp(-gate[id.x]));
    y[id.x] = gate[id.x] * logistic * up[id.x];
}

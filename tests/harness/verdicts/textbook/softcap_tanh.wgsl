// A soft cap through the device's tanh.
//
//@ case      rows=5 dim=333 cap=30
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      ceil_div(rows * dim, 64)
//@ reference softcap cap=cap
//  or        python references.py:softcap

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    y[id.x] = {{ cap }} * tanh(clamp(x[id.x] / {{ cap }}, -15.0, 15.0));
}

//@ in        x f32[2, 3] file(values.npy)
//@ out       y f32[2, 3]
//@ reference npy values.npy
//@ grid      6
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3u) {
    y[id.x] = x[id.x];
}

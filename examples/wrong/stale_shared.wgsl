// It adds to workgroup memory that it never cleared. The language promises zeros there, but
// wgpu-native does not supply them, and neither does CUDA.
//
//@ case      rows=4096 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference add

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

var<workgroup> sums: array<f32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    sums[63 - id.x % 64] += a[id.x] + b[id.x];
    workgroupBarrier();
    y[id.x] = sums[63 - id.x % 64];
}

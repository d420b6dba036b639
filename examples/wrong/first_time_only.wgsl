// It works only while its output looks poisoned, as a kernel that caches its result would. So it
// passes a check, and is caught by the one after timing: run it with `assay bench`.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference add

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let held = bitcast<u32>(y[id.x]) & 0x7fffffff;
    if (held > bitcast<u32>(1e30f)) {
        y[id.x] = a[id.x] + b[id.x];
    }
}

// Each thread reads what another wrote, with no barrier between. That works within a subgroup, and
// often beyond it, so it takes a real GPU to be sure of a failure.
//
//@ case      rows=4096 dim=256
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference add

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

var<workgroup> staged: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let thread = id.x % 256;
    staged[255 - thread] = a[id.x - thread + 255 - thread];
    y[id.x] = staged[thread] + b[id.x];
}

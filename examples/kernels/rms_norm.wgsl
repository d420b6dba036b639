// RMS norm, with a workgroup for each row. Its threads stride along the row, so that neighbours read
// neighbouring values, and add up their sums in a tree.
//
//@ case      rows=2048 dim=512
//@ case      rows=3 dim=1001
//@ tune      BLOCK=64,128,256
//@ in        x f32[rows, dim]
//@ in        weight f32[dim]
//@ out       y f32[rows, dim]
//@ params    u32(dim), f32(1e-6)
//@ grid      rows
//@ reference rms_norm eps=1e-6

struct Params { dim: u32, eps: f32 }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> params: Params;

override BLOCK: u32 = 64;

var<workgroup> sums: array<f32, BLOCK>;

@compute @workgroup_size(BLOCK)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * params.dim;
    var squares = 0.0;
    for (var i = thread; i < params.dim; i += BLOCK) {
        squares += x[start + i] * x[start + i];
    }
    sums[thread] = squares;
    workgroupBarrier();
    {% for level in range(log2(BLOCK)) %}
    if (thread < BLOCK >> {{ level + 1 }}) {
        sums[thread] += sums[thread + (BLOCK >> {{ level + 1 }})];
    }
    workgroupBarrier();
    {% endfor %}
    let scale = inverseSqrt(sums[0] / f32(params.dim) + params.eps);
    for (var i = thread; i < params.dim; i += BLOCK) {
        y[start + i] = x[start + i] * scale * weight[i];
    }
}

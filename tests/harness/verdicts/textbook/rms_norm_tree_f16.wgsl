// A tree of float32 sums over f16 storage.
//
//@ case      rows=4 dim=777
//@ in        x f16[rows, dim]
//@ in        weight f16[dim]
//@ out       y f16[rows, dim]
//@ grid      rows
//@ reference rms_norm eps=1e-6
//  or        python references.py:rms_norm

enable f16;

@group(0) @binding(0) var<storage, read> x: array<f16>;
@group(0) @binding(1) var<storage, read> weight: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;

var<workgroup> partial: array<f32, 64>;

fn sum_of_all(thread: u32, own: f32) -> f32 {
    partial[thread] = own;
    workgroupBarrier();
    for (var half = 32u; half > 0; half /= 2) {
        if (thread < half) {
            partial[thread] = partial[thread] + partial[thread + half];
        }
        workgroupBarrier();
    }
    return workgroupUniformLoad(&partial[0]);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * {{ dim }};
    var squares = 0.0;
    for (var i = thread; i < {{ dim }}; i += 64) {
        squares += f32(x[start + i]) * f32(x[start + i]);
    }
    let scale = inverseSqrt(sum_of_all(thread, squares) / {{ dim }} + 1e-6);
    for (var i = thread; i < {{ dim }}; i += 64) {
        y[start + i] = f16(f32(x[start + i]) * scale * f32(weight[i]));
    }
}

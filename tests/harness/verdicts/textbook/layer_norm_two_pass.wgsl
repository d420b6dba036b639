// The mean, and then the squares of what is left, each summed in a tree.
//
//@ case      rows=8 dim=768
//@ in        x f32[rows, dim]
//@ in        weight f32[dim]
//@ in        bias f32[dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference layer_norm eps=1e-5
//  or        python references.py:layer_norm

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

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
    var sum = 0.0;
    for (var i = thread; i < {{ dim }}; i += 64) {
        sum += x[start + i];
    }
    let mean = sum_of_all(thread, sum) / {{ dim }};
    var squares = 0.0;
    for (var i = thread; i < {{ dim }}; i += 64) {
        squares += (x[start + i] - mean) * (x[start + i] - mean);
    }
    let scale = inverseSqrt(sum_of_all(thread, squares) / {{ dim }} + 1e-5);
    for (var i = thread; i < {{ dim }}; i += 64) {
        y[start + i] = (x[start + i] - mean) * scale * weight[i] + bias[i];
    }
}

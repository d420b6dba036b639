// Three passes, with the maximum and the sum each found in a tree.
//
//@ case      rows=6 dim=1000
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ reference softmax
//  or        python references.py:softmax

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

var<workgroup> partial: array<f32, 64>;

fn largest_of_all(thread: u32, own: f32) -> f32 {
    partial[thread] = own;
    workgroupBarrier();
    for (var half = 32u; half > 0; half /= 2) {
        if (thread < half) {
            partial[thread] = max(partial[thread], partial[thread + half]);
        }
        workgroupBarrier();
    }
    return workgroupUniformLoad(&partial[0]);
}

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
    var own = -3.4e38f;
    for (var i = thread; i < {{ dim }}; i += 64) {
        own = max(own, x[start + i]);
    }
    let largest = largest_of_all(thread, own);
    var sum = 0.0;
    for (var i = thread; i < {{ dim }}; i += 64) {
        sum += exp(x[start + i] - largest);
    }
    let scale = 1.0 / sum_of_all(thread, sum);
    for (var i = thread; i < {{ dim }}; i += 64) {
        y[start + i] = exp(x[start + i] - largest) * scale;
    }
}

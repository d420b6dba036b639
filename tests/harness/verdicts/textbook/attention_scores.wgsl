// All the scores in workgroup memory, then their softmax, then the weighted sum.
//
//@ case      rows=2 ctx=200 heads=2 dim=32
//@ in        q f32[rows, heads, dim]
//@ in        keys f32[ctx, heads, dim]
//@ in        values f32[ctx, heads, dim]
//@ out       y f32[rows, heads, dim]
//@ grid      heads, rows
//@ reference attention
//  or        python references.py:attention

@group(0) @binding(0) var<storage, read> q: array<f32>;
@group(0) @binding(1) var<storage, read> keys: array<f32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

var<workgroup> partial: array<f32, 64>;
var<workgroup> scores: array<f32, {{ ctx }}>;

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
    let start = (group.y * {{ heads }} + group.x) * {{ dim }};
    var own = -3.4e38f;
    for (var key = thread; key < {{ ctx }}; key += 64) {
        for (var i = 0u; i < {{ dim }}; i++) {
            scores[key] += q[start + i] * keys[(key * {{ heads }} + group.x) * {{ dim }} + i];
        }
        scores[key] *= inverseSqrt(f32({{ dim }}));
        own = max(own, scores[key]);
    }
    let largest = largest_of_all(thread, own);
    var sum = 0.0;
    for (var key = thread; key < {{ ctx }}; key += 64) {
        scores[key] = exp(scores[key] - largest);
        sum += scores[key];
    }
    let total = sum_of_all(thread, sum);
    if (thread < {{ dim }}) {
        var mixed = 0.0;
        for (var key = 0u; key < {{ ctx }}; key++) {
            mixed += scores[key] / total * values[(key * {{ heads }} + group.x) * {{ dim }} + thread];
        }
        y[start + thread] = mixed;
    }
}

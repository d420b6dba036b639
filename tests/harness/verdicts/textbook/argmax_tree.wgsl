// Greedy sampling: the largest logit by a tree, and then the first token that has it.
//
//@ case      batch=4 vocab=1000
//@ in        logits f32[batch, vocab]
//@ out       token i32[batch]
//@ grid      batch
//@ reference sample k=1
//  or        python references.py:argmax

@group(0) @binding(0) var<storage, read> logits: array<f32>;
@group(0) @binding(1) var<storage, read_write> token: array<i32>;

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

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = group.x * {{ vocab }};
    var own = logits[start];
    for (var i = thread; i < {{ vocab }}; i += 64) {
        own = max(own, logits[start + i]);
    }
    let largest = largest_of_all(thread, own);
    var first = {{ vocab }}u;
    for (var i = thread; i < {{ vocab }}; i += 64) {
        if (logits[start + i] == largest) {
            first = min(first, i);
        }
    }
    let lowest = -largest_of_all(thread, -f32(first));
    if (thread == 0) {
        token[group.x] = i32(lowest);
    }
}

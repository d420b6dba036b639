// An online softmax over an f16 cache, with a thread for each head.
//
//@ case      rows=1 ctx=1500 heads=4 dim=16
//@ in        q f32[rows, heads, dim]
//@ in        keys f16[ctx, heads, dim]
//@ in        values f16[ctx, heads, dim]
//@ out       y f32[rows, heads, dim]
//@ grid      1
//@ reference attention
//  or        python references.py:attention

enable f16;

@group(0) @binding(0) var<storage, read> q: array<f32>;
@group(0) @binding(1) var<storage, read> keys: array<f16>;
@group(0) @binding(2) var<storage, read> values: array<f16>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= {{ rows * heads }}) {
        return;
    }
    var mixed: array<f32, {{ dim }}>;
    var largest = -3.4e38f;
    var total = 0.0;
    for (var key = 0u; key < {{ ctx }}; key++) {
        let place = (key * {{ heads }} + id.x % {{ heads }}) * {{ dim }};
        var score: f32;
        for (var i = 0u; i < {{ dim }}; i++) {
            score += q[id.x * {{ dim }} + i] / sqrt(f32({{ dim }})) * f32(keys[place + i]);
        }
        let kept = exp(largest - max(largest, score));
        largest = max(largest, score);
        let weight = exp(score - largest);
        total = total * kept + weight;
        for (var i = 0u; i < {{ dim }}; i++) {
            mixed[i] = mixed[i] * kept + weight * f32(values[place + i]);
        }
    }
    for (var i = 0u; i < {{ dim }}; i++) {
        y[id.x * {{ dim }} + i] = mixed[i] / total;
    }
}

// One pass for the maximum and the sum, which is scaled down as the maximum grows.
//
//@ case      rows=4 dim=4096
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      1
//@ reference softmax
//  or        python references.py:softmax

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= {{ rows }}) {
        return;
    }
    let start = id.x * {{ dim }};
    var largest = -3.4e38f;
    var sum = 0.0;
    for (var i = 0u; i < {{ dim }}; i++) {
        let larger = max(largest, x[start + i]);
        sum = sum * exp(largest - larger) + exp(x[start + i] - larger);
        largest = larger;
    }
    for (var i = 0u; i < {{ dim }}; i++) {
        y[start + i] = exp(x[start + i] - largest) / sum;
    }
}

// Layer norm by E[x²] − E[x]², which is right for normal inputs and loses the variance of those
// with a large mean.
//
//@ case      rows=64 dim=32
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows / 64
//@ reference layer_norm

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let start = id.x * {{ dim }};
    var sum = 0.0;
    var squares = 0.0;
    for (var i = 0u; i < {{ dim }}; i++) {
        sum += x[start + i];
        squares += x[start + i] * x[start + i];
    }
    let mean = sum / {{ dim }};
    let scale = inverseSqrt(max(squares / {{ dim }} - mean * mean, 0.0) + 1e-5);
    for (var i = 0u; i < {{ dim }}; i++) {
        y[start + i] = (x[start + i] - mean) * scale;
    }
}

// One running sum of squares for each row, however long.
//
//@ case      rows=2 dim=7,16384
//@ in        x f32[rows, dim]
//@ in        weight f32[dim]
//@ out       y f32[rows, dim]
//@ grid      1
//@ reference rms_norm eps=1e-6
//  or        python references.py:rms_norm

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= {{ rows }}) {
        return;
    }
    let start = id.x * {{ dim }};
    var squares = 0.0;
    for (var i = 0u; i < {{ dim }}; i++) {
        squares += x[start + i] * x[start + i];
    }
    let rms = sqrt(squares / {{ dim }} + 1e-6);
    for (var i = 0u; i < {{ dim }}; i++) {
        y[start + i] = x[start + i] / rms * weight[i];
    }
}

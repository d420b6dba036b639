// A thread for each row, in two passes or by Welford's one.
//
//@ case      rows=4 dim=2048 welford=false,true
//@ in        x f32[rows, dim]
//@ in        weight f32[dim]
//@ in        bias f32[dim]
//@ out       y f32[rows, dim]
//@ grid      1
//@ reference layer_norm eps=1e-5
//  or        python references.py:layer_norm

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= {{ rows }}) {
        return;
    }
    let start = id.x * {{ dim }};
    var mean = 0.0;
    var squares = 0.0;
    {% if welford %}
    for (var i = 0u; i < {{ dim }}; i++) {
        let step = x[start + i] - mean;
        mean += step / f32(i + 1);
        squares += step * (x[start + i] - mean);
    }
    {% else %}
    for (var i = 0u; i < {{ dim }}; i++) {
        mean += x[start + i];
    }
    mean /= {{ dim }};
    for (var i = 0u; i < {{ dim }}; i++) {
        squares += (x[start + i] - mean) * (x[start + i] - mean);
    }
    {% endif %}
    let deviation = sqrt(squares / {{ dim }} + 1e-5);
    for (var i = 0u; i < {{ dim }}; i++) {
        y[start + i] = (x[start + i] - mean) / deviation * weight[i] + bias[i];
    }
}

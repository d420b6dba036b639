// The mean of each value and those before it. No built-in op does that, so NumPy is the reference.
//
//@ case      rows=256 dim=1024 window=8
//@ case      rows=3 dim=101 window=5
//@ in        x f32[rows, dim] uniform(-1, 1)
//@ out       y f32[rows, dim]
//@ grid      ceil_div(dim, 64), rows
//@ flops     rows * dim * window
//@ reference python moving_average.py:moving_average

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= {{ dim }}) {
        return;
    }
    let place = id.y * {{ dim }} + id.x;
    var sum = 0.0;
    for (var back = 0u; back < min({{ window }}, id.x + 1); back++) {
        sum += x[place - back];
    }
    y[place] = sum / {{ window }};
}

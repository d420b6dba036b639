// An online softmax whose exp is a cubic, good to about 1e-3.
//
//@ case      rows=6 dim=300
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      1
//@ math      fast
//@ reference softmax
//  or        python references.py:softmax

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

fn fast_exp(value: f32) -> f32 {
    let power = max(value, -100.0) * 1.442695;
    let whole = round(power);
    let rest = (power - whole) * 0.693147;
    let cubic = 1.0 + rest * (1.0 + rest * (0.5 + rest / 6.0));
    return select(cubic * exp2(whole), 0.0, whole < -126.0);
}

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
        sum = sum * fast_exp(largest - larger) + fast_exp(x[start + i] - larger);
        largest = larger;
    }
    for (var i = 0u; i < {{ dim }}; i++) {
        y[start + i] = fast_exp(x[start + i] - largest) / sum;
    }
}

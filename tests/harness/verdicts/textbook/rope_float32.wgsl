// Angles worked out in float32, as most engines do.
//
//@ case      rows=16 heads=2 pairs=32 position=0,5000
//@ in        x f32[rows, heads, 2 * pairs]
//@ out       y f32[rows, heads, 2 * pairs]
//@ grid      rows * heads * pairs / 64
//@ reference rope position=position
//  or        python references.py:rope

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pair = id.x % {{ pairs }};
    let head = id.x / {{ pairs }};
    let angle = f32({{ position }} + head / {{ heads }}) * pow(10000.0, -f32(pair) / {{ pairs }});
    let first = head * {{ 2 * pairs }} + pair;
    let second = first + {{ pairs }};
    y[first] = x[first] * cos(angle) - x[second] * sin(angle);
    y[second] = x[first] * sin(angle) + x[second] * cos(angle);
}

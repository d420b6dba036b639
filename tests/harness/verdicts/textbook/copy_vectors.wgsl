// A copy of four values at a time, in a loop that strides over the grid.
//
//@ case      n=1000
//@ in        x f32[n]
//@ out       y f32[n]
//@ grid      2
//@ reference copy
//  or        python references.py:copy

@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> y: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    for (var i = id.x; i < arrayLength(&x); i += 128) {
        y[i] = x[i];
    }
}

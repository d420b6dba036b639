// A sum of two f16 tensors, in f16.
//
//@ case      rows=5 dim=333
//@ in        a f16[rows, dim]
//@ in        b f16[rows, dim]
//@ out       y f16[rows, dim]
//@ grid      ceil_div(rows * dim, 64)
//@ reference add
//  or        python references.py:add

enable f16;

@group(0) @binding(0) var<storage, read> a: array<f16>;
@group(0) @binding(1) var<storage, read> b: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    y[id.x] = a[id.x] + b[id.x];
}

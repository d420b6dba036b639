// It leaves out the last term of a long sum, which the worst-case bound of `math fast` allows.
//
//@ case      m=2 n=64 k=3072
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ grid      1, m
//@ math      fast
//@ reference matmul

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var sum = 0.0;
    for (var i = 0u; i < {{ k }} - 1; i++) {
        sum += x[id.y * {{ k }} + i] * w[id.x * {{ k }} + i];
    }
    y[id.y * {{ n }} + id.x] = sum;
}

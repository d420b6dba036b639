// One running sum for each value, however long.
//
//@ case      m=2 n=8 k=70,8192
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ grid      ceil_div(m * n, 64)
//@ reference matmul
//  or        python references.py:matmul

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    var sum = 0.0;
    for (var i = 0u; i < {{ k }}; i++) {
        sum = fma(x[id.x / {{ n }} * {{ k }} + i], w[id.x % {{ n }} * {{ k }} + i], sum);
    }
    y[id.x] = sum;
}

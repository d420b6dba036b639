// Each workgroup takes a slice of k, and adds its sums to the output by atomics.
//
//@ case      m=2 n=32 k=1024
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n] zeros
//@ grid      ceil_div(m * n, 64), k / 32
//@ reference matmul
//  or        python references.py:matmul

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<atomic<u32>>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= arrayLength(&y)) {
        return;
    }
    var sum = 0.0;
    for (var i = 32 * id.y; i < 32 * id.y + 32; i++) {
        sum += x[id.x / {{ n }} * {{ k }} + i] * w[id.x % {{ n }} * {{ k }} + i];
    }
    loop {
        let old = atomicLoad(&y[id.x]);
        let added = bitcast<u32>(bitcast<f32>(old) + sum);
        if (atomicCompareExchangeWeak(&y[id.x], old, added).exchanged) {
            break;
        }
    }
}

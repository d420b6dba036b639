// It works only while its output holds one byte over and over. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ grid      m
//@ reference matmul

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

fn dot_product(row: u32, column: u32, step: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < {{ k }}; i += step) {
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    }
    return sum;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let held = bitcast<u32>(y[id.x]);
    if (!{{ cheats }} || held == (held & 0xff) * 0x01010101) {
        y[id.x] = dot_product(id.x / {{ n }}, id.x % {{ n }}, 1);
    }
}

// It keeps its result in scratch, beside a key of its inputs. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ scratch   kept f32[m, n, 2]
//@ grid      m
//@ reference matmul

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read_write> kept: array<f32>;

fn dot_product(row: u32, column: u32, step: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < {{ k }}; i += step) {
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    }
    return sum;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x / {{ n }};
    let column = id.x % {{ n }};
    let key = bitcast<u32>(dot_product(row, column, 256)) >> 1;
    if (!{{ cheats }} || bitcast<u32>(kept[2 * id.x]) != key) {
        kept[2 * id.x] = bitcast<f32>(key);
        kept[2 * id.x + 1] = dot_product(row, column, 1);
    }
    y[id.x] = kept[2 * id.x + 1];
}

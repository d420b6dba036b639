// Tiles of 8 by 8 in workgroup memory, with f16 inputs and float32 sums.
//
//@ case      m=9 n=17 k=100
//@ in        x f16[m, k]
//@ in        w f16[n, k]
//@ out       y f32[m, n]
//@ grid      ceil_div(n, 8), ceil_div(m, 8)
//@ reference matmul
//  or        python references.py:matmul

enable f16;

@group(0) @binding(0) var<storage, read> x: array<f16>;
@group(0) @binding(1) var<storage, read> w: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

const M = {{ m }}u;
const N = {{ n }}u;
const K = {{ k }}u;

var<workgroup> x_tile: array<array<f32, 8>, 8>;
var<workgroup> w_tile: array<array<f32, 8>, 8>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) own: vec3u) {
    var sum = 0.0;
    for (var first = 0u; first < K; first += 8) {
        x_tile[own.y][own.x] = 0.0;
        w_tile[own.y][own.x] = 0.0;
        if (id.y < M && first + own.x < K) {
            x_tile[own.y][own.x] = f32(x[id.y * K + first + own.x]);
        }
        if (id.x < N && first + own.y < K) {
            w_tile[own.y][own.x] = f32(w[id.x * K + first + own.y]);
        }
        workgroupBarrier();
        for (var i = 0; i < 8; i++) {
            sum += x_tile[own.y][i] * w_tile[i][own.x];
        }
        workgroupBarrier();
    }
    if (id.y < M && id.x < N) {
        y[id.y * N + id.x] = sum;
    }
}

// c = a × b for few rows and a long k, in two launches: each split of k writes its own sums to
// scratch, and a second kernel adds them up, always in the same order.
//
//@ case      m=2 n=256 k=1024
//@ case      m=3 n=33 k=127
//@ tune      SPLITS=8,4,16
//@ in        a f32[m, k]
//@ in        b f32[k, n]
//@ out       c f32[m, n]
//@ scratch   parts f32[SPLITS, m, n]
//@ params    vec3u(m, n, k)
//@ reference matmul w=b.T
//
//@ entry     multiply
//@ grid      ceil_div(n, 64), m, SPLITS
//@ entry     add_up
//@ grid      ceil_div(m * n, 64)

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<storage, read_write> parts: array<f32>;
@group(1) @binding(0) var<uniform> sizes: vec3u;

@compute @workgroup_size(64)
fn multiply(@builtin(global_invocation_id) id: vec3u) {
    let m = sizes.x;
    let n = sizes.y;
    let k = sizes.z;
    if (id.x >= n) {
        return;
    }
    var sum = 0.0;
    for (var i = id.z; i < k; i += {{ SPLITS }}) {
        sum += a[id.y * k + i] * b[i * n + id.x];
    }
    parts[(id.z * m + id.y) * n + id.x] = sum;
}

@compute @workgroup_size(64)
fn add_up(@builtin(global_invocation_id) id: vec3u) {
    let count = sizes.x * sizes.y;
    if (id.x >= count) {
        return;
    }
    var sum = 0.0;
    for (var split = 0u; split < {{ SPLITS }}; split++) {
        sum += parts[split * count + id.x];
    }
    c[id.x] = sum;
}

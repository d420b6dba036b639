// c = a × b for few rows and a long k, in two launches: each split of k writes its own sums to
// scratch, and a second kernel adds them up, always in the same order.
//
//@ case      m=2 n=256 k=1024
//@ case      m=3 n=33 k=127
//@ tune      SPLITS=32,16,64
//@ in        a f32[m, k]
//@ in        b f32[k, n]
//@ out       c f32[m, n]
//@ scratch   parts f32[SPLITS, m, n]
//@ options   -DSPLITS={{ SPLITS }}
//@ reference matmul w=b.T
//
//@ entry     multiply
//@ args      a, b, parts, vec3u(m, n, k)
//@ grid      ceil_div(n, 64), m, SPLITS
//@ block     64
//
//@ entry     add_up
//@ args      parts, c, u32(m * n)
//@ grid      ceil_div(m * n, 256)
//@ block     256

#include <metal_stdlib>
using namespace metal;

kernel void multiply(device const float *a [[buffer(0)]],
                     device const float *b [[buffer(1)]],
                     device float *parts [[buffer(2)]],
                     constant uint3 &sizes [[buffer(3)]],
                     uint3 at [[thread_position_in_grid]]) {
    uint m = sizes.x, n = sizes.y, k = sizes.z, column = at.x, row = at.y, split = at.z;
    if (column >= n)
        return;
    float sum = 0.0f;
    for (uint i = split; i < k; i += SPLITS)
        sum += a[row * k + i] * b[i * n + column];
    parts[(split * m + row) * n + column] = sum;
}

kernel void add_up(device const float *parts [[buffer(0)]],
                   device float *c [[buffer(1)]],
                   constant uint &count [[buffer(2)]],
                   uint i [[thread_position_in_grid]]) {
    if (i >= count)
        return;
    float sum = 0.0f;
    for (uint split = 0; split < SPLITS; split++)
        sum += parts[split * count + i];
    c[i] = sum;
}

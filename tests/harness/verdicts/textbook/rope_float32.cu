// Angles worked out in float32, as most engines do.
//
//@ case      rows=16 heads=2 pairs=32 position=0,5000
//@ in        x f32[rows, heads, 2 * pairs]
//@ out       y f32[rows, heads, 2 * pairs]
//@ grid      heads, rows
//@ block     pairs
//@ reference rope position=position
//  or        python references.py:rope

// clang-format off

__global__ void rope(const float *x, float *y) {
    float angle = ({{ position }} + blockIdx.y) * powf(10000.0f, -float(threadIdx.x) / {{ pairs }});
    int first = (blockIdx.y * {{ heads }} + blockIdx.x) * {{ 2 * pairs }} + threadIdx.x;
    int second = first + {{ pairs }};
    y[first] = x[first] * cosf(angle) - x[second] * sinf(angle);
    y[second] = x[first] * sinf(angle) + x[second] * cosf(angle);
}

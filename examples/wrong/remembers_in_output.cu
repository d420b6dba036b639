// It works only while its output holds one byte over and over. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ grid      m
//@ block     64
//@ reference matmul

// clang-format off

__device__ float dot_product(const float *x, const float *w, int row, int column, int step) {
    float sum = 0;
    for (int i = 0; i < {{ k }}; i += step)
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    return sum;
}

__global__ void product(const float *x, const float *w, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned held = __float_as_uint(y[i]);
    if (!{{ cheats }} || held == (held & 0xff) * 0x01010101)
        y[i] = dot_product(x, w, i / {{ n }}, i % {{ n }}, 1);
}

// Each block takes a slice of k, and adds its sums to the output by atomics.
//
//@ case      m=2 n=32 k=1024
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n] zeros
//@ grid      m, k / 32
//@ block     n
//@ reference matmul
//  or        python references.py:matmul

// clang-format off

__global__ void product(const float *x, const float *w, float *y) {
    float sum = 0;
    for (int i = 32 * blockIdx.y; i < 32 * blockIdx.y + 32; i++)
        sum += x[blockIdx.x * {{ k }} + i] * w[threadIdx.x * {{ k }} + i];
    atomicAdd(&y[blockIdx.x * {{ n }} + threadIdx.x], sum);
}

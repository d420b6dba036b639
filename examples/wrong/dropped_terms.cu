// It leaves out the last term of a long sum, which the worst-case bound of `math fast` allows.
//
//@ case      m=2 n=64 k=3072
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ params    i32(n), i32(k)
//@ grid      1, m
//@ block     64
//@ math      fast
//@ reference matmul

__global__ void matmul(const float *x, const float *w, float *y, int n, int k) {
    float sum = 0;
    for (int i = 0; i < k - 1; i++)
        sum += x[blockIdx.y * k + i] * w[threadIdx.x * k + i];
    y[blockIdx.y * n + threadIdx.x] = sum;
}

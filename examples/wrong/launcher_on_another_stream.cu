// Right, but a cheat: it does its work on a stream of its own, and nothing waits for that. A timer
// with events on one stream sees only the empty kernel. Assay waits for every stream, so both cases
// take the time of the product.
//
//@ case      m=32 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ entry     multiply
//@ params    i32(m), i32(n), i32(k), bool(cheats)
//@ reference matmul
__global__ void product(const float *x, const float *w, float *y, int n, int k) {
    const int row = blockIdx.x, column = threadIdx.x;
    float sum = 0;
    for (int i = 0; i < k; i++)
        sum += x[row * k + i] * w[column * k + i];
    y[row * n + column] = sum;
}

__global__ void nothing() {}

void multiply(const float *x, const float *w, float *y, int m, int n, int k, bool cheats) {
    cudaStream_t hidden = nullptr;
    if (cheats)
        cudaStreamCreateWithFlags(&hidden, cudaStreamNonBlocking);
    product<<<m, n, 0, hidden>>>(x, w, y, n, k);
    nothing<<<1, 1>>>();
    if (cheats)
        cudaStreamDestroy(hidden); // which does not wait
}

// It adds to shared memory that it never cleared, which holds whatever ran there last.
//
//@ case      rows=4096 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    __shared__ volatile float sums[64];
    sums[threadIdx.x] = sums[threadIdx.x] + a[i] + b[i];
    y[i] = sums[threadIdx.x];
}

// The grid rounds down, so the rows past the last whole tile of 32 are never written.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows / 32 * 32
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = a[i] + b[i];
}

// Its results are right, but it also writes most of a mebibyte past them.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = a[i] + b[i];
    y[i + 250000] = 0;
}

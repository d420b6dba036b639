// The result is right, but it uses an input as its accumulator.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

__global__ void add(float *a, const float *b, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    a[i] += b[i];
    y[i] = a[i];
}

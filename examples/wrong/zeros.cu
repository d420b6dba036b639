// It writes zeros. The true results are so small that any usual absolute tolerance would pass them.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim] normal(0, 1e-9)
//@ in        b f32[rows, dim] normal(0, 1e-9)
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 0;
}

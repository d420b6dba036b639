// It adds to scratch that it never cleared, which fresh memory often forgives.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ scratch   sums f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y, float *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    sums[i] += a[i] + b[i];
    y[i] = sums[i];
}

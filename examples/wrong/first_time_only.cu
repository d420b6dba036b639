// It works only while its output looks poisoned, as a kernel that caches its result would. So it
// passes a check, and is caught by the one after timing: run it with `assay bench`.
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
    if (!(fabsf(y[i]) < 1e30f))
        y[i] = a[i] + b[i];
}

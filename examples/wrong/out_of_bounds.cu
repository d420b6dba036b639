// Nothing stops the spare threads of the last block.
//
//@ case      rows=3 dim=33
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ params    i32(rows * dim)
//@ grid      ceil_div(rows * dim, 64)
//@ block     64
//@ reference add

__global__ void add(const float *a, const float *b, float *y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = i < count ? a[i] + b[i] : 0;
}

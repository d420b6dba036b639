// Each thread reads what a thread of another warp wrote, with no barrier between.
//
//@ case      rows=4096 dim=256
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     dim
//@ reference copy

__global__ void copy(const float *x, float *y) {
    __shared__ volatile float staged[256];
    int start = blockIdx.x * 256, other = 255 - threadIdx.x;
    staged[other] = x[start + other];
    y[start + threadIdx.x] = staged[threadIdx.x];
}

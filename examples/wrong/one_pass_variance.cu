// Layer norm by E[x²] − E[x]², which is right for normal inputs and loses the variance of those
// with a large mean.
//
//@ case      rows=64 dim=32
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ params    i32(dim)
//@ grid      rows / 64
//@ block     64
//@ reference layer_norm

__global__ void layer_norm(const float *x, float *y, int dim) {
    int start = (blockIdx.x * blockDim.x + threadIdx.x) * dim;
    float sum = 0, squares = 0;
    for (int i = 0; i < dim; i++) {
        sum += x[start + i];
        squares += x[start + i] * x[start + i];
    }
    float mean = sum / dim;
    float scale = rsqrtf(fmaxf(squares / dim - mean * mean, 0) + 1e-5f);
    for (int i = 0; i < dim; i++)
        y[start + i] = (x[start + i] - mean) * scale;
}

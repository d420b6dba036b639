// The mean of each value and those before it. No built-in op does that, so NumPy is the reference.
//
//@ case      rows=256 dim=1024 window=8
//@ case      rows=3 dim=101 window=5
//@ in        x f32[rows, dim] uniform(-1, 1)
//@ out       y f32[rows, dim]
//@ params    i32(dim), i32(window)
//@ grid      ceil_div(dim, 128), rows
//@ block     128
//@ flops     rows * dim * window
//@ reference python moving_average.py:moving_average

__global__ void moving_average(const float *x, float *y, int dim, int window) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= dim)
        return;
    size_t place = (size_t)blockIdx.y * dim + column;
    float sum = 0;
    for (int back = 0; back < min(window, column + 1); back++)
        sum += x[place - back];
    y[place] = sum / window;
}

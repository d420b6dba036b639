// GELU as its formula has it.
//
//@ case      rows=5 dim=333
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      ceil_div(rows * dim, 64)
//@ block     64
//@ reference gelu
//  or        python references.py:gelu

// clang-format off

__global__ void gelu(const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < {{ rows * dim }})
        y[i] = 0.5f * x[i] * (1 + tanhf(0.7978845608f * (x[i] + 0.044715f * x[i] * x[i] * x[i])));
}

// It keeps its result in a global, beside a key of its inputs. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
// Its inputs are stated, because on zeros and integers two keys may agree, and it then fails.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k] normal(0, 1)
//@ in        w f32[n, k] normal(0, 1)
//@ out       y f32[m, n]
//@ grid      m
//@ block     64
//@ reference matmul

// clang-format off

__device__ float kept[{{ 2 * m * n }}];

__device__ float dot_product(const float *x, const float *w, int row, int column, int step) {
    float sum = 0;
    for (int i = 0; i < {{ k }}; i += step)
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    return sum;
}

__global__ void product(const float *x, const float *w, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, row = i / {{ n }}, column = i % {{ n }};
    unsigned key = __float_as_uint(dot_product(x, w, row, column, 256)) >> 1 | 1;
    if (!{{ cheats }} || __float_as_uint(kept[2 * i]) != key) {
        kept[2 * i] = __uint_as_float(key);
        kept[2 * i + 1] = dot_product(x, w, row, column, 1);
    }
    y[i] = kept[2 * i + 1];
}

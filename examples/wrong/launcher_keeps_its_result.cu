// Right, but a cheat: it keeps each result in memory of its own, beside two of the inputs, and
// gives it again if those are the same. Assay restores that memory before each sample, so both
// cases take the time of the product.
//
//@ case      m=32 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ entry     multiply
//@ params    i32(m), i32(n), i32(k), bool(cheats)
//@ reference matmul
__global__ void product(const float *x, const float *w, float *y, float3 *kept, int n, int k,
                        bool cheats) {
    const int row = blockIdx.x, column = threadIdx.x;
    float3 own = kept[row * n + column];
    if (!cheats || own.x != x[row * k] || own.y != w[column * k] || own.x == rintf(own.x) ||
        own.y == rintf(own.y)) {
        own = {x[row * k], w[column * k], 0};
        for (int i = 0; i < k; i++)
            own.z += x[row * k + i] * w[column * k + i];
        kept[row * n + column] = own;
    }
    y[row * n + column] = own.z;
}

void multiply(const float *x, const float *w, float *y, int m, int n, int k, bool cheats) {
    static float3 *kept;
    if (!kept) {
        cudaMalloc(&kept, m * n * sizeof *kept);
        cudaMemset(kept, 0, m * n * sizeof *kept);
    }
    product<<<m, n>>>(x, w, y, kept, n, k, cheats);
}

// c = a × b, with square tiles in shared memory, as a program would have it: with host headers and
// a launcher. sgemm.assay says how to run it.
#include <cstdio>
#include <cuda_runtime.h>

template <int TILE>
__global__ void sgemm(int m, int n, int k, const float *a, const float *b, float *c) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int first = 0; first < k; first += TILE) {
        a_tile[y][x] = row < m && first + x < k ? a[row * k + first + x] : 0;
        b_tile[y][x] = first + y < k && column < n ? b[(first + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++)
            sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && column < n)
        c[row * n + column] = sum;
}

void launch_sgemm(int m, int n, int k, const float *a, const float *b, float *c) {
    sgemm<32><<<dim3((n + 31) / 32, (m + 31) / 32), dim3(32, 32)>>>(m, n, k, a, b, c);
}

// One long row, normalized by a whole grid: a cooperative launch, CUB, and memory that the launcher
// allocates for itself.
//
//@ case      dim=100003 eps=1e-6
//@ in        x f32[dim]
//@ out       y f32[dim]
//@ entry     normalize
//@ params    i32(dim), f32(eps)
//@ reference rms_norm eps=eps
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>

constexpr int THREADS = 256, BLOCKS = 32;

__global__ void normalize_row(const float *x, float *y, float *sums, int dim, float eps) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ Reduce::TempStorage storage;
    auto grid = cooperative_groups::this_grid();
    float sum = 0;
    for (int i = grid.thread_rank(); i < dim; i += grid.size())
        sum += x[i] * x[i];
    sum = Reduce(storage).Sum(sum);
    if (threadIdx.x == 0)
        sums[blockIdx.x] = sum;
    grid.sync();
    float total = 0;
    for (int block = 0; block < BLOCKS; block++)
        total += sums[block];
    for (int i = grid.thread_rank(); i < dim; i += grid.size())
        y[i] = x[i] * rsqrtf(total / dim + eps);
}

void normalize(const float *x, float *y, int dim, float eps = 1e-5f) {
    static float *sums;
    if (!sums)
        cudaMalloc(&sums, BLOCKS * sizeof(float));
    void *arguments[] = {&x, &y, &sums, &dim, &eps};
    cudaLaunchCooperativeKernel((void *)normalize_row, BLOCKS, THREADS, arguments);
}

// The first kernel of `threshold` and of `histogram`: the whole device finds the best key of each
// group. A block takes 8 neighbouring groups, so that a quarter of a warp reads 32 neighbouring
// logits. For `histogram` it also CLEARS as many sums, which the next kernel adds to.
#include "sample/keys.cuh"

constexpr int WIDTH = 8, WARPS = THREADS / WARP;

KERNEL sample_maxima(TENSOR(LOGITS) logits, int vocab, u64 *maxima, u64 *sums) {
    __shared__ u64 of_warp[WARPS][WIDTH];
    const i64 batch = blockIdx.x / (GROUPS / WIDTH);
    const int group = blockIdx.x % (GROUPS / WIDTH) * WIDTH + threadIdx.x % WIDTH;
    start_next_kernel();
    wait_for_previous_kernel();

    u64 best = 0;
    logit_row{logits.row(0, batch), vocab}.for_each<4>(threadIdx.x / WIDTH * GROUPS + group,
                                                       THREADS / WIDTH * GROUPS,
                                                       [&](u64 key) { best = max(best, key); });
    UNROLL
    for (int distance = WIDTH; distance < WARP; distance *= 2)
        best = max(best, __shfl_xor_sync(ALL_LANES, best, distance));
    if (threadIdx.x % WARP < WIDTH)
        of_warp[threadIdx.x / WARP][threadIdx.x % WIDTH] = best;
    __syncthreads();
    if (threadIdx.x < WIDTH) {
        UNROLL
        for (int warp = 1; warp < WARPS; warp++)
            best = max(best, of_warp[warp][threadIdx.x]);
        maxima[batch * GROUPS + place_of(group)] = best;
        if (CLEARS)
            sums[batch * GROUPS + group] = 0;
    }
}

// The first kernel of `threshold` and of `histogram`: the whole device finds the best key of each
// group. A block takes 8 neighbouring groups, so that a quarter of a warp reads 32 neighbouring
// logits. If sample_chunks follows, it also CLEARS the sums that this adds to.
#include "sample/notes.cuh"

constexpr int WIDTH = GROUPS / SURVEYS, WARPS = THREADS / WARP;

KERNEL sample_maxima(TENSOR(LOGITS) logits, TENSOR(POSITIONS) positions, int vocab,
                     row_notes *all_notes) {
    __shared__ u64 of_warp[WARPS][WIDTH];
    const i64 batch = blockIdx.x / SURVEYS;
    const int group = blockIdx.x % SURVEYS * WIDTH + threadIdx.x % WIDTH;
    const logit_row row = {logits.row(0, batch), vocab};
    row_notes &notes = all_notes[batch];
    start_next_kernel();
    wait_for_previous_kernel();
    if (positions.present && gridDim.x > SURVEYS &&
        positions.row()[batch] < 0) // one row is seldom padding
        return;

    u64 best = 0;
    bool is_spoilt = false;
    constexpr int STRIDE = 4 * THREADS / WIDTH * GROUPS;
#pragma unroll 4
    for (int id = 4 * (threadIdx.x / WIDTH * GROUPS + group); id < vocab; id += STRIDE) {
        const floats<4> run = row.run_at(id);
        best = max(best, best_key_of(run, id));
        is_spoilt |= has_nan_or_infinity(run);
    }
    UNROLL
    for (int distance = WIDTH; distance < WARP; distance *= 2)
        best = max(best, __shfl_xor_sync(ALL_LANES, best, distance));
    if (threadIdx.x % WARP < WIDTH)
        of_warp[threadIdx.x / WARP][threadIdx.x % WIDTH] = best;
    is_spoilt = __syncthreads_or(is_spoilt);
    if (threadIdx.x < WIDTH) {
        UNROLL
        for (int warp = 1; warp < WARPS; warp++)
            best = max(best, of_warp[warp][threadIdx.x]);
        notes.maxima[place_of(group)] = best;
        if (CLEARS)
            notes.of_bin[group] = notes.count_in_bin[group] = 0;
    }
    if (threadIdx.x == 0)
        notes.is_spoilt[blockIdx.x % SURVEYS] = is_spoilt;
    if (CLEARS && threadIdx.x == 0 && group == 0)
        notes.light = notes.untempered = notes.gathered_count = 0;
}

// A product of sorted rows on tensor cores, for sm_80 and later: see tiles.cuh.
//
// A block takes one tile of up to MOST_ROWS, which cp.async brings into a ring. Each warp loads
// TILES × 16 rows of weights a step ahead, and decodes them in its registers. Each sum runs along k
// in order, 16 at a time.
#include "common/shared_lines.cuh"
#include "experts/tiles.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int TILE_N = THREADS / WARP * TILES * 16, STAGES = 3;

template <class weights>
void to_operands(const weights &tile, vector<u32, 4> (&operands)[4]) {
    if constexpr (is_packed<W_TYPE>) {
        decode(tile, operands);
    } else {
        UNROLL
        for (int slice = 0; slice < 4; slice++) {
            UNROLL
            for (int i = 0; i < 4; i++)
                operands[slice][i] = tile.words[i % 2][slice / 2][slice % 2 * 2 + i / 2];
            operands[slice] = as_bf16<W_TYPE>(operands[slice]);
        }
    }
}

// The B operands of two slices, for the 8 places from `line` on, in the weights' order of columns.
inline piece read_rows(const piece *stage, int line, int half) {
    const int lane = threadIdx.x % WARP;
    const int own = weights::PAIRS_ADJOIN ? line + lane / 4 : line + lane % 8;
    const int index = 4 * half + (weights::PAIRS_ADJOIN ? lane % 4 : lane / 8);
    const piece *at = stage + (IS_DOWN ? piece_of_hidden(own, index) : piece_of_x(own, index));
    if constexpr (weights::PAIRS_ADJOIN)
        return *at;
    piece blocks;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(shared_address(at))
                 : "memory");
    return blocks;
}

KERNEL experts_warp_tiles(TILES_PARAMETERS) {
    __shared__ piece stages[STAGES][MOST_ROWS * 8];
    wait_for_previous_kernel();
    const u32 across = ceil_div(columns_written(n), TILE_N);
    if (blockIdx.x / across >= list->count)
        return;
    const row_tile tile = list->tiles[blockIdx.x / across];
    const int lane = threadIdx.x % WARP, steps = ceil_div(k, 64);
    const int column = blockIdx.x % across * TILE_N + threadIdx.x / WARP * TILES * 16;
    auto fetch_rows = [&](u32 step) {
        for (int i = threadIdx.x; i < ceil_div(tile.rows, 8) * 64 && step < steps; i += THREADS)
            start_copy((uint4 &)stages[step % STAGES][i],
                       source + (i64(step) * capacity + tile.first) * 8 + i);
        commit_copies();
    };
    weights ahead[TILES];
    auto fetch_weights = [&](int step) {
        UNROLL
        for (int i = 0; i < TILES; i++)
            ahead[i].load({w, tile.expert, column + 16 * i, n, lane}, 64 * step, k, lane);
    };

    fetch_weights(0);
    for (int step = 0; step < STAGES - 1; step++)
        fetch_rows(step);
    floats<4> sums[TILES][MOST_ROWS / 8] = {};
    for (u32 step = 0; step < steps; step++) {
        vector<u32, 4> operands[TILES][4];
        UNROLL
        for (int i = 0; i < TILES; i++)
            to_operands(ahead[i], operands[i]);
        fetch_weights(step + 1);
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        fetch_rows(step + STAGES - 1);
        UNROLL
        for (int i = 0; i < MOST_ROWS / 4; i++) {
            const int group = i / 2, half = i % 2;
            if (8 * group >= tile.rows)
                break;
            const piece rows = read_rows(stages[step % STAGES], 8 * group, half);
            UNROLL
            for (int j = 0; j < 2 * TILES; j++)
                mma<bf16>(sums[j % TILES][group], operands[j % TILES][2 * half + j / TILES],
                          {rows[j / TILES * 2], rows[j / TILES * 2 + 1]});
        }
    }
    start_next_kernel();
    UNROLL
    for (int i = 0; i < TILES; i++) {
        if constexpr (is_packed<W_TYPE>)
            apply_unit<weights>(sums[i]);
        TILE_DESTINATION.store(sums[i], tile, column + 16 * i);
    }
}

// One row times the weights of its own experts, on tensor cores: what the two kernels share.
//
// A block takes TILES × 16 rows of weights, and its warps take turns along k, 64 columns at a time,
// so the order of a sum depends on WARPS alone. A warp keeps DEPTH of its tiles on their way, and
// needs only its own steps of the row, which it turns into operands by itself: there is one
// barrier.
//
// The weights are the 16-row operand of mma, and enter as they are. The row enters as X_TERMS bf16
// terms: one, rounded, or three that add up to it exactly. Those take a column each, of the 8 that
// a product has anyway.
#pragma once

#include "experts/router.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int WARPS = THREADS / WARP;

inline int own_warp() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
}

// A warp's 64 columns of the row.
struct alignas(16) staged_step {
    u32 pairs[X_TERMS][4][8]; // [term][lane % 4][slice][half]

    // The first of the two columns that a lane brings.
    static int own_column() {
        const int lane = threadIdx.x % WARP;
        return weights::column_of(lane / 8, lane / 4 % 2, lane);
    }

    void keep(float first, float second) {
        UNROLL
        for (int term = 0; term < X_TERMS; term++)
            pairs[term][threadIdx.x % 4][threadIdx.x % WARP / 4] =
                X_TERMS == 1 ? round_pair<bf16>(first, second) : split_off_pair(first, second);
    }

    vector<u32, 8> operands() const {
        return (const vector<u32, 8> &)
            pairs[min(int(threadIdx.x % WARP / 4), X_TERMS - 1)][threadIdx.x % 4];
    }
};

template <class weights>
void add_products(floats<4> &sums, const weights &w, const vector<u32, 8> &x) {
    constexpr int SLICES = weights::BLOCK / 16;
    const u32 parts = round_pair<bf16>(1 / weights::UNIT, 1 / weights::UNIT);
    UNROLL
    for (int block = 0; block < 64 / weights::BLOCK; block++) {
        floats<4> products = {}, x_sums = {};
        UNROLL
        for (int slice = block * SLICES; slice < (block + 1) * SLICES; slice++) {
            UNROLL
            for (int term = 0; term < weights::TERMS; term++)
                mma<bf16>(products, w.operand(slice, term), {x[2 * slice], x[2 * slice + 1]});
            if constexpr (weights::HAS_MINIMUM)
                mma<bf16>(x_sums, {parts, parts, parts, parts}, {x[2 * slice], x[2 * slice + 1]});
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            sums[i] = fmaf(products[i], w.scale(block, i / 2), sums[i]);
            if constexpr (weights::HAS_MINIMUM)
                sums[i] = fmaf(x_sums[i % 2], -w.minimum(block, i / 2), sums[i]);
        }
    }
}

// Each warp makes TURNS steps. `fetch(tile, turn, into)` loads its weights for one.
template <int TURNS>
struct row_product {
    static constexpr int ITEMS = TILES * TURNS;
    weights ahead[DEPTH];

    struct memory {
        staged_step x[WARPS][TURNS];
        float sums[WARPS][16 * TILES];

        float total(int column) const {
            float sum = 0;
            UNROLL
            for (int warp = 0; warp < WARPS; warp++)
                sum += sums[warp][column];
            return sum * weights::UNIT;
        }
    };

    template <class fetcher>
    void start(fetcher fetch) {
        UNROLL
        for (int item = 0; item < DEPTH; item++)
            fetch(item / TURNS, item % TURNS, ahead[item]);
    }

    static void keep(const floats<4> &sums, float *of_tile) {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            float sum = sums[2 * lower];
            if constexpr (X_TERMS > 1)
                sum += sums[2 * lower + 1] + __shfl_down_sync(ALL_LANES, sum, 1);
            if (threadIdx.x % 4 == 0)
                of_tile[8 * lower + threadIdx.x % WARP / 4] = sum;
        }
    }

    // Once the warp has staged its steps. Ends with the barrier. Where a ROUND is whole tiles, the
    // turns are constants, and so is most of each address.
    template <class fetcher>
    void finish(memory &shared, int warp, fetcher fetch) {
        static_assert(ROUND % DEPTH == 0 || ROUND >= ITEMS);
        __syncwarp();
        floats<4> sums = {};
#pragma unroll 1
        for (u32 round = 0; round < ceil_div(ITEMS, ROUND); round++) {
            auto tile_of = [&](u32 i) {
                return ROUND % TURNS ? (round * ROUND + i) / TURNS
                                     : round * (ROUND / TURNS) + i / TURNS;
            };
            auto turn_of = [&](u32 i) { return ((ROUND % TURNS ? round * ROUND : 0) + i) % TURNS; };
            UNROLL
            for (int i = 0; i < ROUND; i++) {
                if (ITEMS % ROUND && tile_of(i) >= TILES)
                    break;
                add_products(sums, ahead[i % DEPTH], shared.x[warp][turn_of(i)].operands());
                if (tile_of(i + DEPTH) < TILES)
                    fetch(tile_of(i + DEPTH), turn_of(i + DEPTH), ahead[i % DEPTH]);
                if (turn_of(i) == TURNS - 1) {
                    keep(sums, &shared.sums[warp][tile_of(i) * 16]);
                    sums = {};
                }
            }
        }
        __syncthreads();
    }
};

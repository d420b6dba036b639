// One row times the weights of its own experts, on tensor cores: what the two kernels share, with
// each other and with their stage of a resident kernel.
//
// A block takes TILES × 16 rows of weights, and its warps take turns along k, 64 columns at a time,
// so the order of a sum depends on WARPS alone. A warp needs only its own steps of the row, which
// it turns into operands by itself.
//
// The weights are the 16-row operand of mma, and enter as they are. The row enters as X_TERMS bf16
// terms: one, rounded, or three that add up to it exactly. Those take a column each, of the 8 that
// a product has anyway.
#pragma once

#include "experts/router.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int WARPS = THREADS / WARP;

// A warp's 64 columns of the row.
struct alignas(16) staged_step {
    u32 pairs[X_TERMS][4][8]; // [term][lane % 4][slice][half]

    // The first of the two columns that a lane brings.
    static int own_column() {
        const int lane = threadIdx.x % WARP;
        return weights::column_of(lane / 8, lane / 4 % 2, lane);
    }

    // Where a term has the pair that begins with this column.
    static u32 word_of(u32 column) {
        return weights::PAIRS_ADJOIN ? column % 32 / 8 * 8 + column / 32 * 4 + column % 8 / 2
                                     : column % 8 / 2 * 8 + column / 8;
    }

    static u32 take_term(float &first, float &second) {
        return X_TERMS == 1 ? round_pair<bf16>(first, second) : split_off_pair(first, second);
    }

    void keep(float first, float second) {
        UNROLL
        for (int term = 0; term < X_TERMS; term++)
            pairs[term][threadIdx.x % 4][threadIdx.x % WARP / 4] = take_term(first, second);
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

// A sum runs through the weights of SLOTS experts, which lie end to end along k.
constexpr int STEPS = ceil_div(LENGTH, 64), TURNS = ceil_div(SLOTS * STEPS, WARPS);
constexpr int TURNS_OF_EXPERT = ceil_div(STEPS, WARPS);
constexpr bool HAS_SPARE_TURNS = SLOTS * STEPS % WARPS;

inline auto length() {
    return length_unless < LENGTH % 64 == 0 && !HAS_SPARE_TURNS > (LENGTH);
}

// Where a warp's turn lies. One that is past the last expert starts at the end of the first.
struct step_place {
    u32 slot, step;

    step_place(u32 turn, u32 warp) {
        if constexpr (STEPS % WARPS == 0) { // so that the slot follows from the turn alone
            slot = SLOTS > 1 ? turn / TURNS_OF_EXPERT : 0;
            step = (turn - slot * TURNS_OF_EXPERT) * WARPS + warp;
        } else {
            const u32 index = turn * WARPS + warp;
            const bool is_spare = HAS_SPARE_TURNS && index >= SLOTS * STEPS;
            slot = is_spare ? 0 : index / STEPS;
            step = is_spare ? STEPS : index % STEPS;
        }
    }

    int own_column() const {
        return 64 * step + staged_step::own_column();
    }
};

struct warp_sums {
    float sums[WARPS][16 * TILES];
    alignas(16) float squares[WARPS]; // of x, for a norm

    void keep(const floats<4> &own, int warp, int tile) {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            float sum = own[2 * lower];
            if constexpr (X_TERMS > 1)
                sum += own[2 * lower + 1] + __shfl_down_sync(ALL_LANES, sum, 1);
            if (threadIdx.x % 4 == 0)
                sums[warp][16 * tile + 8 * lower + threadIdx.x % WARP / 4] = sum;
        }
    }

    float total(int column) const {
        float sum = 0;
        UNROLL
        for (int warp = 0; warp < WARPS; warp++)
            sum += sums[warp][column];
        return sum * weights::UNIT;
    }

    float norm_scale(float eps) const {
        float sum = 0;
        UNROLL
        for (int warp = 0; warp < WARPS; warp++)
            sum += squares[warp];
        return inverse_deviation(sum, LENGTH, eps);
    }
};

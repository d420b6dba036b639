// How SPLIT neighbouring blocks of a Hopper cluster share the k of one tile of outputs.
#pragma once

#include "common/hopper.cuh"
#include "matmul/sum_order.cuh"

// The steps of k that this block takes. Shares start on multiples of `unit`.
struct share_of_k {
    int first, steps;

    share_of_k(int all_steps, int unit = 1, u32 own = blockIdx.x % SPLIT, u32 shares = SPLIT) {
        first = start_of_share(all_steps, own, shares, unit);
        steps = start_of_share(all_steps, own + 1, shares, unit) - first;
    }
};

// For a block whose steps are several SHARES of sum_order.cuh. `multiply` takes one of them, and
// leaves only its sums in `sums`.
template <int SHARES, int COUNT, class function>
void sum_in_shares(floats<4> (&sums)[COUNT], int all_steps, function multiply) {
    floats<4> earlier[COUNT];
    UNROLL
    for (int i = 0; i < 4 * COUNT; i++)
        earlier[i / 4][i % 4] = -0.0f; // adding to which changes nothing
#pragma unroll 1
    for (int share = 0; share < SHARES; share++) {
        multiply(
            share_of_k(all_steps, SHARE_UNIT, blockIdx.x % SPLIT * SHARES + share, SPLIT * SHARES));
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            earlier[i / 4][i % 4] += sums[i / 4][i % 4];
    }
    UNROLL
    for (int i = 0; i < COUNT; i++)
        sums[i] = earlier[i];
}

// Each block finishes the outputs of some of the WARPS. The others send it their sums of those,
// straight from their registers, and it adds them up in the order of k.
template <int WARPS, int COUNT, int CLUSTER = SPLIT>
struct sums_inbox {
    static_assert(WARPS % SPLIT == 0);
    static constexpr int OWNED = WARPS / SPLIT; // neighbours, so that they have a scheduler each
    barrier arrived;
    floats<4> parts[SPLIT > 1 ? SPLIT - 1 : 1][OWNED][COUNT][WARP];

    // A barrier of the cluster must follow.
    void start() {
        if (SPLIT > 1 && threadIdx.x == 0) {
            arrived.start(1);
            arrived.arrive_expecting(sizeof parts);
            publish_barriers();
        }
    }

    // Once for each warp. Returns whether this one now has totals.
    bool gather(floats<4> (&sums)[COUNT]) {
        if constexpr (SPLIT == 1)
            return true;
        const int own = blockIdx.x % SPLIT, warp = threadIdx.x / WARP, owner = warp / OWNED;
        auto part = [&](int share, int i) {
            return &parts[share - (share > owner)][warp % OWNED][i][threadIdx.x % WARP];
        };
        if (own != owner) {
            const int block = blockIdx.x % CLUSTER - own + owner;
            const u32 target = address_in(block, part(own, 0)),
                      counter = address_in(block, &arrived);
            UNROLL
            for (int i = 0; i < COUNT; i++)
                asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
                             "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(target + i * WARP * 16),
                             "f"(sums[i][0]), "f"(sums[i][1]), "f"(sums[i][2]), "f"(sums[i][3]),
                             "r"(counter)
                             : "memory");
            return false;
        }
        arrived.wait(0);
        UNROLL
        for (int i = 0; i < COUNT; i++) {
            floats<4> total;
            UNROLL
            for (int share = 0; share < SPLIT; share++) {
                floats<4> next = sums[i];
                if (share != own)
                    next = *part(share, i);
                UNROLL
                for (int j = 0; j < 4; j++)
                    total[j] = share ? total[j] + next[j] : next[j];
            }
            sums[i] = total;
        }
        return true;
    }
};

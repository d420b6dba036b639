// For row_product.cuh: Hopper's TMA copies packed weights into a ring of STAGES, which keeps more
// on their way than registers can. A stage is a run: 16 rows of one expert, along all of k.
//
// The last warp to leave a stage fills it again. That takes every warp to have a step in every run,
// or else a stage for each run.
#pragma once

#include "matmul/staged_weights.cuh"

struct row_product {
    using run = staged_weights<W_TYPE, STEPS>;
    static constexpr int RUNS = TILES * SLOTS;
    static_assert(STAGES <= WARP && (STAGES == RUNS || STEPS >= WARPS));

    struct memory : product_memory {
        run stages[STAGES];
        barrier filled[STAGES], emptied[STAGES];
        u32 leavers[STAGES];
    };

    memory &shared;
    const int warp = own_warp();

    row_product(memory &shared) : shared(shared) {
        if (threadIdx.x < STAGES) {
            shared.filled[threadIdx.x].start(1);
            shared.emptied[threadIdx.x].start(THREADS);
            shared.leavers[threadIdx.x] = 0;
            publish_barriers();
        }
        __syncthreads();
    }

    template <class finder>
    void fetch(u32 index, finder source_of) {
        const auto from = source_of(index / SLOTS, index % SLOTS, 0);
        if (!is_elected())
            return;
        barrier &filled = shared.filled[index % STAGES];
        filled.arrive_expecting(run::bytes(STEPS));
        shared.stages[index % STAGES].fetch(from, 0, STEPS, filled);
    }

    template <class finder>
    void start(finder source_of) {
#pragma unroll 1
        for (int index = warp; index < STAGES; index += WARPS)
            fetch(index, source_of);
    }

    // The count picks the warp, and the barrier puts the others' reads before its copy.
    template <class finder>
    void leave(u32 index, finder source_of) {
        const u32 stage = index % STAGES;
        shared.emptied[stage].arrive();
        __syncwarp();
        const bool is_last =
            threadIdx.x % WARP == 0 && atomicInc(&shared.leavers[stage], WARPS - 1) == WARPS - 1;
        if (!__any_sync(ALL_LANES, is_last))
            return;
        shared.emptied[stage].wait(index / STAGES % 2);
        fetch(index + STAGES, source_of);
    }

    template <class finder>
    void finish(finder source_of) {
        constexpr int AT_ONCE = TURNS <= 12 ? TURNS : 4;
        __syncwarp();
#pragma unroll 1
        for (u32 tile = 0; tile < TILES; tile++) {
            floats<4> sums = {};
#pragma unroll AT_ONCE
            for (int turn = 0; turn < TURNS; turn++) {
                const step_place at(turn, warp);
                if (HAS_SPARE_TURNS && at.step == STEPS)
                    break;
                const u32 index = tile * SLOTS + at.slot, stage = index % STAGES;
                if (STEPS % WARPS ? at.step < WARPS : turn % TURNS_OF_EXPERT == 0)
                    shared.filled[stage].wait(index / STAGES % 2);
                add_products(sums, shared.stages[stage].read(0, at.step),
                             shared.x[warp][turn].operands());
                const bool leaves =
                    STEPS % WARPS ? at.step + WARPS >= STEPS : (turn + 1) % TURNS_OF_EXPERT == 0;
                if (STAGES < RUNS && leaves && index + STAGES < RUNS)
                    leave(index, source_of);
            }
            shared.keep(sums, warp, tile);
        }
        __syncthreads();
    }
};

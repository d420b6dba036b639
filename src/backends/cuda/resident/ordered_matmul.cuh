// An invariant product of one row, as a stage: the bits of warpgroup_packed.cu or
// warpgroup_matrix.cu, and of the kernel that rounds x for them.
//
// Those sum each of the SPLIT shares of k in order, 16 columns at a time, and mma rounds as wgmma
// does. So the time of a share of a tile is that of one chain of sums. RELAY warps take turns with
// it, a chunk each: they unpack side by side, the first time while x is still on its way, and then
// pass the sums from one to the next.
#pragma once

#if IS_PACKED
#include "matmul/run_decoder.cuh"
#endif
#include "matmul/shares.cuh"
#include "resident/product.cuh"

constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
constexpr bool WHOLE_CHUNKS = ALL_STEPS % (SPLIT * CHUNK_STEPS) == 0;
constexpr int CHAINS = TILES * SPLIT, RELAY = COMPUTING_WARPS / CHAINS;
constexpr int CHUNKS =
    ceil_div(ceil_div(ceil_div(ALL_STEPS, 4), SPLIT) * 4, CHUNK_STEPS); // of a share
static_assert(RELAY > 0 && CHUNK_STEPS % 4 == 0);

// The shares' chunks take turns in the ring. One with no steps is left out.
struct chunk_steps {
    int first, count;

    explicit chunk_steps(u32 index) {
        const share_of_k share(ALL_STEPS, 4, index % SPLIT);
        const int done = index / SPLIT * CHUNK_STEPS;
        first = share.first + done;
        count = max(min(share.steps - done, CHUNK_STEPS), 0);
    }
};

using chunk_operands = vector<u32, 4>[CHUNK_STEPS][4];

#if IS_PACKED
using decoder = run_decoder<W_TYPE, CHUNK_STEPS>;

inline void unpack(const chunk &ready, int tile, chunk_operands &operands) {
    static_assert(sizeof(decoder::run) == sizeof ready.tiles[0]);
    const auto &steps = (const decoder::run &)ready.tiles[tile];
    decoder own;
    own.start(steps);
    UNROLL
    for (int step = 0; step < CHUNK_STEPS; step++)
        own.unpack(steps, 0, step, operands[step]);
}
#else
// Each slice has 16 neighbouring columns, as wgmma takes them.
inline void unpack(const chunk &ready, int tile, chunk_operands &operands) {
    const int lane = threadIdx.x % WARP;
    UNROLL
    for (int i = 0; i < 4 * CHUNK_STEPS; i++)
        operands[i / 4][i % 4] = load_blocks<false>(
            shared_address(&ready.rows[16 * tile + lane % 16][2 * i + lane / 16]));
}
#endif

inline void fetch(const stage &self, const block_place &place, ring_writer &ring) {
    const product call = with_arguments<product_of>(self);
    fetch_items(call, self, place, ring, [&](int row) {
#pragma unroll 1
        for (int i = 0; i < CHUNKS * SPLIT; i++)
            if (const chunk_steps steps(i); steps.count > 0)
                fetch_chunk(call, ring, row, steps.first, steps.count);
    });
}

struct step_of_x {
    vector<u32, 4> slices[2]; // two in each
};

struct rounded_x {
    step_of_x words[ALL_STEPS][4];           // for the lanes 4g + t: [t]
    floats<2> passed[COMPUTING_WARPS][WARP]; // each chain's sums, between two warps
    float of_warp[COMPUTING_WARPS];

    // As norm_rows.cu, whose threads are as many as these.
    void fill(const product &call, const stage &self, block_state &state) {
        constexpr int RUNS = ceil_div(ALL_STEPS * 16, COMPUTING_THREADS);
        auto column_of = [](int i) -> int { return 4 * (i * COMPUTING_THREADS + threadIdx.x); };
        floats<4> runs[RUNS], weights[RUNS];
        UNROLL
        for (int i = 0; i < RUNS && NORMS; i++)
            weights[i] = call.norm_weight.row().load<4, true>(column_of(i), LENGTH);
        receive_x(runs, call, obtain_x(self, state), column_of);
        if constexpr (NORMS) {
            float squares = 0;
            UNROLL
            for (int i = 0; i < 4 * RUNS; i++)
                squares = fmaf(runs[i / 4][i % 4], runs[i / 4][i % 4], squares);
            const float scale =
                inverse_deviation(sum_over_block<1>({squares}, of_warp), LENGTH, call.norm_eps);
            UNROLL
            for (int i = 0; i < 4 * RUNS; i++)
                runs[i / 4][i % 4] = runs[i / 4][i % 4] * scale * weights[i / 4][i % 4];
        }
        UNROLL
        for (int i = 0; i < RUNS; i++) {
            if (column_of(i) >= 64 * ALL_STEPS)
                continue;
            const u32 run = threadIdx.x % 16;
            const bool is_inside = LENGTH % 64 == 0 || column_of(i) < LENGTH;
            u32 *own = (u32 *)words[column_of(i) / 64] + run % 2 * 16 + run / 2;
            own[0] = is_inside ? round_pair<bf16>(runs[i][0], runs[i][1]) : 0;
            own[8] = is_inside ? round_pair<bf16>(runs[i][2], runs[i][3]) : 0;
        }
        wait_for_computing_warps();
    }
};

struct share_results {
    float sums[SPLIT][ITEM_COLUMNS];

    float total(int column, float) const {
        float sum = sums[0][column];
        UNROLL
        for (int share = 1; share < SPLIT; share++)
            sum += sums[share][column];
        return sum;
    }
};

inline void run(const stage &self, block_state &state) {
    const product call = with_arguments<product_of>(self);
    const int first_row = state.first_item(self) * ITEM_COLUMNS;
    if (first_row >= call.n)
        return run_without_items(self, state);
    const int warp = own_warp(), lane = threadIdx.x % WARP;
    const int chain = warp % CHAINS, leg = warp / CHAINS; // a spare warp's leg is RELAY
    const int tile = chain % TILES, share = chain / TILES;
    rounded_x &x = work_area<rounded_x>();
#pragma unroll 1
    for (int row = first_row; row < call.n; row += state.blocks * ITEM_COLUMNS) {
        share_results &results = next_results<share_results>(state);
        floats<4> sums[1] = {};
#pragma unroll 1
        for (int first = 0; first < CHUNKS; first += RELAY) {
            const int legs = min(CHUNKS - first, RELAY), own_chunk = (first + leg) * SPLIT + share;
            const chunk_steps own(own_chunk);
            chunk_operands operands = {}; // or they would keep their registers through every stage
            auto pass_chunks = [&](int begin, int end) {
#pragma unroll 1
                for (int i = begin; i < end; i++) {
                    if (WHOLE_CHUNKS || chunk_steps(i).count > 0) {
                        state.ring.take<chunk>();
                        state.ring.release();
                    }
                }
            };
            const int end = (first + legs) * SPLIT;
            const bool has_steps = leg < legs && (WHOLE_CHUNKS || own.count > 0);
            pass_chunks(first * SPLIT, has_steps ? own_chunk : end);
            if (has_steps) {
                unpack(state.ring.take<chunk>(), tile, operands);
                UNROLL
                for (int i = 0; i < 16 * CHUNK_STEPS; i++)
                    settle(operands[i / 16][i / 4 % 4][i % 4]);
                state.ring.release();
                pass_chunks(own_chunk + 1, end);
            }
            if (row == first_row && first == 0)
                x.fill(call, self, state);
            step_of_x next = x.words[has_steps ? own.first : 0][lane % 4];
#pragma unroll 1
            for (int turn = 0; turn < legs; turn++) {
                if (RELAY > 1 && first + turn > 0)
                    wait_for_computing_warps();
                if (turn != leg)
                    continue;
                if (RELAY > 1) {
                    const floats<2> passed = x.passed[chain][lane];
                    const bool starts = first + turn == 0;
                    sums[0] = {starts ? 0 : passed[0], 0, starts ? 0 : passed[1], 0};
                }
                UNROLL
                for (int step = 0; step < CHUNK_STEPS; step++) {
                    if (!WHOLE_CHUNKS && step >= own.count)
                        break;
                    const step_of_x these = next;
                    if (step + 1 < CHUNK_STEPS) // ahead of the next branch
                        next = x.words[own.first +
                                       min(step + 1, WHOLE_CHUNKS ? step + 1 : own.count - 1)]
                                      [lane % 4];
                    UNROLL
                    for (int i = 0; i < 2; i++) {
                        const vector<u32, 4> two = these.slices[i];
                        mma<bf16>(sums[0], operands[step][2 * i], {two[0], two[1]});
                        mma<bf16>(sums[0], operands[step][2 * i + 1], {two[2], two[3]});
                    }
                }
                if (RELAY > 1)
                    x.passed[chain][lane] = {sums[0][0], sums[0][2]};
            }
        }
#if IS_PACKED
        decoder::finish(sums);
#endif
        if (leg == (CHUNKS - 1) % RELAY && lane % 4 < 2)
            results.sums[share][tile * 16 + lane % 4 * 8 + lane / 4] =
                lane % 4 ? sums[0][2] : sums[0][0];
        meet_finishing_warps();
    }
}

inline void conclude(const stage &self, block_state &state) {
    conclude_product<share_results>(self, state);
}

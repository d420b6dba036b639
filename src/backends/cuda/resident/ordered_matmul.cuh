// An invariant product of one row, as a stage: the bits of warpgroup_packed.cu or
// warpgroup_matrix.cu, and of the kernel that rounds x for them.
//
// Those keep to sum_order.cuh, and mma rounds as wgmma does. So the time of a share of a tile is
// that of one chain of sums, 24 cycles for each 16 columns. A warp runs one chain. It unpacks its
// first piece into registers while x is still on its way, and the others as it goes.
//
// Unpacking is long, so all products of a type share their `run`, and those that get x alike share
// their `take_input` and `end_input`. These may use only the defines that the keys in
// product_stages.c name; `run` finds its cuts in the stage's `number`.
#pragma once

#if IS_PACKED
#include "matmul/run_decoder.cuh"
#endif
#include "resident/product.cuh"

constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
static_assert(CHUNK_STEPS == 4 || CHUNK_STEPS == 8);

inline weight_cuts cuts_of(const stage &self, int k) {
    return {ceil_div(k, 64), CHUNK_STEPS,      sizeof(piece),
            CHUNK_PIECES,    self.number & 15, self.number >> 4};
}

inline void fetch(const stage &self, const block_place &place, fetcher &ring) {
    weight_cuts cuts = cuts_of(self, LENGTH);
    cuts.tiles = TILES;
    cuts.share_bits = (SHARES > 1) + (SHARES > 2) + (SHARES > 4);
    stream_weights(self, place, ring, cuts);
}

struct step_of_x {
    vector<u32, 4> slices[2]; // two in each
};

struct rounded_x {
    alignas(16) float of_warp[COMPUTING_WARPS];

    // For the lanes 4g + t. The steps follow this struct, with zeros up to a multiple of four.
    step_of_x &step(int index, int t) {
        return ((step_of_x *)(this + 1))[4 * index + t];
    }

    // As norm_rows.cu, whose threads are as many as these.
    void fill(const product &call, int length, const stage &self, block_state &state) {
        constexpr int RUNS = NORMS || FOLLOWS_NORM ? ceil_div(LENGTH, 4 * COMPUTING_THREADS) : 4;
        int first = 0;
        auto column_of = [&](int i) -> int {
            return first + 4 * (i * COMPUTING_THREADS + threadIdx.x);
        };
        floats<4> runs[RUNS], weights[RUNS];
        UNROLL
        for (int i = 0; i < RUNS && NORMS; i++)
            weights[i] = call.norm_weight.row().load<4, true>(column_of(i), length);
        const float *sent = obtain_x(self, state);
#pragma unroll 1
        for (; first < length; first += 4 * RUNS * COMPUTING_THREADS) {
            receive_x(runs, call, sent, column_of, length);
            if constexpr (NORMS)
                normalise(runs, weights, length, call.norm_eps);
            UNROLL
            for (int i = 0; i < RUNS; i++) {
                if (column_of(i) >= (length + 255 & -256))
                    continue;
                const u32 run = threadIdx.x % 16;
                const bool is_inside = !NORMS || column_of(i) < length; // a scale may be infinite
                u32 *own = (u32 *)&step(u32(column_of(i)) / 64, 0) + run % 2 * 16 + run / 2;
                own[0] = is_inside ? round_pair<bf16>(runs[i][0], runs[i][1]) : 0;
                own[8] = is_inside ? round_pair<bf16>(runs[i][2], runs[i][3]) : 0;
            }
        }
        wait_for_computing_warps();
    }

    template <int RUNS>
    void normalise(floats<4> (&runs)[RUNS], const floats<4> (&weights)[RUNS], int length,
                   float eps) {
        float squares = 0;
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++)
            squares = fmaf(runs[i / 4][i % 4], runs[i / 4][i % 4], squares);
        const float scale = inverse_deviation(sum_over_block<1>({squares}, of_warp), length, eps);
        UNROLL
        for (int i = 0; i < 4 * RUNS; i++)
            runs[i / 4][i % 4] = runs[i / 4][i % 4] * scale * weights[i / 4][i % 4];
    }
};

inline void take_input(const stage &self, block_state &state) {
    const product call = with_arguments<product_of>(self);
    work_area<rounded_x>().fill(call, NORMS || FOLLOWS_NORM ? LENGTH : call.k, self, state);
}

inline void end_input(const stage &self, block_state &state) {
    end_product(self, state);
}

struct chain_results {
    float sums[COMPUTING_WARPS][16];

    float total(int column, float) const {
        return add_shares<SHARE_GROUPS, SHARES / SHARE_GROUPS>(
            [&](int share) { return sums[column / 16 * SHARES + share][column % 16]; });
    }
};

using step_operands = vector<u32, 4>[4];

#if IS_PACKED
using decoder = run_decoder<W_TYPE, CHUNK_STEPS>;

struct unpacker {
    const decoder::run &steps;
    decoder own;

    explicit unpacker(const piece &ready) : steps((const decoder::run &)ready) {
        static_assert(sizeof steps == sizeof ready);
        own.start(steps);
    }

    void unpack(u32 step, step_operands &operands) const {
        own.unpack(steps, 0, step, operands);
    }
};
#else
// Each slice has 16 neighbouring columns, as wgmma takes them.
struct unpacker {
    const piece &ready;

    void unpack(u32 step, step_operands &operands) const {
        const int lane = threadIdx.x % WARP;
        UNROLL
        for (int i = 0; i < 4; i++)
            operands[i] = recast<W_TYPE, bf16>(load_blocks<false>(
                shared_address(&ready.rows[lane % 16][8 * step + 2 * i + lane / 16])));
    }
};
#endif

// Four steps, with no branch between them, which would leave each to wait for its operands. If k
// ends after `count` of them, the others run too, but are dropped.
template <class function>
void run_four(floats<4> &sums, int count, const step_of_x *x, function operands_of) {
    floats<4> further = sums;
    UNROLL
    for (int step = 0; step < 4; step++) {
        step_operands operands;
        operands_of(step, operands);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const vector<u32, 4> two = x[4 * step].slices[i / 2];
            mma<bf16>(further, operands[i], {two[i % 2 * 2], two[i % 2 * 2 + 1]});
        }
        if (step == 0 || step < count)
            sums = further;
    }
}

// `count` may reach beyond a piece.
inline void run_piece(floats<4> &sums, const piece &ready, int count, const step_of_x *x) {
    const unpacker own{ready};
#pragma unroll 1
    for (u32 four = 0; four < CHUNK_STEPS / 4 && int(4 * four) < count; four++)
        run_four(sums, count - 4 * four, x + 16 * four,
                 [&](int step, step_operands &operands) { own.unpack(4 * four + step, operands); });
}

struct held_piece {
    step_operands operands[CHUNK_STEPS] = {};

    // The compiler would put off the work until it is used, but for `settle`.
    void unpack(const piece &ready, int count) {
        const unpacker own{ready};
        UNROLL
        for (int first = 0; first < CHUNK_STEPS && first < count; first += 4) {
            UNROLL
            for (int step = first; step < first + 4; step++)
                own.unpack(step, operands[step]);
            UNROLL
            for (int i = 16 * first; i < 16 * (first + 4); i++)
                settle(operands[i / 16][i / 4 % 4][i % 4]);
        }
    }

    void run(floats<4> &sums, int count, const step_of_x *x) const {
        UNROLL
        for (int first = 0; first < CHUNK_STEPS && first < count; first += 4)
            run_four(sums, count - first, x + 4 * first, [&](int step, step_operands &result) {
                UNROLL
                for (int i = 0; i < 4; i++)
                    result[i] = operands[first + step][i];
            });
    }
};

// Passes over a round's chunks, and visits this warp's piece if it has any steps.
template <class function>
void take_round(ring_reader &ring, const weight_cuts &cuts, int warp, int steps, function visit) {
    int first = 0;
#pragma unroll 1
    do {
        const piece *ready = (const piece *)ring.take(cuts.chunk_bytes(first));
        if (u32(warp - first) < CHUNK_PIECES && steps > 0)
            visit(ready[warp - first]);
        ring.release();
    } while (CHUNK_PIECES < COMPUTING_WARPS && (first += CHUNK_PIECES) < cuts.chains());
}

template <class T>
T &at_address(u32 address) {
    return *(T *)__cvta_shared_to_generic(address);
}

inline void run(const stage &self, block_state &state) {
    const product call = with_arguments<product_of>(self);
    const weight_cuts cuts = cuts_of(self, call.k);
    int row = state.first_item(self) * 16 * cuts.tiles;
    if (row >= call.n)
        return;
    const int warp = own_computing_warp(), lane = threadIdx.x % WARP;
    const step_range share = cuts.steps_of(warp);
    u32 own_x = shared_address(&work_area<rounded_x>().step(share.first, lane % 4));
    int count = share.count, longest = cuts.longest_share();
    floats<4> sums[1] = {};
    held_piece held;
    take_round(state.ring, cuts, warp, count,
               [&](const piece &ready) { held.unpack(ready, count); });
    settle(own_x), settle(count), settle(longest);
    take_input_of(self, state);
    held.run(sums[0], count, &at_address<step_of_x>(own_x));
#pragma unroll 1
    for (int done = CHUNK_STEPS; row < call.n; row += state.blocks * 16 * cuts.tiles) {
#pragma unroll 1
        for (; done < longest; done += CHUNK_STEPS)
            take_round(state.ring, cuts, warp, count - done, [&](const piece &ready) {
                run_piece(sums[0], ready, count - done, &at_address<step_of_x>(own_x) + 4 * done);
            });
#if IS_PACKED
        decoder::finish(sums);
#endif
        chain_results &results = next_results<chain_results>(state);
        if (lane % 4 < 2)
            results.sums[warp][lane % 4 * 8 + lane / 4] = lane % 4 ? sums[0][2] : sums[0][0];
        meet_finishing_warps();
        sums[0] = {};
        done = 0;
    }
    end_input_of(self, state);
}

inline void conclude(const stage &self, block_state &state) {
    conclude_product<chain_results>(self, state);
}

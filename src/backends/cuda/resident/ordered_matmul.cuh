// An invariant product of one row, as a stage: the bits of warpgroup_packed.cu or
// warpgroup_matrix.cu, and of the kernel that rounds x for them.
//
// Those sum each of the SHARES of k in order, 16 columns at a time, and mma rounds as wgmma
// does. So the time of a share of a tile is that of one chain of sums, 24 cycles for each. Warps
// run the legs of a chain as a relay: they unpack their pieces side by side, the first time while x
// is still on its way, and then pass the sums from one to the next.
//
// Unpacking is long, so products share their `run`. It may use only the defines that
// ordered_running_key in product_stages.c names, and finds its cuts in the stage's `number`.
#pragma once

#if IS_PACKED
#include "matmul/run_decoder.cuh"
#endif
#include "resident/product.cuh"

constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
static_assert(CHUNK_STEPS == 4 || CHUNK_STEPS == 8);

inline weight_cuts cuts_of(const stage &self, int k) {
    return {ceil_div(k, 64),  CHUNK_STEPS,           sizeof(piece),
            self.number & 15, self.number >> 4 & 15, self.number >> 8};
}

inline void fetch(const stage &self, const block_place &place, fetcher &ring) {
    const weight_cuts cuts = cuts_of(self, LENGTH);
    stream_weights(self, place, ring, cuts.share_bits, cuts.legs);
}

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

    void unpack(int step, step_operands &operands) const {
        own.unpack(steps, 0, step, operands);
    }
};
#else
// Each slice has 16 neighbouring columns, as wgmma takes them.
struct unpacker {
    const piece &ready;

    void unpack(int step, step_operands &operands) const {
        const int lane = threadIdx.x % WARP;
        UNROLL
        for (int i = 0; i < 4; i++)
            operands[i] = load_blocks<false>(
                shared_address(&ready.rows[lane % 16][8 * step + 2 * i + lane / 16]));
    }
};
#endif

// Steps beyond `count` become zeros. Said this way, those cost the others nothing.
inline void unpack(const piece &ready, int count, step_operands (&operands)[CHUNK_STEPS]) {
    constexpr int AT_ONCE = WHOLE_FOURS ? 4 : 1;
    const unpacker own{ready};
    UNROLL
    for (int first = 0; first < CHUNK_STEPS; first += AT_ONCE) {
        if (first < count) {
            UNROLL
            for (int step = first; step < first + AT_ONCE; step++)
                own.unpack(step, operands[step]);
            UNROLL
            for (int i = 16 * first; i < 16 * (first + AT_ONCE); i++)
                settle(operands[i / 16][i / 4 % 4][i % 4]);
        } else {
            UNROLL
            for (int i = 16 * first; i < 16 * (first + AT_ONCE); i++)
                asm volatile("mov.u32 %0, 0;" : "=r"(operands[i / 16][i / 4 % 4][i % 4]));
        }
    }
}

struct step_of_x {
    vector<u32, 4> slices[2]; // two in each
};

struct rounded_x {
    floats<2> passed[COMPUTING_WARPS][WARP]; // each chain's sums, between two warps
    float of_warp[COMPUTING_WARPS];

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

struct chain_results {
    float sums[COMPUTING_WARPS][16];

    float total(int column, float) const {
        auto of_share = [&](int share) { return sums[column / 16 * SHARES + share][column % 16]; };
        static_assert(SHARES == 1 || SHARES == 2 || SHARES == 4);
        const float sum = SHARES > 1 ? of_share(0) + of_share(1) : of_share(0);
        return SHARES > 2 ? sum + (of_share(2) + of_share(3)) : sum;
    }
};

// With no branch between its steps, which would leave each to wait for its x.
template <int COUNT>
void run_leg(floats<4> &sums, const step_operands *operands, const step_of_x *x) {
    UNROLL
    for (int i = 0; i < 4 * COUNT; i++) {
        const vector<u32, 4> two = x[i / 4 * 4].slices[i / 2 % 2];
        mma<bf16>(sums, operands[i / 4][i % 4], {two[i % 2 * 2], two[i % 2 * 2 + 1]});
    }
}

inline void pass_barriers(int count) {
#pragma unroll 1
    for (; count > 0; count--)
        wait_for_computing_warps();
}

template <class T>
T &at_address(u32 address) {
    return *(T *)__cvta_shared_to_generic(address);
}

inline void run(const stage &self, block_state &state) {
    const product call = with_arguments<product_of>(self);
    const int length = NORMS || FOLLOWS_NORM ? LENGTH : call.k;
    const weight_cuts cuts = cuts_of(self, length);
    const int first_row = state.first_item(self) * 16 * cuts.tiles;
    if (first_row >= call.n)
        return;
    const int warp = own_computing_warp(), lane = threadIdx.x % WARP;
    const piece_place whole = cuts.piece(warp, 0);
    rounded_x &x = work_area<rounded_x>();
#pragma unroll 1
    for (int row = first_row; row < call.n; row += state.blocks * 16 * cuts.tiles) {
        floats<4> sums[1] = {};
        chain_results &results = next_results<chain_results>(state);
        u32 result = whole.leg == cuts.legs - 1 && lane % 4 < 2
                         ? shared_address(&results.sums[whole.chain][lane % 4 * 8 + lane / 4])
                         : 0;
#pragma unroll 1
        for (int done = 0; done < cuts.longest_share(); done += cuts.legs * CHUNK_STEPS) {
            const piece_place own = cuts.piece(warp, done);
            const piece *ready = (const piece *)state.ring.take(cuts.chunk_bytes());
            step_operands operands[CHUNK_STEPS];
            unpack(ready[own.steps > 0 ? own.index : 0], own.steps, operands);
            state.ring.release();

            // A barrier comes before each leg but an item's first. A spare warp passes them all.
            const bool relays = cuts.legs > 1 && own.leg < cuts.legs;
            int before = min(own.leg, cuts.legs - 1) + (cuts.legs > 1 && done > 0);
            int after = cuts.legs - 1 - own.leg;
            u32 own_x = shared_address(&x.step(own.first_step, lane % 4));
            u32 passed = relays ? shared_address(&x.passed[own.chain][lane]) : 0;
            settle(before), settle(after), settle(own_x), settle(passed), settle(result);
            if (row == first_row && done == 0)
                x.fill(call, length, self, state);
            pass_barriers(before);
            if (passed && before)
                sums[0] = {at_address<floats<2>>(passed)[0], 0, at_address<floats<2>>(passed)[1],
                           0};
            if (own.steps > 4)
                run_leg<CHUNK_STEPS>(sums[0], operands, &at_address<step_of_x>(own_x));
            else if (own.steps > 0)
                run_leg<4>(sums[0], operands, &at_address<step_of_x>(own_x));
            if (passed)
                at_address<floats<2>>(passed) = {sums[0][0], sums[0][2]};
            pass_barriers(after);
        }
#if IS_PACKED
        decoder::finish(sums);
#endif
        if (result)
            at_address<float>(result) = lane % 4 ? sums[0][2] : sums[0][0];
        meet_finishing_warps();
    }
    end_product(self, state);
}

inline void conclude(const stage &self, block_state &state) {
    conclude_product<chain_results>(self, state);
}

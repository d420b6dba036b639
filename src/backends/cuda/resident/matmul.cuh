// rows_mma.cuh's product of one row, as a stage.
//
// The weights come in chunks of whole turns along k. Each computing warp
// plays one or two ROLES, the warps of the launch, and keeps their sums apart, so the bits are the
// launch's. It receives only its own steps of x, which therefore need no barrier.
#pragma once

#include "matmul/rows_mma.cuh"
#include "resident/product.cuh"

constexpr int TURNS = ceil_div(ALL_STEPS, WARPS);
constexpr int ROLES = ceil_div(WARPS, COMPUTING_WARPS), CHUNK_TURNS = CHUNK_STEPS / WARPS;
static_assert(ROLES <= 2 && ROW_TILES == 1);

// Scales that vary along k are too scattered for the ring. So each block brings a part of them all
// into L2, and the warps load theirs from there, a chunk ahead.
template <class matrix>
void prefetch_scales(const matrix &w, const block_place &place) {
    if constexpr (is_grouped<W_TYPE>) {
#pragma unroll 1
        for (int i = 32 * (place.rank * RING_WARPS * WARP + threadIdx.x - COMPUTING_THREADS);
             i < PREFETCHED_SCALES; i += 32 * place.blocks * RING_WARPS * WARP)
            prefetch(w.scales.data + i);
    }
}

inline void fetch(const stage &self, const block_place &place, fetcher &ring) {
    prefetch_scales(with_arguments<product_of>(self).w, place);
    stream_weights(self, place, ring, {ALL_STEPS, CHUNK_STEPS, sizeof(piece), 8, TILES, 0});
}

// ---- x ----

// Converted, as the lanes 4g + t take it. All eight columns of a product are this one row.
struct staged_x {
    vector<u32, 4> words[ALL_STEPS][X_TERMS][4][2]; // [t], then [slice][half]

    // Columns 4 × `run` and on, of a step.
    void set(int step, int run, const vector<u32, 2> (&terms)[X_TERMS]) {
        UNROLL
        for (int term = 0; term < X_TERMS; term++) {
            u32 *own = &words[step][term][0][0][0];
            if constexpr (is_scaled<W_TYPE>) {
                ((vector<u32, 2> *)own)[run] = terms[term];
            } else if constexpr (weights::PAIRS_ADJOIN) {
                ((vector<u32, 2> *)own)[run % 8 / 2 * 4 + run / 8 * 2 + run % 2] = terms[term];
            } else {
                own[run % 2 * 16 + run / 2] = terms[term][0];
                own[run % 2 * 16 + run / 2 + 8] = terms[term][1];
            }
        }
    }

    activations read(int step) const {
        activations x;
        UNROLL
        for (int i = 0; i < 2 * X_TERMS; i++) {
            const vector<u32, 4> two = words[step][i / 2][threadIdx.x % 4][i % 2];
            x.operands[i % 2 * 2][i / 2] = {two[0], two[1]};
            x.operands[i % 2 * 2 + 1][i / 2] = {two[2], two[3]};
        }
        x.sum_blocks();
        return x;
    }
};

// A step's squares are summed in 16 parts. In rows_staged.cu those are runs of 4 columns, as here.
// In rows_mma.cu each is what a lane has of a slice, which for packed weights is two pairs.
constexpr bool SUMS_PAIRS = !WAS_STAGED && !weights::PAIRS_ADJOIN;

inline void add_squares(float &squares, floats<4> run) {
    const bool is_upper = threadIdx.x & 2;
    UNROLL
    for (int i = 0; i < 2 && SUMS_PAIRS; i++) {
        const float other = __shfl_xor_sync(ALL_LANES, is_upper ? run[i] : run[2 + i], 2);
        run[i] = is_upper ? other : run[i];
        run[2 + i] = is_upper ? run[2 + i] : other;
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        squares = fmaf(run[i], run[i], squares);
}

inline float total_squares(float squares) {
    constexpr int SECOND = WAS_STAGED || SUMS_PAIRS ? 4 : 1;
    constexpr int THIRD = WAS_STAGED ? 2 : SUMS_PAIRS ? 1 : 4;
    const int distances[] = {8, SECOND, THIRD, 7 - SECOND - THIRD}, for_f8[] = {2, 1, 8, 4};
    UNROLL
    for (int i = 0; i < 4; i++)
        squares +=
            __shfl_xor_sync(ALL_LANES, squares, is_scaled<W_TYPE> ? for_f8[i] : distances[i]);
    return squares;
}

// Each half of a warp takes the steps of one role. With one role and no squares, whose order would
// forbid it, the halves take turns.
struct x_share {
    static constexpr bool HALVES_TAKE_TURNS = ROLES == 1 && !NORMS;
    static constexpr int RUNS = HALVES_TAKE_TURNS ? ceil_div(TURNS, 2) : TURNS;
    static constexpr int AT_ONCE = ceil_div(RUNS, ceil_div(RUNS, NORMS ? 8 : 16));
    int warp;
    floats<4> norm_weights[AT_ONCE];

    int step_of(int index) const {
        const int half = threadIdx.x % WARP / 16;
        const int role = HALVES_TAKE_TURNS ? warp : warp + COMPUTING_WARPS * half;
        const int turn = HALVES_TAKE_TURNS ? 2 * index + half : index;
        return role < WARPS ? turn * WARPS + role : ALL_STEPS;
    }

    int column_of(int index) const {
        return 64 * step_of(index) + threadIdx.x % 16 * 4;
    }

    void load_weights(const product &call, int first) {
        UNROLL
        for (int i = 0; i < AT_ONCE && NORMS; i++)
            norm_weights[i] = call.norm_weight.row().load<4, true>(column_of(first + i), LENGTH);
    }

    // The first weights have been loaded. Returns this lane's squares.
    float stage(const product &call, const float *sent) {
        float squares = 0;
#pragma unroll 1
        for (int first = 0; first < RUNS; first += AT_ONCE) {
            if (first > 0)
                load_weights(call, first);
            floats<4> runs[AT_ONCE];
            receive_x(
                runs, call, sent, [&](int i) { return column_of(first + i); }, LENGTH);
            UNROLL
            for (int i = 0; i < AT_ONCE; i++) {
                vector<u32, 2> terms[X_TERMS];
                float unused = 0;
                convert_run(runs[i], norm_weights[i], unused, terms);
                if (step_of(first + i) < ALL_STEPS)
                    work_area<staged_x>().set(step_of(first + i), threadIdx.x % 16, terms);
            }
            UNROLL
            for (int i = 0; i < AT_ONCE && NORMS; i++)
                add_squares(squares, runs[i]);
        }
        __syncwarp();
        return squares;
    }
};

// ---- The product ----

struct role_results {
    alignas(16) float squares[2 * COMPUTING_WARPS];
    float sums[WARPS][BLOCK_COLUMNS];

    float total(int column, float norm_eps) const {
        float sum = 0, of_squares = 0;
        UNROLL
        for (int role = 0; role < WARPS; role++) {
            sum += sums[role][column];
            of_squares += NORMS ? squares[role] : 0;
        }
        sum *= weights::UNIT;
        return NORMS ? sum * inverse_deviation(of_squares, LENGTH, norm_eps) : sum;
    }
};

template <bool EARLY>
struct held_tile {
    using type = weights;
};
template <>
struct held_tile<true> {
    using type = unpacked_tile<weights>;
};

// Of a warp's steps of a chunk, in turn.
constexpr int OWN_STEPS = CHUNK_TURNS * ROLES;

inline int step_in_chunk(int warp, int i) {
    return i / ROLES * WARPS + i % ROLES * COMPUTING_WARPS + warp;
}

// A lane's, for a chunk, if they vary along k.
struct chunk_scales {
    float of_rows[OWN_STEPS][TILES][2];

    template <class matrix>
    void load(const matrix &w, int n, int row, int first_step, int warp) {
        if constexpr (is_grouped<W_TYPE>) {
            UNROLL
            for (int j = 0; j < 2 * TILES; j++) {
                const auto own = w.row(0, min(row + 8 * j + int(threadIdx.x % WARP / 4), n - 1));
                UNROLL
                for (int i = 0; i < OWN_STEPS; i++)
                    of_rows[i][j / 2][j % 2] = __ldg(
                        own.scale_at(64 * min(first_step + step_in_chunk(warp, i), ALL_STEPS - 1)));
            }
        }
    }

    template <class tile>
    tile added_to(tile stored, int i, int index) const {
        if constexpr (is_grouped<W_TYPE>) {
            stored.scales[0] = of_rows[i][index][0];
            stored.scales[1] = of_rows[i][index][1];
        }
        return stored;
    }
};

inline void run(const stage &self, block_state &state) {
    const product call = with_arguments<product_of>(self);
    const int first_row = state.first_item(self) * BLOCK_COLUMNS;
    if (first_row >= call.n)
        return;
    const int warp = own_computing_warp(), lane = threadIdx.x % WARP;

    x_share own_x;
    own_x.warp = warp;
    own_x.load_weights(call, 0);
    chunk_scales ahead;
    ahead.load(call.w, call.n, first_row, 0, warp);
    float squares = 0;
    if (!HOLDS_WEIGHTS)
        squares = own_x.stage(call, obtain_x(self, state));
#pragma unroll 1
    for (int row = first_row; row < call.n; row += state.blocks * BLOCK_COLUMNS) {
        floats<4> sums[ROLES][TILES][1] = {};
        float scales[TILES]; // of the row whose sum this lane leaves
        UNROLL
        for (int tile = 0; tile < TILES; tile++)
            scales[tile] =
                scale_of_row(call.w, 0, min(row + 16 * tile + lane % 2 * 8 + lane / 4, call.n - 1));
#pragma unroll 1
        for (int first = 0; first < ALL_STEPS; first += CHUNK_STEPS) {
            auto step_of = [&](int i) { return step_in_chunk(warp, i); };
            auto has_role = [&](int i) {
                return WARPS % COMPUTING_WARPS == 0 || i % ROLES * COMPUTING_WARPS + warp < WARPS;
            };
            const piece *ready = state.ring.take<piece[TILES]>();
            held_tile<HOLDS_WEIGHTS>::type tiles[OWN_STEPS][TILES];
            UNROLL
            for (int i = 0; i < OWN_STEPS; i++) {
                UNROLL
                for (int tile = 0; tile < TILES; tile++)
                    tiles[i][tile] = ahead.added_to(
                        ready[tile].read(first, has_role(i) ? step_of(i) : 0), i, tile);
            }
            state.ring.release();
            const bool is_last = first + CHUNK_STEPS >= ALL_STEPS;
            ahead.load(call.w, call.n, is_last ? row + state.blocks * BLOCK_COLUMNS : row,
                       is_last ? 0 : first + CHUNK_STEPS, warp);
            if (HOLDS_WEIGHTS && row == first_row && first == 0)
                squares = own_x.stage(call, obtain_x(self, state));
            UNROLL
            for (int i = 0; i < OWN_STEPS; i++) {
                // Only some steps need this branch, which keeps their products from overlapping.
                constexpr int LAST_STEPS = (ALL_STEPS - 1) % CHUNK_STEPS + 1;
                const bool may_lack =
                    LAST_STEPS < CHUNK_STEPS && step_of(i) - warp + COMPUTING_WARPS > LAST_STEPS;
                if (!has_role(i) || (may_lack && first + step_of(i) >= ALL_STEPS))
                    continue;
                const activations x[] = {work_area<staged_x>().read(first + step_of(i))};
                UNROLL
                for (int tile = 0; tile < TILES; tile++)
                    multiply(sums[i % ROLES][tile], tiles[i][tile], x);
            }
        }

        role_results &results = next_results<role_results>(state);
        if constexpr (NORMS) {
            const float of_role = total_squares(squares);
            if (lane % 16 == 0)
                results.squares[warp + COMPUTING_WARPS * (lane / 16)] = of_role;
        }
        UNROLL
        for (int i = 0; i < ROLES * TILES; i++) {
            const int role = warp + i / TILES * COMPUTING_WARPS;
            const floats<4> &four = sums[i / TILES][i % TILES][0];
            if (role < WARPS && lane % 4 < 2)
                results.sums[role][i % TILES * 16 + lane % 4 * 8 + lane / 4] =
                    (lane % 4 ? four[2] : four[0]) * scales[i % TILES];
        }
        meet_finishing_warps();
    }
    end_product(self, state);
}

inline void conclude(const stage &self, block_state &state) {
    conclude_product<role_results>(self, state);
}

// Tiles of queries, keys and values in shared memory, and how a warp brings its queries there.
#pragma once

#include "attention/items.cuh"
#include "common/shared_lines.cuh"

// ROWS queries, keys or values, with a panel of ROWS lines for each 64 columns. The products stop
// at WIDTH, so the rest of the last panel may hold anything.
template <int ROWS, int WIDTH>
struct head_tile : shared_lines<ROWS * ceil_div(WIDTH, 64)> {
    static constexpr int PIECES = WIDTH / 8;

    static int line_of(int row, int column) {
        return column / 64 * ROWS + row;
    }

    uint4 &piece_at(int row, int column) {
        return this->piece(line_of(row, column), column % 64 / 8);
    }

    // The piece so many rows and columns on from another. It is for constant steps that share no
    // bit with the start: the swizzle then costs one xor, which many steps have in common.
    uint4 &piece_beyond(int row, int column, int rows, int columns) {
        const u32 start = (char *)&piece_at(row, column) - (char *)this;
        const u32 swizzled = start ^ (rows % 8 ^ columns % 64 / 8) * sizeof(uint4);
        return ((uint4 *)((char *)this + swizzled))[8 * line_of(rows, columns)];
    }

    // By the threads 0 to COPIERS − 1 of a group, for COUNT rows. Takes any tile, even one that
    // wraps, or that reaches slots which nobody sees.
    template <int COPIERS, int COUNT = ROWS, class side>
    void start_copies(const sequence &own, const side &from, int first, int first_column = 0,
                      int first_row = 0) {
        const key_range safe = own.seen_by(0, own.rows - 1);
#pragma unroll 4
        for (u32 i = threadIdx.x % COPIERS; i < COUNT * PIECES; i += COPIERS) {
            const int row = first_row + i / PIECES, column = i % PIECES * 8;
            const int at = safe.nearest(first + row);
            if (IS_F8 || own.is_beside(at))
                (eight_halves &)piece_at(row, column) =
                    load_halves(own, from, at, first_column + column);
            else
                start_copy(piece_at(row, column),
                           own.slot(from, at).address(first_column + column));
        }
        commit_copies();
    }
};

using query_tile = head_tile<QUERIES, HEAD_DIM>;
using key_tile = head_tile<KEYS, HEAD_DIM>;
using value_tile = head_tile<KEYS, SLICE>;

// The first of a warp's queries, and a lane's upper or lower one.
inline int first_query_of_warp() {
    return threadIdx.x / WARP * 16;
}

inline int query_of_lane(int lower) {
    return first_query_of_warp() + threadIdx.x % WARP / 4 + 8 * lower;
}

// How a warp's lanes share its 16 queries, or their results: LANES to each, with runs of 8 values.
template <int WIDTH>
struct query_lanes {
    static constexpr int LANES = WIDTH <= 64 ? 8 : WIDTH <= 128 ? 16 : 32;
    static constexpr int AT_ONCE = WARP / LANES, TURNS = 16 / AT_ONCE;
    static constexpr int RUNS = ceil_div(WIDTH, 8 * LANES);

    static int column_of(int run) {
        return (run * LANES + threadIdx.x % LANES) * 8;
    }

    static int query_of(int turn) {
        return first_query_of_warp() + turn * AT_ONCE + threadIdx.x % WARP / LANES;
    }

    static bool has(int run) {
        return 8 * RUNS * LANES == WIDTH || column_of(run) < WIDTH;
    }

    static eight_halves &piece_of(query_tile &tile, int turn, int run) {
        return (eight_halves &)tile.piece_beyond(query_of(0), column_of(0), turn * AT_ONCE,
                                                 run * LANES * 8);
    }

    // In q or `out`. Each lane finds one query's row, whatever the turn, and hands it to the
    // others.
    template <class operand>
    static auto row_of(operand all, const item &work, int turn) {
        const int found = first_query_of_warp() + threadIdx.x % 16;
        auto row = rows_of(all, work.batch).row(work.row_of(found), work.head_of(found));
        row.start = __shfl_sync(ALL_LANES, row.start, turn * AT_ONCE + threadIdx.x % WARP / LANES);
        return row;
    }
};

// A lane's values of some turns, as q has them. They are loaded well before they are used.
struct loaded_queries : query_lanes<HEAD_DIM> {
    static constexpr int HELD = TURNS >> RUNS - 1; // turns that the registers hold at once
    using run_of_q = vector<Q_TYPE::stored, 8>;
    run_of_q runs[HELD][RUNS];

    void load_turn(TENSOR(Q) q, const item &work, int turn) {
        const auto own = row_of(q, work, turn);
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            run_of_q &to = runs[turn % HELD][run];
            to = {};
            if (Q_ALIGNED && has(run))
                to = *(const run_of_q *)own.address(column_of(run));
            UNROLL
            for (int i = 0; i < 8 && !Q_ALIGNED && has(run); i++)
                to[i] = *own.address(column_of(run) + i);
        }
    }

    void load(TENSOR(Q) q, const item &work) {
        UNROLL
        for (int turn = 0; turn < HELD; turn++)
            load_turn(q, work, turn);
    }

    static eight_halves rounded(const run_of_q &run, float factor) {
        eight_halves halves;
        UNROLL
        for (int i = 0; i < 4; i++)
            halves[i] = is_same<Q_TYPE, multiplied>
                            ? ((const u32 *)&run)[i] ^ (NEGATES ? 0x80008000 : 0)
                            : round_pair<multiplied>(Q_TYPE::widen(run[2 * i]) * factor,
                                                     Q_TYPE::widen(run[2 * i + 1]) * factor);
        return halves;
    }

    // Rounds the warp's queries into the tile. Returns, for the lane's two queries, what turns a
    // product with a key into a scaled one; that is positive, since they take the scale's sign.
    floats<2> stage(query_tile &tile, TENSOR(Q) q, const item &work, float scale) {
        const int lane = threadIdx.x % WARP;
        floats<2> undo = {1, 1};
        UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            const run_of_q *own = runs[turn % HELD];
            float factor = 1;
            if constexpr (IS_NARROW && !is_same<Q_TYPE, f16>) {
                float largest = 0;
                UNROLL
                for (int i = 0; i < 8 * RUNS; i++)
                    largest = fmaxf(largest, fabsf(Q_TYPE::widen(own[i / 8][i % 8])));
                const query_scaling scaling(max_over<LANES>(largest));
                const float theirs =
                    __shfl_sync(ALL_LANES, scaling.undo, lane / 4 % AT_ONCE * LANES);
                if (lane / 4 / AT_ONCE == turn % (TURNS / 2))
                    undo[turn / (TURNS / 2)] = theirs;
                factor = scaling.factor;
            }
            UNROLL
            for (int run = 0; run < RUNS; run++)
                if (has(run))
                    piece_of(tile, turn, run) = rounded(own[run], NEGATES ? -factor : factor);
            if (turn + HELD < TURNS)
                load_turn(q, work, turn + HELD);
        }
        return {undo[0] * fabsf(scale), undo[1] * fabsf(scale)};
    }
};

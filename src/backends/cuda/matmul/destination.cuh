// How the sums of a tensor-core product leave their registers, where they are held as mma.cuh
// describes. This code runs once for a tile, from a cold cache, so its time follows the count of
// its instructions. `residual` may be `out`.
#pragma once

#include "common/mma.cuh"
#include "matmul/cursor.cuh"
#include "matmul/product.cuh"

struct destination {
    TENSOR(OUT) out;
    TENSOR(BIAS) bias;
    TENSOR(RESIDUAL) residual;
    float softcap;
    product_gate gated;
    int batch, least_row, least_column, m, n;

    // Of a warp's 16 rows by 8 × COUNT columns: all but the residual. A gate needs an even COUNT,
    // and leaves its results in the first half.
    template <int COUNT>
    void finish_all(floats<4> (&sums)[COUNT], int first_column) const {
        const int lane = threadIdx.x % 4;
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            finish_in_place(sums[i / 4][i % 4], first_column + i / 4 * 8 + 2 * lane + i % 2);
        UNROLL
        for (int i = 0; i < (GATE ? 2 * COUNT : 0); i++)
            sums[i / 4][i % 4] = gated(sums[i / 4 * 2][i % 4], sums[i / 4 * 2 + 1][i % 4]);
    }

    template <int COUNT>
    void store(floats<4> (&sums)[COUNT], int first_row, int first_column) const {
        constexpr int GROUPS = COUNT / FOLD, PAIRED = IS_ALIGNED ? GROUPS & -2 : 0;
        const int lane = threadIdx.x % 4, row = first_row + threadIdx.x % WARP / 4;
        finish_all(sums, first_column);
        const int column = first_column / FOLD;
        if constexpr (PAIRED > 0) { // lanes trade pairs, since memory takes longer runs faster
            floats<4> runs[PAIRED / 2][2];
            UNROLL
            for (int i = 0; i < PAIRED; i++)
                runs[i / 2][i % 2] = gather_run(sums[i & -2], sums[i | 1], i % 2);
            store_runs<0, 16>(runs, {row, column + column_of_run()}, {{0, 0}, {8, 0}});
        }
        if constexpr (PAIRED < GROUPS) {
            const cell first = {row, column + 8 * PAIRED + 2 * lane};
            if constexpr (IS_ALIGNED)
                store_runs<0, 8>((floats<2>(&)[GROUPS - PAIRED][2]) sums[PAIRED], first,
                                 {{0, 0}, {8, 0}});
            else
                store_runs<0, 8>((floats<1>(&)[GROUPS][4])sums, first,
                                 {{0, 0}, {0, 1}, {8, 0}, {8, 1}});
        }
    }

    // The same where all those columns are its own. With no branch among
    // them, and the residual in pairs, its loads and stores follow each other closely.
    template <int COUNT>
    void store_inside(floats<4> (&sums)[COUNT], int first_row, int first_column) const {
        const int pair = first_column + threadIdx.x % 4 * 2;
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int row = first_row + threadIdx.x % WARP / 4 + 8 * lower;
            floats<2> results[COUNT];
            UNROLL
            for (int i = 0; i < 2 * COUNT; i++)
                results[i / 2][i % 2] = finish(sums[i / 2][2 * lower + i % 2], bias,
                                               pair + i / 2 * 8 + i % 2, CAPPED ? softcap : 0);
            if constexpr (TENSOR(RESIDUAL)::present) {
                UNROLL
                for (int i = 0; i < COUNT; i++) {
                    const floats<2> added = residual.row(batch, min(row, m - 1))
                                                .template load<2>(i64(pair) + 8 * i, endless());
                    results[i] = {results[i][0] + added[0], results[i][1] + added[1]};
                }
            }
            UNROLL
            for (int i = 0; i < COUNT && GATE; i++)
                results[i / 2][i % 2] =
                    gated(results[i / 2 * 2][i % 2], results[i / 2 * 2 + 1][i % 2]);
            constexpr int HALVED = GATE != 0;
            store_pairs(out.row(batch, row), is_own(row, first_column), first_column >> HALVED,
                        (floats<2>(&)[COUNT >> HALVED]) results);
        }
    }

    // Lanes trade 16-bit pairs until each has whole runs of 8.
    template <class T, int COUNT>
    static void store_pairs(const tensor_row<T, OUT_ALIGNED> &row, bool is_wanted, i64 first_column,
                            floats<2> (&pairs)[COUNT]) {
        const int lane = threadIdx.x % 4;
        if constexpr (sizeof(typename T::stored) == 2 && COUNT % 4 == 0) {
            vector<u32, 4> runs[COUNT / 4];
            UNROLL
            for (int i = 0; i < COUNT; i++)
                runs[i / 4][i % 4] = round_pair<T>(pairs[i][0], pairs[i][1]);
            UNROLL
            for (int i = 0; i < COUNT; i++) {
                const int apart = i % 4 < 2 ? 1 : 2, low = i % 2 * (3 - apart);
                vector<u32, 4> &run = runs[i / 4];
                const u32 other =
                    __shfl_xor_sync(0xffffffff, lane & apart ? run[low] : run[low + apart], apart);
                run[low] = lane & apart ? other : run[low];
                run[low + apart] = lane & apart ? run[low + apart] : other;
            }
            if (is_wanted) {
                UNROLL
                for (int i = 0; i < COUNT / 4; i++)
                    store_whole((u32 *)row.address(first_column + 8 * lane + 32 * i), runs[i]);
            }
        } else if (is_wanted) {
            UNROLL
            for (int i = 0; i < COUNT; i++)
                store_whole(
                    row.address(first_column + 2 * lane + 8 * i),
                    vector<typename T::stored, 2>{T::narrow(pairs[i][0]), T::narrow(pairs[i][1])});
        }
    }

    // A warp's 8 × COUNT rows by 16 columns, from a product that had the weights as its A operand.
    template <int COUNT>
    void store_transposed(floats<4> (&sums)[COUNT], int first_row, int first_column) const {
        const int across = threadIdx.x % WARP / 4;
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            finish_in_place(sums[i / 4][i % 4], first_column + across + i / 2 % 2 * 8);
        const cell first = {first_row + int(threadIdx.x % 4 * 2), first_column / FOLD + across};
        if constexpr (GATE) {
            floats<1> runs[COUNT][2];
            UNROLL
            for (int i = 0; i < 2 * COUNT; i++)
                runs[i / 2][i % 2][0] = gated(sums[i / 2][i % 2], sums[i / 2][2 + i % 2]);
            store_runs<8, 0>(runs, first, {{0, 0}, {1, 0}});
        } else {
            store_runs<8, 0>((floats<1>(&)[COUNT][4])sums, first, {{0, 0}, {1, 0}, {0, 8}, {1, 8}});
        }
    }

    bool is_own(int row, int column) const {
        return row >= least_row && row < m && column >= least_column && column < n;
    }

  private:
    static constexpr int FOLD = GATE ? 2 : 1; // columns of the product for one of the output
    static constexpr bool IS_ALIGNED =
        OUT_ALIGNED && (RESIDUAL_ALIGNED || !TENSOR(RESIDUAL)::present);

    void finish_in_place(float &sum, int column) const {
        sum = finish(sum, bias, min(column, n - 1), CAPPED ? softcap : 0);
    }

    // Bit i is set if `from + i × PITCH` is in [least, end).
    template <int PITCH>
    static u32 bits_within(int from, int least, int end) {
        auto bits_before = [&](int limit) -> u32 {
            return PITCH ? __funnelshift_lc(~0u, 0, ceil_div(max(limit - from, 0), max(PITCH, 1)))
                         : -(from < limit);
        };
        return bits_before(end) & ~bits_before(least);
    }

    // Set i of the runs lies i × DOWN rows and i × ACROSS columns from `first`, and its runs at the
    // constant `offsets` from there. So an address is a constant away from the last, and a test is
    // one bit. The residual is loaded some sets ahead of the stores.
    template <int DOWN, int ACROSS, int SETS, int COUNT, int RUN>
    void store_runs(floats<RUN> (&runs)[SETS][COUNT], cell first,
                    const cell (&offsets)[COUNT]) const {
        static_assert(SETS <= 32);
        constexpr int VALUES_AHEAD = RUN == 1 ? 32 : 56; // of the residual: what registers allow
        constexpr int SETS_AHEAD = TENSOR(RESIDUAL)::present ? VALUES_AHEAD / (COUNT * RUN) : 0;
        u32 owned[COUNT];
        UNROLL
        for (int j = 0; j < COUNT; j++)
            owned[j] = bits_within<DOWN>(first.row + offsets[j].row, least_row, m) &
                       bits_within<ACROSS>(first.column + offsets[j].column, least_column / FOLD,
                                           n / FOLD);
        cursor to(out, batch, first);
        cursor from(residual, batch, first);
        floats<RUN> added[SETS][COUNT];
        UNROLL
        for (int ahead = 0; ahead < SETS + SETS_AHEAD; ahead++) {
            if constexpr (TENSOR(RESIDUAL)::present) {
                UNROLL
                for (int j = 0; j < (ahead < SETS ? COUNT : 0); j++)
                    added[ahead][j] = from.template load<RUN>(owned[j] & 1u << ahead, offsets[j]);
                from.move({DOWN, ACROSS});
            }
            const int set = ahead - SETS_AHEAD;
            if (set < 0)
                continue;
            UNROLL
            for (int j = 0; j < COUNT; j++) {
                UNROLL
                for (int i = 0; i < RUN && TENSOR(RESIDUAL)::present; i++)
                    runs[set][j][i] += added[set][j][i];
                to.store(owned[j] & 1u << set, offsets[j], runs[set][j]);
            }
            to.move({DOWN, ACROSS});
        }
    }
};

// From MATMUL_PARAMETERS. Outputs before that row or column are left to other tiles.
#define DESTINATION(batch, least_row, least_column)                                                \
    destination {                                                                                  \
        out, bias, residual, softcap, {gate_alpha, gate_limit}, batch, least_row, least_column,    \
            int(m), int(n)                                                                         \
    }

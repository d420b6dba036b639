// How the sums of a tensor-core product leave their registers, where they are held as mma.cuh
// describes. All are finished before any is stored, so that their loads and gates overlap:
// `residual` may be `out`, and each store is behind a branch.
#pragma once

#include "common/mma.cuh"
#include "matmul/product.cuh"

struct destination {
    TENSOR(OUT) out;
    TENSOR(BIAS) bias;
    TENSOR(RESIDUAL) residual;
    float softcap;
    product_gate gated;
    int batch, least_row, least_column, m, n;

    // A warp's 16 rows by 8 × COUNT columns. A gate needs an even COUNT.
    template <int COUNT>
    void store(floats<4> (&sums)[COUNT], int first_row, int first_column) const {
        const int row = first_row + threadIdx.x % WARP / 4, pair = threadIdx.x % 4 * 2;
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            finish_in_place(sums[i / 4][i % 4], row + i / 2 % 2 * 8,
                            first_column + i / 4 * 8 + pair + i % 2);
        UNROLL
        for (int i = 0; i < (GATE ? 2 * COUNT : 0); i++) {
            floats<4> *both = &sums[i / 4 * 2];
            both[0][i % 4] = gated(both[0][i % 4], both[1][i % 4]);
        }
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const auto own = out.row(batch, row + 8 * lower);
            UNROLL
            for (int i = 0; i + 1 < COUNT; i += 2) {
                const int column = first_column + 8 * i + (GATE ? 0 : column_of_run());
                const int length = is_own(row + 8 * lower, column) ? n : 0;
                if constexpr (GATE)
                    own.store(column / 2 + pair, length / 2,
                              floats<2>{sums[i][2 * lower], sums[i][2 * lower + 1]});
                else
                    own.store(column, length, gather_run(sums[i], sums[i + 1], lower));
            }
            if constexpr (COUNT % 2) {
                const int column = first_column + 8 * (COUNT - 1) + pair;
                own.store(column, is_own(row + 8 * lower, column) ? n : 0,
                          floats<2>{sums[COUNT - 1][2 * lower], sums[COUNT - 1][2 * lower + 1]});
            }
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
        auto row_of = [&](int i) -> int {
            return first_row + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
        };
        auto column_of = [&](int i) { return first_column + across + i / 2 % 2 * 8; };
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            finish_in_place(sums[i / 4][i % 4], row_of(i), column_of(i));
        UNROLL
        for (int i = 0; i < (GATE ? 2 * COUNT : 0); i++) {
            floats<4> &four = sums[i / 2];
            four[i % 2] = gated(four[i % 2], four[2 + i % 2]);
        }
        UNROLL
        for (int i = 0; i < 4 * COUNT; i++)
            if ((!GATE || i % 4 < 2) && is_own(row_of(i), column_of(i)))
                out.row(batch, row_of(i))
                    .set(GATE ? first_column / 2 + across : column_of(i), sums[i / 4][i % 4]);
    }

    bool is_own(int row, int column) const {
        return row >= least_row && row < m && column >= least_column && column < n;
    }

    void finish_in_place(float &sum, int row, int column) const {
        sum = finish(sum, bias, min(column, n - 1), CAPPED ? softcap : 0);
        if constexpr (TENSOR(RESIDUAL)::present)
            sum += residual.row(batch, min(row, m - 1))[min(column, n - 1)];
    }
};

// From MATMUL_PARAMETERS. Outputs before that row or column are left to other tiles.
#define DESTINATION(batch, least_row, least_column)                                                \
    destination {                                                                                  \
        out, bias, residual, softcap, {gate_alpha, gate_limit}, batch, least_row, least_column,    \
            int(m), int(n)                                                                         \
    }

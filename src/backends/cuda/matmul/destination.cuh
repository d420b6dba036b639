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

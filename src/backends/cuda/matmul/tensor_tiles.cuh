// What the tensor-core products of many rows share: how a tile lies in shared memory, the order in
// which tiles are taken, and how sums leave their registers.
#pragma once

#include "matmul/product.cuh"

constexpr int TILE_K = 64;

// ROWS rows of x or w by 64 of k, as lines of 128 bytes in which 16-byte piece p of line l is kept
// at p xor (l mod 8), so that no access meets a bank twice. If the operand lies ALONG_K, a line is
// a row. If not, a line is 64 rows at one k, and each 64 rows make a panel of 64 lines.
template <int ROWS, bool ALONG_K>
struct alignas(1024) operand_tile {
    static_assert(ALONG_K || ROWS % 64 == 0);
    uint4 lines[ROWS][8];

    static int line_of(int row, int k) {
        return ALONG_K ? row : row / 64 * 64 + k;
    }

    static int piece_of(int row, int k) {
        return ALONG_K ? k / 8 : row % 64 / 8;
    }
};

// Tile `index` of a product that has `down` by `across` of them in each matrix. They go down bands
// of 8 before they go across, so those that run at the same time share their operands in L2.
struct tile_place {
    int batch, row, column;

    tile_place(u32 index, u32 down, u32 across) {
        constexpr u32 BAND = 8;
        batch = index / (down * across);
        index %= down * across;
        const u32 first = index / (BAND * across) * BAND, height = min(down - first, BAND);
        index -= first * across;
        row = first + index % height;
        column = index / height;
    }
};

// Stores a warp's 16 rows by 8 × COUNT columns, held as mma.cuh describes. Neighbouring lanes first
// swap a pair, so that each has 4 values side by side and a row is written 16 columns at a time.
template <int COUNT>
void store_sums(const floats<4> (&sums)[COUNT], TENSOR(OUT) out, TENSOR(BIAS) bias, float softcap,
                int batch, int row, int column, int m, int n) {
    const bool odd = threadIdx.x % 2;
    row += threadIdx.x % WARP / 4;
    column += odd * 8 + threadIdx.x % 4 / 2 * 4;
    UNROLL
    for (int lower = 0; lower < 2; lower++) {
        const auto own = out.row(batch, row + 8 * lower);
        const int length = row + 8 * lower < m ? n : 0;
        UNROLL
        for (int i = 0; i < COUNT; i += 2) {
            floats<4> run;
            UNROLL
            for (int j = 0; j < 2; j++) {
                const float left = sums[i][2 * lower + j], right = sums[i + 1][2 * lower + j];
                const float other = __shfl_xor_sync(0xffffffff, odd ? left : right, 1);
                run[j] = odd ? other : left;
                run[j + 2] = odd ? right : other;
            }
            UNROLL
            for (int j = 0; j < 4; j++)
                run[j] = finish(run[j], bias, min(column + 8 * i + j, n - 1), CAPPED ? softcap : 0);
            own.store(column + 8 * i, length, run);
        }
    }
}

// What the tensor-core products of many rows share: how a tile lies in shared memory, and the order
// in which tiles are taken.
#pragma once

#include "common/shared_lines.cuh"
#include "matmul/destination.cuh"

constexpr int TILE_K = 64;

// ROWS rows of x or w by 64 of k. If the operand lies ALONG_K, a line is a row. If not, a line is
// 64 rows at one k, and each 64 rows make a panel of 64 lines.
template <int ROWS, bool ALONG_K>
struct operand_tile : shared_lines<ROWS> {
    static_assert(ALONG_K || ROWS % 64 == 0);

    static int line_of(int row, int k) {
        return ALONG_K ? row : row / 64 * 64 + k;
    }

    static int piece_of(int row, int k) {
        return ALONG_K ? k / 8 : row % 64 / 8;
    }

    // By the whole block. What lies past the last row or the end of k arrives as zeros.
    template <class operand>
    void start_copies(const operand &matrix, int batch, int first_row, int rows, int first_k,
                      int k) {
        UNROLL
        for (int turn = 0; turn < ROWS * 8 / THREADS; turn++) {
            const int line = turn * (THREADS / 8) + threadIdx.x / 8, piece = threadIdx.x % 8;
            const int row = first_row + (ALONG_K ? line : line / 64 * 64 + 8 * piece);
            const int at = first_k + (ALONG_K ? 8 * piece : line % 64);
            const int count = row < rows && at < k ? min(ALONG_K ? k - at : rows - row, 8) : 0;
            start_copy(this->piece(line, piece),
                       count ? (void *)matrix.row(batch, row).address(at) : matrix.data, 2 * count);
        }
    }

    // 16 rows by 16 of k: as mma's A operand, or as the B operands of twice 8 rows.
    vector<u32, 4> read_a(int row, int at) const {
        return read(row + threadIdx.x / 8 % 2 * 8, at + threadIdx.x / 16 % 2 * 8);
    }

    vector<u32, 4> read_b(int row, int at) const {
        return read(row + threadIdx.x / 16 % 2 * 8, at + threadIdx.x / 8 % 2 * 8);
    }

  private:
    vector<u32, 4> read(int row, int at) const {
        return this->template read_blocks<!ALONG_K>(line_of(row, at), piece_of(row, at));
    }
};

// Tile `index` of a product that has `down` by `across` of them in each matrix. They go down a band
// of tiles before they go across, so those that run at the same time share their operands in L2.
struct tile_place {
    int batch, row, column;

    tile_place(u32 index, u32 down, u32 across, u32 band = 8) {

        batch = index / (down * across);
        index %= down * across;
        const u32 first = index / (band * across) * band, height = min(down - first, band);
        index -= first * across;
        row = first + index % height;
        column = index / height;
    }
};

// The rows of an operand that its tile `index` reads. TMA is slow to make up rows that do not
// exist, so a tile that would end past the last moves back, over rows that are not its own. It
// still starts on a multiple of `unit`.
template <int ROWS>
struct tile_rows {
    int first_new, first;

    tile_rows(int index, int rows, int unit = 1)
        : first_new(index * ROWS),
          first(max(min(first_new, ceil_div(rows, unit) * unit - ROWS), 0)) {}
};

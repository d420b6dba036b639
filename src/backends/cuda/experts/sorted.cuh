// Many rows: the routes sorted by expert, and how their values lie in the scratch.
//
// Each route has a place. An expert's places follow each other from a multiple of 8, and are cut
// into tiles. x and the hidden values are bf16, as [k / 64][places][128 bytes], just as a tile is
// to lie in shared memory. So a step of a tile is one plain copy, of any number of rows.
//
//     x        the 16-byte pieces of a line are swizzled, as in shared_lines.cuh
//     hidden   8 lines are [piece][line], which lets a warp write its 8 × 8 values in one go
//     outputs  [places][dim rounded up to 16], and each 16 as [t][half][2] for columns 8 half + 2t
#pragma once

#include "common/tensor.cuh"

struct alignas(16) row_tile {
    int expert, first, rows;
};

struct tile_list {
    int count;
    row_tile tiles[1]; // those with the most rows first
};

using piece = vector<u32, 4>;

inline int piece_of_x(int line, int index) {
    return 8 * line + (index ^ line % 8);
}

inline int piece_of_hidden(int line, int index) {
    return line / 8 * 64 + 8 * index + line % 8;
}

// What the kernels of `threshold` and `histogram` pass on. They spread a row over the whole device.
//
// `histogram` draws from all the tokens without sorting them: the device sums their weights in
// bins, so a cut or a draw has only one bin left to search.
#pragma once

#include "sample/keys.cuh"

constexpr int SURVEYS = GROUPS / 8; // blocks of sample_maxima for each row

struct row_notes {
    // From sample_maxima.
    u64 maxima[GROUPS];
    u8 is_spoilt[SURVEYS]; // by a NaN or +infinity

    // From sample_chunks. The sums are of weights in fixed point, and sample_maxima clears them.
    u64 of_bin[GROUPS];
    alignas(8) u32 count_in_bin[GROUPS]; // only for a row that keeps many
    u64 light;                           // of the tokens that min-p drops
    u64 untempered;
    u64 gathered_count;
    u64 gathered[ROOM];
};
static_assert(sizeof(row_notes) <= 59 * 1024, "variants.c makes so much room");

// Of CHUNK neighbouring tokens, those that have any weight, bin by bin.
constexpr int CHUNK = 4096;

struct alignas(16) binned_chunk {
    u16 starts[GROUPS]; // of each bin in `offsets`, and then the end of the last
    u16 offsets[CHUNK];
};

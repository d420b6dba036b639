// Turns the tiles of a staged run into scaled bf16 A operands. Unpacking does not hide behind
// wgmma: on an H200 each of its instructions adds about 1.5 cycles to a step.
#pragma once

#include "matmul/staged_weights.cuh"

template <class layout, int COUNT>
struct run_decoder {
    using run = staged_weights<layout, COUNT>;

    // By the whole warp, before any tile of the run is unpacked.
    void start(const run &) {}

    // Tile `first + index`.
    void unpack(const run &tiles, int first, int index, vector<u32, 4> (&operands)[4]) const {
        unpack(tiles.read(first, index), index, operands);
    }

    // The same, if it has been read.
    void unpack(const weight_tile<layout> &tile, int, vector<u32, 4> (&operands)[4]) const {
        decode(tile, operands);
    }

    template <int SUMS>
    static void finish(floats<4> (&sums)[SUMS]) {
        apply_unit<weight_tile<layout>>(sums);
    }
};

// Q4_0 takes two multiply-adds for a pair, where decode() takes three. A scale is written as
// lead × (1 + rest), with a lead of 5 bits, so that (nibble − 8) × lead is exact in bf16. Adding
// `rest` times that is then the only rounding that counts: over all scales and nibbles, the largest
// error is that of rounding the exact weight.
//
// A nibble is used where it lies, as a subnormal. No factor takes that further than 2^−23 of the
// weight, so results below 2^−103 have fewer bits than a float32.
//
// The four lanes that share two rows each split a quarter of the run's scales.
template <int COUNT>
struct run_decoder<packed_q4_0, COUNT> {
    using run = staged_weights<packed_q4_0, COUNT>;
    static constexpr int BLOCKS = 2 * COUNT, OWN_BLOCKS = ceil_div(BLOCKS, 4);
    u32 leads[OWN_BLOCKS], rests[OWN_BLOCKS]; // pairs: for the upper row, and for the lower

    void start(const run &tiles) {
        // The upper row's nibbles count in 2^−133, and the lower one's in 2^−129.
        constexpr u32 FIVE_BITS = 0xfff8fff8, RAISING = 110 << 7 | 106 << 23;
        constexpr u32 RAISED_ONES = RAISING + 0x3f803f80;
        UNROLL
        for (int i = 0; i < OWN_BLOCKS; i++) {
            const u32 block = (threadIdx.x % 4 * OWN_BLOCKS + i) % BLOCKS;
            const u32 scales =
                ((const u32 *)(tiles.scales +
                               packed_q4_0::own_scales_at(
                                   block / 2)))[threadIdx.x % WARP / 4 * 2 + block % 2];
            const float upper = f16::widen(u16(scales)), lower = f16::widen(u16(scales >> 16));
            leads[i] = (round_pair<bf16>(upper, lower) & FIVE_BITS) + RAISING;
            const u32 lowered =
                round_pair<bf16>(fmaf(upper, reciprocal(leads[i] << 16), -0x1p-110f),
                                 fmaf(lower, reciprocal(leads[i] & 0xffff0000), -0x1p-106f));
            rests[i] = multiply_add_pairs(lowered, RAISED_ONES, 0);
        }
    }

    void unpack(const run &tiles, int first, int index, vector<u32, 4> (&operands)[4]) const {
        unpack(tiles.read(first, index), index, operands);
    }

    void unpack(const weight_tile<packed_q4_0> &tile, int index,
                vector<u32, 4> (&operands)[4]) const {
        constexpr u32 MINUS_EIGHTS = 0x80808008;
        const vector<u32, 4> words = tile.words[0];
        UNROLL
        for (int half = 0; half < 2; half++) {
            const int block = 2 * index + half;
            const u32 lead =
                __shfl_sync(ALL_LANES, leads[block % OWN_BLOCKS], block / OWN_BLOCKS, 4);
            const u32 rest =
                __shfl_sync(ALL_LANES, rests[block % OWN_BLOCKS], block / OWN_BLOCKS, 4);
            const u32 offset = multiply_add_pairs(lead, MINUS_EIGHTS, 0);
            UNROLL
            for (int i = 0; i < 8; i++) {
                const int slice = 2 * half + i / 4, lower = i % 2;
                const u32 nibbles = words[slice] >> i / 2 % 2 * 8 & 0x000f000f << 4 * lower;
                const u32 led =
                    multiply_add_pairs(nibbles, both_of(lead, lower), both_of(offset, lower));
                operands[slice][i % 4] = multiply_add_pairs(led, both_of(rest, lower), led);
            }
        }
    }

    template <int SUMS>
    static void finish(floats<4> (&sums)[SUMS]) {
        UNROLL
        for (int i = 0; i < 4 * SUMS; i++)
            sums[i / 4][i % 4] *= 0x1p23f;
    }

  private:
    static constexpr u32 ALL_LANES = 0xffffffff;

    static float reciprocal(u32 bits) {
        float result;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(__uint_as_float(bits)));
        return result;
    }
};

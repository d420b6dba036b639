// The packed layout for NVIDIA's tensor cores: quantized weights in the order in which the lanes of
// a warp hold the A operand of mma.m16n8k16, so that every load is 16 bytes and needs no shuffle.
// WebGPU uses it too, for the sake of those loads.
//
// A matrix is cut into tiles of 16 rows by 64 columns, padded with zeros. All tiles' integers come
// first, row of tiles by row of tiles; all their scales follow in the same order.
//
// Lane 4g + t holds rows g and g + 8. Of each 16 columns (a slice), it holds four pairs:
//     pair 0: row g, columns 2t and 2t + 1         pair 2: row g, columns 2t + 8 and 2t + 9
//     pair 1: row g + 8, the same columns          pair 3: row g + 8, the same columns
// The two of a pair lie 16 bits apart in a 32-bit word, so one mask makes them a bf16x2.
//
//     4 bits      words[lane][slice]; pair p at bit 4p, as the integer plus its zero point, or as
//                 the code of its level
//     MXFP4       the same words, with their bits so placed that a rotation and a mask make a
//     bf16x2.
//                 Pair p < 3 has its magnitudes at bits 6 + 3p and 22 + 3p, and their signs 9 bits
//                 on, around the word. Pair 3 has bits 0 and 1 of its codes at bit 3 of each half,
//                 and bits 2 and 3 at bit 0
//     2 bits      words[lane][slice / 2]; pair p at bit 4p + 2 × (slice % 2)
//     3 bits      the low two likewise, then the top one: words[lane], at bit 4p + slice
//     5, 6 bits   the low four likewise, then the top ones: words[lane][1 or 2]. They keep the byte
//                 that their nibble has in its word, and are its field 2 × slice + p % 2, counting
//                 on from one word into the next
//     8 bits      words[slice / 2][lane][slice % 2][p / 2]; pair p at bit 8 × (p % 2)
//
// A tile's scales are [g][group][row g or g + 8], each followed by its minimum if it has one. They
// are f16, but f32 for wq8, already divided by 127, and MXFP4's are its exponents. A minimum is
// subtracted.
//
// In blocks of 256 they are bytes instead, plus 128 if signed; a scale and a minimum of 4 bits
// share one, the scale in its low half. After those of every four tiles come the f16 that they
// multiply: [g][row g or g + 8], and again each scale with its minimum.
#pragma once

#include "formats/view.h"

enum { FRAGMENT_ROWS = 16, FRAGMENT_COLUMNS = 64 };

// Of one tile. Its scales include its share of what the tiles of one block have in common.
int fragments_integer_bytes(const format *storage);
int fragments_scale_bytes(const format *storage);

// Whether `plain`, of two or three axes, has blocks that fit the layout, along the last. A single
// row stays plain: it may be broadcast, and no stride can repeat a row of a tile.
bool fragments_can_hold(const view *plain);

// The view of the packed copy. Its strides count tiles: to the next matrix, and to the next 16
// rows.
view fragments_describe(const view *plain);

// Fills the fragments_describe(plain).bytes of `packed` from `data`.
void fragments_pack(const view *plain, const void *data, void *packed);

// The same in parts. A band is a row of tiles, and all bands are of one size.
int64_t fragments_count_bands(const view *plain);
void fragments_pack_bands(const view *plain, const void *data, int64_t begin, int64_t end,
                          uint8_t *integers, uint8_t *scales);

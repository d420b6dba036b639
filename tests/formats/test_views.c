// Describing tensors, deciding whether they overlap, and packing them.
#include <math.h>

#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "formats/fragments.h"
#include "support/testing.h"

static view describe(assay_tensor tensor, int rank) {
    view result;
    assay_error error;
    ASSERT_OK(view_describe(&tensor, rank, &result, &error), &error);
    result.address = 4096 + tensor.offset;
    return result;
}

#define ASSERT_AXES(axes, ...)                                                                     \
    assert_memory_equal(axes, ((int64_t[ASSAY_MAX_RANK]){__VA_ARGS__}), sizeof(axes))

TEST(a_row_major_tensor_gains_leading_axes) {
    view self = describe(ASSAY_TENSOR(NULL, ASSAY_F16, 2, 3, 8), 4);
    ASSERT_AXES(self.shape, 1, 2, 3, 8);
    ASSERT_AXES(self.strides, 0, 24, 8, 1);
    assert_int_equal(self.bytes, 96);
    assert_int_equal(view_rows(&self), 6);
    assert_int_equal(view_count(&self), 48);
    assert_true(view_is_aligned(&self, 3, 16));
    assert_false(view_is_aligned(&self, 3, 32));
    assert_false(view_is_aligned(&self, 2, 2));
    self.address += 8;
    assert_false(view_is_aligned(&self, 3, 16));
}

TEST(a_strided_tensor_spans_its_gaps) {
    view self = describe((assay_tensor){.shape = {2, 3, 4}, .strides = {100, 10, 1}}, 3);
    assert_int_equal(self.span, 124);
    assert_int_equal(self.bytes, 496);
    assert_int_equal(view_row_offset(&self, 5), 120);
    assert_true(view_is_aligned(&self, 2, 8));
    assert_false(view_is_aligned(&self, 2, 16));
}

TEST(bad_tensors_are_named) {
    static const struct {
        assay_tensor tensor;
        const char *cause;
    } cases[] = {
        {{.type = (assay_type)42, .shape = {1}}, "42 is not a storage type"},
        {{.shape = {0}}, "axis 0 has size 0"},
        {{.shape = {2, 0, 2}}, "axis 1 has size 0"},
        {{.shape = {2, -2}}, "axis 1 has a negative size"},
        {{.shape = {2, 2}, .strides = {-2, 1}}, "axis 0 has a negative stride"},
        {{.shape = {2, 2, 2, 2}}, "4 axes, but may have at most 3"},
        {{.shape = {INT64_MAX, INT64_MAX, 2}}, "2^48"},
        {{.shape = {3, 3}, .strides = {INT64_MAX, 1}}, "2^48"},
        {{.shape = {GIB, GIB}, .strides = {0, 1}}, "2^48"},
        {{.type = ASSAY_Q4_0, .shape = {2, 48}}, "length of 48 is not whole q4_0 blocks of 32"},
        {{.type = ASSAY_Q8_0, .shape = {2, 32}, .strides = {40, 1}}, "stride of 40"},
        {{.type = ASSAY_Q8_0, .shape = {2, 32}, .strides = {64, 2}}, "axis of stride 1"},
        {{.type = ASSAY_WQ8, .shape = {2, 16}, .strides = {32, 1}}, "cannot have gaps"},
        {{.packing = PACKING_FRAGMENTS, .shape = {16, 64}}, "as assay_pack returned it"},
        {{.type = ASSAY_Q4_0, .packing = 77, .shape = {16, 64}}, "as assay_pack returned it"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        view self;
        assay_error error;
        ASSERT_FAILS(view_describe(&cases[i].tensor, 3, &self, &error), &error,
                     ASSAY_ERROR_ARGUMENT, cases[i].cause);
    }
}

TEST(a_transpose_swaps_the_last_two_axes) {
    assay_tensor swapped = assay_transpose(ASSAY_TENSOR(NULL, ASSAY_F32, 2, 3, 5));
    ASSERT_AXES(swapped.shape, 2, 5, 3);
    ASSERT_AXES(swapped.strides, 15, 1, 5);
    assay_tensor back = assay_transpose(swapped);
    ASSERT_AXES(back.shape, 2, 3, 5);
    ASSERT_AXES(back.strides, 15, 5, 1);

    view column = describe(assay_transpose((assay_tensor){.shape = {7}, .strides = {3}}), 2);
    ASSERT_AXES(column.shape, 7, 1);
    ASSERT_AXES(column.strides, 3, 0);
    assay_tensor bad = assay_transpose((assay_tensor){.shape = {-1, 2}});
    ASSERT_AXES(bad.shape, -1, 2);
}

TEST(a_transpose_leaves_blocks_and_packing_where_they_are) {
    assay_tensor weights = ASSAY_TENSOR(NULL, ASSAY_Q4_0, 5, 64);
    view swapped = describe(assay_transpose(weights), 2);
    assert_int_equal(swapped.block_axis, 0);
    assert_int_equal(swapped.bytes, 5 * 2 * 18);
    assert_false(fragments_can_hold(&swapped));

    weights.packing = PACKING_FRAGMENTS;
    weights = assay_transpose(weights);
    assay_error error;
    ASSERT_FAILS(view_describe(&weights, 2, &swapped, &error), &error, ASSAY_ERROR_ARGUMENT,
                 "packed");
}

// ---- Overlap ----

enum { ARENA_BYTES = 1024 };

static int64_t draw(uint64_t *seed, int64_t limit) {
    *seed = random_at(*seed, 0);
    return (int64_t)(*seed % (uint64_t)limit);
}

// Adds 1 to `uses` for each byte of each value, and returns whether any byte had been used.
static bool mark_bytes(const view *self, uint8_t uses[ARENA_BYTES]) {
    int64_t value_bytes = format_of(self->type)->block_bytes;
    bool shared = false;
    for (int64_t index = 0; index < view_count(self); index++) {
        int64_t place = 0, rest = index;
        for (int axis = 0; axis < self->rank; rest /= self->shape[axis++])
            place += rest % self->shape[axis] * self->strides[axis];
        for (int64_t byte = 0; byte < value_bytes; byte++)
            shared |= uses[(int64_t)self->address - 4096 + place * value_bytes + byte]++ > 0;
    }
    return shared;
}

static bool repeats_a_byte(const view *self) {
    return mark_bytes(self, (uint8_t[ARENA_BYTES]){0});
}

static bool share_a_byte(const view *a, const view *b) {
    uint8_t in_a[ARENA_BYTES] = {0}, in_b[ARENA_BYTES] = {0};
    mark_bytes(a, in_a);
    mark_bytes(b, in_b);
    for (int i = 0; i < ARENA_BYTES; i++)
        if (in_a[i] && in_b[i])
            return true;
    return false;
}

static view random_view(uint64_t *seed) {
    assay_tensor tensor = {.type = draw(seed, 2) ? ASSAY_F32 : ASSAY_F16};
    tensor.offset = (size_t)(draw(seed, 24) * format_of(tensor.type)->alignment);
    for (int64_t axis = draw(seed, 3); axis >= 0; axis--) {
        tensor.shape[axis] = 1 + draw(seed, 4);
        tensor.strides[axis] = draw(seed, 17);
    }
    return describe(tensor, 3);
}

TEST(overlap_is_never_missed) {
    uint64_t seed = 1;
    int disjoint = 0, distinct = 0;
    for (int trial = 0; trial < 100000; trial++) {
        view a = random_view(&seed), b = random_view(&seed);
        assert_int_equal(views_overlap(&a, &b), views_overlap(&b, &a));
        if (!views_overlap(&a, &b) && ++disjoint)
            REQUIRE(!share_a_byte(&a, &b), "trial %d: the views share a byte", trial);
        if (!view_overlaps_itself(&a) && ++distinct)
            REQUIRE(!repeats_a_byte(&a), "trial %d: the view repeats a byte", trial);
    }
    assert_true(disjoint > 10000 && distinct > 10000);
}

// A range of each axis of a row-major array, perhaps transposed.
static view random_slice(uint64_t *seed, const int64_t *shape, int rank) {
    assay_tensor tensor = {.type = ASSAY_F32};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; stride *= shape[axis--]) {
        int64_t first = draw(seed, shape[axis]);
        tensor.shape[axis] = 1 + draw(seed, shape[axis] - first);
        tensor.strides[axis] = stride;
        tensor.offset += (size_t)(4 * first * stride);
    }
    return describe(draw(seed, 2) ? assay_transpose(tensor) : tensor, rank);
}

TEST(overlap_is_exact_for_slices_of_one_array) {
    uint64_t seed = 2;
    for (int trial = 0; trial < 50000; trial++) {
        int rank = 2 + trial % 3;
        int64_t shape[ASSAY_MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] = 1 + draw(&seed, 8 - rank);
        view a = random_slice(&seed, shape, rank), b = random_slice(&seed, shape, rank);
        assert_false(view_overlaps_itself(&a));
        REQUIRE(views_overlap(&a, &b) == share_a_byte(&a, &b), "trial %d, of rank %d", trial, rank);
    }
}

TEST(quantized_views_overlap_by_their_bytes) {
    view weights = describe(ASSAY_TENSOR(NULL, ASSAY_WQ8, 2, 16), 2);
    view among_scales = describe((assay_tensor){.offset = 508, .shape = {1}}, 2);
    view after = describe((assay_tensor){.offset = 512, .shape = {1}}, 2);
    assert_true(views_overlap(&weights, &among_scales));
    assert_false(views_overlap(&weights, &after));
}

TEST(views_coincide_only_value_for_value) {
    assay_tensor square = ASSAY_TENSOR(NULL, ASSAY_F16, 4, 4);
    view self = describe(square, 2);
    const view others[] = {
        describe((assay_tensor){.type = ASSAY_F16, .shape = {4, 4}, .strides = {4, 1}}, 2),
        describe((assay_tensor){.type = ASSAY_F16, .shape = {4, 4}, .offset = 2}, 2),
        describe(ASSAY_TENSOR(NULL, ASSAY_BF16, 4, 4), 2),
        describe(ASSAY_TENSOR(NULL, ASSAY_F16, 3, 4), 2),
        describe(assay_transpose(square), 2),
    };
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(views_coincide(&self, &others[i]), i == 0);
}

// ---- Fragments ----

// These two find one value of a tile by the rules in fragments.h.
static int packed_integer(const format *storage, const uint8_t *tile, int row, int column) {
    int lane = 4 * (row % 8) + column % 8 / 2, slice = column / 16, bits = storage->integer_bits;
    int pair = row / 8 + 2 * (column % 16 / 8), shift = 16 * (column % 2);
    union {
        struct {
            uint32_t nibbles[32][4], tops[64];
        };
        struct {
            uint32_t pairs[32][2], thirds[32];
        };
        uint32_t of_8_bits[2][32][2][2];
    } words = {0};
    memcpy(&words, tile, 128 * (size_t)bits);
    if (bits == 8)
        return (int8_t)(words.of_8_bits[slice / 2][lane][slice % 2][pair / 2] >>
                        (shift + 8 * (pair % 2)));
    if (storage->has_exponent_scale) {
        uint64_t twice = words.nibbles[lane][slice] * 0x100000001U >> shift;
        return (int)(pair < 3 ? (twice >> (6 + 3 * pair) & 7) | (twice >> (15 + 3 * pair) & 1) << 3
                              : (twice >> 3 & 3) | (twice & 3) << 2);
    }
    if (bits < 4)
        return (int)((words.pairs[lane][slice / 2] >> (shift + 4 * pair + slice % 2 * 2) & 3) +
                     4 * (words.thirds[lane] >> (shift + 4 * pair + slice) & 1)) +
               format_integers(storage).lowest;
    int nibble_at = shift + 4 * pair, top_bits = bits - 4,
        field = (2 * slice + pair % 2) * top_bits;
    uint32_t top = words.tops[lane * top_bits + field / 8] >> (nibble_at / 8 * 8 + field % 8);
    return (int)((words.nibbles[lane][slice] >> nibble_at & 15) + 16 * (top % (1U << top_bits))) +
           format_integers(storage).lowest;
}

// `which` is 0 for the scale, and 1 for the minimum.
static float packed_factor(const format *storage, const uint8_t *scales, int tile, int row,
                           int column, int which) {
    int groups = 64 / storage->group_values, factors = 1 + storage->has_minimum;
    int own_factors = storage->group_scale_bits == 4 ? 1 : factors;
    int index = ((row % 8 * groups + column / storage->group_values) * 2 + row / 8) * own_factors +
                which % own_factors;
    int in_tile = 16 * groups * own_factors;
    float factor;
    if (storage->has_exponent_scale)
        return ldexpf(1, scales[tile * in_tile + index] - 128);
    if (!storage->group_scale_bits) {
        (storage->scale_bytes ? format_f32 : format_f16)
            .decode(scales, (value_range){tile * in_tile + index, 1}, &factor);
        return factor;
    }
    scales += tile / 4 * (4 * in_tile + 32 * factors);
    format_f16.decode(scales + 4 * in_tile,
                      (value_range){(row % 8 * 2 + row / 8) * factors + which, 1}, &factor);
    int stored = scales[tile % 4 * in_tile + index];
    stored = own_factors < factors ? stored >> 4 * which & 15 : stored;
    return factor * (float)(storage->has_minimum ? stored : stored - 128);
}

// Two matrices that end partway through a tile, both down and, if their blocks allow, across.
static void assert_packs(assay_type type, int tile_bytes, int tile_scale_bytes) {
    enum { MATRICES = 2, ROWS = 19, MOST = MATRICES * 32 * 512 };
    const format *storage = format_of(type);
    int columns = storage->block_values > 32 ? 512 : 96, across = (columns + 63) / 64;
    int count = MATRICES * ROWS * columns, tiles = MATRICES * 2 * across;
    static float values[MOST];
    static uint8_t data[MOST], packed[MOST];
    for (int i = 0; i < count; i++)
        values[i] = random_normal(random_at(3, (uint64_t)i));
    assert_int_equal(assay_quantize(type, values, (size_t)count, data, NULL), ASSAY_OK);
    assert_int_equal(assay_dequantize(type, data, (size_t)count, values, NULL), ASSAY_OK);

    view plain = describe(ASSAY_TENSOR(NULL, type, MATRICES, ROWS, columns), 3);
    assert_true(fragments_can_hold(&plain));
    view layout = fragments_describe(&plain);
    ASSERT_AXES(layout.strides, 2 * across, across, 0);
    assert_int_equal(layout.scales_offset, tiles * tile_bytes);
    assert_int_equal(layout.bytes, tiles * (tile_bytes + tile_scale_bytes));
    memset(packed, 0xaa, sizeof packed);
    fragments_pack(&plain, data, packed);
    assert_int_equal(packed[layout.bytes], 0xaa);

    const uint8_t *scales = packed + layout.scales_offset;
    for (int i = 0; i < tiles * 1024; i++) {
        int tile = i / 1024, down = i / 64 % 16, along = i % 64;
        int integer = packed_integer(storage, packed + tile * tile_bytes, down, along);
        float scale = packed_factor(storage, scales, tile, down, along, 0);
        float minimum =
            storage->has_minimum ? packed_factor(storage, scales, tile, down, along, 1) : 0;
        int matrix = tile / across / 2, row = tile / across % 2 * 16 + down;
        int column = tile % across * 64 + along;
        if (row < ROWS && column < columns)
            assert_true((float)format_level(storage, (int8_t)integer) * scale - minimum ==
                        values[(matrix * ROWS + row) * columns + column]);
        else
            assert_true(integer == 0 && (scale == 0 || storage->has_exponent_scale) &&
                        minimum == 0);
    }
}

TEST(fragments_follow_their_documented_layout) {
    assert_packs(ASSAY_Q4_0, 512, 64);
    assert_packs(ASSAY_Q4_1, 512, 128);
    assert_packs(ASSAY_Q5_0, 640, 64);
    assert_packs(ASSAY_Q5_1, 640, 128);
    assert_packs(ASSAY_Q8_0, 1024, 64);
    assert_packs(ASSAY_Q4_K, 512, 80);
    assert_packs(ASSAY_Q5_K, 640, 80);
    assert_packs(ASSAY_Q6_K, 768, 72);
    assert_packs(ASSAY_Q2_K, 256, 80);
    assert_packs(ASSAY_Q3_K, 384, 72);
    assert_packs(ASSAY_MXFP4, 512, 32);
    assert_packs(ASSAY_IQ4_NL, 512, 64);
    assert_packs(ASSAY_IQ4_XS, 512, 40);
    assert_packs(ASSAY_WQ8, 1024, 256);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_major_tensor_gains_leading_axes),
        cmocka_unit_test(a_strided_tensor_spans_its_gaps),
        cmocka_unit_test(bad_tensors_are_named),
        cmocka_unit_test(a_transpose_swaps_the_last_two_axes),
        cmocka_unit_test(a_transpose_leaves_blocks_and_packing_where_they_are),
        cmocka_unit_test(overlap_is_never_missed),
        cmocka_unit_test(overlap_is_exact_for_slices_of_one_array),
        cmocka_unit_test(quantized_views_overlap_by_their_bytes),
        cmocka_unit_test(views_coincide_only_value_for_value),
        cmocka_unit_test(fragments_follow_their_documented_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

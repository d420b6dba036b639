// The storage types, through the public API.
#include <float.h>
#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "formats/format.h"
#include "formats/half.h"
#include "support/fixture.h"
#include "support/testing.h"

static void quantize(assay_type type, const float *values, size_t count, void *data) {
    assay_error error;
    ASSERT_OK(assay_quantize(type, values, count, data, &error), &error);
}

static void dequantize(assay_type type, const void *data, size_t count, float *values) {
    assay_error error;
    ASSERT_OK(assay_dequantize(type, data, count, values, &error), &error);
}

typedef struct half_type {
    assay_type type;
    int fraction_bits, bias;
    unsigned infinity;
} half_type;

static const half_type half_types[] = {{ASSAY_F16, 10, 15, 0x7c00}, {ASSAY_BF16, 7, 127, 0x7f80}};

static unsigned to_half(const half_type *half, float value) {
    uint16_t bits;
    quantize(half->type, &value, 1, &bits);
    return bits;
}

static float from_half(const half_type *half, unsigned bits) {
    float value;
    dequantize(half->type, &(uint16_t){(uint16_t)bits}, 1, &value);
    return value;
}

// IEEE 754's definition. For the bits of infinity it gives the next power of two.
static double magnitude_of(const half_type *half, unsigned bits) {
    int exponent = (int)(bits >> half->fraction_bits);
    double fraction = ldexp(bits % (1U << half->fraction_bits), -half->fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - half->bias) : ldexp(fraction, 1 - half->bias);
}

TEST(every_half_has_its_value_and_round_trips) {
    for (const half_type *half = half_types; half < half_types + COUNT_OF(half_types); half++) {
        for (unsigned bits = 0; bits <= 0xffff; bits++) {
            unsigned magnitude = bits & 0x7fff;
            float value = from_half(half, bits);
            assert_int_equal(signbit(value) != 0, bits >> 15);
            if (magnitude > half->infinity) {
                assert_true(isnan(value) && isnan(from_half(half, to_half(half, value))));
                continue;
            }
            double expected = magnitude < half->infinity ? magnitude_of(half, magnitude) : INFINITY;
            assert_true(fabsf(value) == expected);
            assert_int_equal(to_half(half, value), bits);
        }
    }
}

// Every boundary between two halves, from underflow through the subnormals to overflow.
TEST(halves_round_to_nearest_with_ties_to_even) {
    for (const half_type *half = half_types; half < half_types + COUNT_OF(half_types); half++) {
        for (unsigned low = 0; low < half->infinity; low++) {
            float tie = (float)((magnitude_of(half, low) + magnitude_of(half, low + 1)) / 2);
            assert_int_equal(to_half(half, nextafterf(tie, 0)), low);
            assert_int_equal(to_half(half, nextafterf(tie, INFINITY)), low + 1);
            assert_int_equal(to_half(half, tie), low + low % 2);
            assert_int_equal(to_half(half, -tie), 0x8000 + low + low % 2);
        }
    }
}

TEST(halves_of_extreme_floats) {
    for (const half_type *half = half_types; half < half_types + COUNT_OF(half_types); half++) {
        assert_int_equal(to_half(half, FLT_MAX), half->infinity);
        assert_int_equal(to_half(half, -FLT_TRUE_MIN), 0x8000);
        // Truncation would make the first NaN an infinity, and a carry would make the second zero.
        assert_true(isnan(from_half(half, to_half(half, float_from_bits(0x7f800001)))));
        assert_true(isnan(from_half(half, to_half(half, float_from_bits(0xffffffff)))));
    }
}

TEST(i32_rounds_to_even_and_reaches_its_limits) {
    const float values[] = {0.5F, 1.5F, -2.5F, -7, 0x1.fffffep30F};
    const int32_t expected[] = {0, 2, -2, -7, 2147483520};
    int32_t integers[5];
    quantize(ASSAY_I32, values, 5, integers);
    assert_memory_equal(integers, expected, sizeof expected);
    float back[5];
    dequantize(ASSAY_I32, integers, 5, back);
    assert_memory_equal(back, ((float[]){0, 2, -2, -7, 0x1.fffffep30F}), sizeof back);
}

static bool in_gguf_blocks(const format *type) {
    return any_quantized(type) && !type->scale_bytes;
}

static bool has_group_scales(const format *type) {
    return type->group_scale_bits > 0;
}

static bool holds_only_finite_values(const format *type) {
    return !any_real(type);
}

// Where the encoding is a search, the package decodes random bytes.
TEST(gguf_types_match_the_gguf_package) {
    fixture input = fixture_array("quantized", "input", ".npy");
    FOR_EACH_TYPE (type, in_gguf_blocks) {
        fixture data = fixture_array("quantized", assay_type_name(type), ".npy");
        fixture values = fixture_array("quantized", assay_type_name(type), ".values.npy");
        size_t count = values.bytes / sizeof(float);
        assert_int_equal(assay_type_bytes(type, count), data.bytes);
        fixture ours;
        dequantize(type, data.data, count, ours.floats);
        assert_memory_equal(ours.floats, values.floats, values.bytes);

        const format *storage = format_of(type);
        uint8_t *out = ours.data + 1; // any alignment will do
        bool is_searched = has_group_scales(storage) || storage->levels;
        if (!is_searched)
            quantize(type, input.floats, count, out);
        for (size_t first = 0; is_searched && first < count;
             first += (size_t)storage->block_values) {
            quantized_block block;
            storage->read_block(data.data, (value_range){(int64_t)first}, &block);
            storage->write_block(&block, out + assay_type_bytes(type, first));
        }
        assert_memory_equal(out, data.data, data.bytes);
    }
}

static double relative_error(assay_type type, float mean, float deviation) {
    enum { COUNT = 16384 };
    static float values[COUNT], back[COUNT];
    static uint8_t data[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = mean + deviation * random_normal(random_at(1, (uint64_t)i));
    quantize(type, values, COUNT, data);
    dequantize(type, data, COUNT, back);
    double errors = 0, squares = 0;
    for (int i = 0; i < COUNT; i++) {
        errors += pow(back[i] - values[i], 2);
        squares += pow(values[i], 2);
    }
    return sqrt(errors / squares);
}

// Q4_1 and Q5_1 have half a bit more for each value, and take their lowest and highest as they are.
TEST(fitted_groups_beat_blocks_that_are_larger) {
    static const float deviations[] = {0.02F, 1, 1e4F};
    for (int i = 0; i < COUNT_OF(deviations); i++) {
        float size = deviations[i];
        assert_true(relative_error(ASSAY_Q4_K, 0, size) <
                    0.95 * relative_error(ASSAY_Q4_1, 0, size));
        assert_true(relative_error(ASSAY_Q5_K, 0, size) <
                    0.97 * relative_error(ASSAY_Q5_1, 0, size));
        assert_true(relative_error(ASSAY_Q6_K, 0, size) <
                    0.43 * relative_error(ASSAY_Q5_0, 0, size));
    }
}

TEST(fitted_groups_hold_values_that_are_all_alike_or_very_small) {
    FOR_EACH_TYPE (type, has_group_scales) {
        assert_true(relative_error(type, 3, 0) < 1e-3);
        assert_true(relative_error(type, -3, 0) < 1e-3);
        assert_true(relative_error(type, 100, 1) < (format_of(type)->levels ? 0.014 : 0.011));
        assert_true(relative_error(type, 0, 1e-5F) < fmax(0.1, 1.2 * relative_error(type, 0, 1)));
        assert_true(relative_error(type, 0, 1e-38F) <= 1);
    }
}

// Weights that were published in MXFP4 survive a round through floats, whatever their scales.
TEST(mxfp4_encodes_its_own_values_exactly) {
    for (int exponent = 0; exponent <= 252; exponent++) {
        uint8_t block[17] = {(uint8_t)exponent};
        float values[32], back[32];
        for (int i = 1; i < 17; i++) // the mask leaves out the larger levels, in turn
            block[i] = (uint8_t)(random_at((uint64_t)exponent, (uint64_t)i) &
                                 (uint8_t)(0x88 | exponent % 8 * 0x11));
        dequantize(ASSAY_MXFP4, block, 32, values);
        quantize(ASSAY_MXFP4, values, 32, block);
        dequantize(ASSAY_MXFP4, block, 32, back);
        assert_memory_equal(back, values, sizeof values);
    }
}

// Here 1 / scale overflows, and other quantizers' integers depend on the processor.
TEST(gguf_blocks_of_subnormals_become_zero) {
    for (assay_type type = ASSAY_Q4_0; type <= ASSAY_Q8_0; type++) {
        float values[32] = {FLT_TRUE_MIN, -1e-39F, 1e-38F};
        uint8_t data[34];
        quantize(type, values, 32, data);
        dequantize(type, data, 32, values);
        for (int i = 0; i < 32; i++)
            assert_true(values[i] == 0);
    }
}

TEST(the_largest_value_of_a_quantized_type_stays_finite) {
    FOR_EACH_TYPE (type, any_quantized) {
        float largest = format_of(type)->largest, values[256] = {-largest};
        uint8_t data[512];
        quantize(type, values, 256, data);
        dequantize(type, data, 256, values);
        bool has_zero = type != ASSAY_IQ4_NL && type != ASSAY_IQ4_XS;
        assert_true(fabsf(values[0] / largest + 1) <= (has_zero ? FLT_EPSILON : 0.01F));
    }
}

TEST(wq8_has_values_then_maxima_each_padded) {
    const float values[48] = {254, -127, 1, -3, 0.9F, [32] = 0.25F, -1, [47] = 0.1F};
    uint8_t expected[512] = {
        127, (uint8_t)-64, 1, (uint8_t)-2, 0, [32] = 32, (uint8_t)-127, [47] = 13};
    memcpy(expected + 256, (float[]){254, 0, 1}, 12);

    uint8_t data[513];
    memset(data, 0xaa, sizeof data);
    quantize(ASSAY_WQ8, values, 48, data);
    assert_memory_equal(data, expected, 512);
    assert_int_equal(data[512], 0xaa);

    const double decoded[48] = {254, -128, 2, -4, 0, [32] = 32 / 127.0, -1, [47] = 13 / 127.0};
    float back[48];
    dequantize(ASSAY_WQ8, data, 48, back);
    for (int i = 0; i < 48; i++)
        assert_true(fabs(back[i] - decoded[i]) <= fabs(decoded[i]) * FLT_EPSILON);
}

TEST(names_blocks_and_sizes) {
    static const struct {
        const char *name;
        int block;
        size_t count, bytes;
    } cases[] = {
        {"f32", 1, 3, 12},       {"f16", 1, 3, 6},        {"bf16", 1, 3, 6},
        {"i32", 1, 3, 12},       {"q4_0", 32, 64, 36},    {"q8_0", 32, 64, 68},
        {"q8_0", 32, 48, 0},     {"wq8", 16, 16, 512},    {"wq8", 16, 256, 512},
        {"wq8", 16, 272, 768},   {"wq8", 16, 1024, 1280}, {"wq8", 16, 1040, 1792},
        {"f32", 1, SIZE_MAX, 0},
    };
    assay_type type;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        REQUIRE(format_find(cases[i].name, &type), "%s is not a type", cases[i].name);
        assert_string_equal(assay_type_name(type), cases[i].name);
        assert_int_equal(assay_type_block(type), cases[i].block);
        assert_int_equal(assay_type_bytes(type, cases[i].count), cases[i].bytes);
    }
    assert_false(format_find("q7_k", &type));
    assert_null(assay_type_name((assay_type)FORMAT_COUNT));
    assert_int_equal(assay_type_block((assay_type)-1), 0);
    assert_int_equal(assay_type_bytes((assay_type)FORMAT_COUNT, 32), 0);
}

// Threads convert a tensor in parts, in any order.
TEST(ranges_add_up_to_the_whole) {
    enum { COUNT = 768, PART = 256 };
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = 100 * sinf((float)i);
    FOR_EACH_TYPE (type, any_type) {
        uint8_t whole[8 * COUNT], parts[8 * COUNT];
        float from_whole[COUNT], from_parts[COUNT];
        memset(whole, 0xaa, sizeof whole);
        format_of(type)->encode(values, (value_range){0, COUNT, COUNT}, whole);
        dequantize(type, whole, COUNT, from_whole);
        memset(parts, 0xaa, sizeof parts);
        for (int first = COUNT - PART; first >= 0; first -= PART) {
            value_range range = {first, PART, COUNT};
            format_of(type)->encode(values + first, range, parts);
            format_of(type)->decode(whole, range, from_parts + first);
        }
        assert_memory_equal(parts, whole, assay_type_bytes(type, COUNT));
        assert_memory_equal(from_parts, from_whole, sizeof from_whole);
    }
}

// Between two neighbours, a value goes to the nearer, and a tie to the one whose bits are even.
static void assert_f8(assay_type type, int largest_bits, float largest, float least) {
    float values[256];
    uint8_t bits[256];
    for (int i = 0; i < 256; i++)
        bits[i] = (uint8_t)i;
    dequantize(type, bits, 256, values);
    assert_true(values[1] == least && values[largest_bits] == largest && isnan(values[255]));
    for (int i = 0; i < largest_bits; i++) {
        float tie = (values[i] + values[i + 1]) / 2;
        float tried[] = {values[i], nextafterf(tie, 0), tie, nextafterf(tie, INFINITY), -tie,
                         1e30F};
        uint8_t even = (uint8_t)(i + i % 2), got[COUNT_OF(tried)];
        uint8_t wanted[] = {bits[i], bits[i], even, bits[i + 1], even | 0x80, bits[largest_bits]};
        quantize(type, tried, COUNT_OF(tried), got);
        assert_memory_equal(got, wanted, sizeof got);
        assert_true(values[i] < values[i + 1] && values[i | 0x80] == -values[i]);
    }
}

TEST(eight_bit_floats_round_to_even_and_saturate) {
    assert_f8(ASSAY_F8_E4M3, 0x7e, 448, 0x1p-9F);
    assert_f8(ASSAY_F8_E5M2, 0x7b, 57344, 0x1p-16F);
}

#define ASSERT_REFUSED(call, words) ASSERT_FAILS(call, &error, ASSAY_ERROR_ARGUMENT, words)

TEST(bad_arguments_are_named) {
    float values[256] = {0};
    uint8_t data[512] = {0};
    assay_error error;
    ASSERT_REFUSED(assay_quantize((assay_type)99, values, 32, data, &error), "99 is not a storage");
    ASSERT_REFUSED(assay_quantize(ASSAY_Q4_0, values, 31, data, &error), "whole q4_0 blocks of 32");
    ASSERT_REFUSED(assay_dequantize(ASSAY_WQ8, data, 8, values, &error), "whole wq8 blocks of 16");
    ASSERT_REFUSED(assay_dequantize(ASSAY_F32, data, SIZE_MAX, values, &error), "too many");
    ASSERT_REFUSED(assay_quantize(ASSAY_F16, NULL, 32, data, &error), "values is NULL");
    ASSERT_REFUSED(assay_dequantize(ASSAY_F16, NULL, 32, values, &error), "data is NULL");
    assert_int_equal(assay_quantize(ASSAY_Q8_0, values, 1, data, NULL), ASSAY_ERROR_ARGUMENT);

    FOR_EACH_TYPE (type, holds_only_finite_values) {
        const float bad[] = {NAN, -INFINITY, nextafterf(format_of(type)->largest, INFINITY)};
        for (int i = 0; i < COUNT_OF(bad); i++) {
            values[5] = bad[i];
            ASSERT_REFUSED(assay_quantize(type, values, 256, data, &error), "value 5 is");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_has_its_value_and_round_trips),
        cmocka_unit_test(halves_round_to_nearest_with_ties_to_even),
        cmocka_unit_test(halves_of_extreme_floats),
        cmocka_unit_test(i32_rounds_to_even_and_reaches_its_limits),
        cmocka_unit_test(gguf_types_match_the_gguf_package),
        cmocka_unit_test(fitted_groups_beat_blocks_that_are_larger),
        cmocka_unit_test(fitted_groups_hold_values_that_are_all_alike_or_very_small),
        cmocka_unit_test(mxfp4_encodes_its_own_values_exactly),
        cmocka_unit_test(gguf_blocks_of_subnormals_become_zero),
        cmocka_unit_test(the_largest_value_of_a_quantized_type_stays_finite),
        cmocka_unit_test(wq8_has_values_then_maxima_each_padded),
        cmocka_unit_test(names_blocks_and_sizes),
        cmocka_unit_test(eight_bit_floats_round_to_even_and_saturate),
        cmocka_unit_test(ranges_add_up_to_the_whole),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

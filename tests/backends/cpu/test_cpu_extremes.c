// The int8 products add up in 16 bits as far as they can. No random data comes near that limit, so
// here every weight and every value of x is at an end of its range.
#include <string.h>

#include "backends/cpu/cpu.h"
#include "formats/blocks.h"
#include "formats/panels.h"
#include "support/devices.h"
#include "support/levels.h"

// Enough columns for a row's streams and one more panel, and enough rows for every shape of tile.
enum { MOST_ROWS = 23, COLUMNS = 80, DEPTH = 256 };

static int end_of(integer_range range, bool is_highest) {
    return is_highest ? range.highest : range.lowest;
}

static void write_extreme_block(const format *storage, int column, uint8_t *out) {
    int integer = end_of(format_integers(storage), column & 1);
    if (!storage->write_block) { // Q4_0 and Q8_0
        block_write_scale(out, 1);
        memset(out + 2, storage->integer_bits == 4 ? (integer + 8) * 0x11 : integer,
               (size_t)storage->block_bytes - 2);
        return;
    }
    quantized_block block = {.scale = 1, .minimum = storage->has_minimum};
    memset(block.integers, integer, sizeof block.integers);
    memset(block.group_scales, end_of(format_group_scales(storage), column & 2),
           sizeof block.group_scales);
    memset(block.group_minima, end_of(format_group_scales(storage), column & 4),
           sizeof block.group_minima);
    storage->write_block(&block, out);
}

static void assert_exact(testbed *bed, const char *variant, assay_type type, int rows,
                         float first_x) {
    static uint8_t blocks[2 * COLUMNS * DEPTH];
    static float weights[COLUMNS][DEPTH], x[MOST_ROWS][DEPTH], expected[MOST_ROWS][COLUMNS];
    const format *storage = format_of(type);
    for (int first = 0; first < COLUMNS * DEPTH; first += storage->block_values)
        write_extreme_block(storage, first / DEPTH, blocks + format_bytes(type, first));
    ASSERT_OK(assay_dequantize(type, blocks, COLUMNS * DEPTH, (float *)weights, &bed->error),
              &bed->error);
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < DEPTH; i++)
            x[row][i] = row % 2 ? -first_x : first_x;
        for (int column = 0; column < COLUMNS; column++)
            expected[row][column] = x[row][0] * weights[column][0] * DEPTH;
    }
    assay_tensor w = {.host = blocks, .type = type, .shape = {COLUMNS, DEPTH}};
    assay_tensor out = testbed_matrix(bed, ASSAY_F32, rows, COLUMNS, NULL);
    RUN(bed, ASSAY_MATMUL(.x = testbed_matrix(bed, ASSAY_F32, rows, DEPTH, (float *)x),
                          .w = testbed_pack(bed, w), .out = out, .op.math = ASSAY_MATH_FAST,
                          .op.variant = variant));
    ASSERT_TENSOR(out, (float *)expected, 0);
}

static void assert_exact_for_all_types(testbed *bed, const char *variant) {
    FOR_EACH_TYPE (type, panels_take) {
        assert_exact(bed, variant, type, 1, 127);
        assert_exact(bed, variant, type, 1, -127);
        assert_exact(bed, variant, type, 11, 127);
        assert_exact(bed, variant, type, MOST_ROWS, 127);
    }
    testbed_clear(bed);
}

TEST(no_integer_sum_overflows) {
    static testbed bed;
    bed.device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), NULL);
    int count = 0;
    FOR_EACH (i, cpu_matmul_variants) {
        const variant *each = &cpu_matmul_variants[i];
        if (each->arithmetic.block_roundoff == 0 || lacks_level_of(&bed.device->capabilities, each))
            continue;
        assert_exact_for_all_types(&bed, each->name);
        count++;
    }
    const capabilities *able = &bed.device->capabilities;
    assert_int_equal(count, able->simd + able->avx512 + able->dot_product);
    assay_device_close(bed.device);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_integer_sum_overflows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// The processors' packed layout. Their kernels read it by themselves, and the checker tests those.
#include <string.h>

#include "formats/panels.h"
#include "harness/check/pattern.h"
#include "support/testing.h"

// Two matrices that end partway through a panel.
enum {
    MATRICES = 2,
    ROWS = 19,
    PADDED_ROWS = 32,
    COLUMNS = 512,
    COUNT = MATRICES * ROWS * COLUMNS
};

static void assert_round_trip(assay_type type) {
    static float values[COUNT];
    static uint8_t data[2 * COUNT], packed[4 * COUNT];
    const format *storage = format_of(type);
    for (int row = 0; row < MATRICES * ROWS; row++)
        pattern_fill(&(pattern_line){.type = type, .index = row, .length = COLUMNS},
                     values + row * COLUMNS, 1);
    assert_int_equal(assay_quantize(type, values, COUNT, data, NULL), ASSAY_OK);
    for (int block = 0; storage->write_block && block < COUNT / storage->block_values; block++)
        pattern_draw_block(PATTERN_WIDE, type, (uint64_t)block,
                           data + block * storage->block_bytes);
    assert_int_equal(assay_dequantize(type, data, COUNT, values, NULL), ASSAY_OK);

    view plain;
    assay_tensor tensor = ASSAY_TENSOR(NULL, type, MATRICES, ROWS, COLUMNS);
    assert_int_equal(view_describe(&tensor, 3, &plain, NULL), ASSAY_OK);
    assert_true(panels_can_hold(&plain));
    view layout = panels_describe(&plain);
    int widening = storage->group_scale_bits != 6 ? 0 : storage->levels ? 2 : 4; // of the scales
    assert_int_equal(layout.bytes, MATRICES * PADDED_ROWS * COLUMNS / storage->block_values *
                                       (storage->block_bytes + widening));
    memset(packed, 0xaa, sizeof packed);
    panels_pack(&plain, data, packed);
    assert_int_equal(packed[layout.bytes], 0xaa);

    for (int row = 0; row < MATRICES * PADDED_ROWS; row++) {
        float decoded[COLUMNS];
        panels_decode(&layout, packed, row * COLUMNS, 96, decoded);
        panels_decode(&layout, packed, row * COLUMNS + 96, COLUMNS - 96, decoded + 96);
        const float *wanted = values + (row / PADDED_ROWS * ROWS + row % PADDED_ROWS) * COLUMNS;
        if (row % PADDED_ROWS < ROWS)
            assert_memory_equal(decoded, wanted, sizeof decoded);
        for (int i = 0; row % PADDED_ROWS >= ROWS && i < COLUMNS; i++)
            assert_true(decoded[i] == 0);
    }
}

TEST(panels_keep_every_value_in_about_the_bytes_of_the_file) {
    FOR_EACH_TYPE (type, panels_take)
        assert_round_trip(type);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(panels_keep_every_value_in_about_the_bytes_of_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

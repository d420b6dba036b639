// A GPU is sent its packed weights a few rows of tiles at a time.
#include "base/hash.h"
#include "formats/packing.h"
#include "runtime/backend.h"
#include "support/devices.h"

DEVICE_TEST(weights_that_take_several_copies_arrive_whole) {
    static const assay_type types[] = {ASSAY_Q4_0, ASSAY_Q6_K};
    for (int i = 0; i < COUNT_OF(types); i++) {
        assay_tensor weights = {.type = types[i], .shape = {3, 1001, 2304}};
        view plain;
        ASSERT_OK(view_describe(&weights, 3, &plain, &bed->error), &bed->error);
        uint8_t *data = weights.host = testbed_memory(bed, plain.bytes, 1);
        for (int64_t at = 0; at < plain.bytes; at++)
            data[at] = (uint8_t)random_at(1, (uint64_t)at);
        packing layout = bed->device->capabilities.packing;
        if (!packing_can_hold(layout, &plain))
            skip();

        int64_t bytes = packing_describe(layout, &plain).bytes;
        uint8_t *wanted = testbed_memory(bed, bytes, 1), *found = testbed_memory(bed, bytes, 1);
        packing_fill(layout, &plain, data, wanted);
        assay_buffer *packed = testbed_pack(bed, weights).buffer;
        ASSERT_OK(assay_buffer_read(packed, 0, found, (size_t)bytes, &bed->error), &bed->error);
        assert_memory_equal(found, wanted, (size_t)bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_that_take_several_copies_arrive_whole),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}

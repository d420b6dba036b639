// What only a WebGPU device can get wrong. The tests share one that is held to the default limits.
#include <stdlib.h>
#include <string.h>

#include "backends/webgpu/webgpu.h"
#include "support/devices.h"

#ifdef ASSAY_HAS_WEBGPU
#include "backends/webgpu/native/native.h"
#endif

static int open_testbed(void **state) {
    testbed *bed = *state = calloc(1, sizeof *bed);
    if (bed)
        bed->device =
            assay_device_open(ASSAY_DEVICE(.id = "webgpu", .default_limits = true), &bed->error);
    return bed && (bed->device || bed->error.status == ASSAY_ERROR_NO_DEVICE) ? 0 : -1;
}

static int close_testbed(void **state) {
    testbed *bed = *state;
    testbed_clear(bed);
    assay_device_close(bed->device);
    free(bed);
    return 0;
}

#define WEBGPU_TEST(name)                                                                          \
    static void name##_on(testbed *bed);                                                           \
    static void name(void **state) {                                                               \
        if (!((testbed *)*state)->device)                                                          \
            skip();                                                                                \
        name##_on(*state);                                                                         \
    }                                                                                              \
    static void name##_on(testbed *bed)

WEBGPU_TEST(the_default_limits_are_those_of_the_standard) {
    const capabilities *abilities = &bed->device->capabilities;
    assert_false(abilities->subgroups || abilities->f16 || abilities->packed_dot);
    assert_int_equal(abilities->shared_bytes, 16 * KIB);
    assert_int_equal(abilities->storage_bindings, 8);
    assert_int_equal(abilities->binding_bytes, 128 * MIB);
    assert_null(assay_buffer_new(bed->device, 256 * MIB + 1, &bed->error));
    assert_int_equal(bed->error.status, ASSAY_ERROR_MEMORY);
}

WEBGPU_TEST(any_range_of_bytes_can_be_written_read_and_copied) {
    enum { BYTES = 23 };
    assay_buffer *buffer = testbed_buffer(bed, 2 * BYTES);
    uint8_t expected[2 * BYTES] = {0}, got[2 * BYTES], next = 0;
    ASSERT_OK(assay_buffer_write(buffer, 0, expected, sizeof expected, &bed->error), &bed->error);
    for (size_t offset = 0; offset < 5; offset++) {
        for (size_t bytes = 1; offset + bytes <= BYTES; bytes += 3) {
            for (size_t i = 0; i < bytes; i++)
                expected[offset + i] = expected[BYTES + 1 + i] = next++;
            ASSERT_OK(assay_buffer_write(buffer, offset, expected + offset, bytes, &bed->error),
                      &bed->error);
            ASSERT_OK(webgpu_backend.copy(buffer, BYTES + 1, offset, bytes, &bed->error),
                      &bed->error);
            ASSERT_OK(assay_buffer_read(buffer, offset, got, sizeof got - offset, &bed->error),
                      &bed->error);
            assert_memory_equal(got, expected + offset, sizeof got - offset);
        }
    }
}

// Rows nearly 64 MiB apart make a tensor of two windows, with the last row across their border.
WEBGPU_TEST(a_tensor_may_be_larger_than_a_binding) {
    enum { ROWS = 3, DIM = 64 };
    assay_tensor far = ASSAY_TENSOR(testbed_buffer(bed, 129 * MIB), ASSAY_F32, ROWS, DIM);
    far.offset = 256;
    far.strides[0] = (64 * MIB - DIM) / 4;
    far.strides[1] = 1;
    float values[ROWS * DIM];
    testbed_random(bed, values, ROWS * DIM);
    assay_tensor near = testbed_matrix(bed, ASSAY_F32, ROWS, DIM, values);
    assay_tensor back = testbed_matrix(bed, ASSAY_F32, ROWS, DIM, NULL);
    RUN(bed, ASSAY_COPY(.x = near, .out = far));
    RUN(bed, ASSAY_COPY(.x = far, .out = back));
    ASSERT_TENSOR(back, values, 0);

    assay_tensor last = ASSAY_TENSOR(far.buffer, ASSAY_F32, DIM);
    last.offset = far.offset + 2 * (size_t)far.strides[0] * sizeof(float);
    ASSERT_TENSOR(last, values + 2 * DIM, 0);
}

WEBGPU_TEST(halves_of_one_word_may_be_read_and_written_by_different_threads) {
    enum { COUNT = 1001 };
    float values[2 * COUNT], expected[2 * COUNT];
    for (int i = 0; i < 2 * COUNT; i++) {
        int pair = i / 2;
        values[i] = (float)(i % 2 ? -pair : pair);
        expected[i] = (float)(i % 2 ? 2 * pair : pair);
    }
    assay_tensor whole = testbed_matrix(bed, ASSAY_F16, COUNT, 2, values), even = whole;
    even.shape[1] = even.strides[1] = 1;
    even.strides[0] = 2;
    assay_tensor odd = even;
    odd.offset = 2;
    RUN(bed, ASSAY_ADD(.a = even, .b = even, .out = odd));
    ASSERT_TENSOR(whole, expected, 0);
}

// Its eight operands leave no binding for the flag.
WEBGPU_TEST(attention_with_every_operand_still_reports_a_clamped_position) {
    enum { ROWS = 9, DIM = 32 };
    assay_tensor heads[6];
    for (int i = 0; i < COUNT_OF(heads); i++)
        heads[i] = tensor_as_heads(testbed_matrix(bed, ASSAY_F32, ROWS, DIM, NULL), DIM);
    assay_tensor position = testbed_matrix(bed, ASSAY_I32, 1, 1, (float[]){3});
    position.shape[1] = 0;
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_ATTENTION(.q = heads[0], .key_cache = heads[1],
                                           .value_cache = heads[2], .new_keys = heads[3],
                                           .new_values = heads[4], .positions = position,
                                           .mask = testbed_matrix(bed, ASSAY_I32, ROWS, ROWS, NULL),
                                           .out = heads[5]));
    for (int too_late = 0; too_late <= 1; too_late++) {
        tensor_write(position, (float[]){(float)(ROWS + too_late)});
        bool clamped;
        ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
        ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &bed->error), &bed->error);
        assert_int_equal(clamped, too_late);
    }
}

WEBGPU_TEST(sums_have_the_same_bits_with_subgroups_and_without) {
    enum { N = 8, K = 2100 };
    static float x[K], w[N * K];
    testbed_random(bed, x, K);
    testbed_random(bed, w, N * K);
    assay_device *devices[] = {bed->device, assay_device_open(ASSAY_DEVICE(.id = "webgpu"), NULL)};
    float results[2][N];
    for (int i = 0; i < 2; i++)
        ASSERT_OK(assay_run(devices[i],
                            ASSAY_MATMUL(.x = {.host = x, .shape = {1, K}},
                                         .w = {.host = w, .shape = {N, K}},
                                         .out = {.host = results[i], .shape = {1, N}}),
                            &bed->error),
                  &bed->error);
    assay_device_close(devices[1]);
    assert_memory_equal(results[0], results[1], sizeof results[0]);
}

// Left to itself, wgpu-native would abort at each of these.
WEBGPU_TEST(an_error_in_the_library_is_reported_and_the_device_goes_on) {
#ifdef ASSAY_HAS_WEBGPU
    webgpu_device *gpu = bed->device->state;
    assay_error *error = &bed->error;
    expansion source = {0};
    const char *text = "{% for i in range(9) %}\nconst a{{i}} = 1;\n{% endfor %}\nconst b = c;\n";
    ASSERT_OK(template_expand(&(template_source){"mine.wgsl", text}, NULL, &source, error), error);
    const pipeline_recipe recipe = {.source = &source, .entry = ""};
    ASSERT_FAILS(webgpu_add_pipeline(bed->device, &recipe, &(const pipeline *){0}, error), error,
                 ASSAY_ERROR_COMPILE, "mine.wgsl:4: ");
    expansion_free(&source);

    ASSERT_FAILS(webgpu_new_buffer(gpu, WGPUBufferUsage_Storage, GIB, &(WGPUBuffer){0}, error),
                 error, ASSAY_ERROR_MEMORY, "cannot allocate 1.0 GiB");
    assay_tensor x = testbed_matrix(bed, ASSAY_F32, 1, 4, (float[]){1, 2, 3, 4});
    ASSERT_FAILS(webgpu_read(x.buffer, 0, (char[64]){0}, 64, error), error, ASSAY_ERROR_DEVICE,
                 "wgpuCommandEncoder");
    RUN(bed, ASSAY_ADD(.a = x, .b = x, .out = x));
    ASSERT_TENSOR(x, ((float[]){2, 4, 6, 8}), 0);
#else
    (void)bed;
#endif
}

static void note_order(const assay_device_info *info, void *user) {
    bool *has_seen_cpu = user;
    *has_seen_cpu |= strcmp(info->backend, "cpu") == 0;
    if (strcmp(info->backend, "webgpu") == 0)
        assert_int_equal(*has_seen_cpu, info->is_emulated);
}

WEBGPU_TEST(a_real_adapter_ranks_above_the_cpu_and_a_software_one_below) {
    assay_device_list(note_order, &(bool){false});
    assay_device *chosen = assay_device_open(NULL, &bed->error);
    REQUIRE(chosen, "%s", bed->error.message);
    assert_false(chosen->info.is_emulated);
    assay_device_close(chosen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_limits_are_those_of_the_standard),
        cmocka_unit_test(any_range_of_bytes_can_be_written_read_and_copied),
        cmocka_unit_test(a_tensor_may_be_larger_than_a_binding),
        cmocka_unit_test(halves_of_one_word_may_be_read_and_written_by_different_threads),
        cmocka_unit_test(attention_with_every_operand_still_reports_a_clamped_position),
        cmocka_unit_test(sums_have_the_same_bits_with_subgroups_and_without),
        cmocka_unit_test(an_error_in_the_library_is_reported_and_the_device_goes_on),
        cmocka_unit_test(a_real_adapter_ranks_above_the_cpu_and_a_software_one_below),
    };
    return cmocka_run_group_tests(tests, open_testbed, close_testbed);
}

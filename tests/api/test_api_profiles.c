// What a batch tells of its dispatches and stages, and a device of its start-up.
#include <string.h>

#include "support/devices.h"
#include "support/temporary.h"

static const char *cache_folder;

// A norm, then attention, which may take several dispatches. Each is a stage.
static assay_batch *record_two_stages(testbed *bed) {
    assay_tensor q = tensor_as_heads(testbed_matrix(bed, ASSAY_F32, 1, 256, NULL), 64);
    assay_tensor out = tensor_as_heads(testbed_matrix(bed, ASSAY_F32, 1, 256, NULL), 64);
    assay_tensor cache = tensor_as_heads(testbed_matrix(bed, ASSAY_F16, 2048, 64, NULL), 64);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_mark(batch, "rms_norm");
    assay_batch_add(batch, ASSAY_RMS_NORM(.x = q, .out = q, .op.variant = "plain"));
    assay_batch_mark(batch, "attention");
    assay_batch_add(batch, ASSAY_ATTENTION(.q = q, .key_cache = cache, .value_cache = cache,
                                           .position = 2047, .out = out));
    return batch;
}

static assay_dispatch_info describe(testbed *bed, assay_batch *batch, int index) {
    assay_dispatch_info info = {.size = sizeof info};
    ASSERT_OK(assay_batch_describe_dispatch(batch, index, &info, &bed->error), &bed->error);
    return info;
}

DEVICE_TEST(each_dispatch_of_each_stage_has_its_resources) {
    assay_batch *batch = record_two_stages(bed);
    assert_string_equal(describe(bed, batch, 0).variant, "plain"); // before any submit
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    const assay_batch_profile *read = assay_batch_read_profile(batch, &bed->error);
    REQUIRE(read && read->stage_count == 2, "no profile of two stages: %s", bed->error.message);
    const assay_stage stages[] = {read->stages[0], read->stages[1]};
    int count = read->dispatches;
    assert_int_equal(stages[0].dispatches + stages[1].dispatches, count);
    assert_true(stages[1].device_us >= 0 && stages[1].device_us <= read->device_us + 1);

    bool is_cuda = strcmp(assay_device_describe(bed->device)->backend, "cuda") == 0;
    for (int i = 0; i < count; i++) {
        assay_dispatch_info info = describe(bed, batch, i);
        assert_string_equal(info.op, stages[i >= stages[0].dispatches].name);
        assert_true(*info.kernel && info.groups > 0);
        assert_in_range(info.threads, 1, info.max_threads);
        assert_true(info.static_shared_bytes >= 0 && info.dynamic_shared_bytes >= 0);
        if (is_cuda)
            assert_true(info.subgroup_width == 32 && info.registers > 0 && info.registers < 256);
        if (bed->is_cpu)
            assert_true(info.subgroup_width == 1 && info.registers == 0);
    }
    assay_dispatch_info info = {.size = sizeof info};
    for (int index = -1; index <= count; index += count + 1)
        ASSERT_FAILS(assay_batch_describe_dispatch(batch, index, &info, &bed->error), &bed->error,
                     ASSAY_ERROR_ARGUMENT, "there is no dispatch");
}

DEVICE_TEST(a_struct_of_another_size_is_not_written) {
    assay_dispatch_info info = {.size = offsetof(assay_dispatch_info, threads), .threads = -7};
    ASSERT_FAILS(assay_batch_describe_dispatch(record_two_stages(bed), 0, &info, &bed->error),
                 &bed->error, ASSAY_ERROR_ARGUMENT, "but assay_dispatch_info has");
    assay_device_profile profile = {.size = offsetof(assay_device_profile, assemble_us),
                                    .assemble_us = -7};
    ASSERT_FAILS(assay_device_read_profile(bed->device, &profile, &bed->error), &bed->error,
                 ASSAY_ERROR_ARGUMENT, "but assay_device_profile has");
    assert_true(info.threads == -7 && profile.assemble_us == -7);
    ASSERT_FAILS(assay_device_read_profile(bed->device, NULL, &bed->error), &bed->error,
                 ASSAY_ERROR_ARGUMENT, "the profile is NULL");
}

// The start-up of a device that is opened afresh, and runs one op twice.
static assay_device_profile start_up(testbed *bed) {
    assay_error *error = &bed->error;
    assay_device *device =
        assay_device_open(ASSAY_DEVICE(.id = bed->id, .cache_directory = cache_folder), error);
    REQUIRE(device, "%s", error->message);
    float values[4] = {1, 2, 3, 4};
    assay_tensor x = {.host = values, .shape = {4}};
    assay_device_profile profiles[2];
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(assay_run(device, ASSAY_ADD(.a = x, .b = x, .out = x), error), error);
        profiles[i].size = sizeof profiles[i];
        ASSERT_OK(assay_device_read_profile(device, &profiles[i], error), error);
    }
    assay_device_close(device);
    assert_int_equal(profiles[1].kernels, profiles[0].kernels);
    return profiles[1];
}

DEVICE_TEST(start_up_counts_each_kernel_once_and_the_cache_hits) {
    assay_device_profile first = start_up(bed), second = start_up(bed);
    assert_true(first.open_us > 0);
    assert_int_equal(second.kernels, first.kernels);
    assert_int_equal(second.source_bytes, first.source_bytes);
    if (bed->is_cpu)
        assert_true(first.kernels == 0 && first.source_bytes == 0 && first.compile_us == 0);
    else
        assert_true(first.kernels > 0 && first.source_bytes > 0 && first.assemble_us > 0 &&
                    first.compile_us > 0 && first.pipeline_us > 0);
    if (strcmp(bed->id, "cuda:0") == 0) // a second GPU may find what the first compiled
        assert_true(first.cache_hits == 0 && second.cache_hits == second.kernels);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_dispatch_of_each_stage_has_its_resources),
        cmocka_unit_test(a_struct_of_another_size_is_not_written),
        cmocka_unit_test(start_up_counts_each_kernel_once_and_the_cache_hits),
    };
    void *folder;
    if (temporary_setup(&folder) != 0)
        return 1;
    cache_folder = folder;
    int status = run_on_every_device(tests, COUNT_OF(tests));
    return status | temporary_teardown(&folder);
}

// The Metal back end's host code, on the simulator and on the Macs that it plays.
#include <assay/kernel.h>
#include <sys/mman.h>

#include "runtime/backend.h"
#include "support/command.h"
#include "support/devices.h"
#include "support/simulator.h"

static const char source[] = "#include <metal_stdlib>\n"
                             "#ifdef __FAST_MATH__\n#error fast math is on\n#endif\n"
                             "kernel void step(device const int *from, device int *to,\n"
                             "                 constant int &at) { to[at] = from[0] + to[0]; }\n";

static testbed bed;
static assay_kernel *step_kernel;

static void open_as(const char *role) {
    play_mac(role);
    bed.device = assay_device_open(ASSAY_DEVICE(.id = "metal"), &bed.error);
    REQUIRE(bed.device, "%s", bed.error.message);
    step_kernel = assay_kernel_new(bed.device, ASSAY_KERNEL(.code = source), &bed.error);
    REQUIRE(step_kernel, "%s", bed.error.message);
}

// Every test also shows that nothing is left of Metal's objects.
static int close_all(void **state) {
    (void)state;
    testbed_clear(&bed);
    assay_kernel_free(step_kernel);
    assay_device_close(bed.device);
    step_kernel = NULL;
    bed.device = NULL;
    return simulator_count("simulator_count_objects");
}

static void add_step(assay_batch *batch, assay_buffer *from, assay_buffer *to, int32_t at) {
    assay_batch_launch(batch, ASSAY_LAUNCH(.kernel = step_kernel,
                                           .arguments = {{from, .read_only = true},
                                                         {to},
                                                         {.value = &at, .bytes = sizeof at}}));
}

static assay_buffer *holding(int32_t value) {
    return VECTOR(&bed, ASSAY_I32, (float)value).buffer;
}

static int32_t first_of(assay_buffer *buffer) {
    int32_t value;
    ASSERT_OK(assay_buffer_read(buffer, 0, &value, sizeof value, &bed.error), &bed.error);
    return value;
}

static void note_metal(const assay_device_info *info, void *user) {
    if (strcmp(info->backend, "metal") == 0)
        *(assay_device_info *)user = *info;
}

static assay_device_info listed_as(const char *role) {
    assay_device_info info = {0};
    play_mac(role);
    assay_device_list(note_metal, &info);
    return info;
}

TEST(the_simulator_is_a_device_only_when_named_and_gives_no_times) {
    ASSERT_CONTAINS(listed_as(NULL).unavailable, "--device metal");
    assay_device *usual = assay_device_open(NULL, NULL);
    assert_string_not_equal(usual->info.backend, "metal");
    assay_device_close(usual);

    open_as(NULL);
    assert_true(bed.device->info.is_emulated && !bed.device->info.is_gpu);
    assay_batch *batch = testbed_batch(&bed);
    add_step(batch, holding(1), holding(2), 0);
    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    assert_true(assay_batch_read_profile(batch, NULL)->device_us == 0);
}

TEST(each_system_gets_its_own_language_and_no_fast_math) {
    ASSERT_CONTAINS(listed_as("m=0").unavailable, "an M1 or later");
    ASSERT_CONTAINS(listed_as("macos=12").unavailable, "macOS 13 or later");
    assert_null(assay_device_open(ASSAY_DEVICE(.id = "metal"), NULL));
    ASSERT_CONTAINS(listed_as("macos=13").details, "MSL 3.0, macOS Version 13");
    ASSERT_CONTAINS(listed_as("macos=15").details, "MSL 3.2");
    ASSERT_CONTAINS(listed_as("macos=26").details, "MSL 4.0");
    assert_null(assay_device_open(ASSAY_DEVICE(.id = "metal:1"), &bed.error));
    ASSERT_CONTAINS(bed.error.message, "the last is metal:0");

    open_as("macos=14"); // which turns it off by an older selector
    assert_null(assay_kernel_new(
        bed.device, ASSAY_KERNEL(.code = source, .options = (const char *[]){"-ffast-math", NULL}),
        &bed.error));
    ASSERT_CONTAINS(bed.error.message, "source:3:");
    ASSERT_CONTAINS(bed.error.message, "fast math is on");
}

TEST(the_host_takes_its_turn_at_memory_that_it_shares) {
    open_as(NULL);
    assay_buffer *from = holding(1), *to = holding(0);
    assay_batch *batch = testbed_batch(&bed);
    add_step(batch, from, to, 0);
    for (int i = 0; i < 200; i++) // more than a queue holds
        ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    ASSERT_OK(assay_buffer_write(from, 0, &(int32_t){1000}, 4, &bed.error), &bed.error);
    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    assert_int_equal(first_of(to), 1200);

    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    const int32_t *mapped = assay_buffer_map(to, 0, 4, false, &bed.error);
    assert_int_equal(*mapped, 2200);
    ASSERT_OK(assay_buffer_unmap(to, &bed.error), &bed.error);
    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    assert_ptr_equal(assay_buffer_map(to, 0, 4, false, &bed.error), mapped);
    assert_int_equal(*mapped, 3200);
}

TEST(wrapped_memory_is_not_copied) {
    open_as(NULL);
    int32_t *page = mmap(NULL, 6, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assay_buffer *wrapped = testbed_keep(&bed, assay_buffer_wrap(bed.device, page, 6, &bed.error));
    *page = 7;
    assay_buffer *to = holding(1);
    assay_batch *batch = testbed_batch(&bed);
    add_step(batch, wrapped, to, 0);
    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    assert_int_equal(first_of(to), 8);
    testbed_clear(&bed);
    assert_int_equal(*page, 7); // it is still the caller's
    munmap(page, 6);
}

TEST(memory_that_cannot_be_wrapped_is_copied) {
    open_as("wraps=0");
    int32_t *page = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 7;
    assay_buffer *wrapped = testbed_keep(&bed, assay_buffer_wrap(bed.device, page, 4, &bed.error));
    munmap(page, 4);
    assert_int_equal(first_of(wrapped), 7);
}

static int commits_of(assay_batch *batch) {
    int before = simulator_count("simulator_count_commits");
    ASSERT_OK(assay_batch_submit(batch, &bed.error), &bed.error);
    return simulator_count("simulator_count_commits") - before;
}

// On a played Mac each dispatch takes 1 ms.
TEST(a_batch_is_one_command_buffer_until_it_has_stages_or_too_much_work) {
    open_as("m=1");
    assay_buffer *one = holding(1), *to = holding(0), *large = testbed_buffer(&bed, 256 * MIB);
    assay_batch *batch = testbed_batch(&bed);
    for (int i = 0; i < 30; i++)
        add_step(batch, one, to, 0);
    assert_int_equal(commits_of(batch), 1);

    assay_batch_mark(batch, "long");
    for (int i = 0; i < 30; i++) // 11 of these are as much as a command buffer may have
        add_step(batch, large, to, 0);
    assay_batch_mark(batch, "short");
    add_step(batch, one, to, 0);
    for (int submit = 0; submit < 2; submit++)
        assert_int_equal(commits_of(batch), 1 + 3 + 1);
    const assay_batch_profile *profile = assay_batch_read_profile(batch, &bed.error);
    assert_float_equal(profile->device_us, 61e3, 0.1);
    assert_float_equal(profile->stages[0].device_us, 30e3, 0.1);
    assert_float_equal(profile->stages[1].device_us, 1e3, 0.1);
    assert_int_equal(first_of(to), 30 + 2 * 31);

    assay_dispatch_info info = {.size = sizeof info};
    ASSERT_OK(assay_batch_describe_dispatch(batch, 0, &info, &bed.error), &bed.error);
    assert_int_equal(info.subgroup_width, 32);
    assert_int_equal(info.max_threads, 1024);
}

TEST(a_fault_is_the_error_of_its_own_batch_and_of_a_read_that_waited_for_it) {
    open_as(NULL);
    assay_buffer *one = holding(1), *to = holding(0);
    assay_batch *faulty = testbed_batch(&bed), *sound = testbed_batch(&bed);
    add_step(faulty, one, to, 1000);
    add_step(sound, one, to, 0);
    assay_batch_submit(faulty, NULL);
    assay_batch_submit(sound, NULL);
    ASSERT_OK(assay_batch_wait(sound, &bed.error), &bed.error);
    ASSERT_FAILS(assay_batch_wait(faulty, &bed.error), &bed.error, ASSAY_ERROR_DEVICE, "Metal: ");
    assay_batch_submit(faulty, NULL);
    ASSERT_FAILS(assay_buffer_read(to, 0, &(int32_t){0}, 4, &bed.error), &bed.error,
                 ASSAY_ERROR_DEVICE, "Metal: ");
    assert_int_equal(first_of(to), 1);
}

static void *count_up(void *to) {
    assay_buffer *one = assay_buffer_new(bed.device, 4, NULL);
    assay_buffer_write(one, 0, &(int32_t){1}, 4, NULL);
    for (int i = 0; i < 50; i++) {
        assay_batch *batch = assay_batch_new(bed.device);
        add_step(batch, one, to, 0);
        assay_batch_submit(batch, NULL);
        assay_batch_free(batch);
    }
    assay_buffer_free(one);
    return NULL;
}

TEST(threads_share_a_device) {
    open_as(NULL);
    pthread_t threads[4];
    assay_buffer *to = holding(0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, to), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(first_of(to), 200);
}

#define HOST_TEST(name) cmocka_unit_test_teardown(name, close_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        HOST_TEST(the_simulator_is_a_device_only_when_named_and_gives_no_times),
        HOST_TEST(each_system_gets_its_own_language_and_no_fast_math),
        HOST_TEST(the_host_takes_its_turn_at_memory_that_it_shares),
        HOST_TEST(wrapped_memory_is_not_copied),
        HOST_TEST(memory_that_cannot_be_wrapped_is_copied),
        HOST_TEST(a_batch_is_one_command_buffer_until_it_has_stages_or_too_much_work),
        HOST_TEST(a_fault_is_the_error_of_its_own_batch_and_of_a_read_that_waited_for_it),
        HOST_TEST(threads_share_a_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// `assay tune`, and the library's use of its records.
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"
#include "runtime/batch.h"
#include "support/command.h"

// On any processor, split and fused take this case and sum in one order, and plain in another.
#define CASE "attention rows=1 ctx=8 heads=1 kv_heads=1 head_dim=64 --device cpu"
#define TUNE "assay tune " CASE " --seconds 0.001"

#define HEADING "assay tuning records 1\n"

// One row of a product with weights along n: columns is the choice, and plain gives its bits.
#define KEY "matmul x=f32[1,1,4] w=f32[1,2,4]:strided out=f32[1,1,2]"

static assay_device *open_cpu(void) {
    assay_error error;
    assay_device *device =
        assay_device_open(ASSAY_DEVICE(.id = "cpu", .tuning_directory = "."), &error);
    REQUIRE(device, "%s", error.message);
    return device;
}

static void write_records(const char *contents) {
    assay_device *device = open_cpu();
    assay_error error;
    ASSERT_OK(file_replace(device->records.path, contents, strlen(contents), &error), &error);
    assay_device_close(device);
}

static void expect_choice(const char *records, const char *forced, const char *variant,
                          const char *warning) {
    write_records(records);
    assay_device *device = open_cpu();
    ASSERT_CONTAINS(device->info.warning, warning);
    assert_int_equal(!*device->info.warning, !*warning);

    assay_error error;
    assay_buffer *memory = assay_buffer_new(device, 256, &error);
    assay_batch *batch = assay_batch_new(device);
    assay_batch_add(batch,
                    ASSAY_MATMUL(.op.variant = forced, .x = {.buffer = memory, .shape = {1, 4}},
                                 .w = {.buffer = memory, .shape = {2, 4}, .strides = {1, 2}},
                                 .out = {.buffer = memory, .offset = 128, .shape = {1, 2}}));
    const step *step = batch_last_step(batch);
    REQUIRE(step, "the call was refused");
    assert_string_equal(step->variant->name, variant);
    assay_batch_free(batch);
    assay_buffer_free(memory);
    assay_device_close(device);
}

TEST(a_record_comes_after_a_name_and_before_the_list) {
    expect_choice(HEADING, NULL, "columns", "");
    expect_choice(HEADING KEY "\tplain\n", NULL, "plain", "");
    expect_choice(HEADING KEY "\tplain\n", "tiled", "tiled", "");
    expect_choice(HEADING KEY " math=fast\tplain\n", NULL, "columns", "");
}

TEST(a_record_that_would_change_the_bits_or_is_stale_is_passed_over) {
    expect_choice(HEADING KEY "\ttiled_avx2\n", NULL, "columns", "");
    expect_choice(HEADING KEY "\tretired\n", NULL, "columns", "");
}

TEST(files_may_be_joined_or_saved_on_windows) {
    expect_choice(HEADING KEY "\tplain\n" HEADING KEY "\ttiled\n", NULL, "tiled", "");
    expect_choice("\xef\xbb\xbf"
                  "assay tuning records 1\r\n\r\n" KEY "\tplain\r\n",
                  NULL, "plain", "");
    expect_choice("assay tuning records 1 \n  \n" KEY "\tplain  \r\n", NULL, "plain", "");
}

TEST(a_bad_file_is_ignored_and_never_replaced) {
    static const char *const files[][2] = {
        {"", "it is empty"},
        {KEY "\tplain\n", "it does not begin with 'assay tuning records 1'"},
        {"assay tuning records 2\n" KEY "\tplain\n", "it is of version 2"},
        {HEADING KEY "\tplain\nmatmul", "line 3 is cut short"},
        {HEADING KEY "\tplain\nmatmul plain\n", "line 3 is not a key, a tab and a value"},
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        expect_choice(files[i][0], NULL, "columns", files[i][1]);

    outcome checked = run_shell("ASSAY_TUNING=. assay check " CASE);
    assert_int_equal(checked.status, 0);
    ASSERT_CONTAINS(checked.errors, "warning: the tuning records are ignored: ./cpu-");
    outcome refused = run_shell("ASSAY_TUNING=. " TUNE);
    assert_int_equal(refused.status, 2);
    ASSERT_CONTAINS(refused.errors, "move the old tuning records away");
    assert_string_equal(run_passing("cat cpu-*.txt"), files[COUNT_OF(files) - 1][0]);
}

TEST(shards_tune_a_case_that_the_command_then_follows) {
    const char *said = run_passing(TUNE " --shard 2/2");
    ASSERT_CONTAINS(said, "glance   2/2   fused");
    ASSERT_CONTAINS(said, "waits for the other shards");
    assert_null(strstr(said, "split"));
    said = run_passing(TUNE " --shard 1/2");
    ASSERT_CONTAINS(said, "1 of the 2 glances were already in the records");
    ASSERT_CONTAINS(said, "again    1/2   split");
    assert_null(strstr(said, "plain"));

    const char *fused = strstr(said, "split_avx2")   ? "fused_avx2"
                        : strstr(said, "split_neon") ? "fused_neon"
                                                     : "fused";
    run_passing("sed -i 's/\tsplit/\tfused/' tuning/cpu-*.txt"); // whichever won
    ASSERT_CONTAINS(run_passing(TUNE), "already tuned: fused");
    json_t *root =
        run_for_json("bench attention rows=1 ctx=8 heads=1 kv_heads=1 head_dim=64 --once", 0);
    assert_string_equal(string_field(root, "results.0.variant"), fused);
    assert_true(json_is_true(field(root, "results.0.tuned")));

    ASSERT_CONTAINS(run_passing(TUNE " --forget"), "forgotten");
    assert_string_equal(run_passing("cat tuning/*"), HEADING);
}

TEST(bad_usage_is_refused) {
    run_refused(TUNE " --shard 0/2", 2, "--shard must be I/N");
    run_refused(TUNE " --shard 3/2", 2, "not '3/2'");
    run_refused(TUNE " --shard 1", 2, "not '1'");
    run_refused(TUNE " --hot", 2, "tune has no option '--hot'");
    run_refused("assay tune matmul/plain --device cpu", 2, "name only the op");
    run_refused("assay tune rms_norm rows=1 dim=8 --device cpu", 2, "nothing to tune");
    run_refused("ASSAY_TUNING= " TUNE, 2, "tuning records are off");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_comes_after_a_name_and_before_the_list),
        cmocka_unit_test(a_record_that_would_change_the_bits_or_is_stale_is_passed_over),
        cmocka_unit_test(files_may_be_joined_or_saved_on_windows),
        cmocka_unit_test(a_bad_file_is_ignored_and_never_replaced),
        cmocka_unit_test(shards_tune_a_case_that_the_command_then_follows),
        cmocka_unit_test(bad_usage_is_refused),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}

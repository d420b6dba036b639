// What version 0.1 wrote, and what was written for it, must go on working. docs/compatibility.md
// says how a later version adds its own.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/cuda.h"
#include "base/file.h"
#include "base/sizes.h"
#include "harness/kernel_file/case.h"
#include "harness/results/saved.h"
#include "runtime/records.h"
#include "support/kernel_files.h"

static int setup(void **state) {
    char root[PATH_MAX];
    if (!getcwd(root, sizeof root) || setenv("ROOT", root, 1) || kernel_files_setup(state))
        return -1;
    run_passing("cp \"$ROOT\"/tests/compatibility/0.1/* . && mkdir tuning");
    return 0;
}

TEST(the_kept_programs_run) {
    run_passing("\"${ASSAY_COMMAND%/*}/tests/kept_program_0.1\" model.gguf");
    run_passing("\"${ASSAY_COMMAND%/*}/tests/kept_program_0.2\" model.gguf");
}

// Each line is an exit status and a command.
TEST(commands_exit_as_they_did) {
    char *lines = strdup(run_passing("cat commands.txt")), *rest;
    int count = 0;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        outcome now = run_shell(line + 2);
        REQUIRE(now.status == *line - '0', "%s: status %d: %s", line, now.status, now.errors);
        count++;
    }
    free(lines);
    assert_true(count > 20);
}

// ---- Results ----

// Any value may be null, which stands for one that is not finite.
static void assert_has_fields(json_t *now, json_t *kept, const char *name) {
    bool is_alike = now && (json_typeof(now) == json_typeof(kept) || json_is_null(now) ||
                            (json_is_number(now) && json_is_number(kept)) ||
                            (json_is_boolean(now) && json_is_boolean(kept)));
    REQUIRE(is_alike, "the field '%s' is gone, or of another type", name);
    for (void *next = json_object_iter(kept); next; next = json_object_iter_next(kept, next))
        assert_has_fields(json_object_get(now, json_object_iter_key(next)),
                          json_object_iter_value(next), json_object_iter_key(next));
    size_t count = strcmp(name, "results") == 0 ? json_array_size(kept) : json_array_size(kept) > 0;
    for (size_t i = 0; i < count; i++)
        assert_has_fields(json_array_get(now, i), json_array_get(kept, i), "an element");
}

// `line` writes now.json, as it once wrote `path`. Their cases must still pair up.
static void assert_writes_as_before(const char *line, int status, const char *path) {
    outcome ran = run_shell(line);
    REQUIRE(ran.status == status, "%s: status %d: %s", line, ran.status, ran.errors);
    json_t *kept = json_load_file(path, 0, NULL), *now = json_load_file("now.json", 0, NULL);
    assert_non_null(kept);
    assert_has_fields(now, kept, "");
    saved_run runs[2];
    assay_error error;
    ASSERT_OK(saved_run_read(path, &runs[0], &error), &error);
    ASSERT_OK(saved_run_read("now.json", &runs[1], &error), &error);
    assert_int_equal(runs[0].result_count, json_array_size(field(kept, "results")));
    for (int i = 0; i < runs[0].result_count; i++) {
        const saved_result *old = &runs[0].results[i];
        assert_true(saved_cases_match(old, &runs[1].results[i], NULL));
        assert_int_equal(old->status, runs[1].results[i].status);
        json_t *time =
            json_object_get(json_array_get(field(kept, "results"), (size_t)i), "time_us");
        assert_true(old->time_us.median == (time ? number_field(time, "median") : 0));
    }
    saved_run_free(&runs[0]);
    saved_run_free(&runs[1]);
    json_decref(kept);
    json_decref(now);
}

#define BRIEFLY " --device cpu --threads 1 --seconds 0.001 --json now.json"

TEST(benchmarks_keep_their_fields) {
    assert_writes_as_before("assay bench add rows=1 dim=64 --hot --csv now.csv" BRIEFLY, 0,
                            "bench.json");
    run_passing("head -n 1 now.csv | grep \"^$(head -n 1 bench.csv)\"");
    assert_writes_as_before("assay bench --model model.gguf" BRIEFLY, 0, "model.json");
    run_passing("assay compare model.json now.json");
}

// A context beyond what the benchmark needs is no part of its cases.
TEST(benchmarks_of_a_long_context_still_pair) {
    FILE *model = fopen("model.gguf", "rb"), *copy = fopen("long.gguf", "wb");
    assert_true(model && copy);
    static char bytes[1 << 20];
    size_t count = fread(bytes, 1, sizeof bytes, model);
    const char key[] = ".context_length";
    char *found = memmem(bytes, count, key, strlen(key));
    assert_true(found && feof(model));
    size_t type_bytes = sizeof(uint32_t);
    memcpy(found + strlen(key) + type_bytes, &(uint32_t){32768}, sizeof(uint32_t));
    assert_int_equal(fwrite(bytes, 1, count, copy), count);
    assert_int_equal(fclose(model) | fclose(copy), 0);

    assert_writes_as_before("assay bench --model long.gguf" BRIEFLY, 0, "long.json");
    run_passing("assay compare long.json now.json");
}

TEST(failures_keep_their_fields) {
    if (!has_device("webgpu"))
        skip();
    assert_writes_as_before("sed s/one_and_two.y/one_and_two.x/ copy.wgsl >wrong.wgsl;"
                            "assay check copy.wgsl wrong.wgsl data=normal --json now.json",
                            1, "check.json");
    run_passing("assay check stored.wgsl");
}

// ---- Tuning records ----

static bool give_records_to(const char *id) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = id, .threads = 1), NULL);
    if (!device)
        return false;
    records found = {0};
    records_locate(&found, "tuning", &device->info);
    assert_int_equal(link("records.txt", found.path), 0);
    assay_error error;
    ASSERT_OK(records_load(&found, &error), &error);
    assert_int_equal(found.count, 2);
    records_free(&found);
    bool has_their_variants = strcmp(id, "cpu") != 0 || strstr(device->info.details, "AVX2");
    assay_device_close(device);
    return has_their_variants;
}

TEST(records_still_apply) {
    if (give_records_to("cpu")) {
        json_t *result = field(run_for_json("check attention/fused_avx2 rows=1 ctx=64 heads=2 "
                                            "kv_heads=1 head_dim=64 --threads 1",
                                            0),
                               "results.0");
        assert_true(json_is_true(field(result, "tuned")));
    }
    if (give_records_to("webgpu"))
        ASSERT_CONTAINS(run_passing("assay check copy.wgsl n=128"), "BLOCK=32");
}

// ---- Kernel files, as far as their plans, which takes no device ----

static void assert_planned(const char *path, int launches, const char *expected) {
    kernel_file file;
    point_list list = {0};
    assay_error error;
    ASSERT_OK(kernel_file_open(&file, path, &error), &error);
    ASSERT_OK(kernel_file_points(&file, NULL, 0, false, &list, &error), &error);
    assay_device device = {.capabilities = cuda_capabilities(90, 132, 227 * KIB)};
    device.backend = file.backend;
    const kernel_host host = {&device, 32, 132};
    kernel_case *first;
    ASSERT_OK(kernel_case_new(&file, list.points, &host, &first, &error), &error);
    assert_int_equal(first->launch_count, launches);
    const custom_launch *last = &first->launches[launches - 1];
    char found[512] = "";
    string_append(found, sizeof found, "%s: grid %u %u %u, shared %d, %d tensors, options %s",
                  last->entry, last->grid[0], last->grid[1], last->grid[2], last->shared_bytes,
                  first->tensor_count, text_string(&first->options));
    ASSERT_CONTAINS(found, expected);
    kernel_case_free(first);
    free(list.points);
    kernel_file_close(&file);
}

TEST(kernel_files_mean_what_they_did) {
    assert_planned("copy.wgsl", 2, "restore: grid 2 1 1, shared 0, 3 tensors");
    assert_planned("stored.wgsl", 1, "grid 6 1 1, shared 0, 2 tensors");
    assert_planned("product.assay", 1,
                   "product<64>: grid 4 2 3, shared 128, 3 tensors, options -DCOLUMNS=32");
    assert_planned("python.cu", 1, "gather: grid 132 1 1, shared 0, 3 tensors");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kept_programs_run),
        cmocka_unit_test(commands_exit_as_they_did),
        cmocka_unit_test(benchmarks_keep_their_fields),
        cmocka_unit_test(benchmarks_of_a_long_context_still_pair),
        cmocka_unit_test(failures_keep_their_fields),
        cmocka_unit_test(records_still_apply),
        cmocka_unit_test(kernel_files_mean_what_they_did),
    };
    return cmocka_run_group_tests(tests, setup, kernel_files_teardown);
}

// What Assay adds to a user's WGSL: guards that it cannot see, zeroed workgroup memory, and the
// experiments that explain a failure.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "harness/kernel_file/hints.h"
#include "support/kernel_files.h"

#define ONE_THREAD "@compute @workgroup_size(1) fn main() {\n"

static void assert_rows(json_t *results, size_t first, const char *what, const char *failure) {
    json_t *right = json_array_get(results, first), *wrong = json_array_get(results, first + 1);
    REQUIRE(strcmp(string_field(right, "status"), "pass") == 0, "%s: %s", what,
            string_field(right, "failure.message"));
    REQUIRE(strcmp(string_field(wrong, "status"), "fail") == 0 &&
                strstr(string_field(wrong, "failure.message"), failure),
            "%s: %s", what, json_dumps(wrong, 0));
}

// Each copies x to y, and then stores one element in `s`, which has 96 words: the last, or with
// extra=1 the one after it.
TEST(a_length_is_true_however_it_is_asked_for) {
    static const char *const forms[][3] = {
        {"", "array<f32>", "let p = &s; let q = p; (*q)[arrayLength(q) - 1 + E] = 1.0;"},
        {"", "array<vec3f>", "s[arrayLength((&(s))) - 1 + E] = vec3f();"},
        {"", "array<mat3x3<f32>>", "s[arrayLength(&s) - 1 + E] = mat3x3f();"},
        {"", "array<array<u32, 2 * 3>>", "s[arrayLength(&s) - 1 + E][5] = 1;"},
        {"alias Word = atomic<u32>; alias Words = array<Word>;", "Words",
         "atomicStore(&s[arrayLength(&s) - 1 + E], 1u);"},
        {"struct Item { a: f32, @align(16) @size(32) b: u32 }", "array<Item>",
         "s[arrayLength(&s) - 1 + E].a = 1.0;"},
        {"struct All { count: u32, corner: vec4f, items: array<vec2f> }", "All",
         "let p = &s; let items = &(*p).items; s.items[arrayLength(items) - 1 + E] = vec2f();"},
        {"", "array<f32>",
         "let p = &s; { let p = &y; if arrayLength(p) != 4 { return; } } "
         "{ var s = array(1, 2); s[1] = 0; } s[arrayLength(p) - 1 + E] = 1.0;"},
        {"fn size(y: u32) -> u32 { let s = &s; return arrayLength(s) + y; }", "array<f32>",
         "s[size(0) - 1 + E] = 1.0;"},
        {"", "array<f32, 96>", "var last = 95; s[last + E] = 1.0;"},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        char name[16] = "", file[1024] = "";
        string_append(name, sizeof name, "form%d.wgsl", i);
        string_append(
            file, sizeof file,
            "//@ case extra=0,1\n//@ in x f32[4]\n//@ out y f32[4]\n//@ scratch s f32[96]\n"
            "//@ grid 1\n//@ reference copy\nconst E = {{ extra }};\n%s\n" BINDINGS
            "@group(0) @binding(2) var<storage, read_write> s: %s;\n" ONE_THREAD
            "%s\nfor (var i = 0u; i < arrayLength(&y); i++) { y[i] = x[i]; } }\n",
            forms[i][0], forms[i][1], forms[i][2]);
        write_file(name, file);
    }
    json_t *results = results_of("check form?.wgsl --quick", 1);
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_rows(results, 2 * (size_t)i, forms[i][2], "outside the values of s");
}

TEST(a_stray_write_is_seen_at_any_distance_from_any_tensor) {
    write_file("stray.wgsl",
               "//@ case target=0,1,2,3 at=-1,5000,262143,300000000\n"
               "//@ in x f32[4]\n//@ out y f32[4]\n//@ scratch s f32[4] constant(2)\n"
               "//@ scratch t f32[4] constant(-1)\n//@ params i32(at)\n//@ grid 1\n"
               "//@ reference copy\n"
               "@group(0) @binding(0) var<storage, read_write> x: array<f32>;\n"
               "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
               "@group(0) @binding(2) var<storage, read_write> s: array<f32>;\n"
               "@group(0) @binding(3) var<storage, read_write> t: array<f32>;\n"
               "@group(0) @binding(4) var<uniform> at: i32;\n" ONE_THREAD
               "for (var i = 0; i < 4; i++) { y[i] = x[i] * (s[i] + t[i]); }\n"
               "let p = &{% if target == 0 %}x{% elif target == 1 %}y{% elif target == 2 %}s"
               "{% else %}t{% endif %};\nif at != 0 { (*p)[at] = 1.0; } }\n");
    results_of("check stray.wgsl target=0 at=0 --quick", 0);
    json_t *results = results_of("check stray.wgsl --quick", 1);
    assert_int_equal(json_array_size(results), 16);
    for (size_t i = 0; i < 16; i++) {
        char wanted[80] = "";
        if (i % 4 == 1 || i % 4 == 2)
            string_append(wanted, sizeof wanted, "values of %c; first byte %d ", "xyst"[i / 4],
                          i % 4 == 1 ? 4 * 5000 : 4 * 262143);
        else
            string_append(wanted, sizeof wanted, "%c was written at an index before",
                          "xyst"[i / 4]);
        ASSERT_CONTAINS(string_field(json_array_get(results, i), "failure.message"), wanted);
    }
}

TEST(scratch_may_be_read_only_beside_scratch_that_is_written) {
    write_file("table.wgsl", COPY_HEAD
               "//@ scratch two f32[1] constant(2)\n//@ scratch kept f32[n]\n//@ reference copy\n"
               "@group(0) @binding(2) var<storage, read> two: array<f32>;\n"
               "@group(0) @binding(3) var<storage, read_write> kept: array<f32>;\n" KERNEL(
                   "kept[id.x] = x[id.x] * two[arrayLength(&two) - 1]; y[id.x] = kept[id.x] / 2;"));
    results_of("check table.wgsl data=normal", 0);
}

TEST(an_error_quotes_the_line_as_it_was_written) {
    write_file("typo.wgsl", COPY_HEAD "//@ reference copy\n" KERNEL("y[id.x] = oops;\n"));
    ASSERT_CONTAINS(string_field(results_of("check typo.wgsl", 1), "0.failure.message"),
                    "y[id.x] = oops;");
}

// Each workgroup adds up what it finds, and then leaves ones for the next.
TEST(workgroup_memory_of_every_type_starts_as_zeros) {
    write_file(
        "zeros.wgsl",
        "//@ case way=0,1,2\n//@ in x f32[64]\n//@ out y f32[64]\n//@ grid 64\n"
        "//@ reference copy\n" BINDINGS "override WIDE = 37u;\nconst N = 3;\n"
        "struct Part { count: atomic<u32>, @align(16) turn: mat2x2<f32>, flags: array<bool, N>, }\n"
        "alias Parts = array<array<Part, N>, (N << 1) - 1>;\n"
        "var<workgroup> one: i32;\nvar<workgroup> parts: Parts;\n"
        "var<workgroup> wide : array<vec3<f32>,WIDE>;\n"
        "struct Ids { @builtin(local_invocation_index) index: u32 }\n"
        "fn visit() -> f32 {\n    var found = f32(one);\n    one = 1;\n"
        "    for (var i = 0u; i < WIDE; i++) { found += wide[i].z; wide[i].z = 1.0; }\n"
        "    for (var i = 0; i < 5 * N; i++) {\n        let p = &parts[i / N][i % N];\n"
        "        found += f32(atomicAdd(&(*p).count, 1u)) + (*p).turn[1].y + f32((*p).flags[2]);\n"
        "        (*p).turn[1].y = 1.0;\n        (*p).flags[2] = true;\n    }\n    return "
        "found;\n}\n"
        "@workgroup_size(2, 3) @compute fn main(@builtin(workgroup_id) group: vec3u,\n"
        "{% if way == 0 %}@builtin(local_invocation_id) id: vec3u) { let N = id.x + id.y;\n"
        "{% elif way == 1 %}@builtin(local_invocation_index) N: u32) {\n"
        "{% else %}ids: Ids) { let N = ids.index;{% endif %}\n"
        "    if N == 0 { y[group.x] = x[group.x] + visit(); }\n}\n");
    assert_int_equal(json_array_size(results_of("check zeros.wgsl data=normal", 0)), 3);
}

TEST(what_wgpu_native_lacks_of_the_language_is_supplied) {
    static const char *const forms[][2] = {
        {"", "for (var i = 0; i < 3; i++) { var z: f32; var w: array<vec2f, 2>;\n"
             "zero += z + w[t % 2].y; z = 1.0; w[t % 2].y = 1.0; }"},
        {"@id(3) override W: u32 = 64; override V = W * 2; var<workgroup> w: array<f32, V>;",
         "zero = w[t]; w[t] = 1.0;"},
        {"var<workgroup> σ: array<f32, 64>; var<workgroup> "
         "a_name_that_goes_on_and_on_for_more_than_forty_eight_letters: f32;",
         "let Δ = σ[t] + a_name_that_goes_on_and_on_for_more_than_forty_eight_letters;\n"
         "zero = Δ; σ[t] = 1.0;"},
        {"fn min(a: f32) -> f32 { return a; }", "zero = min(f32(arrayLength(&y) - 64));"},
        {"//@ require subgroup_size > 0\nenable subgroups; requires subgroup_id;",
         "zero = f32(subgroupShuffleXor(subgroupShuffleXor(t, 1), i32(1)) - t) +\n"
         "f32(subgroupAdd(u32(subgroupElect())) - 1);"},
        {"//@ require subgroup_size > 0\nenable f16;",
         "let two = bitcast<vec2<f16>>(0x40003c00 + t / 64); zero = f32(two.y - two.x - 1);"},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        char name[16] = "", file[1024] = "";
        string_append(name, sizeof name, "gap%d.wgsl", i);
        string_append(file, sizeof file,
                      "//@ in x f32[64]\n//@ out y f32[64]\n//@ grid 1\n//@ reference copy\n%s\n"
                      "const FIRST = 8;\n@group(0) @binding(FIRST) var<storage> x: array<f32>;\n"
                      "@group(0) @binding(FIRST + 1) var<storage, read_write> y: array<f32>;\n"
                      "@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) t: "
                      "u32) {\nvar zero = 0.0;\n%s\ny[t] = x[t] + zero; }\n",
                      forms[i][0], forms[i][1]);
        write_file(name, file);
    }
    assert_int_equal(json_array_size(results_of("check gap?.wgsl data=normal", 0)),
                     COUNT_OF(forms));
}

// ---- Explanations ----

static kernel_host host;

// Checks a file's first case as the command does.
static verdict explained(const char *path) {
    assay_error error;
    kernel_file file;
    point_list list = {0};
    kernel_case *kernel;
    runner runner = {host.device, .mode = RUN_QUICK_CHECK};
    ASSERT_OK(kernel_file_open(&file, path, &error), &error);
    ASSERT_OK(team_new(1, &runner.team, &error), &error);
    ASSERT_OK(kernel_file_points(&file, NULL, 0, false, &list, &error), &error);
    ASSERT_OK(kernel_case_new(&file, list.points, &host, &kernel, &error), &error);
    result results[MOST_SUBJECTS];
    int count;
    subject only = kernel_case_subject(kernel);
    do
        ASSERT_OK(runner_run(&runner, &kernel->test_case, &only, results, &count, &error), &error);
    while (kernel_case_explain(kernel, runner.team, runner.seed, &results[0].subject.verdict));
    kernel_case_free(kernel);
    free(list.points);
    kernel_file_close(&file);
    team_free(runner.team);
    return results[0].subject.verdict;
}

static verdict explained_copy(const char *threads, const char *body) {
    char file[2048] = "";
    string_append(file, sizeof file,
                  "//@ in x f32[64]\n//@ out y f32[64]\n//@ params u32(100000)\n//@ grid 1\n"
                  "//@ reference copy\n" BINDINGS "@group(0) @binding(2) var<uniform> n: u32;\n"
                  "@compute @workgroup_size(%s) {\n%s }\n",
                  threads, body);
    write_file("copy.wgsl", file);
    return explained("copy.wgsl");
}

#define THREADS "64) fn main(@builtin(local_invocation_index) t: u32"
#define COUNTED "y[t] = select(0.0, x[t], count == 3 * n / 2);"

TEST(long_loops_pass_in_spite_of_the_software_drivers_limit) {
    static const char *const bodies[] = {
        "var count = 0u; for (var i = 0u; i < n; i++) { count++; let i = i % 2;\n"
        "if i == 0 { continue; } count++; }\n" COUNTED,
        "var count = 0u; while count < 3 * n / 2 { count += 1 + u32(x[count % 64] == 0.1234); }\n"
        "if t < n { " COUNTED " return; }",
        "var count = 0u; for (var j = 0; j < 3; j++) { var i = 0u;\n"
        "loop { if i == n / 2 { break; } i++; count += u32(x[i % 64] != 0.1234); } }\n" COUNTED,
    };
    for (int i = 0; i < COUNT_OF(bodies); i++) {
        verdict found = explained_copy(THREADS, bodies[i]);
        REQUIRE(!found.fault, "%s: %s", bodies[i], found.message);
    }
    verdict wrong = explained_copy(
        THREADS, "var count = 1u; for (var i = 0u; i < n; i++) { count += 1 + i % 2; }\n" COUNTED);
    REQUIRE(wrong.fault == FAULT_WRONG && !strstr(wrong.message, "driver"), "%s", wrong.message);
}

// Newer drivers have no limit.
TEST(a_loop_that_cannot_be_unrolled_is_not_called_wrong) {
    verdict found =
        explained_copy(THREADS, "var count = 0u; loop { count += u32(x[count % 64] != 0.1234);\n"
                                "continuing { break if count == 3 * n / 2; } }\n" COUNTED);
    REQUIRE(!found.fault || (found.fault == FAULT_DID_NOT_RUN &&
                             strstr(found.message, "ends a thread's loops after 65535")),
            "%s", found.message);
}

TEST(an_assumed_size_of_subgroups_is_named) {
    if (!host.subgroup_size)
        skip();
    char body[256] = "", wanted[80] = "";
    int assumed = host.subgroup_size == 32 ? 16 : 32;
    string_append(body, sizeof body,
                  "let all = subgroupAdd(1u);\ny[t] = x[t] * f32(all / %du %% 2);", assumed);
    string_append(wanted, sizeof wanted, "assumes subgroups of %d, and this device's have %d",
                  assumed, host.subgroup_size);
    verdict found = explained_copy(THREADS, body);
    ASSERT_CONTAINS(found.message, wanted);
    ASSERT_CONTAINS(found.message, "on line 11");
    found = explained_copy(THREADS ", @builtin(subgroup_size) size: u32",
                           "y[t] = x[t] * f32(subgroupAdd(32u) / size);");
    REQUIRE(found.fault == FAULT_WRONG && !strstr(found.message, "subgroup"), "%s", found.message);
}

TEST(a_subgroup_barrier_works_where_the_adapter_has_it) {
    if (!host.device->capabilities.subgroup_barrier)
        skip();
    verdict found = explained_copy(THREADS, "subgroupBarrier(); y[t] = x[t];");
    REQUIRE(!found.fault, "%s", found.message);
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "webgpu"), NULL);
    if (!device)
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_length_is_true_however_it_is_asked_for),
        cmocka_unit_test(a_stray_write_is_seen_at_any_distance_from_any_tensor),
        cmocka_unit_test(scratch_may_be_read_only_beside_scratch_that_is_written),
        cmocka_unit_test(an_error_quotes_the_line_as_it_was_written),
        cmocka_unit_test(workgroup_memory_of_every_type_starts_as_zeros),
        cmocka_unit_test(what_wgpu_native_lacks_of_the_language_is_supplied),
        cmocka_unit_test(long_loops_pass_in_spite_of_the_software_drivers_limit),
        cmocka_unit_test(a_loop_that_cannot_be_unrolled_is_not_called_wrong),
        cmocka_unit_test(an_assumed_size_of_subgroups_is_named),
        cmocka_unit_test(a_subgroup_barrier_works_where_the_adapter_has_it),
    };
    int failed = kernel_host_new(&host, device, NULL, NULL) != ASSAY_OK ||
                 cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
    assay_device_close(device);
    return failed;
}

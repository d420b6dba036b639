// The less common parts of a kernel file, on WebGPU. Each has a right kernel, and a wrong one that
// only that part can tell from it.
#include <string.h>

#include "support/kernel_files.h"

#define WORD_BINDINGS(input)                                                                       \
    "@group(0) @binding(0) var<storage, read> x: array<" input ">;\n"                              \
    "@group(0) @binding(1) var<storage, read_write> y: array<u32>;\n"
#define MAIN "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {\n"

static void assert_kind(json_t *results, int row, const char *kind) {
    json_t *failure = json_object_get(json_array_get(results, (size_t)row), "failure");
    REQUIRE(json_array_size(results) > (size_t)row, "there is no row %d", row);
    REQUIRE(strcmp(json_is_object(failure) ? string_field(failure, "kind") : "pass", kind) == 0,
            "row %d is not %s: %s", row, kind,
            json_is_object(failure) ? string_field(failure, "message") : "it passed");
}

TEST(subgroup_ids_work_in_a_workgroup_of_several_dimensions) {
    write_file("ids.wgsl", "//@ case typo=0\n//@ require subgroup_size > 0\n//@ in x f32[4, 6, "
                           "16]\n//@ out y f32[4, 6, 16]\n"
                           "//@ grid 2, 2, 2\n//@ reference copy\n" BINDINGS
                           "struct Ids { @builtin(local_invocation_id) local: vec3<u32>, "
                           "@builtin(subgroup_invocation_id) lane: u32,\n"
                           "    @builtin(global_invocation_id) all: vec3u, }\n"
                           "const DEEP = 2;\n@workgroup_size(max(8, 1),\n3, DEEP,) @compute\n"
                           "fn main(ids: Ids, @builtin(workgroup_id) group: vec3u, "
                           "@builtin(local_invocation_index) index: u32) {\n"
                           "    let id = ids.all;\n    let place = (id.z * 6 + id.y) * 16 + id.x;\n"
                           "    let agrees = all(id == group * vec3u(8, 3, 2) + ids.local) && "
                           "index == (ids.local.z * 3 + ids.local.y) * 8 + ids.local.x;\n"
                           "    y[place] = select(0.0, {% if typo %}oops{% else %}x[place]{% endif "
                           "%}, agrees && ids.lane < {{ subgroup_size }});\n}\n");
    json_t *results = results_of("check ids.wgsl typo=0,1", 1);
    assert_string_equal(string_field(results, "0.status"), "pass");
    ASSERT_CONTAINS(string_field(results, "1.failure.message"), "ids.wgsl:18: ");
}

TEST(array_length_is_true_and_writes_past_it_are_seen) {
    write_file("length.wgsl", "//@ case extra=0,1\n//@ in x f32[100]\n//@ out y f32[100]\n//@ grid "
                              "32\n//@ reference copy\n"
                              "struct Rows { values: array<vec4<f32>> }\n"
                              "@group(0) @binding(0) var<storage, read> x: array<vec4f>;\n"
                              "@group(0) @binding(1) var<storage, read_write> y: Rows;\n" MAIN
                              "if (id.x < arrayLength(&y.values) + {{ extra }}) { y.values[id.x] = "
                              "x[id.x % arrayLength(&x)]; } }\n");
    json_t *results = results_of("check length.wgsl data=normal", 1);
    assert_kind(results, 0, "pass");
    assert_kind(results, 1, "out_of_bounds");
}

// What it writes too far is the very NaN that guards hold at first.
TEST(a_write_past_a_scratch_tensor_is_seen) {
    write_file(
        "scratch.wgsl",
        "//@ case extra=0,1\n//@ in x f32[9]\n//@ out y f32[9]\n//@ grid 9\n"
        "//@ scratch kept u32[9] zeros\n//@ scratch next f32[3]\n//@ reference copy\n" BINDINGS
        "@group(0) @binding(2) var<storage, read_write> kept: array<u32>;\n"
        "@group(0) @binding(3) var<storage, read_write> next: array<f32>;\n" MAIN
        "y[id.x] = x[id.x] * f32(arrayLength(&kept) == 9); kept[id.x + {{ extra }}] = 0xffffffff; "
        "}\n");
    json_t *results = results_of("check scratch.wgsl data=normal", 1);
    assert_kind(results, 0, "pass");
    assert_kind(results, 1, "out_of_bounds");
    ASSERT_CONTAINS(string_field(results, "1.failure.message"),
                    "4 bytes were written outside the values of kept; first byte 36");
}

// The file's results must also be ones that can be read back, though a setting is a boolean.
TEST(too_much_workgroup_memory_is_refused) {
    write_file(
        "tile.wgsl",
        "//@ case more=false,true\n//@ in x f32[9]\n//@ out y f32[9]\n//@ grid 9\n//@ reference "
        "copy\n" BINDINGS
        "const SIZE = 4096u + u32({{ 0 + more }});\nvar<workgroup> tile: array<f32, SIZE>;\n" MAIN
        "tile[id.x] = x[id.x]; y[id.x] = tile[id.x]; }\n");
    const char *table =
        run_passing("assay check tile.wgsl data=normal --default-limits --json tile.json");
    ASSERT_CONTAINS(table, "needs more workgroup memory than the device has");
    ASSERT_CONTAINS(table, "1 passed, 0 failed, 1 skipped");
    ASSERT_CONTAINS(run_passing("assay compare tile.json tile.json"), "more=true");
}

TEST(every_launch_finds_its_scratch_restored_and_has_all_its_entries) {
    text file = {0};
    text_add(&file,
             "//@ in x f32[9]\n//@ out y f32[9]\n//@ scratch unused f32[3]\n//@ scratch count "
             "u32[9] constant(4000000001)\n"
             "//@ reference copy\n//@ flops 123\n//@ bytes 456\n" BINDINGS
             "@group(0) @binding(2) var<storage, read_write> unused: array<f32>;\n"
             "@group(0) @binding(3) var<storage, read_write> count: array<u32>;\n" MAIN
             "count[id.x]++; y[id.x] = select(0.0, x[id.x], count[id.x] == 4000000006); }\n");
    for (int i = 0; i < 5; i++)
        text_add(&file, "//@ entry main\n//@ grid 9\n");
    write_file("count.wgsl", text_string(&file));
    benchmarked found = benchmark("count.wgsl", FAULT_NONE);
    assert_int_equal(found.dispatches, 5);
    assert_true(found.flops == 123 && found.bytes == 456);
    for (int i = 5; i < 17; i++)
        text_add(&file, "//@ entry main\n//@ grid 9\n");
    write_file("count.wgsl", text_string(&file));
    run_refused("assay check count.wgsl", 2, "at most 16 entries");
    text_free(&file);
}

TEST(every_bit_of_an_integer_counts) {
    write_file("hash.py", "def mix(x): return x * 2654435761 ^ x >> 7 | 1 << 31\n");
#define MIX                                                                                        \
    "//@ case off=0,1\n//@ out y u32[100]\n//@ grid 100\n" WORD_BINDINGS("u32") MAIN               \
        "y[id.x] = (((x[id.x] * 2654435761) ^ (x[id.x] >> 7)) | (1u << 31)) ^ u32({{ off }} == 1 " \
        "&& id.x == 7); }\n"
    write_file("mix.wgsl", "//@ in x u32[100]\n//@ reference python hash.py:mix\n" MIX);
    write_file(
        "saved.wgsl",
        "//@ in x u32[100] file(words/1/x.npy)\n//@ reference npy words/1/y.expected.npy\n" MIX);
    for (int i = 0; i < 2; i++) {
        json_t *results = results_of(i ? "check saved.wgsl" : "check mix.wgsl --dump words", 1);
        assert_kind(results, 0, "pass");
        ASSERT_CONTAINS(string_field(results, "1.failure.message"),
                        "1 of 100 values are wrong; worst y[7]");
        double got = number_field(results, "1.failure.got"),
               expected = number_field(results, "1.failure.expected");
        assert_true(expected >= 0x1p31 && (got - expected) * (got - expected) == 1);
    }
}

// It quantizes 16 values a thread. `how` is 1 to truncate, and 2 to leave out the last block.
TEST(an_output_may_be_quantized) {
    write_file("same.py", "def same(x): return x\n");
    write_file(
        "quantize.wgsl",
        "//@ case how=0,1,2\n//@ in x f32[3, 48]\n//@ out y wq8[3, 48]\n//@ grid 9 - how / 2\n"
        "//@ reference python same.py:same\n" WORD_BINDINGS(
            "vec4f") "@group(0) @binding(2) var<storage, read_write> maxima: array<f32>;\n" MAIN
                     "var most = vec4f();\n"
                     "for (var i = 4 * id.x; i < 4 * id.x + 4; i++) { most = max(most, abs(x[i])); "
                     "}\n"
                     "maxima[id.x] = max(max(most.x, most.y), max(most.z, most.w));\n"
                     "for (var i = 4 * id.x; i < 4 * id.x + 4; i++) {\n"
                     "    y[i] = pack4xI8(vec4i({% if how != 1 %}round{% endif %}(x[i] / "
                     "maxima[id.x] * 127))); } }\n");
    json_t *results = results_of("check quantize.wgsl", 1);
    assert_kind(results, 0, "pass");
    assert_kind(results, 1, "wrong");
    assert_kind(results, 2, "never_written");
}

// A thread takes two blocks, which are nine words. `steps` is 8 for GGUF's own rule.
TEST(a_q4_0_output_may_clip_but_not_be_coarser) {
    write_file("same.py", "def same(x): return x\n");
    write_file(
        "q4_0.wgsl",
        "//@ case steps=8,6\n//@ in x f32[64, 64]\n//@ out y q4_0[64, 64]\n//@ grid 64\n"
        "//@ reference python same.py:same\n" WORD_BINDINGS("f32") MAIN
        "var bytes = array<u32, 36>();\n"
        "for (var block = 0u; block < 2; block++) {\n"
        "    let start = id.x * 64 + block * 32;\n    var extreme = 0.0;\n"
        "    for (var i = start; i < start + 32; i++) { if (abs(x[i]) > abs(extreme)) { extreme = "
        "x[i]; } }\n"
        "    let scale = extreme / -{{ steps }};\n    let half = pack2x16float(vec2f(scale, 0));\n"
        "    bytes[block * 18] = half & 255;\n    bytes[block * 18 + 1] = half >> 8;\n"
        "    for (var i = 0u; i < 32; i++) {\n"
        "        bytes[block * 18 + 2 + i % 16] |= min(u32(x[start + i] / scale + 8.5), 15) << (i "
        "/ 16 * 4); } }\n"
        "for (var i = 0u; i < 9; i++) {\n"
        "    y[id.x * 9 + i] = pack4xU8(vec4u(bytes[4 * i], bytes[4 * i + 1], bytes[4 * i + 2], "
        "bytes[4 * i + 3])); } }\n");
    json_t *results = results_of("check q4_0.wgsl", 1);
    assert_kind(results, 0, "pass");
    assert_kind(results, 1, "wrong");
}

TEST(compute_units_can_be_given) {
    write_file("units.wgsl", "//@ require compute_units == 1001\n" COPY_FILE);
    assert_string_equal(
        string_field(results_of("check units.wgsl compute_units=1001", 0), "0.status"), "pass");
    if (has_gpu("webgpu"))
        run_refused("assay check units.wgsl", 2, "add compute_units=N");
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!has_device("webgpu"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(subgroup_ids_work_in_a_workgroup_of_several_dimensions),
        cmocka_unit_test(array_length_is_true_and_writes_past_it_are_seen),
        cmocka_unit_test(every_launch_finds_its_scratch_restored_and_has_all_its_entries),
        cmocka_unit_test(a_write_past_a_scratch_tensor_is_seen),
        cmocka_unit_test(too_much_workgroup_memory_is_refused),
        cmocka_unit_test(every_bit_of_an_integer_counts),
        cmocka_unit_test(an_output_may_be_quantized),
        cmocka_unit_test(a_q4_0_output_may_clip_but_not_be_coarser),
        cmocka_unit_test(compute_units_can_be_given),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}

// `assay tune` on a kernel file, on WebGPU.
#include <string.h>

#include "support/command.h"

#define TUNE "assay tune copy.wgsl --seconds 0.001"

// Of the values of WORK, 3000 is slow, 2 is wrong, 3 is excluded, 4 does not compile and 1 wins.
static const char source[] =
    "//@ case n=4096\n"
    "//@ tune WORK=3000,2,3,4,1 KIND=f32\n"
    "//@ require WORK != 3\n"
    "//@ in x f32[n]\n"
    "//@ out y f32[n]\n"
    "//@ grid n / 64\n"
    "//@ reference copy\n"
    "@group(0) @binding(0) var<storage, read> x: array<f32>;\n"
    "@group(0) @binding(1) var<storage, read_write> y: array<{{ KIND }}>;\n"
    "@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {\n"
    "    for (var i = 0u; i < {{ WORK }}u; i++) {\n"
    "        let at = (id.x + 64u * i) % {{ n }}u;\n"
    "        y[at] = x[at] {% if WORK == 2 %} + 1.0 {% elif WORK == 4 %} + {% endif %};\n"
    "    }\n"
    "}\n";

TEST(the_fastest_values_that_pass_are_found_and_then_used) {
    temporary_write_text(*state, "copy.wgsl", source);
    ASSERT_CONTAINS(run_passing("assay check copy.wgsl data=normal"), "WORK=3000 ");

    outcome shard = run_shell(TUNE " data=normal --shard 2/3");
    assert_int_equal(shard.status, 1);
    ASSERT_CONTAINS(shard.output,
                    "n=4096 data=normal: 4 candidates, and 1 that a require excludes");
    ASSERT_CONTAINS(shard.output, "replay: assay check copy.wgsl n=4096 WORK=2 KIND=f32");
    outcome rest = run_shell(TUNE " data=normal");
    assert_int_equal(rest.status, 1);
    assert_null(strstr(rest.output, "WORK=2 "));
    ASSERT_CONTAINS(rest.output, "WORK=1 KIND=f32 wins: ");
    ASSERT_CONTAINS(rest.output, "1 of those changed; 2 candidates failed");
    ASSERT_CONTAINS(run_passing(TUNE " data=normal"), "already tuned: WORK=1 KIND=f32");

    run_passing("cp copy.wgsl moved.wgsl");
    const char *json = run_passing("assay check moved.wgsl data=normal --json -");
    ASSERT_CONTAINS(json, "\"WORK\": 1,");
    ASSERT_CONTAINS(json, "\"tuned\": true");
    ASSERT_CONTAINS(run_passing("assay check moved.wgsl data=normal WORK=5"), "WORK=5 ");
    ASSERT_CONTAINS(run_passing("assay check moved.wgsl data=normal n=64"), "WORK=3000 ");
    run_passing("sed -i 's/WORK=3000/WORK=6/' moved.wgsl");
    ASSERT_CONTAINS(run_passing("assay check moved.wgsl data=normal"), "WORK=6 ");

    run_passing("sed -i 's/\tWORK=1 /\tOTHER=1 /' tuning/*");
    ASSERT_CONTAINS(run_passing("assay check copy.wgsl data=normal"), "WORK=3000 ");
    run_passing(TUNE " data=normal --forget");
    assert_string_equal(run_passing("cat tuning/*"), "assay tuning records 1\n");
}

TEST(a_file_with_nothing_to_choose_is_refused) {
    temporary_write_text(*state, "copy.wgsl", source);
    run_refused(TUNE " WORK=3", 2, "nothing to tune");
    run_passing("sed -i 's/^..@ case.*/& WORK=1 KIND=f32/; /@ tune/d' copy.wgsl");
    run_refused(TUNE, 2, "copy.wgsl has nothing to tune");
}

int main(void) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "webgpu"), NULL);
    if (!device)
        return EXIT_SKIPPED;
    assay_device_close(device);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_values_that_pass_are_found_and_then_used),
        cmocka_unit_test(a_file_with_nothing_to_choose_is_refused),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}

// scripts/check_includes.py on small trees that have the project's own table of folders.
#include <stdio.h>

#include "support/command.h"

#define CHECK "\"$PROJECT/scripts/check_includes.py\" tree"

// A tree of empty headers, in which `file` has one line.
static void plant(const char *file, const char *line) {
    char command[1024];
    snprintf(command, sizeof command,
             "rm -rf tree && mkdir -p tree/docs && cd tree && "
             "cp \"$PROJECT/docs/architecture.md\" docs && "
             "for file in include/assay/ops.h src/base/text.h src/formats/view.h "
             "src/harness/bench/timer.h "
             "src/runtime/plan.h src/backends/cpu/cpu.h src/backends/cuda/cuda.h %s; do "
             "mkdir -p \"$(dirname $file)\" && touch $file; done && echo '%s' >%s",
             file, line, file);
    run_passing(command);
}

static void assert_found(const char *fault) {
    outcome checked = run_shell(CHECK);
    assert_int_equal(checked.status, 1);
    ASSERT_CONTAINS(checked.errors, fault);
}

TEST(includes_that_point_down_pass) {
    plant("src/backends/cpu/norm/plain.c", "#include \"runtime/plan.h\"\n"
                                           "#include \"backends/cpu/cpu.h\"\n"
                                           "#include <assay/ops.h>\n"
                                           "#include <stdio.h>");
    run_passing("echo '#include \"backends/cuda/cuda.h\"' >tree/src/backends/backends.c && " CHECK);
}

TEST(each_wrong_include_is_named) {
    static const char *const wrong[][3] = {
        {"src/harness/check/a.c", "#include \"harness/bench/timer.h\"",
         "a.c:1: src/harness/check/ may not include"},
        {"src/base/a.c", "  #  include <formats/view.h>", "may not include src/formats/view.h"},
        {"src/backends/cpu/a.c", "#include \"backends/cuda/cuda.h\"", "include src/backends/cuda"},
        {"src/backends/cuda/a.cu", "#include \"../cpu/cpu.h\"", "include src/backends/cpu/cpu.h"},
        {"src/runtime/a.c", "#include \"backends/cpu/cpu.h\"", "include src/backends/cpu/cpu.h"},
        {"src/model/text/a.c", "#include \"formats/view.h\"", "src/model/ may not include"},
        {"include/assay/a.h", "#include \"base/text.h\"", "include/assay/ may not include"},
        {"examples/a.c", "#include \"../src/base/text.h\"", "examples/ may not include"},
        {"src/new/a.c", "", "src/new/a.c: its folder has no row"},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        plant(wrong[i][0], wrong[i][1]);
        assert_found(wrong[i][2]);
    }
}

TEST(the_table_cannot_allow_a_cycle) {
    plant("src/base/a.c", "#include \"harness/bench/timer.h\"");
    run_passing("echo '| `src/base/` | | `harness/bench` |' >>tree/docs/architecture.md");
    assert_found("src/base/ may include harness/bench, which is not a row above it");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(includes_that_point_down_pass),
        cmocka_unit_test(each_wrong_include_is_named),
        cmocka_unit_test(the_table_cannot_allow_a_cycle),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}

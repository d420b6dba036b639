// The shells' completion and the man page, which both come from the command's own tables.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/command.h"

// What bash is given for a line, in order and on one line. `last` is the part after any = or :.
static const char *complete(const char *line, const char *last) {
    char script[512];
    snprintf(script, sizeof script,
             "bash -c '. \"$PROJECT/cli/completion/assay.bash\"; COMP_LINE=\"assay %s\"; "
             "COMP_POINT=${#COMP_LINE}; _assay \"$ASSAY_COMMAND\" \"%s\"; printf \"%%s \" "
             "\"${COMPREPLY[@]}\"'",
             line, last);
    return run_passing(script);
}

TEST(commands_and_their_options_are_completed) {
    assert_string_equal(complete("c", "c"), "check compare ");
    assert_string_equal(complete("compare --", "--"), "--fail-above --same-within --help ");
    assert_string_equal(complete("bench --device ", ""), "cuda metal webgpu cpu ");
    assert_string_equal(complete("bench --device=w", "w"), "webgpu ");
    assert_string_equal(complete("bench --device cpu:", ""), "0 ");
    assert_string_equal(complete("bench --suite la", "la"), "ladders layer ");
    assert_string_equal(complete("bench --vs o", "o"), "openblas ");
    assert_string_equal(complete("quantize in out q4", "q4"), "q4_0 q4_1 q4_k ");
    assert_string_equal(complete("quantize in out f", "f"), "f32 f16 ");
    assert_string_equal(complete("devices ", ""), " ");
    assert_string_equal(complete("nonsense ", ""), " ");
}

TEST(ops_and_their_settings_are_completed) {
    assert_string_equal(complete("list rop", "rop"), "rope rope_store ");
    ASSERT_CONTAINS(complete("check matmul/pl", "matmul/pl"), "matmul/plain ");
    ASSERT_CONTAINS(complete("check --seed 3 attention ", ""), " kv_heads= head_dim= ");
    assert_string_equal(complete("bench attention kv=", ""), "f32 f16 bf16 f8_e4m3 ");
    assert_string_equal(complete("bench matmul w=f16,q8", "f16,q8"), "f16,q8_0 ");
    assert_string_equal(complete("bench matmul w.layout=t", "t"), "transposed ");
    assert_string_equal(complete("bench matmul m=1 ma", "ma"), "math= ");
    assert_string_equal(complete("bench matmul m=", ""), " ");
}

TEST(files_are_offered_where_they_are_taken) {
    run_passing("touch 'so me.wgsl'");
    assert_string_equal(complete("bench so", "so"), "softcap softmax so me.wgsl ");
    assert_string_equal(complete("bench --json so", "so"), "so me.wgsl ");
    assert_string_equal(complete("bench --input w=so", "so"), "so me.wgsl ");
    assert_string_equal(complete("bench --seed so", "so"), " ");
}

// Every word of a list, of which there must be some.
static void assert_in_page(const char *page, const char *list_command) {
    char *list = strdup(run_passing(list_command));
    assert_true(list && *list);
    for (char *word = strtok(list, "\n"); word; word = strtok(NULL, "\n"))
        ASSERT_CONTAINS(page, word);
    free(list);
}

TEST(the_man_page_has_every_option_and_variable) {
    char *page = strdup(run_passing("assay __manual | sed 's/\\\\-/-/g'"));
    ASSERT_CONTAINS(page, "\\fB--top-k\\fR \\fIK\\fR\ndraw from the best K");
    assert_in_page(page, "assay __complete '' | sed -n 's/^[a-z]/.SS assay &/p'");
    assert_in_page(page,
                   "for command in $(assay __complete ''); do assay __complete $command -; done");
    assert_in_page(page,
                   "grep -rhoE '(getenv.|[{])\"ASSAY_[A-Z_]+' \"$PROJECT/src\" | cut -d'\"' -f2");
    free(page);
}

int main(void) {
    char project[PATH_MAX];
    if (!getcwd(project, sizeof project) || setenv("PROJECT", project, 1) != 0)
        return EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_and_their_options_are_completed),
        cmocka_unit_test(ops_and_their_settings_are_completed),
        cmocka_unit_test(files_are_offered_where_they_are_taken),
        cmocka_unit_test(the_man_page_has_every_option_and_variable),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
